"""Confidence limits averaged over models: safeguarded Newton iteration on the mean tail area of their profiles.

All targets advance together, one evaluation of every member's profile in each round. A target's *position* is its
unconstrained value times its side, so that it increases outwards. A limit is the outermost crossing of `z`.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from jaxnbda.engine.constraints import compute_profile_derivative
from jaxnbda.engine.optimiser import BatchOptimiser, select_first_in_groups
from jaxnbda.engine.profile_targets import (
    PLATEAU_DISTANCE,
    ProfileMembers,
    ProfileTargets,
    evaluate_profile,
    predict_profiles,
)
from jaxnbda.engine.profiles import MAX_MATRIX_ELEMENTS
from jaxnbda.runtime import put_rows, take_rows

MAX_ROUNDS = 150
MAX_RESTARTS = 8
# Only this many irregular members, those of highest weight, get the full search beyond their limit.
MAX_MULTISTART_MEMBER_COUNT = 256

# Distances in units of a target's `step_scale`:
# Beyond this, any profile is taken to be constant to infinity.
MAX_SEARCH_DISTANCE = 300.0
# Positions this close are the same limit.
LIMIT_TOLERANCE = 1e-10
_MAX_FIRST_STEP = 3
_MAX_FINAL_STEP = 0.01

# Values of the signed root deviance:
# The convergence tolerance. A final Newton step, which is not evaluated, squares this error.
ROOT_TOLERANCE = 1e-4
# Larger values are clipped, since their tail areas would underflow.
MAX_SIGNED_ROOT = 30.0
# Below this, the tail area is too close to 1 to give a derivative.
_MIN_DIFFERENTIABLE_ROOT = -7
# A member's profile is at or above its maximum if its root is nearer to 0, so the root has no usable derivative.
_MIN_MEMBER_ROOT = 1e-3
_PLATEAU_TOLERANCE = 1e-5

# A member also starts from its latest inner point, unless a prediction from there converges in this many evaluations.
_MAX_PREDICTED_EVALUATIONS = 4
_MIN_DEVIANCE = 1e-20
_TAIL_AREA_RANGE = (1e-200, 1 - 1e-15)
# Shorter steps give no usable secant.
_MIN_SECANT_STEP = 1e-6
# After a round that leaves more than this proportion of the margin, bisection or a longer step replaces Newton's.
_MAX_MARGIN_RATIO = 0.7
# While there is no bracket, a step is at most this multiple of the distance from the origin.
_STEP_GROWTH = 1.5
# Once in this many rounds, the outer end of a bracket is evaluated again if the margin exceeds the decrease that the
# derivative predicts by _RECHECK_FACTOR.
_RECHECK_INTERVAL = 3
_RECHECK_FACTOR = 10


class _Evaluation(NamedTuple):
    margin: np.ndarray  # (target,): `z` minus the signed root deviance, which is positive inside the limit
    derivative: np.ndarray  # (target,): of the signed root deviance by position, or 0 if it is unreliable
    member_rows: np.ndarray  # the members that were evaluated
    theta: np.ndarray  # their constrained maximisers


def find_averaged_limits(optimiser: BatchOptimiser, targets: ProfileTargets, members: ProfileMembers) -> np.ndarray:
    """Return the unconstrained limit of each target, or NaN. Batches of whole targets bound the memory."""
    target_count = len(targets.side)
    rank = np.argsort(np.lexsort((-members.weight, members.is_regular)))
    members = members._replace(is_regular=members.is_regular | (rank >= MAX_MULTISTART_MEMBER_COUNT))
    member_offsets = np.searchsorted(members.target_index, np.arange(target_count + 1))
    batch_index = member_offsets[:-1] * optimiser.parameterisation.theta_size**2 // MAX_MATRIX_ELEMENTS
    batch_starts = np.flatnonzero(np.diff(batch_index, prepend=-1))
    positions = []
    for start, stop in pairwise([*batch_starts, target_count]):
        batch_members = take_rows(members, slice(member_offsets[start], member_offsets[stop]))
        batch_members = batch_members._replace(target_index=batch_members.target_index - start)
        search = _AveragedLimitSearch(optimiser, take_rows(targets, slice(start, stop)), batch_members)
        search.find_limits()
        positions.append(search.position)
    return np.concatenate(positions) * targets.side


class _AveragedLimitSearch:
    """The state of the search for a batch of targets, none of which is the baseline's scale.

    Attributes:
        position: Each target's next position to evaluate, and finally its limit, which is NaN if the search failed.
    """

    def __init__(self, optimiser: BatchOptimiser, targets: ProfileTargets, members: ProfileMembers) -> None:
        self._optimiser = optimiser
        self._targets = targets
        self._members = members
        self._member_targets = take_rows(targets, members.target_index)
        target_count = len(targets.side)
        prediction = predict_profiles(optimiser, self._member_targets, members)

        # For each member: its latest point, the position and d(theta)/d(position) there, and its latest inner point.
        self._theta = members.theta.copy()
        self._member_position = prediction.estimate_position.copy()
        self._tangent = prediction.tangent
        self._inner_theta = members.theta.copy()

        # For each target: the scale and first step of the search, which its member of highest weight determines.
        main_prediction = take_rows(prediction, select_first_in_groups(members.target_index, [-members.weight]))
        self._step_scale = main_prediction.step_scale
        self._origin = main_prediction.origin
        standard_error = main_prediction.standard_error
        wald_step = np.minimum(targets.z * standard_error, _MAX_FIRST_STEP * self._step_scale)
        self._first_step = np.where(standard_error > 0, wald_step, self._step_scale)
        self.position = self._origin + self._first_step * (standard_error > 0)
        self._inner_bound = np.full(target_count, -np.inf)
        self._outer_bound = np.full(target_count, np.inf)
        # An infinite estimate is represented by a finite position, which may be far from the origin.
        self._min_estimate_position = np.full(target_count, np.inf)
        np.minimum.at(self._min_estimate_position, members.target_index, self._member_position)

        is_estimate_inside = members.unconstrained * self._member_targets.side < np.inf
        self.position[~self._has_any_member(is_estimate_inside)] = np.inf
        self.position[self._has_any_member(np.isnan(members.max_loglik))] = np.nan
        self._is_active = np.isfinite(self.position)
        self._is_regular = members.is_regular

    def find_limits(self) -> None:
        """Advance every target's `position` to its limit."""
        for _ in range(MAX_RESTARTS):
            if not self._is_active.any():
                break
            was_active = self._is_active.copy()
            self._bracket_and_solve()
            self._restart_suboptimal_limits(was_active)

    def _bracket_and_solve(self) -> None:
        """Step outwards until each active target's crossing is bracketed, then take Newton steps or bisect."""
        previous_margin = np.full(len(self.position), np.nan)
        for round_index in range(MAX_ROUNDS):
            if not self._is_active.any():
                return
            may_recheck = (round_index + 1) % _RECHECK_INTERVAL == 0
            previous_margin = self._run_round(previous_margin, may_recheck)
        self.position[self._is_active] = np.nan
        self._is_active = np.zeros_like(self._is_active)

    def _run_round(self, previous_margin: np.ndarray, may_recheck: bool) -> np.ndarray:
        """Evaluate each active target at its position, choose its next position, and return its margin."""
        is_active = self._is_active
        position = np.where(is_active, self.position, 0)
        margin, derivative, member_rows, theta = self._evaluate_targets(is_active, position, use_multistart=False)
        is_inside = margin > 0
        self._update_members(member_rows, theta, position, is_inside)
        inner = np.where(is_active & is_inside, position, self._inner_bound)
        outer = np.where(is_active & ~is_inside, position, self._outer_bound)
        is_bracketed = np.isfinite(inner) & np.isfinite(outer)

        with np.errstate(divide="ignore", invalid="ignore"):
            newton_position = np.where(derivative > 0, position + margin / derivative, np.nan)
            is_slow = abs(margin) > _MAX_MARGIN_RATIO * abs(previous_margin)
            is_newton_usable = (newton_position > inner) & (newton_position < outer) & ~is_slow
            bracketed_position = np.where(is_newton_usable, newton_position, (inner + outer) / 2)
            is_bracket_narrow = outer - inner < 10 * LIMIT_TOLERANCE * self._step_scale
            # A decrease that the derivative cannot explain suggests that `outer` converged to a lower local maximum.
            is_unexplained = margin > _RECHECK_FACTOR * abs(derivative) * (outer - position)
        needs_recheck = may_recheck & is_inside & is_bracketed & is_unexplained
        bracketed_position = np.where(needs_recheck, outer, bracketed_position)
        self._inner_bound = inner
        self._outer_bound = np.where(is_active & needs_recheck, np.inf, outer)

        direction = np.where(is_inside, 1, -1)
        newton_distance = abs(newton_position - position)
        has_converged = (abs(margin) < ROOT_TOLERANCE) & (newton_distance < _MAX_FINAL_STEP * self._step_scale)
        is_unbounded = ~is_bracketed & self._is_beyond_search_range(position, margin, previous_margin)
        next_position = np.select(
            [has_converged, is_bracket_narrow, is_unbounded, is_bracketed],
            [newton_position, inner, direction * np.inf, bracketed_position],
            self._extrapolate_positions(position, direction, np.where(is_slow, np.nan, newton_distance)),
        )
        self.position = np.where(is_active, next_position, self.position)
        self._is_active = is_active & ~(has_converged | is_bracket_narrow | is_unbounded)
        return margin

    def _extrapolate_positions(
        self, position: np.ndarray, direction: np.ndarray, newton_distance: np.ndarray
    ) -> np.ndarray:
        """Return the next position of targets that have no bracket. An inward step stops at the estimate."""
        max_step = np.maximum(self._first_step, _STEP_GROWTH * abs(position - self._origin))
        next_position = position + direction * np.fmin(newton_distance, max_step)
        estimate = self._min_estimate_position
        return np.where(position > estimate, np.maximum(next_position, estimate), next_position)

    def _is_beyond_search_range(
        self, position: np.ndarray, margin: np.ndarray, previous_margin: np.ndarray
    ) -> np.ndarray:
        distance = abs(position - self._origin)
        is_constant = (abs(margin - previous_margin) < _PLATEAU_TOLERANCE) & (margin > -MAX_SIGNED_ROOT / 2)
        is_plateau = is_constant & (distance > PLATEAU_DISTANCE * self._step_scale)
        is_too_far = distance > MAX_SEARCH_DISTANCE * self._step_scale
        return (is_plateau | is_too_far) & ((margin > 0) | (position <= self._min_estimate_position))

    def _restart_suboptimal_limits(self, was_active: np.ndarray) -> None:
        """Reactivate targets for which a multistart, far or just beyond the limit, finds a point inside the region.

        Warm starts follow one local maximum, which need not remain the highest.
        """
        needs_check = was_active & np.isfinite(self.position) & self._has_any_member(~self._is_regular)
        far_position = np.maximum(self._origin + PLATEAU_DISTANCE * self._step_scale, self.position + self._step_scale)
        near_position = self.position + 100 * LIMIT_TOLERANCE * self._step_scale
        for position in (far_position, near_position):
            is_checked = needs_check & ~self._is_active
            if not is_checked.any():
                continue
            evaluation = self._evaluate_targets(is_checked, np.where(is_checked, position, 0), use_multistart=True)
            is_inside = is_checked & (evaluation.margin > 10 * ROOT_TOLERANCE)
            is_member_inside = is_inside[self._members.target_index[evaluation.member_rows]]
            rows = evaluation.member_rows[is_member_inside]
            self._update_members(rows, evaluation.theta[is_member_inside], position, is_inside)
            self._tangent[rows] = 0
            self.position[is_inside] = position[is_inside]
            self._inner_bound[is_inside] = position[is_inside]
            self._outer_bound[is_inside] = np.inf
            self._is_active |= is_inside

    def _evaluate_targets(self, is_selected: np.ndarray, position: np.ndarray, *, use_multistart: bool) -> _Evaluation:
        """Evaluate the profiles of the selected targets at `position`."""
        rows = np.flatnonzero(is_selected[self._members.target_index])
        members = take_rows(self._members, rows)
        targets = take_rows(self._member_targets, rows)
        member_position = position[members.target_index]
        step = member_position - self._member_position[rows]
        profile = members.problems, targets, member_position * targets.side
        inner_theta = self._inner_theta[rows]
        predicted_theta = self._theta[rows] + self._tangent[rows] * step[:, None]
        if use_multistart:
            solutions = evaluate_profile(
                self._optimiser, *profile, [inner_theta, predicted_theta], ~self._is_regular[rows]
            )
        else:
            solutions = evaluate_profile(self._optimiser, *profile, [predicted_theta])
            is_prediction_good = solutions.has_converged & (solutions.evaluation_count <= _MAX_PREDICTED_EVALUATIONS)
            retried = np.flatnonzero(~is_prediction_good | (self._theta[rows] != inner_theta).any(axis=1))
            if len(retried):
                retries = evaluate_profile(self._optimiser, *take_rows(profile, retried), [inner_theta[retried]])
                is_higher = retries.score > solutions.score[retried]
                put_rows(solutions, retried[is_higher], take_rows(retries, is_higher))
        loglik_derivative = compute_profile_derivative(members.problems, targets.functional, solutions.gradient)
        loglik_derivative *= targets.side
        sign = np.where(member_position < members.unconstrained * targets.side, -1, 1)
        deviance = np.clip(2 * (members.max_loglik - solutions.loglik), _MIN_DEVIANCE, MAX_SIGNED_ROOT**2)
        root, derivative = _average_signed_roots(members, sign * np.sqrt(deviance), loglik_derivative, len(position))
        return _Evaluation(
            margin=self._targets.z - root, derivative=derivative, member_rows=rows, theta=solutions.theta
        )

    def _update_members(self, rows: np.ndarray, theta: np.ndarray, position: np.ndarray, is_inside: np.ndarray) -> None:
        """Record `theta` as the latest point of the members in `rows`, and update their tangents to the secants."""
        target_index = self._members.target_index[rows]
        step = (position[target_index] - self._member_position[rows])[:, None]
        has_secant = (abs(step) > _MIN_SECANT_STEP) & np.isfinite(theta)
        self._tangent[rows] = np.divide(theta - self._theta[rows], step, out=self._tangent[rows], where=has_secant)
        self._theta[rows] = theta
        self._member_position[rows] = position[target_index]
        self._inner_theta[rows[is_inside[target_index]]] = theta[is_inside[target_index]]

    def _has_any_member(self, condition: np.ndarray) -> np.ndarray:
        """Return whether each target has a member that meets `condition`."""
        return np.bincount(self._members.target_index, weights=condition, minlength=len(self._targets.side)) > 0


def _average_signed_roots(
    members: ProfileMembers, member_root: np.ndarray, loglik_derivative: np.ndarray, target_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the normal quantile of each target's weighted mean tail area, and its derivative by position."""
    target_index = members.target_index
    tail_area = np.bincount(target_index, weights=members.weight * ndtr(-member_root), minlength=target_count)
    root = -ndtri(np.clip(tail_area, *_TAIL_AREA_RANGE))
    with np.errstate(invalid="ignore", over="ignore"):
        density_ratio = members.weight * np.exp((root[target_index] ** 2 - member_root**2) / 2)
        contributions = density_ratio * -loglik_derivative / member_root
        contributions[abs(member_root) < _MIN_MEMBER_ROOT] = 0
        derivative = np.bincount(target_index, weights=contributions, minlength=target_count)
    is_reliable = (root > _MIN_DIFFERENTIABLE_ROOT) & (root < MAX_SIGNED_ROOT - 1)
    return root, np.where(is_reliable, derivative, 0)
