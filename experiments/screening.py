"""What the fast first tier of the search loses, compared with the full search of every fit and limit.

    python experiments/screening.py [STUDIES] [SEED]

Batches are simulated from studies like those of maxima.py. The model set has 15 events, 3 networks and 5 covariates.
"""

from __future__ import annotations

import sys
from unittest import mock

import invented
import numpy as np
import pandas as pd
from maxima import LOGLIK_TOLERANCE, draw_study
from tqdm import trange

import jaxnbda as nb
from jaxnbda.engine import multistart, regularity

REPLICATE_COUNT = 128
# A limit is narrower if it differs by more than this, as a proportion or as an amount.
LIMIT_TOLERANCE = 0.01


def count_batch_losses(study: nb.Study, seed: int) -> dict[str, int]:
    parameters = {"s:n0": 3.0} | ({"baseline:scale": 100.0} if study.model().method == "tada" else {})
    parameters = {f"s:{name}": 0.0 for name in study.model().networks} | parameters
    replicates = nb.simulate(study, parameters, replicates=REPLICATE_COUNT, seed=seed)
    screened = nb.fit_batch(replicates, limits=True, progress=False)
    with mock.patch.object(regularity, "is_screened", lambda _, problems: np.zeros(problems.size, bool)):
        full = nb.fit_batch(replicates, limits=True, progress=False)
    is_lower = (full["loglik"] - screened["loglik"] > LOGLIK_TOLERANCE).groupby(full["replicate"]).any()
    limits, full_limits = (table[["lower", "upper"]].to_numpy() * [-1, 1] for table in (screened, full))
    is_narrower = (limits < full_limits) & ~np.isclose(limits, full_limits, LIMIT_TOLERANCE, LIMIT_TOLERANCE)
    return {"fits": len(is_lower), "lower": is_lower.sum(), "limits": limits.size, "narrower": is_narrower.sum()}


def report_model_set_losses(rng: np.random.Generator) -> None:
    study = invented.make_study(rng, 310, 15, network_count=3, covariate_count=5, form="unconstrained", density=0.1)
    settings = {"covariates": [f"x{index}" for index in range(5)], "forms": ["unconstrained"], "limits": False}
    screened = nb.compare(study, **settings)
    with mock.patch.object(multistart, "MAX_FULL_SEARCH_COUNT", sys.maxsize):
        full = nb.compare(study, **settings)
    models = full.models.merge(screened.models, on=["networks", "asocial", "social"], suffixes=("_full", ""))
    is_lower = models["loglik_full"] - models["loglik"] > LOGLIK_TOLERANCE
    weight = models.loc[is_lower, "weight_full"].sum()
    print(f"{is_lower.sum()} of {len(models):,} models have a lower maximum. Their total weight is {weight:.2g}.")
    print(f"The weights differ by {abs(models['weight'] - models['weight_full']).sum() / 2:.2g} in total variation.")


def main(study_count: int = 60, seed: int = 0) -> None:
    rows = []
    for study_index in trange(study_count, disable=None):
        form, study = draw_study(np.random.default_rng([seed, study_index]))
        rows.append({"form": form} | count_batch_losses(study, seed))
    table = pd.DataFrame(rows).groupby("form").sum()
    print(table, table.sum().to_string(), sep="\n")
    report_model_set_losses(np.random.default_rng(seed))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
