"""The paragraphs of the report of `power`. Each is empty if it does not apply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnbda.analyses.power.result import ALL_S_EFFECT, Power, select_null_rows
from jaxnbda.analyses.power_curves import TARGET_POWER
from jaxnbda.engine.simulated_test import has_unreliable_test
from jaxnbda.engine.statistics import ALPHA, compute_wilson_interval
from jaxnbda.report import model_description
from jaxnbda.report.formatting import (
    format_number,
    format_percent,
    join_sentences,
    join_with_and,
)
from jaxnbda.validation import format_count

# The report states and draws at most this many power curves.
MAX_CURVES = 8
ASSUMPTIONS = (
    "This takes the network to be known exactly and the model to be right, so real power is likely to be lower. "
    "The sweep shows what error in the network costs."
)
# A smallest_size within this relative distance of a simulated size was not interpolated.
SAME_SIZE_TOLERANCE = 1e-12

_UNRELIABLE_TEST_NOTE = (
    "Since the chi-squared test can reject too often under this rule, power also required that threshold."
)


def select_curve_indices(curve_count: int) -> np.ndarray:
    """Return at most MAX_CURVES evenly spaced indices, including the first and the last."""
    return np.linspace(0, curve_count - 1, min(curve_count, MAX_CURVES)).round().astype(int)


def describe_learner_count(learner_count: float) -> str:
    return "a fixed end time" if np.isnan(learner_count) else format_count(int(learner_count), "learner")


def describe_detectable_sizes(result: Power) -> str:
    null_size, *sizes = result.run.settings["sizes"]
    if not sizes:
        return "Only no effect was run, which shows false positives but not power. Add a size."
    rows = result.detectable.iloc[select_curve_indices(len(result.detectable))]
    sentences = [
        f"With {describe_learner_count(row.learners)}, {_describe_detectable_size(result.effect, row, sizes)}."
        for row in rows.itertuples()
    ]
    if sizes[0] < null_size < sizes[-1]:
        sentences.append(f"That is for sizes above {null_size:g}. The table has those below.")
    return join_sentences(*sentences)


def _describe_detectable_size(effect: str, row: Any, sizes: Sequence[float]) -> str:
    detected = f"detected with {TARGET_POWER:.0%} power"
    if np.isinf(row.smallest_size):
        return f"no {effect} tried is {detected} (at most {format_percent(row.highest_power)})"
    # smallest_size is interpolated, unless the weakest of `sizes` already has TARGET_POWER.
    if np.isclose(row.smallest_size, sizes, rtol=SAME_SIZE_TOLERANCE, atol=0).any():
        return f"the weakest {effect} {detected} is {format_number(row.smallest_size)} or weaker"
    return f"the weakest {effect} {detected} is about {format_number(row.smallest_size, 2)}"


def describe_false_positives(result: Power) -> str:
    rates = select_null_rows(result)["power"]
    min_rate = format_percent(rates.min())
    max_rate = format_percent(rates.max())
    rate_range = min_rate if min_rate == max_rate else f"{min_rate} to {max_rate}"
    return (
        f"With no effect, the test finds one in {rate_range} of diffusions (false positives). "
        f"Calibrated power is that of a test with {ALPHA:.0%} false positives, such as the bootstrap test."
    )


def warn_inflated_power(result: Power) -> str:
    null_rows = select_null_rows(result)
    lower_bound, _ = compute_wilson_interval(null_rows["power"], null_rows["replicates"])
    conditions = [describe_learner_count(count) for count in null_rows["learners"][lower_bound > ALPHA]]
    if not conditions:
        return ""
    return (
        f"With {join_with_and(conditions)}, false positives exceed {ALPHA:.0%}, which inflates the power too. "
        "Read the calibrated power, and test the real data with bootstrap."
    )


def warn_failed_replicates(result: Power) -> str:
    failed_count = result.summary["failed"].sum()
    if not failed_count:
        return ""
    return f"{format_count(failed_count, 'replicate')} could not be fitted, and count as finding no effect."


def describe_methods(result: Power) -> str:
    run = result.run
    settings = run.settings
    varied = "every s" if result.effect == ALL_S_EFFECT else result.effect
    values = join_with_and([format_number(size) for size in settings["sizes"]])
    if settings["parameters"]:
        values += f" and {model_description.format_parameter_values(settings['parameters'])}"
    replicates = format_count(settings["replicates"], "replicate")
    return join_sentences(
        f"We estimated power by simulation with jaxnbda {run.version} (seed {run.seed}).",
        model_description.describe_model(result.model),
        f"With {varied} at each of {values}, we simulated and fitted {replicates}.",
        model_description.describe_simulation(result.study, result.model, settings),
        "Power is the proportion in which a chi-squared likelihood-ratio test against the model without the effect "
        f"gave p < {ALPHA:g}. Calibrated power uses instead the threshold that at most {ALPHA:.0%} of separate "
        "replicates with no effect exceeded.",
        _UNRELIABLE_TEST_NOTE if has_unreliable_test(result.model) and result.effect == ALL_S_EFFECT else "",
        f"We also counted AICc differences (Burnham & Anderson 2002) of {settings['delta_aicc']:g} or more.",
    )
