"""Do bootstrap p-values hold their level when learning is asocial?

    python experiments/bootstrap_level.py [STUDIES]

Each study is a fresh asocial diffusion of 15 learners among 25 animals, tested with 199 replicates.
"""

from __future__ import annotations

import sys

import invented
import numpy as np
import pandas as pd
from tqdm import tqdm

import jaxnbda as nb

DESIGNS = {
    "no covariate": {},
    "two multiplicative covariates": {"covariate_count": 2, "form": "multiplicative"},
    "one additive covariate": {"covariate_count": 1, "form": "additive"},
}
ALPHAS = (0.01, 0.05, 0.1)


def compute_p_values(design: str, study_index: int) -> dict[str, float]:
    study = invented.make_study(np.random.default_rng([1, study_index]), 25, 15, s=0, **DESIGNS[design])
    test = nb.bootstrap(study, replicates=199, coverage=False, seed=study_index, progress=False).test.iloc[0]
    return {"chi-squared": test["p_value"], "bootstrap": test["bootstrap_p_value"]}


def main(study_count: int = 1000) -> None:
    rows = {}
    for design in DESIGNS:
        table = pd.DataFrame(
            [compute_p_values(design, study_index) for study_index in tqdm(range(study_count), design, disable=None)]
        )
        rows |= {(design, test): [(table[test] <= alpha).mean() for alpha in ALPHAS] for test in table}
    print(pd.DataFrame(rows, index=[f"p <= {alpha}" for alpha in ALPHAS]).T.to_string())
    print(f"{study_count:,} studies each. A rate of 5% has a standard error of {(0.0475 / study_count) ** 0.5:.2%}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
