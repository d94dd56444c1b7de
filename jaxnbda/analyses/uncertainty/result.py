"""The result of `uncertainty`."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from jaxnbda.analyses.result import Result
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty(Result):
    """The fits of the observed events to draws of the network.

    Attributes:
        summary: A row for each cut-off and parameter.
        draws: A row for each cut-off, draw and parameter, with the columns of `fit_batch`.
        model: The model that was fitted.
        study: The input.
    """

    TABLES = ("summary", "draws")
    FIGURES = ("draws",)
    PAPER_TABLES = ("estimates", "tests")

    summary: pd.DataFrame
    draws: pd.DataFrame
    model: Model
    study: Study


def has_cutoffs(result: Uncertainty) -> bool:
    """Return whether any cut-off is above 0, which is the only cut-off of a study without sightings."""
    return any(result.run.settings["cutoffs"])
