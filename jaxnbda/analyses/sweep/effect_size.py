"""Choosing the s of a sweep, and finding the smallest s that each cut-off detects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxnbda.analyses.power_curves import TARGET_POWER, interpolate_crossing
from jaxnbda.analyses.sweep.recommendation import find_unsafe_choices, get_power_column
from jaxnbda.analyses.sweep.runner import PILOT_STREAM, SweepRunner

# Values of s times the mean strength of an animal. Power plateaus long before the last, which stands for infinity.
PILOT_S_GRID = np.array([*2.0 ** np.arange(-3, 9), 2.0**10, 2.0**13, 2.0**20])
# Multiples of the first estimate of s, for the second pilot run.
REFINEMENT_GRID = np.array([0.8, 1, 1.25])
MIN_PILOT_REPLICATES = 500
MAX_PILOT_REPLICATES = 2_000
MAX_REFINEMENT_REPLICATES = 5_000
# If TARGET_POWER is unattainable, the target is this fraction of the highest power.
PLATEAU_FRACTION = 0.95


@dataclass(frozen=True)
class ChosenS:
    """The s at which the best safe cut-off under `drop` has about 80% power or, if none has, power plateaus."""

    s: float
    reached: bool
    highest_power: float  # of those cut-offs, at any s
    pilot_summary: pd.DataFrame


def choose_s(runner: SweepRunner, replicate_count: int, critical_values: np.ndarray | None) -> ChosenS:
    """Choose s from pilot runs, which have their own random numbers.

    Args:
        runner: The design.
        replicate_count: That of the main run. A small one also shortens the pilot runs.
        critical_values: Shape (cell,). If given, the pilot summary has the calibrated columns.
    """

    def run_pilot(s_values: np.ndarray, max_replicates: int) -> pd.DataFrame:
        count = min(max(replicate_count, MIN_PILOT_REPLICATES), runner.design.scale_replicates(max_replicates))
        return runner.compute_summary(
            list(s_values), count, label="Choosing s", stream=PILOT_STREAM, critical_values=critical_values
        )

    pilot_summary = run_pilot(np.append(0, PILOT_S_GRID / runner.compute_mean_strength()), MAX_PILOT_REPLICATES)
    # False positives inflate power, and would make the chosen s too small for the cut-offs that can be recommended.
    unsafe_cutoffs = find_unsafe_choices(pilot_summary).query("rule == 'drop'")["cutoff"]
    cutoffs = sorted(set(runner.design.cutoffs) - set(unsafe_cutoffs)) or runner.design.cutoffs

    def compute_peak_power(summary: pd.DataFrame) -> pd.Series:
        return summary[(summary["rule"] == "drop") & summary["cutoff"].isin(cutoffs)].groupby("s")["social_wins"].max()

    power = compute_peak_power(pilot_summary)
    reaches_target = bool(power.max() >= TARGET_POWER)
    s = max(
        interpolate_crossing(power, TARGET_POWER if reaches_target else PLATEAU_FRACTION * power.max()), power.index[1]
    )
    if reaches_target:
        refined_power = compute_peak_power(run_pilot(s * REFINEMENT_GRID, MAX_REFINEMENT_REPLICATES))
        s = max(interpolate_crossing(refined_power, min(TARGET_POWER, refined_power.max())), power.index[1])
    return ChosenS(
        s=float(f"{s:.2g}"), reached=reaches_target, highest_power=float(power.max()), pilot_summary=pilot_summary
    )


def tabulate_detectable_s(summary: pd.DataFrame) -> pd.DataFrame:
    """Return detectable.csv for one number of learners: the interpolated s at which each choice has 80% power."""
    power_curves = summary.set_index("s").groupby(["rule", "cutoff", "learners"])[get_power_column(summary)]
    rows = [
        (
            rule,
            cutoff,
            interpolate_crossing(power.iloc[1:], TARGET_POWER),
            power.iloc[1:].max(),
            power.iloc[0],
            learner_count,
        )
        for (rule, cutoff, learner_count), power in power_curves
    ]
    return pd.DataFrame(rows, columns=["rule", "cutoff", "smallest_s", "highest_power", "false_positives", "learners"])
