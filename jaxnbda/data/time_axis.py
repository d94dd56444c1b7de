"""Conversion of numbers and dates to values on a diffusion's axis."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.io import cells, dates
from jaxnbda.io.table import Table, as_text

# Excel's serial number of 1970-01-01.
_EPOCH_SERIAL = 25_569
# Fifty years. A larger number is not a plausible count of days after start.
_MAX_DAYS = 18_263

_UNEXPECTED_DATE_MESSAGE = (
    "is a date, but the events are not dated. Write a number, or give the date of time 0 as start."
)
_UNEXPECTED_NUMBER_MESSAGE = "is a number, but the events are dated. Write a date, or give the date of time 0 as start."
_TOO_MANY_DAYS_MESSAGE = (
    "would be more than 50 years after start, since numbers count days from it. If it is a date serial, write it "
    "as a date such as 2016-10-22. If times are in another unit, such as seconds, remove start."
)


class TimeAxis(NamedTuple):
    """The rules by which a diffusion's numbers and dates are read.

    Attributes:
        origin: Time 0 in days since 1970. Dates become days after it, and are rejected if it is None.
        accepts_numbers: Whether finite numbers are valid. They are not if the origin was inferred from dates.
        has_start: Whether the user gave the origin, as `start`.
    """

    origin: float | None = None
    accepts_numbers: bool = True
    has_start: bool = False

    def read_times(self, table: Table, column: str, default: float) -> np.ndarray:
        """Read a column, with `default` for each missing cell, or for every row if the column is absent."""
        if column not in table:
            return np.full(len(table), default)
        times, is_date = _read_numbers_or_dates(table, column)
        if self.origin is None:
            table.raise_for_cells(is_date, column, _UNEXPECTED_DATE_MESSAGE)
        else:
            is_number = np.isfinite(times) & ~is_date
            if not self.accepts_numbers:
                table.raise_for_cells(is_number, column, _UNEXPECTED_NUMBER_MESSAGE)
            times[is_date] -= self.origin
            times[is_number] = self._convert_serials(times[is_number])
            if self.has_start:
                table.raise_for_cells(is_number & (times > _MAX_DAYS), column, _TOO_MANY_DAYS_MESSAGE)
        return np.where(np.isnan(times), default, times)

    def parse_time(self, value: Any, error_location: str) -> float:
        """Convert the value of one setting, which is a number or a date."""
        text = as_text(value)
        parsed = cells.parse_number(text)
        if np.isnan(parsed):
            days_since_epoch = _parse_date(text, error_location, expected="a number or a date")
            if self.origin is None:
                raise InputError(f"{error_location}: {text!r} {_UNEXPECTED_DATE_MESSAGE}")
            return days_since_epoch - self.origin
        if np.isfinite(parsed) and not self.accepts_numbers:
            raise InputError(f"{error_location}: {text} {_UNEXPECTED_NUMBER_MESSAGE}")
        time = float(self._convert_serials(np.array([parsed]))[0])
        if self.has_start and _MAX_DAYS < time < np.inf:
            raise InputError(f"{error_location}: {text} {_TOO_MANY_DAYS_MESSAGE}")
        return time

    def _convert_serials(self, numbers: np.ndarray) -> np.ndarray:
        """Convert `numbers` to days after start if all are Excel date serials from start on, and else return them."""
        if self.origin is None or not self.has_start:
            return numbers
        days = numbers - (self.origin + _EPOCH_SERIAL)
        is_serial = (numbers > _MAX_DAYS) & (days >= 0) & (days <= _MAX_DAYS)
        return days if is_serial.all() else numbers


def infer_time_axis(events: Table, start: Any, error_location: str) -> TimeAxis:
    """Set time 0 to `start` or, if most event times are dates, to the last midnight before the first event.

    A first date that has no time of day thus becomes day 1.
    """
    if start is not None:
        origin = _parse_date(as_text(start), f"{error_location}, start", expected="a date")
        return TimeAxis(origin=origin, has_start=True)
    if "time" in events:
        times, is_date = _read_numbers_or_dates(events, "time")
        if 2 * is_date.sum() > np.isfinite(times).sum():
            return TimeAxis(origin=float(np.ceil(times[is_date].min()) - 1), accepts_numbers=False)
    return TimeAxis()


def _parse_date(text: str, error_location: str, expected: str) -> float:
    """Convert an unambiguous date to days since 1970. `expected` names the accepted values in the error message."""
    interpretations = {days for days in dates.parse_date(text) if not np.isnan(days)}
    if not interpretations:
        raise InputError(f"{error_location}: {text!r} is not {expected}. Write dates as 2016-10-22.")
    if len(interpretations) > 1:
        raise InputError(f"{error_location}: {text!r} {dates.AMBIGUOUS_DATE_MESSAGE}")
    return interpretations.pop()


def _read_numbers_or_dates(table: Table, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's values (NaN if missing, days since 1970 for a date), and whether each is a date."""
    values = cells.coerce_numbers(table, column)
    is_text = np.isnan(values) & ~cells.find_missing(table, column)
    if is_text.any():
        day_first, month_first = dates.parse_date_column(table, column)
        is_not_date = np.isnan(day_first)
        message = cells.describe_invalid_number if is_not_date.all() else dates.INVALID_DATE_MESSAGE
        table.raise_for_cells(is_text & is_not_date, column, message)
        table.raise_for_cells(is_text & (day_first != month_first), column, dates.AMBIGUOUS_DATE_MESSAGE)
        values[is_text] = day_first[is_text]
    return values, is_text
