"""The result of `bootstrap`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnbda.analyses.fit.result import Fit
from jaxnbda.analyses.result import Result

# The values of the column `curve` are TIME_CURVE, and EXPOSURE_LEAD_PREFIX followed by each network term.
TIME_CURVE = "time"
EXPOSURE_LEAD_PREFIX = "exposure_lead:"


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Result):
    """A parametric bootstrap of one fit. With `coverage=False`, `coverage`, `checks` and `curves` have no rows.

    Attributes:
        test: The test against asocial learning, in one row. None if the model has no network, or a fixed s.
        coverage: The coverage of each parameter's confidence interval.
        checks: Summary statistics of the observed diffusion, with quantiles of the simulated ones.
        curves: The same comparison for each event.
        null_statistics: The likelihood-ratio statistic of each asocial replicate, shape (replicate,).
        fit: The fit to the observed diffusion.
    """

    TABLES = ("test", "coverage", "checks", "curves")
    FIGURES = ("null_distribution", "curves")
    PAPER_TABLES = ("coverage", "checks")

    test: pd.DataFrame | None
    coverage: pd.DataFrame
    checks: pd.DataFrame
    curves: pd.DataFrame
    null_statistics: np.ndarray
    fit: Fit

    @property
    def p_value(self) -> float:
        """The bootstrap p-value, or NaN if there is no test."""
        return np.nan if self.test is None else float(self.test["bootstrap_p_value"].item())
