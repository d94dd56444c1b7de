"""Coverage and goodness of fit, from replicates of the fitted model."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnbda import runtime
from jaxnbda.analyses.bootstrap.result import EXPOSURE_LEAD_PREFIX, TIME_CURVE
from jaxnbda.analyses.fit.result import Fit
from jaxnbda.engine.attribution import compute_event_exposures
from jaxnbda.engine.optimiser import Statistics
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.replicated import (
    MODEL_STREAM,
    ReplicateFits,
    build_replicate_source,
    fit_replicates,
)
from jaxnbda.engine.statistics import compute_proportion_se, compute_quantiles
from jaxnbda.engine.steps import round_to_period
from jaxnbda.engine.study_arrays import Events

BAND_PROBABILITIES = (0.025, 0.5, 0.975)
# A simulated statistic within this distance of the observed one counts as equal to it.
EQUALITY_TOLERANCE = 1e-9

COVERAGE_COLUMNS = (
    "parameter",
    "simulated_value",
    "coverage",
    "coverage_se",
    "overestimate",
    "underestimate",
    "estimate_low",
    "estimate_median",
    "estimate_high",
    "replicates",
)
CHECK_COLUMNS = ("statistic", "observed", "low", "median", "high", "p_value")
CURVE_COLUMNS = ("curve", "event", "observed", "low", "median", "high")

# By curve name, an array of shape (replicate, event) in order of acquisition, with NaN after a replicate's last event.
Curves = dict[str, np.ndarray]


class Diagnostics(NamedTuple):
    """The tables of `Bootstrap` with these names."""

    coverage: pd.DataFrame
    checks: pd.DataFrame
    curves: pd.DataFrame


def create_empty_diagnostics() -> Diagnostics:
    return Diagnostics(
        coverage=pd.DataFrame(columns=COVERAGE_COLUMNS),
        checks=pd.DataFrame(columns=CHECK_COLUMNS),
        curves=pd.DataFrame(columns=CURVE_COLUMNS),
    )


def simulate_diagnostics(
    observed_fit: Fit, *, replicate_count: int, seed: int, progress: bool, checkpoint: runtime.Checkpoint | None
) -> Diagnostics:
    """Simulate diffusions at the estimates of `observed_fit`, refit them, and compare them with the observed one."""
    model = observed_fit.model
    observed_parameterisation = observed_fit._optimiser.parameterisation
    observed_statistics = observed_fit._optimiser.statistics
    event_count = int(observed_statistics.event_count[0])
    theta = observed_fit._inference.estimates.theta[0]
    parameterisation, source = build_replicate_source(
        observed_fit.study, model, observed_parameterisation, theta, (seed, MODEL_STREAM)
    )
    with runtime.ProgressBar(replicate_count, "fits", label="Simulating from the fit", show=progress) as bar:
        fits = fit_replicates(
            parameterisation,
            [model, model.to_asocial()],
            source,
            replicate_count,
            limits=True,
            bar=bar,
            measure=functools.partial(_compute_curves, parameterisation, event_count),
            checkpoint=checkpoint,
        )
    observed_events = [Events.from_diffusion(diffusion) for diffusion in observed_parameterisation.study.diffusions]
    observed_curves = _compute_curves(observed_parameterisation, event_count, observed_events, observed_statistics)
    return Diagnostics(
        coverage=_tabulate_coverage(observed_fit.estimates, parameterisation, fits),
        checks=_tabulate_checks(observed_fit, observed_curves, fits),
        curves=_tabulate_curves(observed_curves, fits.measurements),
    )


def _tabulate_coverage(
    true_values: Mapping[str, float], parameterisation: Parameterisation, fits: ReplicateFits
) -> pd.DataFrame:
    """Tabulate how often each confidence interval contains the value, in `true_values`, that was simulated."""
    rows = []
    for name, true_value in true_values.items():
        index = parameterisation.table.get_index(name)
        lower = fits.lower[:, index]
        upper = fits.upper[:, index]
        is_valid = ~(np.isnan(lower) | np.isnan(upper) | np.isnan(true_value)) & (fits.event_count > 0)
        valid_count = int(is_valid.sum())
        denominator = valid_count if valid_count else np.nan
        overestimate = np.count_nonzero(lower[is_valid] > true_value) / denominator
        underestimate = np.count_nonzero(upper[is_valid] < true_value) / denominator
        coverage = 1 - overestimate - underestimate
        coverage_se = compute_proportion_se(coverage, denominator)
        estimate_band = compute_quantiles(fits.estimate[:, index], BAND_PROBABILITIES)
        rows.append((name, true_value, coverage, coverage_se, overestimate, underestimate, *estimate_band, valid_count))
    return pd.DataFrame(rows, columns=COVERAGE_COLUMNS)


def _compute_curves(
    parameterisation: Parameterisation, max_events: int, events: list[Events], statistics: Statistics
) -> Curves:
    """Compute each learner's exposure lead in each network and, if the model has a baseline, its acquisition time.

    The exposure lead is (learner - mean) / (learner + mean), from the learner's exposure and the mean exposure of the
    risk set. It runs from -1, for no exposure, to 1.
    """
    event_index = np.hstack(statistics.event_index)
    acquisition_time = np.hstack(
        [
            round_to_period(diffusion_events.acquisition_time, diffusion.get_periods(parameterisation.method))
            for diffusion, diffusion_events in zip(parameterisation.study.diffusions, events, strict=True)
        ]
    )
    learner_order = np.lexsort((event_index, np.where(event_index >= 0, acquisition_time, np.inf)))[:, :max_events]
    event_index = np.take_along_axis(event_index, learner_order, axis=1)

    exposures = compute_event_exposures(statistics)
    learner_exposure, mean_exposure = np.take_along_axis(exposures, event_index[None, :, None], axis=3)
    total = learner_exposure + mean_exposure
    exposure_lead = np.divide(learner_exposure - mean_exposure, total, out=np.zeros_like(total), where=total > 0)
    # Route 0 is asocial learning.
    curves = {
        f"{EXPOSURE_LEAD_PREFIX}{term}": exposure_lead[:, route]
        for route, term in enumerate(parameterisation.networks, start=1)
    }
    if parameterisation.has_baseline:
        curves[TIME_CURVE] = np.take_along_axis(acquisition_time, learner_order, axis=1)
    return {name: np.where(event_index >= 0, values, np.nan) for name, values in curves.items()}


def _compute_summary_statistics(curves: Curves, event_count: np.ndarray, loglik: np.ndarray) -> dict[str, np.ndarray]:
    """Compute each statistic of the table `checks`, shape (replicate,)."""
    summaries = {
        "events": event_count.astype(float),
        "loglik_per_event": loglik / np.where(event_count > 0, event_count, np.nan),
    }
    with warnings.catch_warnings():
        # nanmean warns about a half without events, whose mean is NaN as intended.
        warnings.simplefilter("ignore", RuntimeWarning)
        for name, values in curves.items():
            early_values, late_values = np.array_split(values, 2, axis=1)
            summaries[f"early_{name}"] = np.nanmean(early_values, axis=1)
            summaries[f"late_{name}"] = np.nanmean(late_values, axis=1)
    return summaries


def _tabulate_checks(observed_fit: Fit, observed_curves: Curves, fits: ReplicateFits) -> pd.DataFrame:
    """Compare each summary statistic with its simulated distribution, omitting those that do not vary."""
    observed_summaries = _compute_summary_statistics(
        observed_curves, observed_fit.fit["events"].to_numpy(), observed_fit.fit["loglik"].to_numpy()
    )
    rows = []
    for name, values in _compute_summary_statistics(fits.measurements, fits.event_count, fits.loglik).items():
        observed = observed_summaries[name].item()
        simulated = values[~np.isnan(values)]
        with np.errstate(invalid="ignore"):
            differences = simulated - observed
        if (abs(differences) > EQUALITY_TOLERANCE).any():
            band = compute_quantiles(simulated, BAND_PROBABILITIES)
            rows.append((name, observed, *band, _compute_two_sided_p_value(differences)))
    return pd.DataFrame(rows, columns=CHECK_COLUMNS)


def _compute_two_sided_p_value(differences: np.ndarray) -> float:
    """Double the smaller tail of `differences`, simulated minus observed, counting the observed value in it."""
    lower_tail_count = np.count_nonzero(differences <= EQUALITY_TOLERANCE)
    upper_tail_count = np.count_nonzero(differences >= -EQUALITY_TOLERANCE)
    return min(1, 2 * (int(min(lower_tail_count, upper_tail_count)) + 1) / (len(differences) + 1))


def _tabulate_curves(observed_curves: Curves, simulated_curves: Curves) -> pd.DataFrame:
    """Tabulate the acquisition time and the cumulative exposure leads at each event."""
    rows = []
    for name, observed in observed_curves.items():
        simulated = simulated_curves[name]
        if name != TIME_CURVE:
            observed = observed.cumsum(axis=1)
            simulated = simulated.cumsum(axis=1)
        for event_index, value in enumerate(observed[0]):
            band = compute_quantiles(simulated[:, event_index], BAND_PROBABILITIES)
            rows.append((name, event_index + 1, value, *band))
    return pd.DataFrame(rows, columns=CURVE_COLUMNS)
