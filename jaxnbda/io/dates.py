"""Parsing of dates, without guessing whether the day or the month comes first.

A date is represented as a float: the number of days since 1970-01-01.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from jaxnbda.io.table import Column, Table, as_text

AMBIGUOUS_DATE_MESSAGE = "could have the day or the month first. Write dates as 2016-10-22."
INVALID_DATE_MESSAGE = "is not a date, as the other cells are. Write it as 2016-10-22, or remove the row."

_EPOCH = datetime(1970, 1, 1)
_MILLISECONDS_PER_DAY = 86_400_000
_DATE = re.compile(
    r"(\d{1,4}|[A-Za-z]{3,9})[-/., ]+(\d{1,2}|[A-Za-z]{3,9})[-/., ]+(\d{1,4})(?:[T, ]+(?P<time>\d+:.*))?"
)
_TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_MONTH_NAME_FORMATS = ("%d %b %Y", "%d %b %y", "%d %B %Y", "%d %B %y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
_DAY_FIRST_FORMATS = ("%Y %m %d", "%d %m %Y", "%d %m %y", *_MONTH_NAME_FORMATS)
_MONTH_FIRST_FORMATS = ("%Y %m %d", "%m %d %Y", "%m %d %y", *_MONTH_NAME_FORMATS)


def parse_date(text: str) -> tuple[float, float]:
    """Return the date with the day first, and with the month first. An invalid date is NaN."""
    match = _DATE.fullmatch(text)
    if not match:
        return np.nan, np.nan
    try:
        days = _convert_to_days(datetime.fromisoformat(text))
    except ValueError:
        return _parse_with_formats(match, _DAY_FIRST_FORMATS), _parse_with_formats(match, _MONTH_FIRST_FORMATS)
    return days, days


def parse_date_column(table: Table, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's date with the day first, and with the month first, each of shape (row,).

    The two are equal if any cell of the column, in the parent table too, is valid in only one order.
    """
    codes, unique_texts = pd.factorize(table.get_text(column))
    day_first, month_first = _parse_dates(unique_texts)
    is_day_first_valid, is_month_first_valid = ~np.isnan([day_first, month_first])
    if table.parent and not np.array_equal(day_first, month_first, equal_nan=True):
        is_day_first_valid, is_month_first_valid = ~np.isnan(_parse_dates(pd.unique(table.parent.get_text(column))))
    day_first_count = np.count_nonzero(is_day_first_valid & ~is_month_first_valid)
    month_first_count = np.count_nonzero(is_month_first_valid & ~is_day_first_valid)
    # If both orders occur, the cells of the rarer one become NaN, which the caller reports.
    if month_first_count > day_first_count:
        day_first = month_first
    elif day_first_count:
        month_first = day_first
    return day_first[codes], month_first[codes]


def format_date(days: float) -> str:
    """Return the date in ISO format, with the time of day unless that is midnight."""
    return as_text(_EPOCH + timedelta(milliseconds=round(days * _MILLISECONDS_PER_DAY)))


def _parse_dates(texts: np.ndarray) -> np.ndarray:
    """Return the results of parse_date, shape (2, text)."""
    return np.array([parse_date(text) for text in texts]).reshape(-1, 2).T


def _parse_with_formats(match: re.Match[str], date_formats: tuple[str, ...]) -> float:
    text = " ".join(filter(None, match.groups()))
    suffixes = [f" {time_format}" for time_format in _TIME_FORMATS] if match["time"] else [""]
    for date_format in date_formats:
        for suffix in suffixes:
            try:
                return _convert_to_days(datetime.strptime(text, date_format + suffix))
            except ValueError:
                continue
    return np.nan


def _convert_to_days(timestamp: datetime) -> float:
    if timestamp.tzinfo:
        timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
    return (timestamp - _EPOCH) / timedelta(days=1)
