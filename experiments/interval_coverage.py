"""The coverage of 95% confidence intervals in simulated replicates, and checks of why an interval misses."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

import jaxnbda as nb

CRITICAL_DEVIANCE = chi2.ppf(0.95, 1)
# The error of a deviance that a limit may have.
DEVIANCE_TOLERANCE = 0.02


def fit_replicates(replicates: Any, true_values: dict[str, float], **model: Any) -> pd.DataFrame:
    """Return the rows of `fit_batch`, with the true value and the side on which the interval misses it."""
    fits = nb.fit_batch(replicates, limits=True, progress=False, **model)
    true_value = fits["parameter"].map(true_values)
    return fits.assign(
        true=true_value,
        is_covered=(fits["lower"] <= true_value) & (true_value <= fits["upper"]),
        is_below=fits["upper"] < true_value,
        is_above=fits["lower"] > true_value,
        has_failed=fits[["lower", "upper"]].isna().any(axis=1),
    )


def summarise_coverage(fits: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each parameter. Proportions are in percent, and `se` is the Monte Carlo error of coverage."""
    groups = fits.groupby("parameter", sort=False)
    coverage = groups["is_covered"].mean()
    return pd.DataFrame(
        {
            "true": groups["true"].first(),
            "median": groups["estimate"].median(),
            "coverage": 100 * coverage,
            "se": 100 * np.sqrt(coverage * (1 - coverage) / groups.size()),
            "below": 100 * groups["is_below"].mean(),
            "above": 100 * groups["is_above"].mean(),
            "failed": groups["has_failed"].sum(),
        }
    )


def count_narrow_limits(replicates: Any, fits: pd.DataFrame) -> pd.Series:
    """Count, for each parameter, the misses that a separate fit at the true value places inside the threshold."""
    counts = {}
    for name, misses in fits[~fits["is_covered"]].groupby("parameter"):
        fixed = {name: misses["true"].iloc[0]}
        events = [events.take_replicates(misses["replicate"].to_numpy()) for events in replicates.diffusion_events]
        constrained = nb.fit_batch(replace(replicates, diffusion_events=events), fixed=fixed, progress=False)
        deviance = 2 * (misses["loglik"].to_numpy() - constrained.groupby("replicate")["loglik"].first().to_numpy())
        counts[name] = (deviance < CRITICAL_DEVIANCE - DEVIANCE_TOLERANCE).sum()
    return pd.Series(counts, dtype=int).reindex(fits["parameter"].unique(), fill_value=0)
