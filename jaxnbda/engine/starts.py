"""The choice of starts for each problem. `core.inference.starts` generates them on the device."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnbda.core.inference.starts import ANCHOR_START, BALANCED_START, StartTable, get_first_random_start
from jaxnbda.engine.constraints import ConstrainedProblems
from jaxnbda.engine.parameterisation import Parameterisation

# The log shapes that a free baseline shape starts from, besides 0.
START_LOG_SHAPES = (1.5, -1.0)

# A standardised coefficient beyond this singles out individuals rather than describing a trend.
DEGENERATE_COEFFICIENT = 10.0
# The multiples of the usual number of random starts in `choose_start_factor`.
_DEGENERATE_START_FACTOR = 8
_BOUNDARY_START_FACTOR = 4

# The standard deviations of random standardised coefficients, used in turn. Maxima that are hard to find lie far out.
_COEFFICIENT_SDS = (3.0, 10.0, 30.0, 10.0)
_LOG_SHARE_SD = 2
# How far beyond a known limit its random starts lie, in turn.
_POSITION_OFFSETS = (0.0, 0.0, 0.5, 0.0, 2.0, 0.0, 6.0, 0.0, 20.0)
# The proportion of the maximum number of random starts for a model with a free coefficient of each role.
_START_PROPORTIONS = {"social": 1, "asocial": 1 / 2, "multiplicative": 1 / 8}
# With more active routes than this, only the first, which is the asocial one, starts as dominant.
_MAX_DOMINANT_ROUTE_COUNT = 8
# The grid of a model with more random intercepts than this has no dominant routes: it is costly, and the sample large.
_MAX_DOMINANT_LEVEL_COUNT = 200
# A search cannot tell whether an sd below the first value should be larger, so it starts again from the second.
_VANISHED_SD = 0.05
_RESTART_SD = 0.5
# The table's length is a multiple of this, so that the number of starts seldom changes the compiled program.
_TABLE_LENGTH_STEP = 1024


class Starts(NamedTuple):
    """Runs of consecutive starts from an anchor. A problem can have any number of runs."""

    problem_index: np.ndarray  # (run,)
    anchor: np.ndarray  # (run, theta)
    first_start: np.ndarray  # (run,)
    start_count: np.ndarray  # (run,), at least 1


def build_plain_starts(theta: np.ndarray, problem_index: np.ndarray | None = None) -> Starts:
    """Start at each row of `theta`. By default, row i belongs to problem i."""
    problem_index = np.arange(len(theta)) if problem_index is None else problem_index
    return _build_runs(problem_index, theta, ANCHOR_START, 1)


def build_route_starts(
    problems: ConstrainedProblems, theta: np.ndarray, problem_index: np.ndarray, *, dominant: np.ndarray | bool = True
) -> Starts:
    """Start with the coefficients and shape of `theta`: at equal route shares, then with each active route dominant.

    Args:
        problems: All problems.
        theta: The anchors, shape (run, theta).
        problem_index: The problem of each anchor.
        dominant: Whether to include the starts with a dominant route, for all anchors or for each.
    """
    active_count = problems.is_route_active.sum(axis=1)[problem_index]
    dominant_count = np.where(active_count > _MAX_DOMINANT_ROUTE_COUNT, 1, active_count * (active_count > 1))
    return _build_runs(problem_index, theta, BALANCED_START, 1 + dominant_count * dominant)


def build_grid_starts(
    parameterisation: Parameterisation,
    problems: ConstrainedProblems,
    problem_index: np.ndarray,
    *,
    dominant: bool = True,
) -> Starts:
    """Build the deterministic starts: the route starts at coefficients of 0, for each starting shape.

    The parameters of a transmission rule have local maxima, so each in turn also starts from a grid of its own.
    """
    dominant &= sum(len(grouping.levels) for grouping in parameterisation.groupings) <= _MAX_DOMINANT_LEVEL_COUNT
    theta = _build_anchors(parameterisation, len(problem_index))
    groups = [build_route_starts(problems, theta, problem_index, dominant=dominant)]
    free_shape_index = problem_index[has_free_shape(parameterisation, problems)[problem_index]]
    for log_shape in START_LOG_SHAPES if len(free_shape_index) else ():
        theta = _build_anchors(parameterisation, len(free_shape_index))
        theta[:, parameterisation.theta_log_shape] = log_shape
        groups.append(build_route_starts(problems, theta, free_shape_index, dominant=dominant))
    rules = parameterisation.rules
    for offset, (parameter_index, (_, *values)) in enumerate(zip(rules.bounds, rules.start_values, strict=True)):
        free_index = problem_index[problems.is_free[problem_index, parameter_index]]
        theta = _build_anchors(parameterisation, len(free_index) * len(values))
        theta[:, rules.theta_parameters.start + offset] = np.tile(values, len(free_index))
        groups.append(build_route_starts(problems, theta, free_index.repeat(len(values)), dominant=False))
    return concatenate_starts(*groups)


def build_random_starts(
    parameterisation: Parameterisation, first_index: np.ndarray | int, stop_index: np.ndarray
) -> Starts:
    """Select part of a sequence of random starts that is the same in every run, shape (problem,) for each end."""
    count = stop_index - first_index
    problem_index = np.flatnonzero(count > 0)
    first_start = get_first_random_start(parameterisation.route_count) + np.broadcast_to(first_index, count.shape)
    theta = _build_anchors(parameterisation, len(problem_index))
    return _build_runs(problem_index, theta, first_start[problem_index], count[problem_index])


def build_sd_starts(parameterisation: Parameterisation, problems: ConstrainedProblems, theta: np.ndarray) -> Starts:
    """Start again from each row of `theta`, shape (problem, theta), in which a free sd has vanished."""
    rows = np.flatnonzero(has_vanished_sd(parameterisation, problems, theta))
    return build_plain_starts(restore_vanished_sds(parameterisation, theta[rows]), rows)


def has_vanished_sd(parameterisation: Parameterisation, problems: ConstrainedProblems, theta: np.ndarray) -> np.ndarray:
    """Return whether a free sd is near 0, which is a stationary point of every likelihood."""
    is_vanished = theta[:, parameterisation.theta_log_sds] < np.log(_VANISHED_SD)
    return (is_vanished & problems.is_free[:, parameterisation.table.sd_slice]).any(axis=1)


def restore_vanished_sds(parameterisation: Parameterisation, theta: np.ndarray) -> np.ndarray:
    """Return a copy of `theta` in which no sd is near 0."""
    restored = theta.copy()
    log_sds = restored[:, parameterisation.theta_log_sds]
    log_sds[log_sds < np.log(_VANISHED_SD)] = np.log(_RESTART_SD)
    return restored


def concatenate_starts(*groups: Starts) -> Starts:
    return Starts(*map(np.concatenate, zip(*groups, strict=True)))


def count_random_starts(
    parameterisation: Parameterisation, problems: ConstrainedProblems, max_count: int
) -> np.ndarray:
    """Return each problem's number of random starts, which is 0 without a network or a free coefficient."""
    has_role = [has_free_coefficient(parameterisation, problems, [role]) for role in _START_PROPORTIONS]
    proportion = np.select(has_role, list(_START_PROPORTIONS.values()), 0)
    has_network = problems.is_route_active[:, parameterisation.theta_social_routes].any(axis=1)
    return np.ceil(max_count * has_network * proportion).astype(int)


def choose_start_factor(
    parameterisation: Parameterisation, problems: ConstrainedProblems, theta: np.ndarray, is_at_end: np.ndarray
) -> np.ndarray:
    """Return the multiple of the usual number of random starts that a single fit needs, given its best `theta`.

    An extreme `asocial` or `social` coefficient gives one route a few events of its own. The likelihood has a local
    maximum for each choice of those events, which is likeliest to be the highest if the best so far is of that kind,
    or if a small sample has an estimate at an end of its range (`is_at_end`).
    """
    max_coefficient = abs(theta[:, parameterisation.theta_coefficients]).max(axis=1, initial=0)
    factor = np.select(
        [max_coefficient > DEGENERATE_COEFFICIENT, is_at_end], [_DEGENERATE_START_FACTOR, _BOUNDARY_START_FACTOR], 1
    )
    return np.where(has_free_coefficient(parameterisation, problems, ["asocial", "social"]), factor, 1)


def has_free_coefficient(
    parameterisation: Parameterisation, problems: ConstrainedProblems, roles: Sequence[str]
) -> np.ndarray:
    is_free = problems.is_free[:, parameterisation.table.coefficient_slice]
    return is_free @ np.isin(parameterisation.coefficient_roles, roles)


def has_free_shape(parameterisation: Parameterisation, problems: ConstrainedProblems) -> np.ndarray:
    table = parameterisation.table
    return problems.is_free[:, table.shape_index] if table.has_baseline else np.zeros(problems.size, bool)


def build_start_table(parameterisation: Parameterisation, min_length: int) -> StartTable:
    """Build the random part of the sequence of starts. A longer table begins with the same rows."""
    length = -(-min_length // _TABLE_LENGTH_STEP) * _TABLE_LENGTH_STEP
    return _draw_start_table(
        length, parameterisation.route_count, parameterisation.coefficient_count, parameterisation.theta_size
    )


@functools.lru_cache(maxsize=32)
def _draw_start_table(length: int, route_count: int, coefficient_count: int, theta_size: int) -> StartTable:
    # Antithetic pairs of coefficients cover the directions more evenly than independent draws.
    index = np.arange(length)
    shift = np.random.default_rng(theta_size).normal(size=(length, theta_size))[index // 2]
    signed_sd = np.resize(_COEFFICIENT_SDS, length)[index // 2] * (-1) ** index
    shift[:, route_count : route_count + coefficient_count] *= signed_sd[:, None]
    log_shares = _LOG_SHARE_SD * shift[:, :route_count]
    shift[:, :route_count] = 0
    columns = shift, log_shares, np.resize(_POSITION_OFFSETS, length)
    first_random_start = get_first_random_start(route_count)
    return StartTable(*(np.insert(column, [0] * first_random_start, 0, axis=0)[:length] for column in columns))


def _build_anchors(parameterisation: Parameterisation, count: int) -> np.ndarray:
    """Return copies of the theta that is 0 but for the main starting values of a transmission rule."""
    theta = np.zeros((count, parameterisation.theta_size))
    theta[:, parameterisation.rules.theta_parameters] = [values[0] for values in parameterisation.rules.start_values]
    return theta


def _build_runs(
    problem_index: np.ndarray, anchor: np.ndarray, first_start: np.ndarray | int, start_count: np.ndarray | int
) -> Starts:
    return Starts(
        problem_index=problem_index,
        anchor=anchor,
        first_start=np.broadcast_to(first_start, problem_index.shape),
        start_count=np.broadcast_to(start_count, problem_index.shape),
    )
