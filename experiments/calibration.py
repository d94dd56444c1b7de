"""Check that calibration gives 5% false positives at every cut-off, and compare the rules' calibrated power."""

from __future__ import annotations

import itertools

import pandas as pd
import real_tables


def tabulate_cutoffs(summary: pd.DataFrame) -> pd.DataFrame:
    null, social = (rows.set_index(["rule", "cutoff"]) for _, rows in summary.groupby("s"))
    columns = {
        "false positives": 100 * null["social_wins"],
        "threshold": null["critical_value"],
        "calibrated false positives": 100 * null["calibrated_wins"],
        "power": 100 * social["social_wins"],
        "calibrated power": 100 * social["calibrated_wins"],
    }
    return pd.DataFrame(columns)


def main() -> None:
    options = real_tables.parse_arguments(__doc__)
    maxima = {}
    for name, noise in itertools.product(["paper", "humpbacks"], ["posterior", "beta"]):
        table = tabulate_cutoffs(real_tables.run_sweep(name, options, noise=noise, calibrate=True).summary)
        print(f"{name}, {noise} noise\n{table.round(2).to_string()}\n")
        for rule, rows in table.groupby("rule"):
            maxima[name, noise, rule] = {**rows.max(), "at cut-off": rows["calibrated power"].idxmax()[1]}
    print(f"The highest over all cut-offs\n{pd.DataFrame.from_dict(maxima, orient='index').round(2).to_string()}")


if __name__ == "__main__":
    main()
