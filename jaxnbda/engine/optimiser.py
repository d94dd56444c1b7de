"""The host side of the searches: their problems are sent to the devices in batches of one shape."""

from __future__ import annotations

import importlib.util
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from jaxnbda import runtime
from jaxnbda.core.inference.problems import SAME_SCORE_TOLERANCE, Problem, Solution
from jaxnbda.core.inference.queue import solve_in_lanes
from jaxnbda.core.inference.search import Goal
from jaxnbda.core.inference.sequential import solve_sequentially
from jaxnbda.core.model.general_study import compute_batch_route_probabilities
from jaxnbda.engine.constraints import ConstrainedProblems, project_to_feasible
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import SufficientStatistics
from jaxnbda.engine.sparse_routes import omit_unexposed_routes
from jaxnbda.engine.starts import Starts, build_plain_starts, build_start_table
from jaxnbda.engine.static_statistics import StaticStatistics
from jaxnbda.errors import InputError
from jaxnbda.runtime import take_rows
from jaxnbda.validation import validate_choice

Statistics = SufficientStatistics | StaticStatistics

SOLVERS = ("newton", "lbfgs", "lbfgsb")
MAX_ITERATIONS = 300

# This kernel also computes its padding, so its batches are small.
_ROUTE_PROBABILITY_BATCH_SIZE = 8
# The working memory of a lane, in float64 arrays over individuals and steps for each element of theta.
_LANE_ARRAY_COUNT = 4
_FLOAT64_BYTES = 8
# A larger table does not stay in the cache of a CPU core, so several searches should share each pass over it.
_MAX_SEQUENTIAL_TABLE_SIZE = 1 << 18
# The lanes that share each replicate of a batch. Fewer would make its matrix products inefficient.
_LANES_PER_REPLICATE = 4
_MAX_CPU_LANE_COUNT = 8
_MAX_CPU_GROUP_COUNT = 4
_MAX_ACCELERATOR_LANE_COUNT = 512
_MAX_ACCELERATOR_GROUP_COUNT = 4096
# The rows of a batch for each lane, and the bound on the elements of their projectors.
_ROWS_PER_LANE = 128
_MAX_PROJECTOR_ELEMENTS = 1 << 14
# With fewer starts times table elements, handing rows to other threads takes longer than solving them.
_MIN_THREADED_WORK = 1 << 17

_sequential_kernel = runtime.CompiledKernel(solve_sequentially, fuse_loops=True)
_lane_kernel = runtime.CompiledKernel(solve_in_lanes)
_route_probability_kernel = runtime.CompiledKernel(compute_batch_route_probabilities)


class BatchShape(NamedTuple):
    group_count: int
    lane_count: int
    capacity: int  # the rows of one call, on each device


class BatchOptimiser:
    """The searches of one study's replicates, under any `ConstrainedProblems`.

    Attributes:
        parameterisation: The layout of theta.
        statistics: The data of all replicates.
        method: The default solver, one of `SOLVERS`.
        replicate_count: The number of replicates to fit, by default all. Any others only pad the arrays.

    Args:
        static_statistics: The same data in a form that the searches use instead, because it is faster.
    """

    def __init__(
        self,
        parameterisation: Parameterisation,
        statistics: Statistics,
        method: str = "newton",
        static_statistics: StaticStatistics | None = None,
        replicate_count: int | None = None,
    ) -> None:
        self.parameterisation = parameterisation
        self.statistics = statistics
        self.method = method
        self.replicate_count = replicate_count or len(statistics.event_count)
        if isinstance(statistics, SufficientStatistics):
            statistics = static_statistics or omit_unexposed_routes(statistics)
        self._search_statistics = statistics
        self._shape = _choose_batch_shape(parameterisation, self._search_statistics)

    @cached_property
    def _device_study(self) -> Any:
        statistics = self._search_statistics
        is_large_study = len(statistics.event_count) == 1 and statistics.table_size > _MAX_SEQUENTIAL_TABLE_SIZE
        if isinstance(statistics, StaticStatistics) and is_large_study:
            return runtime.put_on_devices(statistics.tabulate_replicate())
        return runtime.put_on_devices(statistics.study)

    @cached_property
    def _device_general_study(self) -> Any:
        is_searched = self._search_statistics is self.statistics
        return self._device_study if is_searched else runtime.put_on_devices(self.statistics.study)

    def __getstate__(self) -> dict[str, Any]:
        # Device arrays would be unpickled as float32.
        return {name: value for name, value in vars(self).items() if not name.startswith("_device")}

    def maximise_from_starts(
        self, problems: ConstrainedProblems, starts: np.ndarray, method: str | None = None
    ) -> Solution[np.ndarray]:
        """Find the local maximum that each problem reaches from its row of `starts`, which need not be feasible."""
        return self.search(problems, build_plain_starts(starts), build_maximum_goal(problems), method)

    def search(
        self, problems: ConstrainedProblems, starts: Starts, goal: Goal[np.ndarray], method: str | None = None
    ) -> Solution[np.ndarray]:
        """Search from every start, and return the best solution of each problem that has one, in order of problem.

        Args:
            problems: The problems to solve.
            starts: Their starts, whose anchors need not be feasible.
            goal: What to search for in each problem.
            method: A solver to use instead of the default.

        Returns:
            Solutions whose `loglik` is in the study's unit of time, as are those of `goal`.
        """
        replicate_index = problems.replicate_index[starts.problem_index]
        starts = take_rows(starts, np.argsort(replicate_index, kind="stable"))
        problems = problems.take_rows(starts.problem_index)
        goal = take_rows(goal, starts.problem_index)
        offset = self.statistics.loglik_offset[problems.replicate_index]
        rows = Problem(
            replicate_index=problems.replicate_index,
            anchor=project_to_feasible(self.parameterisation, problems, starts.anchor),
            first_start=starts.first_start.astype(np.int32),
            start_count=starts.start_count.astype(np.int32),
            is_gamma=problems.is_gamma if self.parameterisation.has_gamma_baseline else None,
            has_scale_coordinate=np.isfinite(problems.fixed_log_scale),
            goal=goal._replace(threshold=goal.threshold - offset, max_loglik=goal.max_loglik - offset),
        )
        solutions = self._solve_rows(rows, method or self.method)
        return _select_best_rows(solutions._replace(loglik=solutions.loglik + offset), starts.problem_index)

    def compute_route_probabilities(self, problems: ConstrainedProblems, theta: np.ndarray) -> np.ndarray:
        """Compute the probability that each event occurred by each route, shape (problem, route, event)."""
        is_gamma = problems.is_gamma if self.parameterisation.has_gamma_baseline else None
        return runtime.map_rows(
            lambda _, batch: _route_probability_kernel(self._device_general_study, batch),
            (problems.replicate_index, project_to_feasible(self.parameterisation, problems, theta), is_gamma),
            width=1,
            capacity=_ROUTE_PROBABILITY_BATCH_SIZE,
        )

    def _solve_rows(self, rows: Problem[np.ndarray], solver: str) -> Solution[np.ndarray]:
        group_count, lane_count, capacity = self._shape
        # The other solvers have loops of their own, in which lanes would wait for each other.
        if solver != "newton" or group_count * lane_count == 1:
            kernel = partial(_sequential_kernel, solver=solver)
        else:
            kernel = partial(_lane_kernel, group_count=group_count, lane_count=lane_count, solver=solver)
        table = build_start_table(self.parameterisation, int((rows.first_start + rows.start_count).max()))
        study = self._device_study

        def solve_batch(row_indices: np.ndarray, batch: Problem[np.ndarray]) -> Solution[np.ndarray]:
            return kernel(study, table, batch._replace(start_count=batch.start_count * (row_indices >= 0)))

        work = int(rows.start_count.sum()) * self._search_statistics.table_size
        is_threaded = work > _MIN_THREADED_WORK or bool(self.parameterisation.groupings)
        return runtime.map_rows(solve_batch, rows, width=lane_count if is_threaded else capacity, capacity=capacity)


def build_maximum_goal(problems: ConstrainedProblems, known_loglik: np.ndarray | float = -np.inf) -> Goal[np.ndarray]:
    """Build the goal of a maximisation. A search that cannot reach `known_loglik` is abandoned early."""
    no_target = np.zeros(problems.feasible_point.shape)
    infinity = np.full(problems.size, np.inf)
    return Goal(
        projector=problems.projector,
        target=no_target,
        direction=no_target,
        threshold=np.broadcast_to(np.asarray(known_loglik, float), problems.size),
        max_loglik=infinity,
        min_position=-infinity,
        plateau_position=infinity,
        max_iterations=np.full(problems.size, MAX_ITERATIONS, np.int32),
    )


def _select_best_rows(solutions: Solution[np.ndarray], problem_index: np.ndarray) -> Solution[np.ndarray]:
    """Combine the rows of each problem that occurs in `problem_index`, in order of problem."""
    best_rows = select_first_in_groups(problem_index, [-solutions.score])
    best = take_rows(solutions, best_rows)
    if len(best_rows) == len(problem_index):
        return best
    group_index = np.searchsorted(problem_index[best_rows], problem_index)
    is_lower = solutions.score < best.score[group_index] - SAME_SCORE_TOLERANCE
    np.maximum.at(best.runner_up_score, group_index, np.where(is_lower, solutions.score, solutions.runner_up_score))
    evaluation_count = np.bincount(group_index, solutions.evaluation_count)
    return best._replace(evaluation_count=evaluation_count.astype(np.int32))


def _choose_batch_shape(parameterisation: Parameterisation, statistics: Statistics) -> BatchShape:
    """Choose as many lanes as fit the cache of a CPU core, or the memory of an accelerator."""
    theta_size = parameterisation.theta_size
    table_bytes = _FLOAT64_BYTES * statistics.table_size
    lane_bytes = _FLOAT64_BYTES * theta_size * (_LANE_ARRAY_COUNT * statistics.lane_size + theta_size)
    is_single_study = len(statistics.event_count) == 1
    max_capacity = runtime.round_down_to_power_of_two(_MAX_PROJECTOR_ELEMENTS // theta_size**2)
    # The Laplace approximation has a loop of its own, in which lanes would wait for each other.
    has_inner_loop = bool(parameterisation.groupings) and runtime.is_cpu_backend()
    if has_inner_loop or (statistics.table_size <= _MAX_SEQUENTIAL_TABLE_SIZE and runtime.can_fuse_loops()):
        capacity = min(max_capacity, _ROWS_PER_LANE) if is_single_study else max_capacity
        return BatchShape(group_count=1, lane_count=1, capacity=capacity)
    if is_single_study:
        group_count = 1
        lane_count = runtime.choose_batch_width(
            lane_bytes, max_width=_MAX_ACCELERATOR_LANE_COUNT, max_cpu_width=_MAX_CPU_LANE_COUNT
        )
    else:
        lane_count = runtime.choose_batch_width(
            lane_bytes, max_width=_LANES_PER_REPLICATE, max_cpu_width=_LANES_PER_REPLICATE
        )
        group_count = runtime.choose_batch_width(
            8 * table_bytes + lane_count * lane_bytes,
            max_width=_MAX_ACCELERATOR_GROUP_COUNT,
            max_cpu_width=_MAX_CPU_GROUP_COUNT,
        )
    total_lane_count = group_count * lane_count
    capacity = max(min(_ROWS_PER_LANE * total_lane_count, max_capacity), 4 * total_lane_count)
    if is_single_study:
        capacity = min(capacity, 16 * lane_count)
    return BatchShape(group_count=group_count, lane_count=lane_count, capacity=capacity)


def select_first_in_groups(group_index: np.ndarray, sort_keys: list[np.ndarray]) -> np.ndarray:
    """Return the row of each group that sorts first by `sort_keys`, of which the first takes precedence."""
    order = np.lexsort((*reversed(sort_keys), group_index))
    return order[np.flatnonzero(np.diff(group_index[order], prepend=-1))]


def validate_solver(name: str) -> str:
    if validate_choice("solver", name, SOLVERS) == "lbfgsb" and not importlib.util.find_spec("jaxopt"):
        raise InputError('solver = "lbfgsb" needs the package jaxopt. Install it, or use "newton".')
    return name
