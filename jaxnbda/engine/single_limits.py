"""The profile limits of single models, in two tiers.

The first searches from each Wald limit. That follows one local maximum of the other parameters, which need not remain
the highest, so irregular targets then get many starts beyond the limit found. A limit is the outermost crossing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxnbda.core.inference.problems import Solution
from jaxnbda.core.inference.search import INITIAL_MOVE_RADIUS, Goal, Outcome
from jaxnbda.engine.constraints import add_equality_constraint, compute_unit_step
from jaxnbda.engine.estimates import FLAT_CURVATURE
from jaxnbda.engine.optimiser import MAX_ITERATIONS, BatchOptimiser
from jaxnbda.engine.profile_targets import (
    PLATEAU_DISTANCE,
    ProfileMembers,
    ProfileTargets,
    build_profile_starts,
    compute_target_values,
    predict_profiles,
)
from jaxnbda.engine.regularity import has_vanished_route, is_regular_limit, is_screened
from jaxnbda.engine.rule_grid import evaluate_rule_grid
from jaxnbda.engine.starts import (
    Starts,
    build_plain_starts,
    build_route_starts,
    choose_start_factor,
    has_vanished_sd,
    restore_vanished_sds,
)
from jaxnbda.runtime import put_rows, take_rows

MAX_RESTARTS = 4

# Distances in units of a target's `step_scale`. Further starts lie at least the first beyond a limit, and their
# searches may return to within the second.
_RESTART_DISTANCE = 0.01
_MIN_EXTENSION = 1e-4
# The margin by which a profile must exceed the maximum, for the fit to be repeated from there.
_MIN_REFIT_IMPROVEMENT = 1e-6


class SingleLimits(NamedTuple):
    position: np.ndarray  # (target,), NaN if the search failed or stopped above the maximum
    theta: np.ndarray  # (target, theta), where the search ended
    exceeds_maximum: np.ndarray  # (target,), whether the log-likelihood there is above the member's maximum


class SingleLimitSearch:
    """The search for a batch of targets that have one member each.

    Args:
        optimiser: The optimiser for the data.
        targets: The limits to find.
        members: The fit of each.
        stop_above_maximum: Whether a search stops at a point that is higher than its member's maximum.
    """

    def __init__(
        self, optimiser: BatchOptimiser, targets: ProfileTargets, members: ProfileMembers, *, stop_above_maximum: bool
    ) -> None:
        self._optimiser = optimiser
        self._targets = targets
        self._members = members
        self._prediction = predict_profiles(optimiser, targets, members)
        self._max_loglik = members.max_loglik + (_MIN_REFIT_IMPROVEMENT if stop_above_maximum else np.inf)
        is_single_fit = len(optimiser.statistics.event_count) == 1 and (members.theta == members.theta[0]).all()
        self._start_factor = np.ones(len(members.theta), int)
        if is_single_fit:
            is_flat = (members.information.curvature < FLAT_CURVATURE).any(axis=1)
            is_at_end = is_flat & ~is_screened(optimiser, members.problems)
            self._start_factor = choose_start_factor(
                optimiser.parameterisation, members.problems, members.theta, is_at_end
            )

    def find_limits(self) -> SingleLimits:
        members = self._members
        has_fit = ~np.isnan(members.max_loglik)
        is_estimate_at_end = ~(members.unconstrained * self._targets.side < np.inf)
        limits = SingleLimits(
            position=np.where(has_fit & is_estimate_at_end, np.inf, np.nan),
            theta=members.theta.copy(),
            exceeds_maximum=np.zeros(len(has_fit), bool),
        )
        rows = np.flatnonzero(has_fit & ~is_estimate_at_end)
        if not len(rows):
            return limits

        solutions = self._search_from_wald_limits(rows)
        has_limit = self._record_limits(limits, rows, solutions)
        is_regular = members.is_regular[rows] & is_regular_limit(self._optimiser, solutions, has_limit)
        failed_rows = rows[~has_limit]
        if len(failed_rows):
            position = self._prediction.estimate_position[failed_rows]
            starts = build_plain_starts(members.theta[failed_rows])
            self._record_limits(limits, failed_rows, self._search(failed_rows, position, starts, position))

        # A route or an sd that has vanished at the estimate can return along the profile.
        needs_check = is_regular & solutions.has_converged
        problems = members.problems.take_rows(rows)
        is_sd_vanished = has_vanished_sd(self._optimiser.parameterisation, problems, solutions.theta)
        needs_check &= has_vanished_route(problems, solutions) | is_sd_vanished
        if needs_check.any():
            is_regular[needs_check] = ~self._extend_limits(limits, rows[needs_check], is_full_search=False)

        table = self._optimiser.parameterisation.table
        has_free_rule = members.problems.is_free[rows, table.rule_slice].any(axis=1)
        self._extend_from_rule_grid(limits, rows[has_free_rule & ~limits.exceeds_maximum[rows]])
        is_regular &= ~has_free_rule

        rows = rows[~is_regular & ~limits.exceeds_maximum[rows]]
        for _ in range(MAX_RESTARTS):
            rows = rows[limits.position[rows] != np.inf]
            if not len(rows):
                break
            rows = rows[self._extend_limits(limits, rows, is_full_search=True)]
            rows = rows[~limits.exceeds_maximum[rows]]
        return limits

    def _search_from_wald_limits(self, rows: np.ndarray) -> Solution[np.ndarray]:
        prediction = take_rows(self._prediction, rows)
        max_step = INITIAL_MOVE_RADIUS / abs(prediction.tangent).max(axis=1)
        position = prediction.origin + np.minimum(self._targets.z[rows] * prediction.standard_error, max_step)
        position = np.maximum(position, prediction.estimate_position)
        theta = self._members.theta[rows] + prediction.tangent * (position - prediction.estimate_position)[:, None]
        return self._search(rows, position, build_plain_starts(theta), prediction.estimate_position)

    def _extend_from_rule_grid(self, limits: SingleLimits, rows: np.ndarray) -> None:
        """Search again from the outermost point of the rule's grid in the confidence region, if beyond the limit."""
        rows = rows[limits.position[rows] != np.inf]
        if not len(rows):
            return
        targets, members = take_rows((self._targets, self._members), rows)
        theta, loglik = evaluate_rule_grid(self._optimiser, members)
        point_rows = np.arange(len(rows)).repeat(loglik.shape[1])
        values = compute_target_values(
            self._optimiser,
            take_rows(targets, point_rows),
            np.vstack(list(theta)),
            members.problems.is_gamma[point_rows],
        )
        is_inside = loglik > (members.max_loglik - targets.z**2 / 2)[:, None]
        positions = np.where(is_inside, values.reshape(loglik.shape) * targets.side[:, None], -np.inf)
        is_beyond = positions.max(axis=1) > np.fmax(limits.position[rows], self._prediction.estimate_position[rows])
        if is_beyond.any():
            position = positions.max(axis=1)[is_beyond]
            starts = build_plain_starts(theta[is_beyond, positions.argmax(axis=1)[is_beyond]])
            self._record_limits(limits, rows[is_beyond], self._search(rows[is_beyond], position, starts, position))

    def _extend_limits(self, limits: SingleLimits, rows: np.ndarray, *, is_full_search: bool) -> np.ndarray:
        """Search beyond the limits of `rows`, from every start or from equal route shares. Return which changed."""
        known_position = np.fmax(limits.position[rows], self._prediction.estimate_position[rows])
        step_scale = self._prediction.step_scale[rows]
        position = known_position + _RESTART_DISTANCE * step_scale
        min_position = known_position + _MIN_EXTENSION * step_scale
        problems = self._members.problems.take_rows(rows)
        if is_full_search:
            factor = self._start_factor[rows]
            starts = build_profile_starts(self._optimiser, problems, limits.theta[rows], np.arange(len(rows)), factor)
        else:
            theta = restore_vanished_sds(self._optimiser.parameterisation, limits.theta[rows])
            starts = build_route_starts(problems, theta, np.arange(len(rows)), dominant=False)
        return self._record_limits(limits, rows, self._search(rows, position, starts, min_position))

    def _search(
        self, rows: np.ndarray, position: np.ndarray, starts: Starts, min_position: np.ndarray
    ) -> Solution[np.ndarray]:
        """Search for the limits of `rows`, from `starts` whose anchors are moved to `position`."""
        targets = take_rows(self._targets, rows)
        problems = self._members.problems.take_rows(rows)
        step_scale = self._prediction.step_scale[rows]
        constrained = add_equality_constraint(
            problems, targets.functional, position * targets.side, targets.is_baseline_scale
        )
        target = targets.functional * (targets.side / step_scale)[:, None]
        goal = Goal(
            projector=constrained.projector,
            target=target,
            direction=compute_unit_step(problems.projector, target),
            threshold=self._members.max_loglik[rows] - targets.z**2 / 2,
            max_loglik=self._max_loglik[rows],
            min_position=min_position / step_scale,
            plateau_position=self._prediction.origin[rows] / step_scale + PLATEAU_DISTANCE,
            max_iterations=np.full(len(rows), MAX_ITERATIONS, np.int32),
        )
        return self._optimiser.search(constrained, starts, goal)

    def _record_limits(self, limits: SingleLimits, rows: np.ndarray, solutions: Solution[np.ndarray]) -> np.ndarray:
        """Copy to `rows` of `limits` the solutions that have a result, and return which those are."""
        new_limits = SingleLimits(
            position=np.select(
                [solutions.has_converged, solutions.outcome == Outcome.UNBOUNDED],
                [solutions.score * self._prediction.step_scale[rows], np.inf],
                np.nan,
            ),
            theta=solutions.theta,
            exceeds_maximum=solutions.outcome == Outcome.ABOVE_MAXIMUM,
        )
        has_result = solutions.score > -np.inf
        put_rows(limits, rows[has_result], take_rows(new_limits, has_result))
        return has_result
