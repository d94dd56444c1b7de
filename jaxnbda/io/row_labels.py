"""Recognition of the words in totals rows and units rows."""

from __future__ import annotations

import re
from collections.abc import Sequence

_TOTAL_LABEL = re.compile(r"((grand |sub-?)?totals?|sums?):?", re.IGNORECASE)
_MEAN_LABEL = re.compile(r"(mean|average):?", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"[-\N{EN DASH}\N{EM DASH}%#]*|\(.*\)|\[.*\]")
_UNIT = re.compile(r"[kmc]?[gm]|m?s|h|d|°C|(sec|second|min|minute|hr|hour|day|week|month|yr|year|count|unit)s?")


def is_total_label(text: str) -> bool:
    return bool(_TOTAL_LABEL.fullmatch(text))


def is_summary_label(text: str) -> bool:
    return is_total_label(text) or bool(_MEAN_LABEL.fullmatch(text))


def is_placeholder(text: str) -> bool:
    """Return whether `text` is empty, a symbol such as a dash, or enclosed in brackets."""
    return bool(_PLACEHOLDER.fullmatch(text))


def is_unit(text: str) -> bool:
    return is_placeholder(text) or bool(_UNIT.fullmatch(text))


def is_unit_word(text: str) -> bool:
    """Return whether `text`, within any brackets, is a unit that is too long to be a code such as "m"."""
    word = text.strip("()[]")
    return len(word) > 1 and bool(_UNIT.fullmatch(word))


def describe_non_data_row(texts: Sequence[str], *, is_first_row: bool) -> str:
    """Return a sentence to append to an error about the row with the cells `texts`, or "" for an ordinary row."""
    if any(map(is_summary_label, texts)):
        return " This appears to be a totals row."
    if is_first_row and any(texts) and all(map(is_unit, texts)):
        return " This appears to be a row of units, but the data must start directly below the header."
    return ""
