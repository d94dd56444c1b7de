"""Compare the sweep's noise models and indices on real sightings."""

from __future__ import annotations

import itertools
from typing import Any

import pandas as pd
import real_tables

MODELS: dict[str, dict[str, str]] = {
    "posterior, shrunk": {},
    "posterior, sri": {"index": "sri"},
    "beta": {"noise": "beta"},
    "resample": {"noise": "resample"},
}


def summarise_result(result: Any) -> dict[str, Any]:
    best = result.recommendation
    null, social = (rows.set_index(["rule", "cutoff"]) for _, rows in result.summary.groupby("s"))
    return {
        "prior": "" if result.design.noise == "resample" else result.design.prior,
        "recommended": f"{best.rule} {best.cutoff}",
        "power": 100 * best.power,
        "coverage": 100 * best.coverage,
        "power at cut-off 1": 100 * social["social_wins"].iloc[0],
        "median s at cut-off 1": social["estimate_median"].iloc[0],
        "coverage at cut-off 1": 100 * social["coverage"].iloc[0],
        **{f"worst false positives, {rule}": 100 * rows.max() for rule, rows in null["social_wins"].groupby("rule")},
    }


def main() -> None:
    options = real_tables.parse_arguments(__doc__)
    rows = {
        (name, model): summarise_result(real_tables.run_sweep(name, options, **MODELS[model]))
        for name, model in itertools.product(real_tables.TABLES, MODELS)
    }
    print(pd.DataFrame.from_dict(rows, orient="index").round(1).to_string())


if __name__ == "__main__":
    main()
