"""Formatting of numbers and lists for reports."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any

FURTHER_ANALYSES_HINT = (
    "After a fit, bootstrap checks its p-value and confidence intervals, and uncertainty refits it over draws of the "
    "network. To plan a study, use power or simulate."
)

# Proportions within this distance of 0 or 1 would round to 0.0% or 100.0%.
PERCENT_ROUNDING_MARGIN = 0.0005
# Numbers of at least this magnitude are written in scientific notation.
MIN_SCIENTIFIC_MAGNITUDE = 1e9
MIN_PRINTED_P_VALUE = 0.0001
# Two significant digits could round a p-value in this range to 0.05, so it gets three.
BORDERLINE_P_VALUE_RANGE = (0.045, 0.055)
MIN_RANGE_LENGTH = 3


def format_percent(proportion: float) -> str:
    """Format `proportion` as a percentage that is 0% or 100% only if exactly so. NaN gives an empty string."""
    if math.isnan(proportion):
        return ""
    if 0 < proportion < PERCENT_ROUNDING_MARGIN:
        return "<0.1%"
    if 1 - PERCENT_ROUNDING_MARGIN <= proportion < 1:
        return ">99.9%"
    return f"{proportion:.1%}"


def format_number(value: float, significant_digits: int = 3) -> str:
    """Round `value` to `significant_digits`, but keep all digits before the point. NaN gives an empty string."""
    if math.isnan(value):
        return ""
    if 10 ** (significant_digits - 1) <= abs(value) < MIN_SCIENTIFIC_MAGNITUDE:
        return f"{value:,.0f}"
    return f"{value:.{significant_digits}g}"


def describe_number(value: float) -> str:
    """Format `value` for a sentence, in which infinities and NaN are words."""
    if math.isnan(value):
        return "undefined"
    if math.isinf(value):
        return "infinity" if value > 0 else "minus infinity"
    return format_number(value)


def format_p_value(p_value: float) -> str:
    """Format `p_value` as "p = 0.012" or "p < 0.0001"."""
    if p_value < MIN_PRINTED_P_VALUE:
        return f"p < {MIN_PRINTED_P_VALUE}"
    lower, upper = BORDERLINE_P_VALUE_RANGE
    significant_digits = 3 if lower < p_value < upper else 2
    return f"p = {format_number(p_value, significant_digits)}"


def format_two_decimals(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2f}"


def format_cell(value: Any, significant_digits: int) -> str:
    """Format a table cell of any type. None and NaN give an empty string."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return format_number(float(value), significant_digits)
    return "" if value is None else str(value)


def join_with_and(items: Sequence[object]) -> str:
    """Join `items` as "a, b and c"."""
    texts = [str(item) for item in items]
    if len(texts) <= 1:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} and {texts[-1]}"


def format_ranges(selected: Sequence[int], candidates: Sequence[int]) -> str:
    """List the values in `selected`, shortening each run of three or more consecutive `candidates` to "2 to 9"."""
    parts = []
    for is_selected, group in itertools.groupby(candidates, key=lambda value: value in selected):
        if not is_selected:
            continue
        values = list(group)
        if len(values) >= MIN_RANGE_LENGTH:
            parts.append(f"{values[0]} to {values[-1]}")
        else:
            parts.extend(map(str, values))
    return join_with_and(parts)


def join_sentences(*sentences: str) -> str:
    """Join the non-empty `sentences` with spaces."""
    return " ".join(filter(None, sentences))
