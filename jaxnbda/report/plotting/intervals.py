"""Interval plots of estimates and limits, any of which may be infinite or NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxnbda.report.formatting import format_number
from jaxnbda.report.plotting.drawing import GREY, set_linear_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INFINITY_MARKERS = {-np.inf: "<", np.inf: ">"}
VERTICAL_MARGIN = 0.6
# The horizontal margins, as fractions of the range of finite values. The wider one is for a side with an infinity.
FINITE_MARGIN = 0.05
INFINITE_MARGIN = 0.3
# The axis is symmetric-logarithmic if the largest magnitude exceeds the median magnitude by more than this factor.
MAX_LINEAR_RATIO = 30
# Values are clipped to this magnitude, so that the margins of a logarithmic axis do not overflow.
MAX_MAGNITUDE = 1e200


class Interval(NamedTuple):
    """An estimate and its limits, drawn horizontally at y = `position`. Equal labels share one legend entry."""

    position: float
    lower: float
    estimate: float
    upper: float
    colour: str
    marker: str
    label: str


def draw_intervals(axes: Axes, intervals: Sequence[Interval]) -> list[Any]:
    """Draw `intervals`, with each infinite value as an arrowhead at the edge, and return a legend handle per label."""
    values = np.array([(interval.lower, interval.estimate, interval.upper) for interval in intervals])
    x_min, x_max = _configure_x_axis(axes, values)
    positions = [interval.position for interval in intervals]
    axes.set_ylim(min(positions) - VERTICAL_MARGIN, max(positions) + VERTICAL_MARGIN)
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    handles = {}
    for interval in intervals:
        style: dict[str, Any] = {"color": interval.colour, "markersize": 5, "linewidth": 1.4}
        (handles[interval.label],) = axes.plot([], [], marker=interval.marker, label=interval.label, **style)
        axes.plot(np.clip([interval.lower, interval.upper], x_min, x_max), [interval.position] * 2, **style)
        for value, finite_marker in (
            (interval.lower, "|"),
            (interval.upper, "|"),
            (interval.estimate, interval.marker),
        ):
            marker = INFINITY_MARKERS.get(value, finite_marker)
            axes.plot(np.clip(value, x_min, x_max), interval.position, marker=marker, clip_on=False, **style)
    return list(handles.values())


def _configure_x_axis(axes: Axes, values: np.ndarray) -> tuple[float, float]:
    """Set the scale and limits of the x axis to include 0 and all finite `values`, and return the limits."""
    finite_values = np.append(values[np.isfinite(values)], 0).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    magnitudes = np.sort(abs(finite_values[finite_values != 0]))
    median_magnitude = magnitudes[len(magnitudes) // 2] if len(magnitudes) else 0
    if magnitudes.max(initial=0) > MAX_LINEAR_RATIO * median_magnitude:
        _set_symlog_scale(axes, median_magnitude, magnitudes.max(), has_negative_values=finite_values.min() < 0)
    elif magnitudes.size:
        set_linear_ticks(axes.xaxis)
    else:
        # Only 0 and infinities are drawn, so any other tick would suggest a scale.
        axes.set_xticks([0], ["0"])

    transform = axes.xaxis.get_transform()
    start, end = transform.transform(np.array([finite_values.min(), finite_values.max()]))
    extent = end - start or 1
    left_margin = INFINITE_MARGIN if np.isneginf(values).any() else FINITE_MARGIN
    right_margin = INFINITE_MARGIN if np.isposinf(values).any() else FINITE_MARGIN
    x_min, x_max = transform.inverted().transform(np.array([start - left_margin * extent, end + right_margin * extent]))
    axes.set_xlim(x_min, x_max)
    return x_min, x_max


def _set_symlog_scale(axes: Axes, median_magnitude: float, max_magnitude: float, *, has_negative_values: bool) -> None:
    """Make the x axis linear below the decade of `median_magnitude`, and logarithmic from there on."""
    min_exponent = np.floor(np.log10(median_magnitude))
    max_exponent = np.log10(max_magnitude)
    steps_per_side = 2 if has_negative_values else 4
    exponent_step = np.ceil((max_exponent - min_exponent) / steps_per_side)
    axes.set_xscale("symlog", linthresh=10**min_exponent, linscale=exponent_step)
    positive_ticks = 10 ** np.arange(min_exponent, max_exponent + 0.01, exponent_step)
    ticks = np.concatenate([-positive_ticks, [0], positive_ticks])
    axes.set_xticks(ticks, [format_number(tick) for tick in ticks])
    axes.minorticks_off()
