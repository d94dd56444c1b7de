"""The result of `impute`."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from jaxnbda.analyses.result import Result
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study


@dataclass(frozen=True, eq=False, repr=False)
class PooledFit(Result):
    """One model, fitted to several imputations of the missing covariates and pooled.

    Attributes:
        fit: One row, with the pooled test against asocial learning.
        parameters: A row for each free parameter.
        social_share: A row for each s, with the mean proportion of events that came through its network (%ST).
        imputations: A row for each imputation and parameter, with its own estimate.
        imputed_values: A row for each imputation and missing cell.
        study: The study, with its missing values.
        model: The model's specification.
    """

    TABLES = ("fit", "parameters", "social_share", "imputations", "imputed_values")
    FIGURES = ()
    PAPER_TABLES = ("estimates", "rate_ratios")

    fit: pd.DataFrame
    parameters: pd.DataFrame
    social_share: pd.DataFrame
    imputations: pd.DataFrame
    imputed_values: pd.DataFrame
    study: Study
    model: Model

    @property
    def p_value(self) -> float:
        """The pooled p-value of the test against asocial learning, or NaN if there is no test."""
        return float(self.fit["p_value"].item())
