"""The posterior of each model of a set. All of them have the same array shapes, and so share compiled programs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxnbda import runtime
from jaxnbda.core.bayes.density import Evaluation, Position, Target, TermMask, evaluate_positions
from jaxnbda.core.model.likelihood import TimeGrid
from jaxnbda.core.numerics.bounds import Bounds
from jaxnbda.engine.bayes.coordinates import build_coordinates
from jaxnbda.engine.bayes.edge_priors import EdgeSource, build_edge_sources
from jaxnbda.engine.bayes.edges import build_uncertain_edges
from jaxnbda.engine.bayes.effects import build_varying_effects
from jaxnbda.engine.bayes.exposures import compute_mean_exposures
from jaxnbda.engine.bayes.quantities import Quantity, QuantityBuilder
from jaxnbda.engine.bayes.terms import Terms, build_terms
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import build_observed_risk_sets
from jaxnbda.engine.rule_layout import get_rule_variant
from jaxnbda.engine.study_arrays import StudyArrays
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import ParameterSpec, split_network_term
from jaxnbda.specification.priors import Prior, check_prior_names
from jaxnbda.specification.varying_terms import VaryingTerms
from jaxnbda.study.study import Study

EVALUATION_BATCH_SIZE = 500

_evaluate_positions = runtime.CompiledKernel(evaluate_positions, fuse_loops=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior:
    """The posterior of one model.

    Attributes:
        parameterisation: The study, and the parameters of all models of the set.
        model: The model.
        specs: The parameters of the set: those of `parameterisation`, then those that only a Bayesian fit has.
        quantities: The quantity of each of `specs`, with its prior if it is free.
        target: The density.
        sampling_target: The same density, in the form that is fastest to differentiate.
        terms: The pointwise terms of the likelihood.
        edge_sources: The uncertain edges that are sampled.
    """

    parameterisation: Parameterisation
    model: Model
    specs: tuple[ParameterSpec, ...]
    quantities: Sequence[Quantity]
    target: Target
    sampling_target: Target
    terms: Terms
    edge_sources: Sequence[EdgeSource]

    @property
    def free_indices(self) -> list[int]:
        return [index for index, quantity in enumerate(self.quantities) if quantity.prior is not None]

    @property
    def free_names(self) -> list[str]:
        return [self.specs[index].name for index in self.free_indices]

    @property
    def coordinate_count(self) -> int:
        return len(self.target.coordinate_map.variate_origin)

    @property
    def latent_count(self) -> int:
        edges = self.target.edges
        return self.target.effects.latent_count + (0 if edges is None else edges.latent_count)

    def condition_on(self, term_count: int) -> Posterior:
        """Return the posterior given only the first `term_count` terms. With 0 it is the prior."""
        target = self.target._replace(mask=self.terms.build_mask(term_count))
        if term_count:
            return replace(self, target=target, sampling_target=target)
        empty_mask = jax.tree.map(np.zeros_like, self.sampling_target.mask)
        return replace(self, target=target, sampling_target=self.sampling_target._replace(mask=empty_mask))

    def compute_parameters(self, values: np.ndarray) -> np.ndarray:
        """Convert `values` of shape (..., value) to the free parameters on their natural scales."""
        parameterisation = self.parameterisation
        theta, extra_values = np.split(values.reshape(-1, values.shape[-1]), [parameterisation.theta_size], axis=1)
        is_gamma = np.full(len(theta), self.model.baseline == "gamma")
        columns = list(parameterisation.to_natural_scale(parameterisation.compute_unconstrained(theta, is_gamma)).T)
        for column, quantity in zip(extra_values.T, self.quantities[len(columns) :], strict=True):
            columns.append(Bounds(*quantity.range).constrain(column))
        return np.column_stack(columns)[:, self.free_indices].reshape(*values.shape[:-1], len(self.free_indices))

    def compute_edge_weights(self, latents: np.ndarray) -> np.ndarray:
        """Convert `Position.latents` of shape (..., latent) to the weights of the edges of `edge_sources`."""
        assert self.target.edges is not None
        return self.target.edges.compute_weights(latents[..., self.target.effects.latent_count :], np)

    def evaluate_positions(self, positions: Position) -> Evaluation:
        """Evaluate positions of shape (draw, ...), with the log-likelihoods in the user's unit of time."""
        shared = runtime.put_on_devices((self.target, self.terms.term_index))
        evaluation = runtime.map_rows(
            lambda _, batch: _evaluate_positions(*shared, batch),
            positions,
            width=EVALUATION_BATCH_SIZE,
            capacity=EVALUATION_BATCH_SIZE,
        )
        offsets = self.terms.loglik_offsets
        return evaluation._replace(logliks=evaluation.logliks[:, : len(offsets)] + offsets)


class PosteriorBuilder:
    """The arrays that the posteriors of `models` share, under the user's `priors`."""

    def __init__(
        self, study: Study, models: Sequence[Model], varying_terms: VaryingTerms, priors: Mapping[str, Prior]
    ) -> None:
        self._parameterisation = Parameterisation(study.included(), list(map(varying_terms.add_to_random, models)))
        self._effects = build_varying_effects(self._parameterisation, models[0].random, varying_terms)
        statistics = build_observed_risk_sets(self._parameterisation)
        self._design = statistics.design
        self._risk_sets = jax.tree.map(lambda array: array[0], statistics.risk_sets)
        study_arrays = StudyArrays(self._parameterisation)
        self._terms = build_terms(study_arrays, self._risk_sets)
        self._edge_sources = build_edge_sources(self._parameterisation.study, self._parameterisation.rules.networks)
        self._edges = (
            build_uncertain_edges(study_arrays, statistics, self._edge_sources) if self._edge_sources else None
        )
        is_constant = all(model.method == "tada" and model.baseline == "constant" for model in models)
        self._can_merge_steps = is_constant and self._parameterisation.rules.is_simple

        self._builder = QuantityBuilder(
            self._parameterisation, compute_mean_exposures(self._parameterisation, statistics), varying_terms
        )
        location = f"{study.name}, [priors]"
        self._quantities = {model: self._builder.build_quantities(model, priors, location) for model in models}
        has_prior = [[item.prior is not None for item in quantities] for quantities in self._quantities.values()]
        self._is_sampled = np.any(has_prior, axis=0)
        if not self._is_sampled.any():
            raise InputError(
                f"{study.name}, [model] has no free parameter to sample. Add a network or a covariate, or remove a "
                "value from fixed."
            )

    def build_posterior(self, model: Model, s_log_sd_factor: float = 1) -> Posterior:
        """Build the posterior of one of the models, with the log sd of each lognormal prior of an s multiplied."""
        specs = self._builder.specs
        quantities = list(self._quantities[model])
        for index, quantity in enumerate(quantities):
            if specs[index].is_s and quantity.prior is not None and quantity.prior.family == "lognormal":
                log_mean, log_sd = quantity.prior.arguments
                quantities[index] = replace(quantity, prior=Prior("lognormal", (log_mean, log_sd * s_log_sd_factor)))
        is_gamma = model.baseline == "gamma"
        network_names = {name for term in model.networks for name in split_network_term(term)}
        has_edges = any(name in network_names for source in self._edge_sources for _, name in source.edge_indices)
        target = Target(
            *build_coordinates(self._parameterisation, quantities, self._is_sampled, is_gamma=is_gamma),
            design=self._design,
            risk_sets=self._risk_sets,
            is_gamma=np.array(is_gamma) if self._parameterisation.has_gamma_baseline else None,
            mask=self._terms.build_mask(self._terms.term_count),
            effects=self._effects,
            edges=self._edges if has_edges else None,
        )
        return Posterior(
            parameterisation=self._parameterisation,
            model=model,
            specs=specs,
            quantities=quantities,
            target=target,
            sampling_target=_merge_steps(target) if self._can_merge_steps and not has_edges else target,
            terms=self._terms,
            edge_sources=self._edge_sources if has_edges else [],
        )


def create_builders(
    study: Study, models: Sequence[Model], varying_terms: VaryingTerms, priors: Mapping[str, Prior]
) -> dict[Model, PosteriorBuilder]:
    """Check `priors` against the parameters of `models`, and return the builder of each model's posterior."""
    if varying_terms.social and not any(model.networks for model in models):
        raise InputError(
            f"{study.name}, [model]: random_social needs a network. Name one in networks, or remove the key."
        )
    # Each rule has its own arrays, since the default priors depend on it. The asocial models join the first.
    first_variant = next((get_rule_variant(model) for model in models if model.networks), None)
    groups = defaultdict(list)
    for model in dict.fromkeys(models):
        groups[get_rule_variant(model) if model.networks else first_variant].append(model)
    builders: dict[Model, PosteriorBuilder] = {}
    for group in groups.values():
        builders |= dict.fromkeys(group, PosteriorBuilder(study, group, varying_terms, priors))
    posteriors = [builder.build_posterior(model) for model, builder in builders.items()]
    free_specs = {item.model: [item.specs[index] for index in item.free_indices] for item in posteriors}
    check_prior_names(priors, free_specs, f"{study.name}, [priors]")
    return builders


def _merge_steps(target: Target) -> Target:
    """Replace the steps of continuous time by one, which is exact under a constant baseline.

    That step has length 1, and the exposure of each distinct column integrated over time.
    """
    design = target.design
    risk_sets = target.risk_sets
    assert risk_sets.time_grid is not None
    exposure = np.asarray(risk_sets.exposure)
    total_exposure = (exposure @ risk_sets.time_grid.compute_durations().reshape(len(exposure), -1, 1)).ravel()
    keys = design.columns if design.random is None else np.vstack([design.columns, design.random.column_level])
    _, first_index, inverse = np.unique(keys.reshape(len(keys), -1), axis=1, return_index=True, return_inverse=True)
    column_count = runtime.round_up_size(len(first_index))

    def select_columns(array: Any) -> np.ndarray:
        return array.reshape(*array.shape[:-2], 1, -1)[..., np.resize(first_index, column_count)]

    random = design.random
    if random is not None:
        random = replace(
            random,
            column_level=select_columns(random.column_level),
            is_social_column=select_columns(random.is_social_column),
        )
    time_grid = TimeGrid(
        log_end_time=np.zeros(1),
        is_first=np.ones(1, bool),
        is_valid=np.ones(1, bool),
        event_count=np.sum(risk_sets.is_untied, dtype=float, keepdims=True),
        learner_step=None,
    )
    merged_exposure = np.bincount(inverse.ravel(), total_exposure, column_count)
    return target._replace(
        design=replace(design, columns=select_columns(design.columns), random=random),
        risk_sets=risk_sets._replace(exposure=merged_exposure[None, :, None], time_grid=time_grid),
        mask=TermMask(event=target.mask.event, remainder=np.ones(1, bool)),
    )
