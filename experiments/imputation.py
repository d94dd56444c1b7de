"""The bias and coverage of `impute`, beside those of a fit to the complete table.

    python experiments/imputation.py [STUDIES] [SEED]

Each study has 60 animals and 45 events. Sex multiplies the learning rate, and is missing at random for 30% of animals.
"""

from __future__ import annotations

import sys

import numpy as np
import pandas as pd
from invented import make_network, simulate_order
from tqdm import trange

import jaxnbda as nb

ANIMAL_COUNT = 60
EVENT_COUNT = 45
MISSING_COUNT = 18
TRUE_VALUES = {"s:social": 3.0, "multiplicative:male": 1.0}


def fit_study(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate one study, and return the estimates from its complete table and from its incomplete one."""
    s, coefficient = TRUE_VALUES.values()
    network = make_network(rng, ANIMAL_COUNT, density=0.1)
    male = rng.integers(2, size=ANIMAL_COUNT).astype(float)
    rate = np.exp(coefficient * male)
    learners = simulate_order(rng, s * network, rate, rate, EVENT_COUNT)
    complete = pd.DataFrame({"id": range(ANIMAL_COUNT), "male": male})
    incomplete = complete.copy()
    incomplete.loc[rng.choice(ANIMAL_COUNT, MISSING_COUNT, replace=False), "male"] = np.nan
    fit = nb.fit(nb.Diffusion(learners, network, individuals=complete), multiplicative=["male"], replicates=0)
    pooled = nb.impute(nb.Diffusion(learners, network, individuals=incomplete), multiplicative=["male"])
    return pd.concat([fit.parameters.assign(method="complete"), pooled.parameters.assign(method="imputed")])


def main(study_count: int = 300, seed: int = 0) -> None:
    table = pd.concat(fit_study(np.random.default_rng([seed, index])) for index in trange(study_count, disable=None))
    truth = table["parameter"].map(TRUE_VALUES)
    table["is_covered"] = (table["lower"] <= truth) & (truth <= table["upper"])
    table["width"] = table["upper"] - table["lower"]
    summaries = {"estimate": "median", "width": "median", "is_covered": "mean"}
    print(table.groupby(["parameter", "method"]).agg(summaries).round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
