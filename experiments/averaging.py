"""Measure the coverage of model-averaged confidence intervals, and how often the true network has the most support.

    python experiments/averaging.py [STUDY_COUNT [SCENARIO ...]]

Each study has a new population with two networks, of which the second shares half of the first one's edges, and one
covariate. The behaviour follows the first network.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import invented
import numpy as np
import pandas as pd
from tqdm import tqdm

import jaxnbda as nb
from jaxnbda.engine.statistics import compute_proportion_se

SEED = 11
MEAN_DEGREE = 6


class Scenario(NamedTuple):
    animal_count: int
    event_count: int
    form: str
    study_count: int  # the default


SCENARIOS = {
    f"{form}_{event_count}": Scenario(
        animal_count, event_count, form, 120 if (form, event_count) == ("unconstrained", 70) else 300
    )
    for form in ("multiplicative", "unconstrained")
    for animal_count, event_count in ((16, 10), (28, 20), (80, 70))
}
TRUE_VALUES = {
    "multiplicative": {"s:n0": 5.0, "s:n1": 0.0, "multiplicative:x": -0.6},
    "unconstrained": {"s:n0": 5.0, "s:n1": 0.0, "asocial:x": -0.4, "social:x": 0.7},
}


def simulate_study(rng: np.random.Generator, scenario: Scenario) -> nb.Study:
    animal_count = scenario.animal_count
    true_values = TRUE_VALUES[scenario.form]
    true_network = invented.make_network(rng, animal_count, MEAN_DEGREE / animal_count)
    is_copied = np.triu(rng.random(true_network.shape) < 0.5, 1)
    independent_network = invented.make_network(rng, animal_count, MEAN_DEGREE / animal_count)
    false_network = np.where(is_copied | is_copied.T, true_network, independent_network)
    covariate = rng.normal(size=animal_count)
    asocial_rate, social_rate = (
        np.exp(covariate * true_values.get(f"{role}:x", true_values.get("multiplicative:x")))
        for role in ("asocial", "social")
    )
    learners = invented.simulate_order(
        rng, true_values["s:n0"] * true_network, asocial_rate, social_rate, scenario.event_count
    )
    individuals = pd.DataFrame({"id": range(animal_count), "x": covariate})
    return nb.Study(nb.Diffusion(learners, {"n0": true_network, "n1": false_network}, individuals=individuals))


def evaluate_study(scenario_name: str, study_index: int) -> Iterator[dict[str, Any]]:
    """Yield one row of indicators for each parameter. A missing `lower` or `upper` counts as a miss."""
    scenario = SCENARIOS[scenario_name]
    rng = np.random.default_rng([SEED, list(SCENARIOS).index(scenario_name), study_index])
    comparison = nb.compare(
        simulate_study(rng, scenario),
        networks=[["n0"], ["n1"]],
        covariates=["x"],
        forms=[scenario.form],
        progress=False,
    )
    best_hypothesis = comparison.support.query("kind == 'networks'")["name"].iloc[0]
    averaged = comparison.averaged.set_index("parameter")
    for parameter, true_value in TRUE_VALUES[scenario.form].items():
        row = averaged.loc[parameter]
        has_inflated = not np.isnan(row["inflated_lower"])
        yield {
            "parameter": f"{parameter} = {true_value:g}",
            "coverage": row["lower"] <= true_value <= row["upper"],
            "if included": row["lower_if_included"] <= true_value <= row["upper_if_included"],
            "finite": np.isfinite(row["upper"] - row["lower"]),
            "excludes 0": row["lower"] > 0 or row["upper"] < 0,
            "has inflated": has_inflated,
            "inflated": row["inflated_lower"] <= true_value <= row["inflated_upper"] if has_inflated else np.nan,
            "n0 is best": best_hypothesis == "n0",
        }


def main(requested_count: int | None, scenario_names: list[str]) -> None:
    for name in scenario_names or SCENARIOS:
        study_count = requested_count or SCENARIOS[name].study_count
        rows = [row for index in tqdm(range(study_count), disable=None) for row in evaluate_study(name, index)]
        table = pd.DataFrame(rows).set_index("parameter").astype(float).groupby("parameter", sort=False).mean()
        table.insert(1, "se", compute_proportion_se(table["coverage"], study_count))
        print(f"{name}, {study_count} studies\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else None, sys.argv[2:])
