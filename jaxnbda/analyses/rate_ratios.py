"""Rate ratios: the factors by which one unit of a covariate multiplies a learning rate."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxnbda.report.formatting import join_sentences
from jaxnbda.report.page import ReportTable, select_and_rename
from jaxnbda.specification.parameters import parse_parameter_name

# The column of a rate ratio for each column of a coefficient.
RATE_RATIO_COLUMNS = {
    "estimate": "rate_ratio",
    "median": "rate_ratio_median",
    "lower": "rate_ratio_lower",
    "upper": "rate_ratio_upper",
}


def add_rate_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with RATE_RATIO_COLUMNS, which are NaN in the rows whose `parameter` is not a coefficient."""
    return pd.concat([table, pd.DataFrame(compute_rate_ratios(table), table.index)], axis=1)


def compute_rate_ratios(table: pd.DataFrame | Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the columns that `add_rate_ratios` adds."""
    is_coefficient = _is_coefficient(table)
    with np.errstate(over="ignore"):
        return {
            ratio_column: np.where(is_coefficient, np.exp(np.asarray(table[column], float)), np.nan)
            for column, ratio_column in RATE_RATIO_COLUMNS.items()
            if column in table
        }


def tabulate_rate_ratios(table: pd.DataFrame, level: str | None) -> list[ReportTable]:
    """Return the report's table of rate ratios, or no table if there are no coefficients.

    Args:
        table: The result of `add_rate_ratios`.
        level: The confidence level, such as "95%", or None if there are no confidence intervals.
    """
    rows = table[_is_coefficient(table)]
    if rows.empty:
        return []
    headings = {"parameter": "Parameter", "rate_ratio": "Rate ratio"}
    sentences = [
        "A rate ratio is the factor by which one unit of a covariate, or a level against the reference, multiplies "
        "the learning rate. A value of 1 is no effect."
    ]
    if "rate_ratio_median" in rows:
        headings |= {"rate_ratio": "At the mean", "rate_ratio_median": "At the median"}
    if level:
        headings |= {"rate_ratio_lower": "Lower", "rate_ratio_upper": "Upper"}
        sentences.append(f"Lower and Upper are its {level} confidence interval.")
    report_table = ReportTable(
        caption=join_sentences(*sentences),
        frame=select_and_rename(rows, headings),
        significant_digits=3,
        in_terminal=True,
        paper_name="rate_ratios",
    )
    return [report_table]


def _is_coefficient(table: pd.DataFrame | Mapping[str, np.ndarray]) -> np.ndarray:
    return np.array([parse_parameter_name(name).is_coefficient for name in table["parameter"]], bool)
