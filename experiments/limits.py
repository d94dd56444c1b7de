"""How often a profile limit is too narrow or too wide, on the simulated studies of maxima.py.

    python experiments/limits.py [STUDIES] [SEED]

A limit is too narrow if, at any of six values beyond it, one of 50 independent starts ends 0.01 above the threshold. It
is too wide if the log-likelihood at the search's final point is 0.01 below the threshold.
"""

from __future__ import annotations

import sys

import numpy as np
import pandas as pd
from maxima import LOGLIK_TOLERANCE, draw_study, find_reference_maximum
from tqdm import trange

import jaxnbda as nb
from jaxnbda.analyses.fit.result import Fit
from jaxnbda.engine.constraints import add_equality_constraint
from jaxnbda.engine.estimates import SIDES
from jaxnbda.engine.profile_targets import build_targets
from jaxnbda.engine.statistics import compute_loglik_threshold

# Distances beyond a limit, on the unconstrained scale.
PROBE_DISTANCES = np.array([0.02, 0.2, 0.6, 1.5, 4, 10])
START_COUNT = 50


def classify_limit(fit: Fit, parameter_index: int, side_index: int, rng: np.random.Generator) -> str:
    """Return "right", "too narrow", "too wide" or "failed" for one limit of `fit`."""
    optimiser = fit._optimiser
    problem = fit._inference.problems
    limit = fit._inference.limits.unconstrained[0, parameter_index, side_index]
    theta = fit._inference.limits.theta[0, parameter_index, side_index]
    side = SIDES[side_index]
    threshold = fit.loglik - compute_loglik_threshold(0.95)
    if np.isnan(limit):
        return "failed"
    fixed_problem = problem._replace(projector=np.zeros_like(problem.projector))
    if optimiser.maximise_from_starts(fixed_problem, theta[None]).loglik < threshold - LOGLIK_TOLERANCE:
        return "too wide"
    if limit * side == np.inf:
        return "right"
    values = (limit + side * PROBE_DISTANCES).repeat(START_COUNT)
    targets = build_targets(optimiser, np.full(len(values), parameter_index), np.full(len(values), side), z=0)
    constrained = add_equality_constraint(
        problem.take_rows(np.zeros(len(values), int)), targets.functional, values, targets.is_baseline_scale
    )
    max_loglik = find_reference_maximum(optimiser, constrained, rng)
    return "right" if max_loglik < threshold + LOGLIK_TOLERANCE else "too narrow"


def main(study_count: int = 300, seed: int = 0) -> None:
    rows = []
    for study_index in trange(study_count, disable=None):
        rng = np.random.default_rng([seed, study_index])
        form, study = draw_study(rng)
        fit = nb.fit(study, replicates=0)
        for parameter_index in np.flatnonzero(fit._inference.problems.is_free[0]):
            for side_index in range(len(SIDES)):
                rows.append((study_index, form, fit.status, classify_limit(fit, parameter_index, side_index, rng)))
    table = pd.DataFrame(rows, columns=["study", "form", "status", "verdict"])
    print(pd.crosstab(table["form"], table["verdict"], margins=True))
    print(table[table["verdict"] != "right"].drop_duplicates().to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
