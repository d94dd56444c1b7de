"""Measure the bias and the coverage of models with random effects, and of the same models without them."""

from __future__ import annotations

import argparse
from functools import partial

import invented
import numpy as np
import pandas as pd
from interval_coverage import CRITICAL_DEVIANCE, count_narrow_limits, fit_replicates, summarise_coverage
from scipy.optimize import brentq
from scipy.stats import chi2

import jaxnbda as nb

ANIMAL_COUNT = 24
TASK_COUNT = 5
SHARED_VALUES = {"s:n0": 3, "multiplicative:x": 0.4}
# The keywords of `simulate`, and the further true values.
DESIGNS = {
    "oada": ({"random": ["id"], "learners": 19}, {"sd:id": 0.7}),
    "zero": ({"random": ["id"], "learners": 19}, {"sd:id": 0}),
    "crossed": (
        {"method": "tada", "random": ["id", "diffusion"], "learners": 18},
        {"baseline:scale": 50, "sd:id": 0.7, "sd:diffusion": 0.5},
    ),
    "nested": (
        {"method": "discrete", "random": ["brood", "id"], "end_time": 12},
        {"baseline:scale": 20, "sd:brood": 0.5, "sd:id": 0.7},
    ),
}
LEVEL_COUNTS = (5, 10, 20)


def measure_design(name: str, replicate_count: int) -> pd.DataFrame:
    """Return the coverage of each parameter, also without `random`, and of each sd when all others are known."""
    keywords, values = DESIGNS[name]
    true_values = SHARED_VALUES | values
    study = invented.make_repeated_tasks(np.random.default_rng(0), ANIMAL_COUNT, TASK_COUNT)
    seed = list(DESIGNS).index(name)
    replicates = nb.simulate(
        study, true_values, replicates=replicate_count, multiplicative=["x"], seed=seed, **keywords
    )
    fits = fit_replicates(replicates, true_values)
    table = summarise_coverage(fits).assign(narrow=count_narrow_limits(replicates, fits))
    table["without random"] = summarise_coverage(fit_replicates(replicates, true_values, random=[]))["coverage"]
    for term in keywords["random"] if len(keywords["random"]) > 1 else ():
        fixed = {other: value for other, value in true_values.items() if other != f"sd:{term}"}
        coverage = summarise_coverage(fit_replicates(replicates, true_values, fixed=fixed))["coverage"]
        table.loc[coverage.index, "others known"] = coverage
    return table


def compute_normal_coverage(level_count: int) -> float:
    """Return the exact coverage, in percent, of the profile interval of a normal sample's sd if its mean is unknown."""

    def compute_margin(variance_ratio: float) -> float:
        return level_count * (variance_ratio - 1 - np.log(variance_ratio)) - CRITICAL_DEVIANCE

    ratios = np.array([brentq(compute_margin, 1e-6, 1), brentq(compute_margin, 1, 100)])
    return 100 * np.diff(chi2.cdf(level_count * ratios, level_count - 1)).item()


def measure_levels(replicate_count: int) -> pd.DataFrame:
    """Return the coverage of `sd:diffusion` in asocial TADA for each number of diffusions, beside normal theory."""
    true_values = {"baseline:scale": 50, "sd:diffusion": 0.5}
    model = {"method": "tada", "networks": [], "random": ["diffusion"], "learners": 18}
    rows = {}
    for level_count in LEVEL_COUNTS:
        study = invented.make_repeated_tasks(np.random.default_rng(0), ANIMAL_COUNT, level_count)
        replicates = nb.simulate(study, true_values, replicates=replicate_count, seed=level_count, **model)
        rows[level_count] = summarise_coverage(fit_replicates(replicates, true_values)).loc["sd:diffusion"]
        rows[level_count]["normal theory"] = compute_normal_coverage(level_count)
    return pd.DataFrame(rows).T


def main() -> None:
    parts = {name: partial(measure_design, name) for name in DESIGNS} | {"levels": measure_levels}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        print(f"{name}\n{parts[name](arguments.replicates).round(2).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
