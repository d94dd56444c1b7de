"""The kernel that solves a batch of problems one search at a time, for a CPU core that compiles whole loops.

No search waits for another, and a replicate's exposures stay in the cache for all of its searches.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from jaxnbda.core.inference.problems import (
    Problem,
    Replicate,
    Solution,
    advance_search,
    create_empty_solution,
    finish_search,
    merge_solutions,
    start_search,
    stop_duplicate_search,
)
from jaxnbda.core.inference.search import Goal, Outcome, SearchState
from jaxnbda.core.inference.starts import StartTable
from jaxnbda.core.model.static_study import StaticStudy

# The index of the next problem, and the solutions of the batch.
_State = tuple[Int[Array, ""], Solution[Array]]

_get_row = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
_set_row = partial(lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False)


def solve_sequentially(
    study: Replicate | StaticStudy, table: StartTable, problems: Problem[Array], *, solver: str
) -> Solution[Array]:
    """Search from every start of each problem, and return the best solution of each.

    Args:
        study: A batch of replicates.
        table: The sequence of starts.
        problems: A batch in which the problems of each replicate are consecutive.
        solver: "newton", or a key of `quasi_newton.MINIMISERS`.
    """
    problem_count = (problems.start_count > 0).sum(dtype=jnp.int32)

    def solve_replicate(state: _State) -> _State:
        replicate_index = _get_row(problems.replicate_index, state[0])
        replicate = study.select_replicate(replicate_index)

        def has_problem(state: _State) -> Bool[Array, ""]:
            return (state[0] < problem_count) & (_get_row(problems.replicate_index, state[0]) == replicate_index)

        def solve_next_problem(state: _State) -> _State:
            index, solutions = state
            problem = jax.tree.map(lambda array: _get_row(array, index), problems)
            solution = _solve_problem(replicate, table, problem, solver)
            return index + 1, jax.tree.map(lambda array, row: _set_row(array, row, index), solutions, solution)

        return lax.while_loop(has_problem, solve_next_problem, state)

    solutions = create_empty_solution(*problems.anchor.shape)
    return lax.while_loop(lambda state: state[0] < problem_count, solve_replicate, (jnp.int32(0), solutions))[1]


def _solve_problem(replicate: Replicate, table: StartTable, problem: Problem[Array], solver: str) -> Solution[Array]:
    # With several rules or with random effects, a row of the Hessian costs far more than the test that skips it.
    design = replicate.design
    has_several_rules = design.rule is not None and design.rule.selector_index is not None
    map_rows = partial(_map_free_rows, problem.goal) if has_several_rules or design.random is not None else lax.map

    def is_running(search: SearchState) -> Bool[Array, ""]:
        # The second test is redundant. Given only one, XLA copies the loop's body many times to seek its trip count.
        return (search.outcome == Outcome.RUNNING) & (search.iteration_count <= problem.goal.max_iterations)

    def run_search(start_index: Int[Array, ""], best: Solution[Array]) -> Solution[Array]:
        def advance(search: SearchState) -> SearchState:
            search = advance_search(replicate, problem, search, map_rows=map_rows)
            return stop_duplicate_search(design, problem, best, search)

        search = start_search(replicate, table, problem, start_index, solver=solver)
        search = lax.while_loop(is_running, advance, search)
        return merge_solutions(best, finish_search(design, problem, start_index, search))

    stop_start = problem.first_start + problem.start_count
    return lax.fori_loop(problem.first_start, stop_start, run_search, create_empty_solution(*problem.anchor.shape))


def _map_free_rows(goal: Goal[Array], function: Callable[[Array], Array], rows: Array) -> Array:
    """Map `function` over `rows`, for the last elements of theta. Those that `goal` holds constant give 0."""
    is_free = (jnp.diagonal(goal.projector) != 0) | (goal.direction != 0)
    return lax.map(lambda item: lax.cond(item[0], function, jnp.zeros_like, item[1]), (is_free[-len(rows) :], rows))
