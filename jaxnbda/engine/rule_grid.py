"""The profile likelihood on the grid of each rule parameter, which finds separate parts of a confidence region."""

from __future__ import annotations

import numpy as np

from jaxnbda.engine.constraints import add_equality_constraint
from jaxnbda.engine.optimiser import BatchOptimiser, build_maximum_goal
from jaxnbda.engine.profile_targets import ProfileMembers
from jaxnbda.engine.starts import build_route_starts


def evaluate_rule_grid(optimiser: BatchOptimiser, members: ProfileMembers) -> tuple[np.ndarray, np.ndarray]:
    """Maximise each member's likelihood with one rule parameter at each of its starting values.

    Returns:
        The maximisers, shape (member, point, theta), and their log-likelihoods, shape (member, point). Those are -inf
        for a parameter that the member does not estimate.
    """
    parameterisation = optimiser.parameterisation
    rules = parameterisation.rules
    values = np.concatenate(rules.start_values)
    parameter_index = np.repeat(list(rules.bounds), [len(starts) for starts in rules.start_values])
    # The limits of one fit share its grid.
    keys = np.column_stack([members.theta, members.problems.replicate_index, members.problems.is_free])
    _, fit_rows, fit_of_member = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    is_evaluated = members.problems.is_free[fit_rows][:, parameter_index]
    fit_index, point_index = np.nonzero(is_evaluated)
    rows = fit_rows[fit_index]
    problems = add_equality_constraint(
        members.problems.take_rows(rows),
        parameterisation.functionals[parameter_index[point_index]],
        values[point_index],
    )
    starts = build_route_starts(problems, members.theta[rows], np.arange(len(rows)), dominant=False)
    solutions = optimiser.search(problems, starts, build_maximum_goal(problems))

    theta = np.zeros((*is_evaluated.shape, parameterisation.theta_size))
    theta[is_evaluated] = solutions.theta
    loglik = np.full(is_evaluated.shape, -np.inf)
    loglik[is_evaluated] = solutions.loglik
    return theta[fit_of_member.ravel()], loglik[fit_of_member.ravel()]
