"""The power of a likelihood-ratio test, by simulation across effect sizes and numbers of learners."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda import runtime
from jaxnbda.analyses.power.result import ALL_S_EFFECT, Power
from jaxnbda.analyses.power_curves import TARGET_POWER, interpolate_crossing
from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.saving import create_checkpoint, save_to_out
from jaxnbda.analyses.sources import as_study
from jaxnbda.core.numerics.criteria import compute_aicc
from jaxnbda.engine.fitter import has_asocial_test
from jaxnbda.engine.parameter_values import build_theta, get_free_names, validate_parameter_mapping
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.replicated import (
    MODEL_STREAM,
    NULL_STREAM,
    ReplicateFits,
    apply_cutoff_rule,
    fit_replicates,
    select_population,
)
from jaxnbda.engine.simulated_test import has_unreliable_test
from jaxnbda.engine.simulator import Simulator
from jaxnbda.engine.statistics import ALPHA, compute_chi_squared_p_value, compute_proportion_se, compute_quantiles
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import SCALE, SHAPE, is_s_parameter, parse_parameter_name
from jaxnbda.specification.transmission import PROPORTIONAL_VALUES
from jaxnbda.study.study import Study
from jaxnbda.validation import (
    as_list,
    validate_choice,
    validate_flags,
    validate_integer,
    validate_number,
    validate_replicate_count,
)

# In units of the reciprocal of a typical exposure.
DEFAULT_S_SIZES = (0.25, 0.5, 1, 2, 4, 8, 16, 64)
# Per standard deviation of the covariate.
DEFAULT_COEFFICIENT_SIZES = (0.2, 0.4, 0.6, 0.9, 1.3)
DEFAULT_SHAPE_SIZES = (1.25, 1.5, 2, 3)
# Increasing degrees of conformity.
DEFAULT_RULE_SIZES = {"transmission:f": (1.5, 2, 3, 5), "transmission:k": (-0.2, -0.4, -0.6, -0.8)}


@dataclass(frozen=True, kw_only=True)
class _PowerDesign:
    """The settings that all simulated conditions share."""

    parameterisation: Parameterisation
    model: Model
    null_model: Model
    varied_names: Sequence[str]  # the parameters that take the effect size
    other_values: Mapping[str, float]
    end_time: float | str | None
    replicate_count: int
    delta_aicc: float
    seed: int
    checkpoint: runtime.Checkpoint | None


@save_to_out(Power)
def power(
    study: Study | str | Path,
    *,
    s: float | Iterable[float] | None = None,
    effect: str = "s",
    sizes: float | Iterable[float] | None = None,
    learners: int | Iterable[int] | None = None,
    parameters: Mapping[str, float] | None = None,
    end_time: float | str | None = None,
    replicates: int = 1_000,
    delta_aicc: float = 2,
    seed: int = 0,
    out: str | Path | None = None,
    progress: bool = True,
    **model: Any,
) -> Power:
    """Estimate how often a study would detect an effect, by simulating and fitting diffusions.

    Args:
        study: The animals and networks. It need have no events.
        s: The values of s to try. It is short for `sizes`.
        effect: "s" gives every s the same size and tests against asocial learning. The name of a parameter varies
            and tests that one alone.
        sizes: The effect sizes, to which that of no effect is added. The default spans low to high power.
        learners: The numbers of learners to try, in each diffusion. By default they are the study's.
        parameters: The values of the other parameters, as for `simulate`.
        end_time: As for `simulate`.
        replicates: Diffusions simulated for each size and number of learners.
        delta_aicc: The difference in AICc by which a model wins.
        seed: The same seed gives the same tables.
        out: The output directory.
        progress: Show a progress bar on standard error.
        **model: Keys of [model], which override the study's.
    """
    validate_flags(progress=progress)
    study = as_study(study)
    full_model = study.model(**model)
    replicate_count = validate_replicate_count(replicates)
    seed = validate_integer("seed", seed)
    parameterisation = Parameterisation(select_population(study), [full_model])
    delta_aicc = validate_number("delta_aicc", delta_aicc)
    other_values = validate_parameter_mapping({} if parameters is None else parameters)
    free_names = get_free_names(parameterisation, full_model)
    effect = _validate_effect(effect, full_model, free_names)

    null_size = {SHAPE: 1.0, **PROPORTIONAL_VALUES}.get(effect, 0.0)
    if effect == ALL_S_EFFECT:
        varied_names = [name for name in free_names if is_s_parameter(name)]
        null_model = full_model.to_asocial()
    else:
        varied_names = [effect]
        null_model = replace(full_model, fixed=tuple(sorted([*full_model.fixed, (effect, null_size)])))
    requested_sizes = _resolve_sizes(parameterisation, varied_names[0], s=s, sizes=sizes)
    all_sizes = [null_size, *sorted(set(requested_sizes) - {null_size})]
    learner_counts = _validate_learner_counts(learners)

    design = _PowerDesign(
        parameterisation=parameterisation,
        model=full_model,
        null_model=null_model,
        varied_names=varied_names,
        other_values=other_values,
        end_time=end_time,
        replicate_count=replicate_count,
        delta_aicc=delta_aicc,
        seed=seed,
        checkpoint=create_checkpoint(out, repr((seed, varied_names, other_values, end_time))),
    )
    summary = _simulate_summary(design, learner_counts or [None], all_sizes, progress=progress)
    if learners is None and end_time is None:
        event_counts = [diffusion.is_event.sum() for diffusion in parameterisation.study.diffusions]
        summary["learners"] = round(np.mean(event_counts))
    run = build_run(
        "power",
        study,
        seed=seed,
        **full_model.to_settings(),
        effect=effect,
        sizes=all_sizes,
        learners=learner_counts,
        parameters=other_values,
        end_time=end_time,
        replicates=replicate_count,
        delta_aicc=delta_aicc,
    )
    detectable = _tabulate_detectable_sizes(summary, null_size)
    return Power(run=run, summary=summary, detectable=detectable, effect=effect, model=full_model, study=study)


def _validate_effect(effect: Any, model: Model, free_names: Sequence[str]) -> str:
    # Neither the scale, a threshold's location nor a parameter of a user's rule has a value that means "no effect".
    rule_names = PROPORTIONAL_VALUES if isinstance(model.transmission, str) else {}
    choices = [
        name for name in free_names if name in rule_names or not (name == SCALE or parse_parameter_name(name).is_rule)
    ]
    if has_asocial_test(model):
        choices.insert(0, ALL_S_EFFECT)
    elif isinstance(effect, str) and effect == ALL_S_EFFECT:
        raise InputError(
            "effect='s' cannot be tested: the model has no network, or a fixed s, so it has no test of s. "
            "Set effect to the name of a free parameter."
        )
    return validate_choice("effect", effect, choices)


def _validate_learner_counts(learners: Any) -> list[int]:
    if learners is None:
        return []
    return sorted({validate_integer("learners", count, minimum=1) for count in as_list("learners", learners)})


def _resolve_sizes(parameterisation: Parameterisation, name: str, *, s: Any, sizes: Any) -> list[float]:
    """Return the sizes of the parameter `name` that the argument `s` or `sizes` gives, or else the default sizes."""
    if s is not None:
        if sizes is not None:
            raise InputError("Pass s or sizes, but not both: s is short for sizes when the effect is an s.")
        if not is_s_parameter(name):
            raise InputError(f"effect={name!r} is not an s, so s cannot give its sizes. Pass sizes instead.")
        sizes = s
    index = parameterisation.table.get_index(name)
    if sizes is not None:
        minimum, maximum = parameterisation.table.ranges[index]
        return [validate_number(name, size, minimum=minimum, maximum=maximum) for size in as_list("sizes", sizes)]
    defaults: Sequence[float] = DEFAULT_RULE_SIZES.get(name, DEFAULT_COEFFICIENT_SIZES)
    if name == SHAPE:
        defaults = DEFAULT_SHAPE_SIZES
    elif is_s_parameter(name):
        defaults = DEFAULT_S_SIZES
    return [float(f"{size * parameterisation.natural_units[index]:.2g}") for size in defaults]


def _simulate_summary(
    design: _PowerDesign, learner_counts: Sequence[int | None], sizes: Sequence[float], *, progress: bool
) -> pd.DataFrame:
    """Simulate and fit every condition. `sizes[0]` is the null size, and a learner count of None is the default."""
    # The simulator validates its settings, so building the one with the most learners raises before any fit.
    _build_simulator(design, learner_counts[-1], sizes[min(1, len(sizes) - 1)], MODEL_STREAM)
    fit_count = len(learner_counts) * (len(sizes) + 1) * design.replicate_count
    rows = []
    with runtime.ProgressBar(fit_count, "fits", label="Estimating power", show=progress) as bar:
        for learner_count in learner_counts:
            null_fits = _fit_condition(design, learner_count, sizes[0], NULL_STREAM, bar)
            (critical_value,) = compute_quantiles(null_fits.statistic, [1 - ALPHA])
            for size in sizes:
                fits = _fit_condition(design, learner_count, size, MODEL_STREAM, bar)
                condition = {"learners": np.nan if learner_count is None else learner_count, "size": size}
                rows.append(condition | _summarise_fits(design, fits, critical_value))
    return pd.DataFrame(rows)


def _build_simulator(design: _PowerDesign, learner_count: int | None, size: float, stream: int) -> Simulator:
    values = {**design.other_values, **dict.fromkeys(design.varied_names, size)}
    theta = build_theta(design.parameterisation, design.model, values)
    is_gamma = design.model.baseline == "gamma"
    return Simulator(design.parameterisation, theta, is_gamma, (design.seed, stream), learner_count, design.end_time)


def _fit_condition(
    design: _PowerDesign, learner_count: int | None, size: float, stream: int, bar: runtime.ProgressBar
) -> ReplicateFits:
    simulator = _build_simulator(design, learner_count, size, stream)
    source = apply_cutoff_rule(design.parameterisation.study, simulator.simulate_events)
    models = [design.model, design.null_model]
    checkpoint = design.checkpoint and design.checkpoint.derive_part(repr((learner_count, size, stream)))
    return fit_replicates(
        design.parameterisation, models, source, design.replicate_count, limits=False, bar=bar, checkpoint=checkpoint
    )


def _summarise_fits(design: _PowerDesign, fits: ReplicateFits, critical_value: float) -> dict[str, float]:
    """Compute the columns of `summary` that follow `learners` and `size`."""
    parameter_count = len(get_free_names(design.parameterisation, design.model))
    null_parameter_count = len(get_free_names(design.parameterisation, design.null_model))
    p_values = compute_chi_squared_p_value(fits.statistic, parameter_count - null_parameter_count)
    is_rejected = p_values < ALPHA
    if has_unreliable_test(design.model) and not design.null_model.networks:
        is_rejected &= fits.statistic > critical_value
    rejection_rate = np.mean(is_rejected)
    # With too few events both AICc values are infinite. Their difference is then NaN, which is not a win.
    with np.errstate(invalid="ignore"):
        null_aicc = compute_aicc(fits.null_loglik, null_parameter_count, fits.event_count)
        aicc_difference = null_aicc - compute_aicc(fits.loglik, parameter_count, fits.event_count)
    estimates = fits.estimate[:, design.parameterisation.table.get_index(design.varied_names[0])]
    return {
        "replicates": design.replicate_count,
        "events": fits.event_count.mean(),
        "power": rejection_rate,
        "power_se": compute_proportion_se(rejection_rate, design.replicate_count),
        "critical_value": critical_value,
        "calibrated_power": np.mean(fits.statistic > critical_value),
        "aicc_wins": np.mean(aicc_difference >= design.delta_aicc),
        "estimate_median": compute_quantiles(estimates, [0.5]).item(),
        "failed": int(np.isnan(fits.statistic).sum()),
    }


def _tabulate_detectable_sizes(summary: pd.DataFrame, null_size: float) -> pd.DataFrame:
    """Interpolate the size nearest `null_size` that has TARGET_POWER, on the side where the last size lies."""
    direction = np.sign(summary["size"].iloc[-1] - null_size)
    rows = []
    for learner_count, group in summary.groupby("learners", dropna=False):
        power_by_distance = group.set_index((group["size"] - null_size) * direction)["power"].sort_index()
        power_by_distance = power_by_distance[power_by_distance.index > 0]
        distance = interpolate_crossing(power_by_distance, TARGET_POWER) if direction else np.nan
        rows.append((learner_count, null_size + direction * distance, group["power"].max()))
    return pd.DataFrame(rows, columns=["learners", "smallest_size", "highest_power"])
