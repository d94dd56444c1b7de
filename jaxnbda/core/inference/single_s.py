"""The OADA likelihood with a single s and no other parameter: its maximum, standard error and profile limits.

An event then enters the likelihood only through the learner's exposure and the mean exposure of the risk set. The
search variable is u = s / (1 + s), with s in a unit chosen for each fit, so that an infinite s is u = 1.

Arrays have the fit as their last axis, since only that layout vectorises well on a CPU.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from jaxnbda.core.model.rate import compute_rate
from jaxnbda.core.numerics.elementary import compute_series_log
from jaxnbda.core.numerics.fusion import prevent_fusion, sum_rows

# The number of events whose rates are multiplied before a logarithm is taken. Rates of 1e-9 then do not underflow.
MAX_CHUNK_LENGTH = 32
# The likelihood can have several local maxima only where s * mean_exposure is near 1 for some event. The inner grid
# points cover that range of log s, and GRID_MARGIN on each side.
INNER_POINT_COUNT = 12
GRID_MARGIN = 1.5
# A guard point this far beyond each end of the inner grid gives the sign of the slope at u = 0 and u = 1.
GUARD_DISTANCE = 14.0
GRID_POINT_COUNT = INNER_POINT_COUNT + 4
GRID_INDICES = np.arange(float(GRID_POINT_COUNT))[:, None]
# A larger step in log s can hide a local maximum, so a coarser grid is searched at several offsets.
MAX_GRID_STEP = 1.0
LOGLIK_TOLERANCE = 1e-13
# Convergence is quadratic, so a Newton step of this size in log s ends within 1e-8 of the root.
STEP_TOLERANCE = 1e-4
MAX_NEWTON_STEPS = 100
# The first pass of `maximise_in_two_passes` takes this many steps, and each later pass this fraction of the fits.
FIRST_PASS_NEWTON_STEPS = 4
SECOND_PASS_FRACTION = 1 / 32


class SingleSLikelihood(NamedTuple):
    learner_exposure: Float[Array, "event chunk fit"]  # in units of `unit`
    mean_exposure: Float[Array, "event chunk fit"]  # in units of `unit`
    unit: Float[Array, "fit"]  # a typical mean exposure
    grid_step: Float[Array, "fit"]  # in log s

    def compute_log_ratio(self, u: Array) -> Array:
        """Return the log-likelihood at u minus that at s = 0."""
        return _compute_log_ratio(self.learner_exposure, self.mean_exposure, u)

    def compute_log_ratios(self, grid: Float[Array, "point fit"]) -> Float[Array, "point fit"]:
        """Apply `compute_log_ratio` to each row of `grid`. The points are the last axis, so they share each read."""
        points = prevent_fusion(grid.T)
        log_ratios = _compute_log_ratio(self.learner_exposure[..., None], self.mean_exposure[..., None], points)
        return prevent_fusion(log_ratios.T)

    def compute_derivatives(self, u: Array) -> tuple[Array, Array]:
        """Return the first and second derivatives of `compute_log_ratio`, for 0 < u < 1."""
        first, second = _sum_derivative_terms(self.learner_exposure, self.mean_exposure, u[None])
        return first / u, (second - 2 * first) / u**2

    def count_grid_offsets(self) -> Array:
        return jnp.ceil(self.grid_step / MAX_GRID_STEP)

    def build_grid(self, offset_index: Array | int = 0) -> Array:
        """Return u at every grid point, shape (point, fit)."""
        return jax.vmap(self.locate_grid_point, (0, None))(jnp.asarray(GRID_INDICES[:, 0]), offset_index)

    def locate_grid_point(self, index: Array, offset_index: Array | int) -> Array:
        """Return u at a grid index. The points are 0, a guard, the inner points, a guard and 1."""
        offset_count = self.count_grid_offsets()
        offset = jnp.minimum(offset_index, offset_count - 1) / offset_count
        position = index - (GRID_POINT_COUNT - 1) / 2
        excess = jnp.maximum(abs(position) - (INNER_POINT_COUNT - 1) / 2, 0)
        u = lax.logistic((position + offset) * self.grid_step + jnp.sign(position) * excess * GUARD_DISTANCE)
        return jnp.where(excess >= 2, position > 0, u)

    def to_s(self, u: Array) -> Array:
        return u / (1 - u) / self.unit

    def to_u(self, s: ArrayLike) -> Array:
        return self.unit * s / (1 + self.unit * s)


class Maximum(NamedTuple):
    u: Float[Array, "*fit"]
    log_ratio: Float[Array, "fit"]
    grid_log_ratios: Float[Array, "point fit"]  # at offset 0
    # u at the first and last local maxima, which can exceed a threshold that their grid neighbours do not.
    first_local_u: Float[Array, "fit"]
    last_local_u: Float[Array, "fit"]
    is_complete: Bool[Array, "fit"]  # false if the search stopped at a limit on its work


def build_likelihood(
    learner_exposure: Float[Array, "event fit"], mean_exposure: Float[Array, "event fit"]
) -> SingleSLikelihood:
    """Build the likelihoods. An event with a mean exposure of 0 has no effect on it."""
    event_count, fit_count = learner_exposure.shape
    chunk_count = -(-event_count // MAX_CHUNK_LENGTH)

    def to_chunks(exposure: Array) -> Array:
        return jnp.pad(exposure, ((0, -event_count % chunk_count), (0, 0))).reshape(-1, chunk_count, fit_count)

    learner_exposure = to_chunks(learner_exposure)
    mean_exposure = to_chunks(mean_exposure)
    minima = prevent_fusion(functools.reduce(lax.min, [jnp.where(row > 0, row, jnp.inf) for row in mean_exposure]))
    maxima = prevent_fusion(functools.reduce(lax.max, mean_exposure))
    has_exposure = maxima.max(axis=0) > 0
    minimum = jnp.where(has_exposure, minima.min(axis=0), 1)
    maximum = jnp.where(has_exposure, maxima.max(axis=0), 1)
    unit = jnp.sqrt(minimum * maximum)
    scale = (1 / unit)[None, None]
    return SingleSLikelihood(
        learner_exposure=jnp.where(mean_exposure > 0, learner_exposure * scale, 1),
        mean_exposure=jnp.where(mean_exposure > 0, mean_exposure * scale, 1),
        unit=unit,
        grid_step=(compute_series_log(maximum / minimum) + 2 * GRID_MARGIN) / (INNER_POINT_COUNT - 1),
    )


def find_maximum(likelihood: SingleSLikelihood) -> Maximum:
    """Find the global maximum of each likelihood. That of a flat likelihood is at 0."""
    offset_count = likelihood.count_grid_offsets().max().astype(int)

    def search_next_offset(iteration: Array, best: Maximum) -> Maximum:
        return _search_grid(likelihood, offset_count - 1 - iteration, best, is_first_pass=False)

    return lax.fori_loop(0, offset_count, search_next_offset, _start_at_zero(likelihood))


def maximise_in_two_passes(likelihood: SingleSLikelihood) -> Maximum:
    """Return the result of `find_maximum`, but faster if there are very many fits.

    Every loop of `find_maximum` runs until the slowest fit is done. Here a fixed amount of work completes most fits,
    and only the others are gathered and passed to `find_maximum`.
    """
    first_pass = _search_grid(likelihood, 0, _start_at_zero(likelihood), is_first_pass=True)
    fit_count = len(likelihood.unit)
    chunk_size = int(np.ceil(fit_count * SECOND_PASS_FRACTION))
    is_pending = ~first_pass.is_complete | (likelihood.count_grid_offsets() > 1)
    queue_ends = jnp.cumsum(is_pending, dtype=jnp.int32)

    def complete_chunk(chunk_index: Array, result: Maximum) -> Maximum:
        # The last chunk repeats the last pending fit, and so writes the same values again.
        ranks = jnp.minimum(chunk_index * chunk_size + jnp.arange(1, chunk_size + 1, dtype=jnp.int32), queue_ends[-1])
        indices = jnp.searchsorted(queue_ends, ranks, method="scan_unrolled")
        completed = find_maximum(jax.tree.map(lambda array: array[..., indices], likelihood))
        return jax.tree.map(lambda array, values: array.at[..., indices].set(values), result, completed)

    return lax.fori_loop(0, -(-queue_ends[-1] // chunk_size), complete_chunk, first_pass)


def compute_standard_error(likelihood: SingleSLikelihood, u: Array) -> Array:
    """Return the standard error of s at a maximum, or NaN on a boundary."""
    standard_error = lax.rsqrt(-likelihood.compute_derivatives(u)[1]) / (1 - u) ** 2 / likelihood.unit
    return jnp.where((u > 0) & (u < 1), standard_error, jnp.nan)


def find_profile_limits(likelihood: SingleSLikelihood, maximum: Maximum, loglik_threshold: ArrayLike) -> Array:
    """Return the outermost s, shape (2, fit), at which the log-likelihood is `loglik_threshold` below its maximum."""
    target = maximum.log_ratio - loglik_threshold
    grid = likelihood.build_grid()
    local_maxima = jnp.stack([maximum.first_local_u, maximum.last_local_u])
    points = jnp.concatenate([grid, local_maxima])
    local_log_ratios = jax.vmap(likelihood.compute_log_ratio)(local_maxima)
    is_inside = jnp.concatenate([maximum.grid_log_ratios, local_log_ratios]) >= target[None]
    first_inside = jnp.minimum(jnp.where(is_inside, points, 1).min(axis=0), maximum.u)
    last_inside = jnp.maximum(jnp.where(is_inside, points, 0).max(axis=0), maximum.u)
    lower = jnp.stack([jnp.where(grid < first_inside[None], grid, 0).max(axis=0), last_inside])
    upper = jnp.stack([first_inside, jnp.where(grid > last_inside[None], grid, 1).min(axis=0)])

    def compute_step(u: Array) -> Array:
        excess = jax.vmap(likelihood.compute_log_ratio)(u) - target[None]
        return np.array([[-1.0], [1.0]]) * excess / abs(jax.vmap(likelihood.compute_derivatives)(u)[0])

    return jax.vmap(likelihood.to_s)(_find_root(compute_step, _Bracket((lower + upper) / 2, lower, upper)).u)


def _multiply_pairwise(factors: list[Array]) -> Array:
    """Multiply in a balanced tree, in which fewer multiplications wait for one another than in a chain."""
    middle = len(factors) // 2
    return _multiply_pairwise(factors[:middle]) * _multiply_pairwise(factors[middle:]) if middle else factors[0]


def _compute_log_ratio(learner_exposure: Array, mean_exposure: Array, u: Array) -> Array:
    social_weight = u[None]
    asocial_weight = 1 - social_weight

    def multiply_rates(exposures: Array) -> Array:
        return _multiply_pairwise([compute_rate(asocial_weight, social_weight, row) for row in exposures])

    ratios = prevent_fusion(multiply_rates(learner_exposure) / multiply_rates(mean_exposure))
    log_ratios = prevent_fusion(jnp.where(ratios == 0, -jnp.inf, compute_series_log(ratios)))
    return prevent_fusion(sum_rows(log_ratios))


def _sum_derivative_terms(learner_exposure: Array, mean_exposure: Array, u: Array) -> tuple[Array, Array]:
    """Return the sums of 1/q - 1/p and of 1/q^2 - 1/p^2, where p is the learner's rate and q the mean rate."""
    first = jnp.zeros_like(learner_exposure[0])
    second = jnp.zeros_like(first)
    asocial_weight = 1 - u
    for learner_row, mean_row in zip(learner_exposure, mean_exposure, strict=True):
        p = compute_rate(asocial_weight, u, learner_row)
        q = compute_rate(asocial_weight, u, mean_row)
        reciprocal = 1 / (p * q)
        difference = (p - q) * reciprocal
        first += difference
        second += difference * (p + q) * reciprocal
    # A CPU kernel has one output, so two real arrays would repeat the divisions.
    sums = sum_rows(prevent_fusion(lax.complex(first, second)))
    return sums.real, sums.imag


class _Bracket(NamedTuple):
    """An iterate of safeguarded Newton's method. It has converged if lower >= upper."""

    u: Float[Array, "*fit"]
    lower: Float[Array, "*fit"]
    upper: Float[Array, "*fit"]


def _take_step(compute_step: Callable[[Array], Array], bracket: _Bracket) -> _Bracket:
    """Take a step, whose sign gives the side of the root, or bisect if it would leave the bracket."""
    u = bracket.u
    step = compute_step(u)
    is_active = bracket.lower < bracket.upper
    has_converged = ~(abs(step) > STEP_TOLERANCE * u * (1 - u))
    lower = jnp.where(step > 0, u, bracket.lower)
    upper = jnp.where(step > 0, bracket.upper, u)
    is_inside = (lower <= u + step) & (u + step <= upper)
    next_u = jnp.where(is_inside, u + step, jnp.where(has_converged, u, (lower + upper) / 2))
    return _Bracket(jnp.where(is_active, next_u, u), lower, jnp.where(is_active & ~has_converged, upper, 0))


def _find_root(compute_step: Callable[[Array], Array], start: _Bracket) -> _Bracket:
    def is_active(state: tuple[Array, _Bracket]) -> Array:
        step_count, bracket = state
        return (step_count < MAX_NEWTON_STEPS) & ((bracket.upper - bracket.lower).max() > 0)

    def take_counted_step(state: tuple[Array, _Bracket]) -> tuple[Array, _Bracket]:
        return state[0] + 1, _take_step(compute_step, state[1])

    return lax.while_loop(is_active, take_counted_step, (jnp.int32(0), start))[1]


def _start_at_zero(likelihood: SingleSLikelihood) -> Maximum:
    zero = jnp.zeros_like(likelihood.unit)
    return Maximum(
        u=zero,
        log_ratio=zero,
        grid_log_ratios=jnp.zeros((GRID_POINT_COUNT, len(zero))),
        first_local_u=zero + 1,
        last_local_u=zero,
        is_complete=zero == 0,
    )


def _search_grid(
    likelihood: SingleSLikelihood, offset_index: Array | int, best: Maximum, *, is_first_pass: bool
) -> Maximum:
    """Update `best` with the local maxima of the grid at one offset: all of them or, in a first pass, the last."""
    log_ratios = likelihood.compute_log_ratios(likelihood.build_grid(offset_index))
    left, middle, right = log_ratios[:-2], log_ratios[1:-1], log_ratios[2:]
    is_local_maximum = (middle > left + LOGLIK_TOLERANCE) & (middle + LOGLIK_TOLERANCE >= right)
    candidates = jnp.where(is_local_maximum, GRID_INDICES[1:-1], 0)

    def compute_ascent_step(u: Array) -> Array:
        gradient, curvature = likelihood.compute_derivatives(u)
        return gradient / abs(curvature)

    def refine_candidate(state: tuple[Array, Maximum]) -> tuple[Array, Maximum]:
        """`index` is that of a grid point, or 0 for a fit with no candidate left."""
        index, best = state
        has_candidate = index > 0
        rows = index.astype(jnp.int32)[None] + np.array([[-1], [0], [1]], np.int32)
        a, b, c = jnp.take_along_axis(log_ratios, rows, axis=0, mode="clip")
        has_inner_neighbours = abs(index - (GRID_POINT_COUNT - 1) / 2) < INNER_POINT_COUNT / 2 - 1
        vertex = jnp.where(has_inner_neighbours, (c - a) / (4 * b - 2 * a - 2 * c), 0)
        start, lower, upper = (likelihood.locate_grid_point(index + shift, offset_index) for shift in (vertex, -1, 1))
        bracket = _Bracket(start, lower, upper * has_candidate)
        if is_first_pass:
            bracket = lax.fori_loop(
                0, FIRST_PASS_NEWTON_STEPS, lambda _, b: _take_step(compute_ascent_step, b), bracket
            )
        else:
            bracket = _find_root(compute_ascent_step, bracket)
        log_ratio = likelihood.compute_log_ratio(bracket.u)
        is_higher = has_candidate & (log_ratio > best.log_ratio)
        next_index = jnp.where(candidates < index[None], candidates, 0).max(axis=0)
        return next_index, best._replace(
            u=jnp.where(is_higher, bracket.u, best.u),
            log_ratio=jnp.where(is_higher, log_ratio, best.log_ratio),
            first_local_u=jnp.minimum(best.first_local_u, jnp.where(has_candidate, bracket.u, 1)),
            last_local_u=jnp.maximum(best.last_local_u, jnp.where(has_candidate, bracket.u, 0)),
            is_complete=(next_index == 0) & (bracket.lower >= bracket.upper) if is_first_pass else best.is_complete,
        )

    is_higher_at_infinity = log_ratios[-1] > best.log_ratio + LOGLIK_TOLERANCE
    best = best._replace(
        u=jnp.where(is_higher_at_infinity, 1, best.u),
        log_ratio=jnp.where(is_higher_at_infinity, log_ratios[-1], best.log_ratio),
        grid_log_ratios=log_ratios,
    )
    state = candidates.max(axis=0), best
    if is_first_pass:
        return refine_candidate(state)[1]
    return lax.while_loop(lambda state: state[0].max() > 0, refine_candidate, state)[1]


def fit_single_s(
    loglik_threshold: Float[Array, ""], exposures: Float[Array, "fit 2 event"], *, limits: bool
) -> Float[Array, "fit column"]:
    """Fit OADA models whose only parameter is one s, one for each row.

    Args:
        loglik_threshold: The decrease from the maximum log-likelihood that defines the profile limits.
        exposures: The learner's exposure, and the mean exposure of all individuals at risk.
        limits: Whether to compute profile limits.

    Returns:
        Columns for the estimate, the log-likelihood ratio against s = 0 and the standard error, followed by the lower
        and upper limit if `limits`.
    """
    likelihood = build_likelihood(exposures[:, 0].T, exposures[:, 1].T)
    maximum = find_maximum(likelihood)
    columns = [likelihood.to_s(maximum.u), maximum.log_ratio, compute_standard_error(likelihood, maximum.u)]
    if limits:
        columns.extend(find_profile_limits(likelihood, maximum, loglik_threshold))
    return jnp.stack(columns, axis=1)
