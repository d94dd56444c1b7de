"""The kernel that solves a batch of problems with many searches at once, for accelerators and for large studies.

A search takes from 2 to 200 iterations, so most lanes of a plain `vmap` would idle. Instead, a lane that finishes
takes the next start from a queue. The lanes form *groups*, each of which has one replicate and one queue, so that a
matrix product with that replicate's exposures serves all of its lanes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Bool, Int

from jaxnbda.core.inference.problems import (
    Problem,
    Replicate,
    Solution,
    advance_search,
    create_empty_solution,
    find_runner_up_score,
    finish_search,
    merge_solutions,
    start_search,
)
from jaxnbda.core.inference.search import Outcome, SearchState, init_search, select_tree
from jaxnbda.core.inference.starts import StartTable
from jaxnbda.core.model.static_study import StaticStudy
from jaxnbda.core.numerics.newton import map_vectorised

# Refilling costs about one iteration, so it waits until there is one idle lane for this many that are running.
_RUNNING_LANES_PER_IDLE_LANE = 3


class _Lanes(NamedTuple):
    """The searches in progress. Every array has the leading axes (group, lane)."""

    problem_index: Int[Array, "group lane"]
    start_index: Int[Array, "group lane"]
    is_occupied: Bool[Array, "group lane"]
    problem: Problem[Array]
    search: SearchState


class _Queue(NamedTuple):
    """The starts that remain. Starts are numbered consecutively over all problems of the batch."""

    next_start: Int[Array, " group"]
    stop_start: Int[Array, " group"]
    problem_index: Int[Array, " group"]  # that of the last start taken


def solve_in_lanes(
    study: Replicate | StaticStudy,
    table: StartTable,
    problems: Problem[Array],
    *,
    group_count: int,
    lane_count: int,
    solver: str,
) -> Solution[Array]:
    """Search from every start of each problem, and return the best solution of each.

    Args:
        study: A batch of replicates.
        table: The sequence of starts.
        problems: A batch in which the problems of each replicate are consecutive.
        group_count: The number of replicates that are processed together.
        lane_count: The number of searches that run together for each.
        solver: "newton", or a key of `quasi_newton.MINIMISERS`.
    """
    capacity = len(problems.start_count)
    start_offsets = jnp.cumulative_sum(problems.start_count, dtype=jnp.int32, include_initial=True)
    is_first = (jnp.diff(problems.replicate_index, prepend=-1) != 0) & (problems.start_count > 0)
    (replicate_offsets,) = jnp.nonzero(is_first, size=capacity + group_count, fill_value=capacity)

    # Each solution is stored as one row, since a scatter on a CPU costs the same whatever its width.
    first_problem = jax.tree.map(lambda array: array[0], problems)
    empty_row, unravel_solution = ravel_pytree(create_empty_solution(*first_problem.anchor.shape))

    def solve_groups(block_index: Array, rows: Array) -> Array:
        offsets = lax.dynamic_slice_in_dim(replicate_offsets, block_index * group_count, group_count + 1)
        replicates = jax.vmap(study.select_replicate)(problems.replicate_index[offsets[:-1]])

        def run_round(state: tuple[_Queue, _Lanes, Array]) -> tuple[_Queue, _Lanes, Array]:
            queue, lanes, rows = state
            refill = partial(_refill_lanes, table, problems, start_offsets, solver)
            queue, lanes = jax.vmap(refill)(replicates, queue, lanes)
            lanes = lanes._replace(search=_iterate_lanes(replicates, queue, lanes))
            is_finished = lanes.is_occupied & (lanes.search.outcome != Outcome.RUNNING)
            solutions = _map_lanes(finish_search)(replicates.design, lanes.problem, lanes.start_index, lanes.search)
            stored = jax.vmap(jax.vmap(unravel_solution))(rows[lanes.problem_index])
            merged, is_written = jax.vmap(_merge_lanes)(lanes.problem_index, is_finished, solutions, stored)
            new_rows = jax.vmap(jax.vmap(lambda solution: ravel_pytree(solution)[0]))(merged)
            rows = rows.at[jnp.where(is_written, lanes.problem_index, capacity)].set(new_rows, mode="drop")
            return queue, lanes._replace(is_occupied=lanes.is_occupied & ~is_finished), rows

        def has_work(state: tuple[_Queue, _Lanes, Array]) -> Array:
            queue, lanes, _ = state
            return (queue.next_start < queue.stop_start).any() | lanes.is_occupied.any()

        queue = _Queue(start_offsets[offsets[:-1]], start_offsets[offsets[1:]], offsets[:-1].astype(jnp.int32))
        lanes = _init_lanes(first_problem, (group_count, lane_count))
        return lax.while_loop(has_work, run_round, (queue, lanes, rows))[2]

    block_count = -(-is_first.sum() // group_count)
    rows = lax.fori_loop(0, block_count, solve_groups, jnp.tile(empty_row, (capacity, 1)))
    return jax.vmap(unravel_solution)(rows)


def _map_lanes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Vectorise a function whose first argument belongs to a group, and whose others belong to a lane."""
    return jax.vmap(lambda shared, *arguments: jax.vmap(partial(function, shared))(*arguments))


def _init_lanes(problem: Problem[Array], shape: tuple[int, int]) -> _Lanes:
    lane = _Lanes(
        problem_index=jnp.int32(0),
        start_index=jnp.int32(0),
        is_occupied=jnp.bool_(False),
        problem=problem,
        search=init_search(problem.anchor)._replace(outcome=jnp.int32(Outcome.FAILED)),
    )
    return jax.tree.map(lambda array: jnp.broadcast_to(array, shape + array.shape), lane)


def _refill_lanes(
    table: StartTable,
    problems: Problem[Array],
    start_offsets: Int[Array, " problem+1"],
    solver: str,
    replicate: Replicate,
    queue: _Queue,
    lanes: _Lanes,
) -> tuple[_Queue, _Lanes]:
    """Give the next starts of one group's queue to its idle lanes."""
    start = queue.next_start + jnp.cumsum(~lanes.is_occupied, dtype=jnp.int32) - 1
    is_refilled = ~lanes.is_occupied & (start < queue.stop_start)
    # Every problem has a start, so those that are taken belong to the next `lane_count` problems at most.
    later_offsets = start_offsets[queue.problem_index + 1 + jnp.arange(len(start))]
    problem_index = queue.problem_index + (later_offsets[None] <= start[:, None]).sum(axis=1, dtype=jnp.int32)
    problem = jax.tree.map(lambda array: array[problem_index], problems)
    start_index = problem.first_start + start - start_offsets[problem_index]
    search = jax.vmap(partial(start_search, replicate, table, solver=solver))(problem, start_index)
    queue = queue._replace(
        next_start=queue.next_start + is_refilled.sum(dtype=jnp.int32),
        problem_index=jnp.where(is_refilled, problem_index, queue.problem_index).max(),
    )
    new_lanes = _Lanes(problem_index, start_index, is_occupied=is_refilled, problem=problem, search=search)
    return queue, jax.vmap(select_tree)(is_refilled, new_lanes, lanes)


def _iterate_lanes(replicates: Replicate, queue: _Queue, lanes: _Lanes) -> SearchState:
    """Advance all searches until none is running, or enough idle lanes have a start to take."""
    has_starts = (queue.next_start < queue.stop_start)[:, None]

    def should_continue(search: SearchState) -> Array:
        is_running = search.outcome == Outcome.RUNNING
        return is_running.sum() > _RUNNING_LANES_PER_IDLE_LANE * (~is_running & has_starts).sum()

    advance_lanes = _map_lanes(partial(advance_search, map_rows=map_vectorised))
    return lax.while_loop(should_continue, partial(advance_lanes, replicates, lanes.problem), lanes.search)


def _merge_lanes(
    problem_index: Int[Array, " lane"], is_finished: Bool[Array, " lane"], new: Solution[Array], stored: Solution[Array]
) -> tuple[Solution[Array], Bool[Array, " lane"]]:
    """Combine the new solutions of one group with those stored for their problems.

    Returns:
        The combined solutions, and the one lane of each problem whose solution is to be stored.
    """
    is_peer = (problem_index[:, None] == problem_index[None]) & is_finished[None]
    peer_scores = jnp.where(is_peer, jnp.maximum(new.score[None], jnp.finfo(float).min), -jnp.inf)
    is_written = is_finished & (peer_scores.argmax(axis=1) == jnp.arange(len(is_finished)))
    new = new._replace(
        runner_up_score=jax.vmap(find_runner_up_score)(jnp.where(is_peer, new.score[None], -jnp.inf), new.score),
        evaluation_count=(is_peer * new.evaluation_count[None]).sum(axis=1, dtype=jnp.int32),
    )
    return jax.vmap(merge_solutions)(stored, new), is_written
