"""How often the default fit reaches the best of 300 starts, on simulated studies of realistic size.

python experiments/maxima.py [STUDIES] [SEED]
"""

from __future__ import annotations

import sys

import invented
import numpy as np
import pandas as pd
from tqdm import trange

import jaxnbda as nb
from jaxnbda.analyses.fit.result import Fit
from jaxnbda.engine.constraints import ConstrainedProblems
from jaxnbda.engine.optimiser import BatchOptimiser, build_maximum_goal
from jaxnbda.engine.starts import build_route_starts

START_COUNT = 300
LOGLIK_TOLERANCE = 0.01


def draw_study(rng: np.random.Generator) -> tuple[str, nb.Study]:
    """Draw a study with 8 to 60 animals, 1 to 4 networks and 0 to 3 covariates. A quarter use continuous TADA.

    Returns:
        The form of its covariate effects, and the study.
    """
    animal_count = rng.integers(8, 61)
    network_count = rng.integers(1, 5)
    covariate_count = rng.integers(0, 4)
    form = rng.choice(["additive", "multiplicative", "unconstrained"])
    study = invented.make_study(
        rng,
        animal_count,
        max(5, round(animal_count * rng.uniform(0.4, 1))),
        network_count=network_count,
        covariate_count=covariate_count,
        form=form,
        s=rng.lognormal(1, 1, network_count) * (rng.random(network_count) < 0.6),
        density=rng.uniform(0.15, 0.8),
        method="tada" if rng.random() < 0.25 else "oada",
    )
    return form if covariate_count else "no covariate", study


def find_reference_maximum(optimiser: BatchOptimiser, problems: ConstrainedProblems, rng: np.random.Generator) -> float:
    """Return the highest log-likelihood from one start for each problem, drawn independently of the fit's starts."""
    parameterisation = optimiser.parameterisation
    theta = rng.normal(size=(problems.size, parameterisation.theta_size))
    theta *= rng.choice([1, 3, 10, 30], (problems.size, 1))
    route_starts = build_route_starts(problems, theta, np.arange(problems.size))
    starts = route_starts._replace(
        first_start=route_starts.first_start + rng.integers(route_starts.start_count),
        start_count=np.ones(problems.size, int),
    )
    return optimiser.search(problems, starts, build_maximum_goal(problems)).loglik.max()


def compute_loglik_gap(fit: Fit, rng: np.random.Generator) -> float:
    problems = fit._inference.problems.take_rows(np.zeros(START_COUNT, int))
    return find_reference_maximum(fit._optimiser, problems, rng) - fit.loglik


def main(study_count: int = 1000, seed: int = 0) -> None:
    rows = []
    for study_index in trange(study_count, disable=None):
        rng = np.random.default_rng([seed, study_index])
        form, study = draw_study(rng)
        fit = nb.fit(study, limits=False, replicates=0)
        rows.append((form, fit.status, compute_loglik_gap(fit, rng)))
    table = pd.DataFrame(rows, columns=["form", "status", "shortfall"])
    table["missed"] = ~(table["shortfall"] <= LOGLIK_TOLERANCE)
    print(table.groupby("form").agg(studies=("missed", "size"), missed=("missed", "sum"), worst=("shortfall", "max")))
    print(table["status"].value_counts().to_string())
    print(table[table["missed"]])
    success_rate = 1 - table["missed"].mean()
    print(f"{success_rate:.1%} of {study_count:,} are within {LOGLIK_TOLERANCE} of the best of {START_COUNT} starts.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
