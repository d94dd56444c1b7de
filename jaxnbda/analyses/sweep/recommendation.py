"""Selecting a rule and a cut-off from a sweep's summary."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnbda import report
from jaxnbda.analyses.power_curves import TARGET_POWER
from jaxnbda.data.networks.records import CUTOFF_RULES
from jaxnbda.engine.statistics import ALPHA, compute_normal_quantile, compute_proportion_se, compute_wilson_interval

# The coverage of a 95% confidence interval is reported as poor below this.
POOR_COVERAGE = 0.9
# If the best power is outside this range, the value of s says little about cut-offs.
INFORMATIVE_POWER_RANGE = 0.15, 0.98
# The confidence level of the one-sided bounds on a false-positive rate.
SAFETY_CONFIDENCE = 0.95
CHOICE_COLUMNS = ["rule", "cutoff"]


@dataclass(frozen=True, repr=False, kw_only=True)
class Recommendation:
    """The rule and cut-off with the most power, among those with a false-positive rate credibly at most 5%.

    If there is none, `rule` and `cutoff` are None and the values are NaN.
    """

    rule: str | None = None
    cutoff: int | None = None
    s: float = math.nan  # at which power was compared: the one whose best power is nearest 80%
    calibrated: bool
    power: float = math.nan
    power_se: float = math.nan
    false_positives: float = math.nan
    coverage: float = math.nan
    poor_coverage: bool = False
    power_too: str | None = None  # "low" or "high", if power is too near 0 or 1 to choose by
    close: tuple[tuple[str, int], ...] = ()  # the other choices that Monte Carlo error cannot separate from it
    unsafe: pd.DataFrame  # rule, cutoff and false_positives, where the uncalibrated rate is credibly above 5%
    # The eligible rules with an unsafe cut-off that appears at least as powerful as the recommendation.
    misleading_rules: frozenset[str]
    best_by_s: pd.DataFrame  # s, rule, cutoff and power of the best safe choice at each s

    def __repr__(self) -> str:
        return report.format_report(self)


def get_power_column(summary: pd.DataFrame) -> str:
    return "calibrated_wins" if "calibrated_wins" in summary else "social_wins"


def match_choices(rows: pd.DataFrame, choices: pd.DataFrame) -> np.ndarray:
    """Return whether the rule and cut-off of each row are among those of `choices`."""
    return pd.MultiIndex.from_frame(rows[CHOICE_COLUMNS]).isin(pd.MultiIndex.from_frame(choices[CHOICE_COLUMNS]))


def find_unsafe_choices(summary: pd.DataFrame) -> pd.DataFrame:
    """Return rule, cutoff and false_positives, where the uncalibrated rate is credibly above ALPHA."""
    null_rows = summary[summary["s"] == 0]
    unsafe_rows = null_rows.loc[_bound_false_positives(null_rows)[0] > ALPHA, [*CHOICE_COLUMNS, "social_wins"]]
    return unsafe_rows.rename(columns={"social_wins": "false_positives"}).reset_index(drop=True)


def recommend_cutoff(summary: pd.DataFrame, rules: Sequence[str] = CUTOFF_RULES) -> Recommendation:
    """Return the recommendation, among `rules`, for the summary of one number of learners."""
    power_column = get_power_column(summary)
    replicate_count = int(summary["replicates"].iloc[0])
    is_calibrated = power_column == "calibrated_wins"
    null_rows = summary[summary["s"] == 0]
    unsafe = find_unsafe_choices(summary)
    safe_choices = null_rows if is_calibrated else null_rows[_bound_false_positives(null_rows)[1] <= ALPHA]

    candidates = summary[(summary["s"] > 0) & summary["rule"].isin(rules) & match_choices(summary, safe_choices)]
    # Of equal maxima the first is taken, which is the simpler rule and the lower cut-off.
    best_rows = candidates.loc[candidates.groupby("s")[power_column].idxmax()]
    best_by_s = best_rows[["s", *CHOICE_COLUMNS]].assign(power=best_rows[power_column]).reset_index(drop=True)
    if best_rows.empty:
        return Recommendation(
            calibrated=is_calibrated,
            unsafe=unsafe,
            misleading_rules=frozenset(unsafe["rule"]).intersection(rules),
            best_by_s=best_by_s,
        )

    best = best_rows.iloc[(best_rows[power_column] - TARGET_POWER).abs().argmin()]
    power = float(best[power_column])
    competitors = candidates[(candidates["s"] == best["s"]) & (candidates.index != best.name)]
    # Newcombe's interval for a difference. The choices share their replicates, so it is conservative.
    margin = np.hypot(
        compute_wilson_interval(competitors[power_column], replicate_count)[1] - competitors[power_column],
        power - compute_wilson_interval(power, replicate_count)[0],
    )
    close_rows = competitors[power - competitors[power_column] <= margin]
    unsafe_rows = summary[(summary["s"] == best["s"]) & summary["rule"].isin(rules) & match_choices(summary, unsafe)]
    min_power, max_power = INFORMATIVE_POWER_RANGE
    return Recommendation(
        rule=str(best["rule"]),
        cutoff=int(best["cutoff"]),
        s=float(best["s"]),
        calibrated=is_calibrated,
        power=power,
        power_se=float(compute_proportion_se(power, replicate_count)),
        false_positives=float(null_rows.set_index(CHOICE_COLUMNS)[power_column][best["rule"], best["cutoff"]]),
        coverage=float(best["coverage"]),
        poor_coverage=bool(best["coverage"] < POOR_COVERAGE),
        power_too="low" if power < min_power else "high" if power > max_power else None,
        close=tuple(zip(close_rows["rule"].tolist(), close_rows["cutoff"].tolist(), strict=True)),
        unsafe=unsafe,
        misleading_rules=frozenset(unsafe_rows["rule"][unsafe_rows["social_wins"] >= best["social_wins"]]),
        best_by_s=best_by_s,
    )


def _bound_false_positives(null_rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the one-sided lower and upper confidence bounds of each row's uncalibrated rate."""
    return compute_wilson_interval(
        null_rows["social_wins"].to_numpy(),
        null_rows["replicates"].to_numpy(),
        compute_normal_quantile(SAFETY_CONFIDENCE),
    )
