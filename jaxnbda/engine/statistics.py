"""Statistical formulas that several analyses share. They apply elementwise to arrays and to table columns."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

# The significance level: the false-positive rate that a cut-off, a calibrated test or a bootstrap test may have.
ALPHA = 0.05


def compute_normal_quantile(probability: float) -> float:
    return NormalDist().inv_cdf(probability)


def compute_loglik_threshold(level: float) -> float:
    """Return the fall in log-likelihood from the maximum to a confidence limit, which is qchisq(level, 1) / 2."""
    return compute_normal_quantile((1 + level) / 2) ** 2 / 2


def compute_chi_squared_p_value(statistic: Any, df: int) -> Any:
    """Return the upper tail probability of `statistic`, which counts as 0 where it is negative."""
    from scipy.special import chdtrc, erfc

    statistic = np.maximum(statistic, 0)
    # erfc is fifty times as fast as chdtrc, which matters for the millions of fits of a sweep.
    return erfc(np.sqrt(statistic / 2)) if df == 1 else chdtrc(df, statistic)


def compute_proportion_se(proportion: Any, replicate_count: Any) -> Any:
    """Return the Monte Carlo standard error of a proportion of the replicates."""
    return np.sqrt(proportion * (1 - proportion) / replicate_count)


def compute_wilson_interval(proportion: Any, replicate_count: Any, z: float = 1.96) -> tuple[Any, Any]:
    """Return the Wilson score interval for the normal quantile `z`. It has a positive width even at 0 and 1."""
    centre = proportion + z**2 / (2 * replicate_count)
    half_width = z * np.sqrt(proportion * (1 - proportion) / replicate_count + (z / (2 * replicate_count)) ** 2)
    denominator = 1 + z**2 / replicate_count
    return (centre - half_width) / denominator, (centre + half_width) / denominator


def compute_quantiles(values: np.ndarray, probabilities: Sequence[float]) -> np.ndarray:
    """Return quantiles of the values that are not NaN, as order statistics, since infinities cannot be interpolated."""
    sorted_values = np.sort(values[~np.isnan(values)])
    count = len(sorted_values)
    if count == 0:
        return np.full(len(probabilities), np.nan)
    ranks = np.ceil(np.multiply(probabilities, count + 1)).astype(int)
    return sorted_values[np.clip(ranks, 1, count) - 1]
