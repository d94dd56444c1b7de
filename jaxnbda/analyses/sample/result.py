"""The results of `sample`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.analyses.result import Result
from jaxnbda.analyses.sample import tables
from jaxnbda.analyses.sample.predictive import build_acquisition_table, build_predictive_table
from jaxnbda.analyses.sample.scores import Scores
from jaxnbda.engine.bayes.evidence import Estimate
from jaxnbda.engine.bayes.posterior import PosteriorBuilder
from jaxnbda.engine.bayes.predictive import simulate_draws
from jaxnbda.engine.bayes.sampler import Chains, SamplerSettings, Status, sample_posterior
from jaxnbda.engine.study_arrays import Events
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study

MODEL_STREAM = (0,)
ASOCIAL_STREAM = (1,)


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Result):
    """Draws of a model's posterior, and their summaries, which are empty unless `status` is "converged".

    Each table is computed on first use.

    Attributes:
        study: The study.
        model: The model.
    """

    TABLES = (
        *("posterior", "social_share", "sample", "priors", "draws"),
        *("predictive", "acquisitions", "pointwise", "random_effects", "edges"),
    )
    FIGURES = ("forest", "predictive", "trace")
    PAPER_TABLES = ("posterior", "social_share", "rate_ratios")

    study: Study
    model: Model
    _builder: PosteriorBuilder
    _chains: Chains
    _settings: SamplerSettings

    @property
    def status(self) -> str:
        """One of "converged", "divergent" and "not converged"."""
        return self._chains.status.value

    @cached_property
    def posterior(self) -> pd.DataFrame:
        """The summaries and diagnostics of each free parameter."""
        return tables.build_posterior_table(self._chains)

    @cached_property
    def draws(self) -> pd.DataFrame:
        """The free parameters in each draw after warm-up."""
        return tables.build_draw_table(self._chains)

    @cached_property
    def priors(self) -> pd.DataFrame:
        """The prior of each free parameter, and the quantity on which it is defined."""
        return tables.build_prior_table([self._chains.posterior])

    @cached_property
    def social_share(self) -> pd.DataFrame:
        """The proportion of events that came through each network (%ST)."""
        return tables.build_social_share_table(self._chains, self._shares)

    @cached_property
    def random_effects(self) -> pd.DataFrame | None:
        """The intercept of each level, on the log scale of the rate that it varies."""
        return tables.build_random_effect_table(self._chains)

    @cached_property
    def edges(self) -> pd.DataFrame | None:
        """The weight of each uncertain edge, given the diffusions as well as its prior."""
        return tables.build_edge_table(self._chains)

    @cached_property
    def predictive(self) -> pd.DataFrame | None:
        """The observed diffusions, beside those simulated from the draws."""
        return None if self._simulations is None else build_predictive_table(self._chains, self._simulations)

    @cached_property
    def acquisitions(self) -> pd.DataFrame | None:
        """Each individual's observed time of acquisition, beside its times in the simulated diffusions."""
        return None if self._simulations is None else build_acquisition_table(self._chains, self._simulations)

    @cached_property
    def pointwise(self) -> pd.DataFrame | None:
        """The leave-one-out prediction of each event, with its Pareto k."""
        return None if self.run.settings["prior_only"] else self._scores.tabulate_terms()

    @cached_property
    def sample(self) -> pd.DataFrame:
        """One row, with the status of the chains and the criteria of the model."""
        chains = self._chains
        chain_count, draw_count, _ = chains.parameters.shape
        row: dict[str, Any] = {
            "status": self.status,
            "divergences": chains.divergence_count,
            "chains": chain_count,
            "draws": draw_count,
            "target_acceptance": chains.target_acceptance,
        }
        if not self.run.settings["prior_only"]:
            asocial = self._estimate_asocial_marginal_likelihood()
            row |= self._scores.tabulate_criteria(asocial)
            # With latent variables, two more runs would take too long for a default.
            if not chains.posterior.latent_count:
                row |= self._scores.tabulate_sensitivity(self._builder, asocial)
        return pd.DataFrame([row])

    def to_arviz(self) -> Any:
        """Return the draws, %ST, the sampler's statistics and the pointwise log-likelihood in ArviZ's format."""
        try:
            import arviz
        except ImportError:
            raise InputError('to_arviz needs ArviZ. Install it with: pip install "jaxnbda[arviz]"') from None

        chains = self._chains
        draws = chains.draws
        shape = chains.parameters.shape[:2]
        variables = dict(zip(chains.posterior.free_names, np.moveaxis(chains.parameters, 2, 0), strict=True))
        for network, shares in zip(self.model.networks, self._shares[0].T, strict=True):
            variables[f"share:{network}"] = shares.reshape(shape)
        statistics = {
            "lp": -draws.potential,
            "energy": draws.energy,
            "acceptance_rate": draws.acceptance,
            "n_steps": draws.step_count,
            "diverging": draws.is_divergent,
        }
        groups: dict[str, Any] = {"prior": variables, "sample_stats_prior": statistics}
        if not self.run.settings["prior_only"]:
            logliks = {"events": self._scores.evaluation.logliks.reshape(*shape, -1)}
            groups = {"posterior": variables, "sample_stats": statistics, "log_likelihood": logliks}
        # From version 1, ArviZ takes the groups as one mapping.
        return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self._chains, self._settings, MODEL_STREAM)

    @cached_property
    def _simulations(self) -> list[Events] | None:
        return simulate_draws(self._chains, self._settings.seed) if self._chains.status is Status.CONVERGED else None

    @cached_property
    def _shares(self) -> np.ndarray:
        return tables.compute_shares(self._chains.posterior, np.asarray(self._scores.evaluation.route_counts))

    def _estimate_asocial_marginal_likelihood(self) -> Estimate:
        if not self.model.networks or self._chains.status is not Status.CONVERGED:
            return Estimate()
        posterior = self._builder.build_posterior(self.model.to_asocial())
        chains = sample_posterior(posterior, self._settings.for_auxiliary_run(), ASOCIAL_STREAM)
        return Scores(chains, self._settings, ASOCIAL_STREAM).marginal_likelihood


@dataclass(frozen=True, eq=False, repr=False)
class SampleComparison(Result):
    """Models that were each sampled, ranked by one criterion.

    Attributes:
        study: The study.
        models: A row for each model, from the best down.
        posterior: The table `Sample.posterior` of each model, after its number in `models`.
        pointwise: Likewise, the table `Sample.pointwise` of each model.
        priors: The distinct priors of the models.
        best_model: The first of `models`.
    """

    TABLES = ("models", "posterior", "pointwise", "priors")
    FIGURES = ("ranking",)
    PAPER_TABLES = ("models",)

    study: Study
    models: pd.DataFrame
    posterior: pd.DataFrame
    pointwise: pd.DataFrame
    priors: pd.DataFrame
    best_model: Model
