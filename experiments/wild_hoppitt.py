"""Repeat the analysis of Wild & Hoppitt (2018): redraw its figures 3 and 4, and print its results beside ours."""

from __future__ import annotations

import argparse
from pathlib import Path

import pandas as pd

import jaxnbda as nb

# From the paper's Results, in percent: s, rule, column, which extreme over the cut-offs, and its value.
PUBLISHED = [
    (8, "drop", "social_wins", "max", 83.96),
    (8, "keep", "social_wins", "max", 92.95),
    (0, "drop", "social_wins", "min", 0.0),
    (0, "drop", "social_wins", "max", 2.23),
    (0, "keep", "social_wins", "min", 2.37),
    (0, "keep", "social_wins", "max", 35.14),
    (8, "drop", "coverage", "min", 96.51),
    (8, "keep", "coverage", "min", 95.59),
    (0, "drop", "coverage", "min", 97.37),
    (0, "keep", "coverage", "min", 64.83),
]


def compare_with_paper(summary: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for s, rule, column, extreme, published in PUBLISHED:
        percent = 100 * summary[(summary["s"] == s) & (summary["rule"] == rule)].set_index("cutoff")[column]
        cutoff = percent.agg(f"idx{extreme}")
        name = column if column == "coverage" else "power" if s else "false positives"
        rows.append(
            (f"{'highest' if extreme == 'max' else 'lowest'} {name}", s, rule, published, percent[cutoff], cutoff)
        )
    return pd.DataFrame(rows, columns=["percent", "s", "rule", "paper", "jaxnbda", "at cut-off"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the paper's Online Resource 5, as CSV")
    parser.add_argument("--replicates", type=int, default=100_000, help="the paper ran 10,000")
    parser.add_argument("--out", type=Path, default=Path("results/wild_hoppitt"), help="for the figures and tables")
    options = parser.parse_args()
    result = nb.sweep(options.table, learners=20, s=8, noise="beta", replicates=options.replicates, out=options.out)
    print(compare_with_paper(result.summary).to_string(index=False, float_format="%.2f"))
    decided = result.summary.assign(decided=result.summary["social_wins"] + result.summary["asocial_wins"])
    peaks = decided.loc[decided.query("s > 0").groupby("rule")["social_wins"].idxmax()]
    print(
        f"\nAt each rule's highest power:\n{peaks[['rule', 'cutoff', 'social_wins', 'decided']].to_string(index=False)}"
    )
    print(f"\n{result.recommendation}\n\nThe figures are in {options.out}.")


if __name__ == "__main__":
    main()
