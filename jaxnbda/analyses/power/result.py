"""The result of `power`."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from jaxnbda.analyses.result import Result
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study

# The value of `effect` that varies every s together. Any other value is the name of one parameter.
ALL_S_EFFECT = "s"


@dataclass(frozen=True, eq=False, repr=False)
class Power(Result):
    """The power of a test, by effect size and number of learners.

    Attributes:
        summary: A row for each number of learners and size. The first size is that of no effect.
        detectable: For each number of learners, the smallest size with 80% power.
        effect: "s", or the name of the parameter that was varied.
        model: The model that was simulated and fitted.
        study: The input.
    """

    TABLES = ("summary", "detectable")
    FIGURES = ("power",)
    PAPER_TABLES = ("power",)

    summary: pd.DataFrame
    detectable: pd.DataFrame
    effect: str
    model: Model
    study: Study


def select_effect_rows(result: Power) -> pd.DataFrame:
    """Return the rows of `summary` that were simulated with an effect."""
    return result.summary[result.summary["size"] != result.run.settings["sizes"][0]]


def select_null_rows(result: Power) -> pd.DataFrame:
    """Return the rows of `summary` that were simulated without an effect, whose power is the false-positive rate."""
    return result.summary.drop(select_effect_rows(result).index)
