"""The multistart search for the global maximum of every model in a set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaxnbda import runtime
from jaxnbda.core.inference.problems import EQUAL_LOGLIK_TOLERANCE, Solution
from jaxnbda.core.numerics.criteria import compute_aicc
from jaxnbda.engine.constraints import ConstrainedProblems, build_problems
from jaxnbda.engine.estimates import Estimates, compute_estimates
from jaxnbda.engine.nesting import build_nesting_matrix, embed_submodel_parameters
from jaxnbda.engine.optimiser import BatchOptimiser, build_maximum_goal
from jaxnbda.engine.regularity import has_vanished_route, is_regular_maximum, is_screened
from jaxnbda.engine.starts import (
    Starts,
    build_grid_starts,
    build_plain_starts,
    build_random_starts,
    build_route_starts,
    build_sd_starts,
    choose_start_factor,
    concatenate_starts,
    count_random_starts,
)
from jaxnbda.runtime import put_rows, take_rows
from jaxnbda.runtime.rows import Tree
from jaxnbda.specification.model import Model

DEFAULT_RANDOM_START_COUNT = 96
# The number of its best submodels from whose maxima a model starts.
SUBMODEL_START_COUNT = 3
# A model of a larger set starts from equal route shares and from its submodels. Two groups of this size get the full
# search: the *roots*, whose maxima pass to the models that contain them, and the *contenders* with the lowest AICc.
MAX_FULL_SEARCH_COUNT = 512
# A stage has tasks of MIN_TASK_SIZE models, or up to MAX_TASK_SIZE if that still gives _MIN_TASK_COUNT tasks.
MIN_TASK_SIZE = 32
MAX_TASK_SIZE = 128
_MIN_TASK_COUNT = 32

# A model's log-likelihood may be this far below that of a submodel.
_NESTING_TOLERANCE = 1e-7
# The proportion of the progress bar that each stage takes.
_GRID_PROGRESS = 0.35
_RANDOM_START_PROGRESS = 0.25
_WARM_START_PROGRESS = 0.25
_ESTIMATION_PROGRESS = 0.15


class BestMaxima(NamedTuple):
    """The highest maximum found so far for each problem, and whether it passed the tests of `regularity`."""

    solution: Solution[np.ndarray]
    is_regular: np.ndarray


def maximise_from_grid(optimiser: BatchOptimiser, problems: ConstrainedProblems, *, dominant: bool) -> BestMaxima:
    """Find each problem's best maximum from deterministic starts. Without the `dominant` ones, none is regular."""
    starts = build_grid_starts(optimiser.parameterisation, problems, np.arange(problems.size), dominant=dominant)
    solution = optimiser.search(problems, starts, build_maximum_goal(problems))
    return BestMaxima(solution=solution, is_regular=dominant & is_regular_maximum(optimiser, problems, solution))


def maximise_from_random_starts(
    optimiser: BatchOptimiser,
    problems: ConstrainedProblems,
    best: BestMaxima,
    max_random_starts: int,
    *,
    is_single_fit: bool,
) -> BestMaxima:
    """Return `best` with any higher maxima that random starts reach for the problems that are not regular."""
    parameterisation = optimiser.parameterisation
    random_start_count = count_random_starts(parameterisation, problems, max_random_starts) * ~best.is_regular
    best = update_best_maxima(optimiser, problems, best, build_random_starts(parameterisation, 0, random_start_count))
    if is_single_fit:
        is_at_end = has_vanished_route(problems, best.solution) & ~is_screened(optimiser, problems)
        stop_index = random_start_count * choose_start_factor(
            parameterisation, problems, best.solution.theta, is_at_end
        )
        starts = build_random_starts(parameterisation, random_start_count, stop_index)
        best = update_best_maxima(optimiser, problems, best, starts)
    best = update_best_maxima(
        optimiser, problems, best, build_sd_starts(parameterisation, problems, best.solution.theta)
    )
    # A route's weight can vanish before the coefficients and shape reach values at which it would raise the likelihood.
    rows = np.flatnonzero(~best.is_regular)
    return update_best_maxima(optimiser, problems, best, build_route_starts(problems, best.solution.theta[rows], rows))


def update_best_maxima(
    optimiser: BatchOptimiser, problems: ConstrainedProblems, best: BestMaxima, starts: Starts
) -> BestMaxima:
    """Maximise from `starts`, and return `best` with any higher maxima that they reach."""
    if not len(starts.problem_index):
        return best
    solutions = optimiser.search(problems, starts, build_maximum_goal(problems, best.solution.loglik))
    rows = np.unique(starts.problem_index)
    is_higher = solutions.score > best.solution.score[rows] + EQUAL_LOGLIK_TOLERANCE
    updated = jax.tree.map(np.copy, best)
    put_rows(updated.solution, rows[is_higher], take_rows(solutions, is_higher))
    updated.is_regular[rows[is_higher]] = False
    return updated


class ModelSetSearch:
    """The fit of each model to every replicate, in which no model has a lower likelihood than its submodels.

    Rows of its results are ordered by model and then by replicate.

    Args:
        optimiser: The optimiser for the data.
        models: The models to fit.
        random_starts: The maximum number of random starts for each model and replicate.
        checkpoint_directory: The directory in which a large set saves its state, or None not to save it.
        report_progress: Receives increments that sum to the number of models.
    """

    def __init__(
        self,
        optimiser: BatchOptimiser,
        models: Sequence[Model],
        *,
        random_starts: int = DEFAULT_RANDOM_START_COUNT,
        checkpoint_directory: Path | None = None,
        report_progress: Callable[[float], object] = lambda increment: None,
    ) -> None:
        self._optimiser = optimiser
        self._models = models
        self._max_random_starts = random_starts
        self._checkpoint_directory = checkpoint_directory
        self._report_progress = report_progress
        self._replicate_count = optimiser.replicate_count
        self._nesting_matrix = build_nesting_matrix(optimiser.parameterisation, models)
        self._model_problems = build_problems(optimiser.parameterisation, models)
        self._is_large_set = len(models) > MAX_FULL_SEARCH_COUNT
        self._has_full_search = np.zeros(len(models), bool)
        self._stage_count = 0

    def fit_models(self) -> Estimates:
        all_indices = np.arange(len(self._models))
        best = self._run_stage(self._maximise_from_grid, all_indices, _GRID_PROGRESS)
        self._start_randomly(best, self._select_roots(), _RANDOM_START_PROGRESS)
        self._warm_start_from_submodels(best, all_indices, _WARM_START_PROGRESS)
        if self._is_large_set:
            improved_indices = self._start_randomly(best, self._select_contenders(best), progress_weight=0)
            self._warm_start_from_submodels(best, self._find_inferior_supermodels(best, improved_indices), 0)
        compute = partial(self._compute_estimates, best, refine=self._replicate_count == 1)
        estimates = self._run_stage(compute, all_indices, _ESTIMATION_PROGRESS)
        # `compute_estimates` can itself find a higher maximum, which every supermodel must then reach too.
        while (has_improved := estimates.loglik > best.solution.loglik + _NESTING_TOLERANCE).any():
            best.solution.theta[has_improved] = estimates.theta[has_improved]
            best.solution.score[has_improved] += (estimates.loglik - best.solution.loglik)[has_improved]
            best.solution.loglik[has_improved] = estimates.loglik[has_improved]
            improved_indices = np.unique(np.flatnonzero(has_improved) // self._replicate_count)
            refit_indices = self._find_inferior_supermodels(best, improved_indices)
            if len(refit_indices):
                self._warm_start_from_submodels(best, refit_indices, progress_weight=0)
                compute_refits = partial(self._compute_estimates, best, refine=True)
                put_rows(estimates, self._get_rows(refit_indices), self._run_stage(compute_refits, refit_indices, 0))
        return estimates

    def _maximise_from_grid(self, model_indices: np.ndarray) -> BestMaxima:
        return maximise_from_grid(self._optimiser, self._build_problems(model_indices), dominant=not self._is_large_set)

    def _select_roots(self) -> np.ndarray:
        """Return the models with the fewest parameters apart from `social` coefficients, which make maxima elusive."""
        parameterisation = self._optimiser.parameterisation
        is_free = self._model_problems.is_free
        is_coefficient_free = is_free[:, parameterisation.table.coefficient_slice]
        social_count = is_coefficient_free[:, parameterisation.coefficient_roles == "social"].sum(axis=1)
        return np.sort(np.lexsort((social_count, is_free.sum(axis=1) - social_count))[:MAX_FULL_SEARCH_COUNT])

    def _select_contenders(self, best: BestMaxima) -> np.ndarray:
        """Return the models with the lowest AICc that are not roots. A large set has one replicate."""
        parameter_count = self._model_problems.is_free.sum(axis=1)
        aicc = compute_aicc(best.solution.loglik, parameter_count, self._optimiser.statistics.event_count[0])
        ranked_indices = np.argsort(aicc, kind="stable")
        return np.sort(ranked_indices[~self._has_full_search[ranked_indices]][:MAX_FULL_SEARCH_COUNT])

    def _start_randomly(self, best: BestMaxima, model_indices: np.ndarray, progress_weight: float) -> np.ndarray:
        """Update `best` from the models' random starts, and return the models that improved."""
        # A single fit has a model and its null model.
        is_single_fit = len(self._models) * self._replicate_count <= 2

        def maximise_models(indices: np.ndarray) -> BestMaxima:
            problems = self._build_problems(indices)
            model_best = take_rows(best, self._get_rows(indices))
            return maximise_from_random_starts(
                self._optimiser, problems, model_best, self._max_random_starts, is_single_fit=is_single_fit
            )

        self._has_full_search[model_indices] = True
        rows = self._get_rows(model_indices)
        maxima = self._run_stage(
            maximise_models, model_indices, progress_weight * len(self._models) / len(model_indices)
        )
        has_improved = maxima.solution.loglik > best.solution.loglik[rows]
        put_rows(best, rows, maxima)
        return np.unique(rows[has_improved] // self._replicate_count)

    def _compute_estimates(self, best: BestMaxima, model_indices: np.ndarray, *, refine: bool) -> Estimates:
        """Compute estimates, after evaluating the Hessian again at each maximiser itself if `refine`."""
        problems = self._build_problems(model_indices)
        maxima, is_regular = take_rows(best, self._get_rows(model_indices))
        if refine:
            maxima = self._optimiser.maximise_from_starts(problems, maxima.theta)
        has_full_search = self._has_full_search[model_indices].repeat(self._replicate_count)
        return compute_estimates(self._optimiser, problems, maxima, is_regular, has_full_search=has_full_search)

    def _warm_start_from_submodels(self, best: BestMaxima, model_indices: np.ndarray, progress_weight: float) -> None:
        """Update `best` in order of model complexity, so that each model starts from maxima that are final."""
        feature_counts = self._nesting_matrix.sum(axis=1)
        for feature_count in np.unique(feature_counts[model_indices]):
            group_indices = model_indices[feature_counts[model_indices] == feature_count]
            simpler_indices = np.flatnonzero(feature_counts < feature_count)
            mean_loglik = best.solution.loglik.reshape(-1, self._replicate_count)[simpler_indices].mean(axis=1)
            ranked_indices = simpler_indices[np.argsort(-mean_loglik, kind="stable")]
            maximise = partial(self._maximise_from_submodels, best, ranked_indices)
            put_rows(best, self._get_rows(group_indices), self._run_stage(maximise, group_indices, progress_weight))

    def _maximise_from_submodels(
        self, best: BestMaxima, ranked_indices: np.ndarray, model_indices: np.ndarray
    ) -> BestMaxima:
        """Return the models' best points after starting from their first submodels in `ranked_indices`."""
        model_position, rank = np.nonzero(self._is_submodel(model_indices, ranked_indices))
        submodel_number = np.arange(len(rank)) - np.searchsorted(model_position, model_position)
        model_position, rank, submodel_number = take_rows(
            (model_position, rank, submodel_number), submodel_number < SUBMODEL_START_COUNT
        )
        model_best = take_rows(best, self._get_rows(model_indices))
        if not len(model_position):
            return model_best

        parameterisation = self._optimiser.parameterisation
        problems = self._build_problems(model_indices)
        problem_index = self._get_rows(model_position)
        submodels = take_rows(best.solution, self._get_rows(ranked_indices[rank]))
        is_needed = ~model_best.is_regular[problem_index] | (
            submodels.loglik > model_best.solution.loglik[problem_index]
        )
        problem_index = problem_index[is_needed]
        theta = embed_submodel_parameters(
            parameterisation,
            self._build_problems(ranked_indices[rank]).take_rows(is_needed),
            submodels.theta[is_needed],
            problems.take_rows(problem_index),
        )
        # At `theta` the routes that a submodel lacks have no gradient, so they also start from equal shares.
        rows = ((submodel_number == 0) | (not self._is_large_set)).repeat(self._replicate_count)[is_needed]
        balanced_starts = build_route_starts(problems, theta[rows], problem_index[rows], dominant=False)
        starts = concatenate_starts(build_plain_starts(theta, problem_index), balanced_starts)
        return update_best_maxima(self._optimiser, problems, model_best, starts)

    def _find_inferior_supermodels(self, best: BestMaxima, submodel_indices: np.ndarray) -> np.ndarray:
        """Return the models that contain one of the submodels and have a lower likelihood in some replicate."""
        all_indices = np.arange(len(self._models))
        loglik = best.solution.loglik.reshape(-1, self._replicate_count)
        is_inferior = np.zeros(len(all_indices), bool)
        for index in submodel_indices:
            is_lower = (loglik < loglik[index] - _NESTING_TOLERANCE).any(axis=1)
            is_inferior |= self._is_submodel(all_indices, index[None])[:, 0] & is_lower
        return all_indices[is_inferior]

    def _is_submodel(self, model_indices: np.ndarray, candidate_indices: np.ndarray) -> np.ndarray:
        """Return whether each candidate is nested in each model, shape (model, candidate)."""
        features, candidate_features = (take_rows(self._nesting_matrix, i) for i in (model_indices, candidate_indices))
        return (1 - features) @ candidate_features.T == 0

    def _build_problems(self, model_indices: np.ndarray) -> ConstrainedProblems:
        return self._model_problems.take_rows(model_indices).repeat_for_replicates(self._replicate_count)

    def _get_rows(self, model_indices: np.ndarray) -> np.ndarray:
        return (model_indices[:, None] * self._replicate_count + np.arange(self._replicate_count)).ravel()

    def _run_stage(
        self, compute: Callable[[np.ndarray], Tree], model_indices: np.ndarray, progress_weight: float
    ) -> Tree:
        """Return `compute(model_indices)`. Many models are divided into tasks, which are scheduled and checkpointed."""
        self._stage_count += 1
        if len(model_indices) <= 2 * MIN_TASK_SIZE:
            result = compute(model_indices)
            self._report_progress(progress_weight * len(model_indices))
            return result

        return runtime.collect_rows(
            lambda indices: compute(model_indices[indices]),
            compute(model_indices[:1]),
            item_count=len(model_indices),
            task_size=min(max(len(model_indices) // _MIN_TASK_COUNT, MIN_TASK_SIZE), MAX_TASK_SIZE),
            checkpoint=None if self._checkpoint is None else self._checkpoint.derive_part(self._stage_count),
            report_progress=lambda count: self._report_progress(progress_weight * count),
        )

    @cached_property
    def _checkpoint(self) -> runtime.Checkpoint | None:
        """The checkpoint that only a search with the same data and settings can resume."""
        if self._checkpoint_directory is None:
            return None
        statistics = self._optimiser.statistics
        natural_units = self._optimiser.parameterisation.natural_units
        data = (statistics.study, statistics.loglik_offset, natural_units)
        settings = repr((self._models, self._max_random_starts, self._optimiser.method, MIN_TASK_SIZE, MAX_TASK_SIZE))
        return runtime.Checkpoint(self._checkpoint_directory, (data, settings))
