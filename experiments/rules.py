"""How well do transmission rules work, and how many events tell conformity from simple contagion?

    python experiments/rules.py [level|coverage|conformity] [REPLICATES]

A study has groups of 25 animals, in each of which 20 learn. Without a name, all three parts run.
"""

from __future__ import annotations

import sys

import invented
import numpy as np
import pandas as pd
from interval_coverage import count_narrow_limits, fit_replicates, summarise_coverage

import jaxnbda as nb

ANIMAL_COUNT = 25
LEARNER_COUNT = 20
RULE_VALUES = {
    "simple": {},
    "proportional": {},
    "frequency": {"transmission:f": 3},
    "sigmoid": {"transmission:k": -0.5},
    "threshold": {"transmission:location": 1},
}
COVERAGE_GROUP_COUNT = 4
COVERAGE_DESIGNS = (
    ("frequency", "oada"),
    ("sigmoid", "oada"),
    ("threshold", "oada"),
    ("frequency", "tada"),
    ("sigmoid", "discrete"),
)
GROUP_COUNTS = (1, 2, 4, 8)
# The rule and the parameters that generate the diffusions. A simple s of 4 gives about the same maximum social rate.
TRUE_MODELS = {
    "simple": ("simple", {"s:n0": 4}),
    "proportional": ("proportional", {"s:n0": 10}),
    "f = 2": ("frequency", {"s:n0": 10, "transmission:f": 2}),
    "f = 4": ("frequency", {"s:n0": 10, "transmission:f": 4}),
}
MIN_DELTA_AICC = 2


def make_groups(group_count: int) -> nb.Study:
    rng = np.random.default_rng(0)
    individuals = pd.DataFrame({"id": range(ANIMAL_COUNT)})
    return nb.Study(
        nb.Diffusion(
            pd.DataFrame({"id": []}),
            {"n0": invented.make_network(rng, ANIMAL_COUNT, 0.4)},
            individuals=individuals,
            name=f"group{index}",
        )
        for index in range(group_count)
    )


def measure_level(replicate_count: int) -> pd.DataFrame:
    """Return the proportion of asocial diffusions in one group that each rule's p-value rejects."""
    rows = {}
    models = {rule: {"transmission": rule} for rule in RULE_VALUES}
    models["threshold, h = 30"] = {"transmission": "threshold", "fixed": {"transmission:sharpness": 30}}
    for label, model in models.items():
        values = RULE_VALUES[model["transmission"]]
        options = {**model, "learners": LEARNER_COUNT, "replicates": 4 * replicate_count, "seed": 1}
        replicates = nb.simulate(make_groups(1), {"s:n0": 0, **values}, **options)
        fits = nb.fit_batch(replicates, progress=False).groupby("replicate").first()
        statistic = 2 * (fits["loglik"] - fits["asocial_loglik"])
        rows[label] = {
            "p_value": (fits["p_value"] < 0.05).mean(),
            "chi-squared": (statistic > (5.991 if values else 3.841)).mean(),
            "failed": fits["p_value"].isna().sum(),
        }
    return pd.DataFrame(rows).T


def measure_coverage(replicate_count: int) -> pd.DataFrame:
    """Return the median estimate and the coverage of each parameter's 95% confidence interval."""
    tables = {}
    for seed, (rule, method) in enumerate(COVERAGE_DESIGNS):
        values = {"s:n0": 10, **RULE_VALUES[rule]} | ({} if method == "oada" else {"baseline:scale": 30})
        options = {"transmission": rule, "method": method, "learners": LEARNER_COUNT, "replicates": replicate_count}
        replicates = nb.simulate(make_groups(COVERAGE_GROUP_COUNT), values, seed=seed, **options)
        fits = fit_replicates(replicates, values)
        table = summarise_coverage(fits).assign(narrow=count_narrow_limits(replicates, fits))
        print(f"{rule}, {method}\n{table.round(2).to_string()}", file=sys.stderr, flush=True)
        tables[rule, method] = table
    return pd.concat(tables)


def compute_aicc(fits: pd.DataFrame) -> pd.Series:
    groups = fits.groupby("replicate")
    count = groups.size()
    return -2 * groups["loglik"].first() + 2 * count * groups["events"].first() / (groups["events"].first() - count - 1)


def measure_conformity(replicate_count: int) -> pd.DataFrame:
    """Return how often a frequency rule with f above 1 beats both simple and proportional transmission by AICc."""
    rows = {}
    for group_count in GROUP_COUNTS:
        row = {}
        for label, (rule, values) in TRUE_MODELS.items():
            options = {"transmission": rule, "learners": LEARNER_COUNT, "replicates": replicate_count}
            replicates = nb.simulate(make_groups(group_count), values, **options)
            free, proportional, simple = (
                nb.fit_batch(replicates, progress=False, **model)
                for model in (
                    {"transmission": "frequency"},
                    {"transmission": "frequency", "fixed": {"transmission:f": 1}},
                    {"transmission": "simple"},
                )
            )
            f = free.query("parameter == 'transmission:f'").set_index("replicate")["estimate"]
            margin = np.minimum(compute_aicc(simple), compute_aicc(proportional)) - compute_aicc(free)
            row[label] = ((f > 1) & (margin >= MIN_DELTA_AICC)).mean()
        rows[f"{group_count * LEARNER_COUNT} events"] = row
    return pd.DataFrame(rows).T


def main(part: str = "", replicate_count: str = "500") -> None:
    parts = {"level": measure_level, "coverage": measure_coverage, "conformity": measure_conformity}
    for name in [part] if part else parts:
        print(f"{name}\n{parts[name](int(replicate_count)).round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
