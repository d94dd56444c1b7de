"""Batched fits of many replicates of a study, and the sources of those replicates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnbda import runtime
from jaxnbda.core.inference.single_s import fit_single_s
from jaxnbda.engine.attribution import compute_event_exposures
from jaxnbda.engine.estimates import SIDES, EstimateStatus, compute_natural_estimates
from jaxnbda.engine.fitter import Inference, compute_lr_statistic, fit_with_null
from jaxnbda.engine.multistart import DEFAULT_RANDOM_START_COUNT
from jaxnbda.engine.optimiser import BatchOptimiser, Statistics
from jaxnbda.engine.parameterisation import ASOCIAL_ROUTE, Parameterisation
from jaxnbda.engine.risk_sets import CHUNK_LENGTH, SufficientStatistics, build_risk_sets
from jaxnbda.engine.simulator import Simulator
from jaxnbda.engine.static_statistics import StaticStudyArrays
from jaxnbda.engine.statistics import compute_loglik_threshold
from jaxnbda.engine.study_arrays import Events, StudyArrays
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study

# Maps replicate indices to the events of each diffusion.
EventSource = Callable[[np.ndarray], list[Events]]

# Batches on a CPU are small so that every core has work. Those on an accelerator must fill it.
MIN_BATCH_SIZE = 32
MIN_CPU_BATCH_COUNT = 4
MAX_CPU_BATCH_SIZE = 1024
MAX_BATCH_SIZE = 4096
# The host's working memory for one batch.
CPU_HOST_BYTES = 48 << 20
ACCELERATOR_HOST_BYTES = 768 << 20
# The host's float64 values for each individual of a static replicate, and for each of its limits' matrix elements.
_STATIC_VALUES_PER_INDIVIDUAL = 16
_STATIC_VALUES_PER_MATRIX_ELEMENT = 12
# The lanes of the single-s kernel on a CPU.
_SINGLE_S_CPU_WIDTH = 256
# Independent random streams of a seed.
NULL_STREAM = 10
MODEL_STREAM = 11
# s is not identified if every learner has the mean exposure of its risk set, to this relative tolerance.
EQUAL_EXPOSURE_TOLERANCE = 1e-12
# Likelihood-ratio statistics that differ by less than this are equal.
STATISTIC_TOLERANCE = 1e-7
# The estimate, log-likelihood ratio, standard error, lower limit and upper limit.
_SINGLE_S_COLUMN_COUNT = 5

_fit_single_s = runtime.CompiledKernel(fit_single_s)


class ReplicateFits(NamedTuple):
    """The fits of one model. The first five arrays have the shape (replicate, parameter), the others (replicate,)."""

    estimate: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    status: np.ndarray
    loglik: np.ndarray
    null_loglik: np.ndarray
    event_count: np.ndarray
    measurements: Any = None  # the results of `measure` in `fit_replicates`

    @property
    def statistic(self) -> np.ndarray:
        """The likelihood-ratio statistic against the null model."""
        return compute_lr_statistic(self.loglik, self.null_loglik)


def fit_replicates(
    parameterisation: Parameterisation,
    models: Sequence[Model],
    source: EventSource,
    replicate_count: int,
    *,
    limits: bool,
    bar: runtime.ProgressBar,
    solver: str = "newton",
    starts: int = DEFAULT_RANDOM_START_COUNT,
    measure: Callable[[list[Events], Statistics], Any] | None = None,
    checkpoint: runtime.Checkpoint | None = None,
) -> ReplicateFits:
    """Fit a model and its null model to the replicates 0 to `replicate_count - 1`.

    Args:
        parameterisation: The study and the parameters of the models.
        models: The model, and then its null model.
        source: Supplies the replicates.
        replicate_count: The number of replicates.
        limits: Find the profile-likelihood confidence limits. They are otherwise NaN.
        bar: Advances by one for each replicate.
        solver: The name of the optimiser.
        starts: The number of random starts.
        measure: Maps a batch to a tree of arrays with a leading replicate axis, for `measurements`.
        checkpoint: That of the run. Its identity must determine `source`, given the study and the models.
    """
    model = models[0]
    study_arrays = StudyArrays(parameterisation)
    static_arrays = StaticStudyArrays(study_arrays)
    general_size = _choose_batch_size(_estimate_replicate_bytes(parameterisation), replicate_count)
    has_only_one_s = len(model.networks) == 1 and parameterisation.theta_size == 2 and not model.fixed
    has_only_one_s &= parameterisation.rules.is_simple

    def fit_batch(indices: np.ndarray) -> ReplicateFits:
        events = source(indices)
        # A single replicate shares the program of `fit`.
        is_single = replicate_count == 1
        static_statistics = None if is_single else static_arrays.build_statistics(events)
        if static_statistics is None and len(indices) > general_size:
            return runtime.concatenate_trees(map(fit_batch, indices.reshape(-1, general_size)))
        statistics = static_statistics or build_risk_sets(study_arrays, events, use_min_padding=is_single)
        has_ties = isinstance(statistics, SufficientStatistics) and statistics.risk_sets.tied_events is not None
        if has_only_one_s and solver == "newton" and not has_ties:
            fits = _fit_single_s_model(parameterisation, statistics, model.level, limits)
        else:
            # The last batch repeats its replicates. It keeps two, since a single one would get the search of `fit`.
            distinct_count = max(len(np.unique(indices)), min(len(indices), 2))
            optimiser = BatchOptimiser(parameterisation, statistics, solver, replicate_count=distinct_count)
            fits = _summarise_inference(optimiser, fit_with_null(optimiser, models, starts=starts, limits=limits))
            fits = runtime.take_rows(fits, np.arange(len(indices)) % distinct_count)
        return fits if measure is None else fits._replace(measurements=measure(events, statistics))

    first_events = source(np.zeros(1, int))
    first_static = static_arrays.build_statistics(first_events)
    batch_size = general_size
    if first_static is not None and not first_events[0].networks:
        is_portable = checkpoint is not None or jax.process_count() > 1
        static_bytes = _estimate_static_bytes(parameterisation)
        static_size = _choose_batch_size(static_bytes, replicate_count, is_portable=is_portable)
        batch_size = max(general_size, static_size)
    example = _create_empty_fit(len(parameterisation.names))
    if measure is not None or checkpoint is not None:
        statistics = build_risk_sets(study_arrays, first_events)
        example = example._replace(measurements=measure and measure(first_events, statistics))
        settings = repr((models, replicate_count, batch_size, limits, solver, starts))
        identity = statistics.study, statistics.loglik_offset, parameterisation.natural_units, settings
        checkpoint = checkpoint and checkpoint.derive_part(identity)
    return runtime.collect_rows(
        fit_batch,
        example,
        item_count=replicate_count,
        task_size=batch_size,
        checkpoint=checkpoint,
        report_progress=bar.update,
    )


def apply_cutoff_rule(study: Study, source: EventSource) -> EventSource:
    """Wrap `source` so that the cut-off and rule of each diffusion apply to every replicate separately."""

    def get_included_events(replicate_indices: np.ndarray) -> list[Events]:
        results = []
        for diffusion, events in zip(study.diffusions, source(replicate_indices), strict=True):
            if diffusion.cutoff is not None:
                included = diffusion.compute_inclusion_mask(events.acquisition_time, diffusion.cutoff, diffusion.rule)
                events = events._replace(included=included)
            results.append(events)
        return results

    return get_included_events


def select_population(study: Study) -> Study:
    """Return the study with the individuals among whom to simulate. The rule "keep" can include any learner."""
    return study.replace(
        [diffusion if diffusion.rule == "keep" else diffusion.included() for diffusion in study.diffusions]
    )


def build_replicate_source(
    study: Study, model: Model, fitted_parameterisation: Parameterisation, theta: np.ndarray, key: tuple[int, int]
) -> tuple[Parameterisation, EventSource]:
    """Set up replicates of a fitted model, which end as the study did: at its `end_time`, or after as many events.

    Args:
        study: The study before any cut-off.
        model: The fitted model.
        fitted_parameterisation: That of the fit, to which `theta` refers.
        theta: The parameters from which to simulate.
        key: The seed and the random stream.

    Returns:
        The parameterisation in which to fit the replicates, and their source.
    """
    parameterisation = Parameterisation(select_population(study), [model])
    converted_theta = parameterisation.convert_theta(fitted_parameterisation, theta)
    simulator = Simulator(parameterisation, converted_theta, model.baseline == "gamma", key, end_time="study")
    return parameterisation, apply_cutoff_rule(parameterisation.study, simulator.simulate_events)


def simulate_null_statistics(
    study: Study,
    model: Model,
    fitted_parameterisation: Parameterisation,
    inference: Inference,
    *,
    replicates: int,
    seed: int,
    progress: bool,
    checkpoint: runtime.Checkpoint | None = None,
) -> np.ndarray:
    """Return the likelihood-ratio statistics of replicates of the fitted asocial model, NaN where a fit failed."""
    null_theta = inference.null_estimates.theta[0]
    parameterisation, source = build_replicate_source(
        study, model, fitted_parameterisation, null_theta, (seed, NULL_STREAM)
    )
    with runtime.ProgressBar(replicates, "fits", label="Simulating the p-value", show=progress) as bar:
        models = [model, model.to_asocial()]
        fits = fit_replicates(
            parameterisation, models, source, replicates, limits=False, bar=bar, checkpoint=checkpoint
        )
    return fits.statistic


def compute_simulated_p_value(null_statistics: np.ndarray, inference: Inference) -> float:
    """Return the Monte Carlo p-value. It counts the observed study as a replicate, and ignores failed fits."""
    return float(compute_monte_carlo_p_values(null_statistics, inference.statistic)[0])


def compute_monte_carlo_p_values(null_statistics: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Return the p-value of each of `statistics`, as in `compute_simulated_p_value`. That of NaN is NaN."""
    valid_statistics = np.sort(null_statistics[np.isfinite(null_statistics)])
    extreme_count = len(valid_statistics) - np.searchsorted(valid_statistics, statistics - STATISTIC_TOLERANCE)
    return np.where(np.isnan(statistics), np.nan, (1 + extreme_count) / (1 + len(valid_statistics)))


def _choose_batch_size(replicate_bytes: int, replicate_count: int, *, is_portable: bool = True) -> int:
    """Return a power of two that fits the host's working memory, and that suits `replicate_count`.

    A portable size is independent of the number of threads, as a checkpoint and a cluster need. Otherwise a CPU gets
    only enough batches for its threads, which is faster.
    """
    if replicate_count == 1:
        return 1
    if runtime.is_cpu_backend():
        batch_count = MIN_CPU_BATCH_COUNT if is_portable else 2 * runtime.count_available_threads() - 1
        max_size = min(MAX_CPU_BATCH_SIZE if is_portable else MAX_BATCH_SIZE, CPU_HOST_BYTES // replicate_bytes)
        useful_size = 2 * replicate_count // batch_count - 1
    else:
        max_size = min(MAX_BATCH_SIZE, ACCELERATOR_HOST_BYTES // replicate_bytes)
        useful_size = 2 * replicate_count - 1
    return runtime.round_down_to_power_of_two(min(max_size, max(useful_size, MIN_BATCH_SIZE)))


def _estimate_static_bytes(parameterisation: Parameterisation) -> int:
    individual_values = _STATIC_VALUES_PER_INDIVIDUAL * len(parameterisation.study.diffusions[0].ids)
    matrix_values = _STATIC_VALUES_PER_MATRIX_ELEMENT * len(SIDES) * parameterisation.theta_size**3
    return np.dtype(float).itemsize * (individual_values + matrix_values)


def _estimate_replicate_bytes(parameterisation: Parameterisation) -> int:
    diffusion_sizes = [len(diffusion.ids) for diffusion in parameterisation.study.diffusions]
    max_size = max(diffusion_sizes)
    route_row_count = sum(diffusion_sizes) * parameterisation.route_count
    chunk_temporaries = 8 * CHUNK_LENGTH * max_size
    network_draws = 2 * max_size**2
    learner_design = route_row_count * parameterisation.theta_size
    exposure_table = (
        route_row_count * max_size if parameterisation.coefficient_count or parameterisation.groupings else 0
    )
    if not parameterisation.rules.is_simple:
        # The table, both arguments of the rule, and the entries from which they are assembled.
        exposure_table = (route_row_count + 4 * sum(diffusion_sizes) * len(parameterisation.rules.networks)) * max_size
    return np.dtype(float).itemsize * (chunk_temporaries + network_draws + learner_design + exposure_table)


def _create_empty_fit(parameter_count: int) -> ReplicateFits:
    values = np.zeros((1, parameter_count))
    return ReplicateFits(
        estimate=values,
        se=values,
        lower=values,
        upper=values,
        status=values.astype(int),
        loglik=np.zeros(1),
        null_loglik=np.zeros(1),
        event_count=np.zeros(1, int),
    )


def _summarise_inference(optimiser: BatchOptimiser, inference: Inference) -> ReplicateFits:
    estimate, se = compute_natural_estimates(optimiser, inference.estimates)
    limits = np.full((*estimate.shape, 2), np.nan) if inference.limits is None else inference.limits.unconstrained
    return ReplicateFits(
        estimate=estimate,
        se=se,
        lower=optimiser.parameterisation.to_natural_scale(limits[..., 0]),
        upper=optimiser.parameterisation.to_natural_scale(limits[..., 1]),
        status=inference.estimates.parameter_status,
        loglik=inference.estimates.loglik,
        null_loglik=inference.null_estimates.loglik,
        event_count=optimiser.statistics.event_count[: optimiser.replicate_count],
    )


def _fit_single_s_model(
    parameterisation: Parameterisation, statistics: Statistics, confidence_level: float, limits: bool
) -> ReplicateFits:
    """Fit OADA with one s and no ties by the sweep's kernel, which is a hundred times as fast as the general one."""
    # (replicate, learner or mean, event) on the social route
    exposures = compute_event_exposures(statistics)[:, :, 1].swapaxes(0, 1)
    # The kernel's loops serve a whole batch, so each replicate gets its own unit, and none may contain a NaN.
    unit = exposures.max(axis=(1, 2))[:, None]
    unit[unit == 0] = 1
    is_finite = np.isfinite(unit)
    exposures = np.divide(exposures, unit[..., None], out=np.zeros_like(exposures), where=is_finite[..., None])

    loglik_threshold = np.float64(compute_loglik_threshold(confidence_level))
    width = _SINGLE_S_CPU_WIDTH if runtime.is_cpu_backend() else MAX_BATCH_SIZE
    columns = runtime.map_rows(
        lambda _, batch: _fit_single_s(loglik_threshold, batch, limits=limits), exposures, width=width, capacity=width
    )
    columns = np.where(is_finite, runtime.pad_array(columns, None, _SINGLE_S_COLUMN_COUNT, value=np.nan), np.nan)
    loglik_ratio = columns[:, 1]
    estimate, _, se, lower, upper = (columns * parameterisation.natural_units / unit).T[..., None]

    risk_set_size = statistics.sum_event_exposures()[1][:, ASOCIAL_ROUTE]
    null_loglik = -np.log(np.maximum(risk_set_size, 1)).sum(axis=1)
    has_mean_exposure = np.isclose(exposures[:, 0], exposures[:, 1], rtol=EQUAL_EXPOSURE_TOLERANCE, atol=0)
    is_flat = has_mean_exposure.all(axis=1, keepdims=True)
    status = np.select(
        [is_flat, estimate == 0, estimate == np.inf],
        [EstimateStatus.NOT_IDENTIFIED, EstimateStatus.BOUNDARY, EstimateStatus.UNBOUNDED],
        default=EstimateStatus.INTERIOR,
    )
    return ReplicateFits(
        estimate=np.where(is_flat, np.nan, estimate),
        se=se,
        lower=lower,
        upper=upper,
        status=status,
        loglik=null_loglik + loglik_ratio,
        null_loglik=null_loglik,
        event_count=statistics.event_count,
    )
