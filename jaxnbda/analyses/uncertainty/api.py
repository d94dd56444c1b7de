"""The sensitivity of a fit to the sampling of its network, by refitting the events to draws of the network."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda import runtime
from jaxnbda.analyses.batch import ReplicateSet, build_fits_table, read_replicates, split_networks
from jaxnbda.analyses.cutoffs import validate_cutoffs
from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.saving import create_checkpoint, save_to_out
from jaxnbda.analyses.sources import as_study, require_events
from jaxnbda.analyses.uncertainty.result import Uncertainty
from jaxnbda.analyses.uncertainty.sampling import NOISE_MODELS, build_sampled_replicates, build_samplers
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.networks.records import CUTOFF_RULES
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.replicated import fit_replicates
from jaxnbda.engine.statistics import ALPHA, compute_quantiles
from jaxnbda.engine.study_arrays import Events
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study
from jaxnbda.validation import validate_choice, validate_flags, validate_integer, validate_replicate_count

# The default cut-offs are the study's own, and those that exclude these proportions of the individuals.
DEFAULT_EXCLUDED_PROPORTIONS = (0, 0.25, 0.5)


@save_to_out(Uncertainty)
def uncertainty(
    study: Study | str | Path,
    *,
    draws: int = 1_000,
    networks: Any = None,
    cutoffs: int | Iterable[int] | None = None,
    rule: str | None = None,
    noise: str = "beta",
    prior: Any = None,
    seed: int = 0,
    out: str | Path | None = None,
    progress: bool = True,
    **model: Any,
) -> Uncertainty:
    """Refit the observed events over draws of the network, at several cut-offs.

    It shows how much the answer depends on the sampling of the network. Every draw is noisier than the observed
    network, so the draws tend to underestimate s. The estimate to report is that of the observed network.

    Args:
        study: A study, a diffusion or the path of a study file.
        draws: Networks to draw from the study's sightings.
        networks: Your own draws instead, or the names of the model's networks, as for `fit_batch`.
        cutoffs: By default the study's own, and those that leave out none, a quarter and a half of the animals.
        rule: "drop" or "keep". By default it is the study's.
        noise: "beta" draws each edge weight from its posterior. "resample" observes each pair again, and recomputes
            the study's index.
        prior: The Beta prior of the draws: two numbers, or "estimate". The default is the prior of the network's
            shrunk index, or an estimate under another index. The fit to the observed network never uses it.
        seed: The same seed gives the same tables.
        out: The output directory.
        progress: Show a progress bar on standard error.
        **model: Keys of [model], which override the study's.
    """
    validate_flags(progress=progress)
    study = require_events(as_study(study))
    user_draws, model_settings = split_networks(networks, model)
    full_model = study.model(**model_settings)
    seed = validate_integer("seed", seed)
    if not full_model.networks:
        raise InputError("The model has no network, so it has no network uncertainty. Name one in networks.")
    if user_draws is None:
        draw_count = validate_replicate_count(validate_integer("draws", draws, minimum=1))
        noise = validate_choice("noise", noise, NOISE_MODELS)
        samplers = build_samplers(study, full_model, noise=noise, prior=prior, seed=seed)
        replicates = build_sampled_replicates(study, samplers, draw_count)
    else:
        samplers = []
        replicates = read_replicates(study, None, user_draws)
    rule = validate_choice("rule", _get_default_rule(study) if rule is None else rule, CUTOFF_RULES)
    cutoffs = _resolve_cutoffs(study, cutoffs)

    # One sampled draw identifies the sightings, the prior and the noise.
    identifying_draws = replicates.source(np.arange(1 if samplers else len(replicates.labels))) if out else []
    checkpoint = create_checkpoint(out, (str(seed), identifying_draws))
    summary_rows = []
    draw_tables = []
    fit_count = len(cutoffs) * (len(replicates.labels) + 1)
    with runtime.ProgressBar(fit_count, "fits", label="Refitting network draws", show=progress) as bar:
        for cutoff in cutoffs:
            masks = [_compute_inclusion_mask(diffusion, cutoff, rule) for diffusion in study.diffusions]
            part = checkpoint and checkpoint.derive_part(masks)
            observed_fit, draw_fits = _fit_included_individuals(study, full_model, replicates, masks, bar, part)
            condition = {"cutoff": cutoff, "individuals": sum(map(np.count_nonzero, masks))}
            for _, observed_row in observed_fit.iterrows():
                summary_rows.append(condition | _summarise_parameter(observed_row, draw_fits, full_model.level))
            draw_fits.insert(0, "cutoff", cutoff)
            draw_tables.append(draw_fits.rename(columns={"replicate": "draw"}))

    priors = {
        f"{study.diffusions[sampler.diffusion_index].name}/{sampler.network_name}": sampler.prior
        for sampler in samplers
    }
    run = build_run(
        "uncertainty",
        study,
        seed=seed,
        **full_model.to_settings(),
        draws=len(replicates.labels),
        noise=noise if user_draws is None else None,
        priors=priors,
        indices=sorted({sampler.network.index for sampler in samplers}),
        cutoffs=cutoffs,
        rule=rule,
    )
    return Uncertainty(
        run=run,
        summary=pd.DataFrame(summary_rows),
        draws=pd.concat(draw_tables, ignore_index=True),
        model=full_model,
        study=study,
    )


def _get_default_rule(study: Study) -> str:
    """Return the rule of the first diffusion that has sightings, or "drop" if none has."""
    return next((diffusion.rule for diffusion in study.diffusions if diffusion.counts is not None), "drop")


def _resolve_cutoffs(study: Study, cutoffs: int | Iterable[int] | None) -> tuple[int, ...]:
    """Validate `cutoffs`, or choose the default ones. A study without sightings has the single cut-off 0."""
    sighting_counts = [diffusion.counts for diffusion in study.diffusions if diffusion.counts is not None]
    if not sighting_counts:
        if cutoffs is not None:
            raise InputError(
                "cutoffs needs sightings, but no network of the study comes from them. "
                "Omit cutoffs, or name a table of sightings as one of the study's networks."
            )
        return (0,)
    # A cut-off above the largest of limiting_counts would exclude every individual of that diffusion.
    limiting_counts = min(sighting_counts, key=max)
    if cutoffs is None:
        study_cutoffs = [diffusion.cutoff for diffusion in study.diffusions if diffusion.cutoff is not None]
        quantiles = compute_quantiles(np.concatenate(sighting_counts), DEFAULT_EXCLUDED_PROPORTIONS)
        cutoffs = [*study_cutoffs, *np.minimum(quantiles, limiting_counts.max()).astype(int).tolist()]
    return validate_cutoffs(cutoffs, limiting_counts)


def _compute_inclusion_mask(diffusion: Diffusion, cutoff: int, rule: str) -> np.ndarray:
    if diffusion.counts is None:
        return np.ones(len(diffusion.ids), bool)
    return diffusion.compute_inclusion_mask(diffusion.acquisition_time, cutoff, rule)


def _fit_included_individuals(
    study: Study,
    model: Model,
    replicates: ReplicateSet,
    masks: Sequence[np.ndarray],
    bar: runtime.ProgressBar,
    checkpoint: runtime.Checkpoint | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fit `model` to the individuals that `masks` selects in each diffusion.

    Returns:
        The fit to the observed network and the fits to the networks of `replicates`, as tables of `fit_batch`.
    """
    diffusions = [diffusion.select_individuals(mask) for diffusion, mask in zip(study.diffusions, masks, strict=True)]
    parameterisation = Parameterisation(study.replace(diffusions), [model])
    models = [model, model.to_asocial()]

    def repeat_observed_events(draw_indices: np.ndarray) -> list[Events]:
        return [Events.from_diffusion(diffusion, len(draw_indices)) for diffusion in parameterisation.study.diffusions]

    def attach_drawn_networks(draw_indices: np.ndarray) -> list[Events]:
        events = repeat_observed_events(draw_indices)
        for index, (draws, mask) in enumerate(zip(replicates.source(draw_indices), masks, strict=True)):
            networks = {name: weights[:, mask][:, :, mask].astype(float) for name, weights in draws.networks.items()}
            events[index] = events[index]._replace(networks=networks)
        return events

    def tabulate_fits(replicate_set: ReplicateSet, checkpoint: runtime.Checkpoint | None = None) -> pd.DataFrame:
        count = len(replicate_set.labels)
        fits = fit_replicates(
            parameterisation, models, replicate_set.source, count, limits=True, bar=bar, checkpoint=checkpoint
        )
        return build_fits_table(parameterisation, model, fits, replicate_set)

    observed = ReplicateSet(source=repeat_observed_events, labels=np.zeros(1, int), problems=np.full(1, "", object))
    return tabulate_fits(observed), tabulate_fits(replicates._replace(source=attach_drawn_networks), checkpoint)


def _summarise_parameter(observed: pd.Series, draw_fits: pd.DataFrame, level: float) -> dict[str, Any]:
    """Compute the columns of `summary` that follow `cutoff` and `individuals`, for the parameter of `observed`."""
    rows = draw_fits[(draw_fits["parameter"] == observed["parameter"]) & (draw_fits["status"] != "failed")]
    probabilities = ((1 - level) / 2, 0.5, (1 + level) / 2)
    estimate_low, estimate_median, estimate_high = compute_quantiles(rows["estimate"].to_numpy(), probabilities)
    lower_low, lower_median, _ = compute_quantiles(rows["lower"].to_numpy(), probabilities)
    _, upper_median, upper_high = compute_quantiles(rows["upper"].to_numpy(), probabilities)
    return {
        "events": observed["events"],
        "parameter": observed["parameter"],
        "observed_estimate": observed["estimate"],
        "observed_lower": observed["lower"],
        "observed_upper": observed["upper"],
        "observed_p_value": observed["p_value"],
        "estimate_low": estimate_low,
        "estimate_median": estimate_median,
        "estimate_high": estimate_high,
        "lower_median": lower_median,
        "upper_median": upper_median,
        "lower_low": lower_low,
        "upper_high": upper_high,
        "significant": (rows["p_value"].dropna() < ALPHA).mean(),
        "draws": len(rows),
    }
