"""The periods into which the discrete method divides time."""

from __future__ import annotations

from fractions import Fraction
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from jaxnbda.data.time_axis import TimeAxis
from jaxnbda.errors import InputError
from jaxnbda.validation import is_collection, is_finite_number

# The number of seconds in a day, so that any whole number of seconds is an exact fraction.
_MAX_DENOMINATOR = 86_400
# In days. Subtracting the origin from a date with a clock time leaves a smaller rounding error.
_DATE_TOLERANCE = 1e-9
# With more periods, the probability of learning in one of them loses too many digits.
_MAX_PERIOD_COUNT = 10**9


class Periods(NamedTuple):
    """Consecutive intervals (start, end] from time 0. It is a pytree, which the simulation kernel takes too.

    After the listed periods, each has the length `numerator / denominator`. The fraction makes the third period of
    length 0.7 end at 2.1, which 3 * 0.7 is not.

    Attributes:
        boundaries: 0, followed by the end of each listed period.
    """

    boundaries: np.ndarray
    numerator: float
    denominator: float

    @classmethod
    def from_length(cls, length: float) -> Periods:
        fraction = Fraction(length).limit_denominator(_MAX_DENOMINATOR)
        numerator, denominator = fraction.as_integer_ratio() if float(fraction) == length else (length, 1)
        return cls(np.zeros(1), np.float64(numerator), np.float64(denominator))

    @classmethod
    def from_ends(cls, ends: np.ndarray) -> Periods:
        boundaries = np.append(0.0, ends)
        return cls(boundaries, boundaries[-1] - boundaries[-2], np.float64(1))

    @property
    def is_listed(self) -> bool:
        return len(self.boundaries) > 1

    def extend_list(self, time: float) -> Periods:
        """Return the same periods, with any list of them continued until `time`."""
        last_listed = self.boundaries[-1]
        if not self.is_listed or time <= last_listed:
            return self
        count = round((self.find_ends(time) - last_listed) / self.numerator)
        return Periods.from_ends(np.append(self.boundaries[1:], last_listed + np.arange(1, count + 1) * self.numerator))

    def to_setting(self) -> Any:
        """Return the value of the key `periods`: the list of ends, or the common length."""
        return self.boundaries[1:].tolist() if self.is_listed else float(self.numerator / self.denominator)

    def find_ends(self, times: Any, xp: ModuleType = np) -> Any:
        """Return the end of the period that contains each time. `xp` is numpy or jax.numpy."""
        return self._find_boundaries(times, 0, xp)

    def find_starts(self, times: np.ndarray) -> np.ndarray:
        """Return the start of the period that contains each time."""
        return self._find_boundaries(times, -1, np)

    def snap_to_boundaries(self, days: np.ndarray) -> np.ndarray:
        """Replace each time that differs from a boundary only by the rounding of a date with that boundary."""
        ends = self.find_ends(days - _DATE_TOLERANCE)
        return np.where(ends <= days + _DATE_TOLERANCE, ends, days)

    def _find_boundaries(self, times: Any, offset: int, xp: ModuleType) -> Any:
        """Return the boundary that is `offset` after the first one at or after each time. Non-finite times stay."""
        last_listed = self.boundaries[-1]

        def compute_boundary(count: Any) -> Any:
            return last_listed + count * self.numerator / self.denominator

        # Rounding can put this count off by one in either direction.
        count = xp.ceil((times - last_listed) * self.denominator / self.numerator)
        count = count - (compute_boundary(count - 1) >= times) + (compute_boundary(count) < times)
        boundaries = compute_boundary(count + offset)
        if not self.is_listed:
            return boundaries
        listed = xp.take(self.boundaries, xp.searchsorted(self.boundaries, times) + offset, mode="clip")
        return xp.where((times > 0) & (times <= last_listed), listed, boundaries)


UNIT_PERIODS = Periods.from_length(1.0)


def parse_periods(value: Any, time_axis: TimeAxis, location: str) -> Periods:
    """Parse the key `periods`, which is one length or the end of each period."""
    if not is_collection(value):
        if not (is_finite_number(value) and value > 0):
            raise InputError(
                f"{location}: periods = {value!r}. Give a length above 0, or list the time at which each period ends."
            )
        return Periods.from_length(float(value))
    ends = np.array([time_axis.parse_time(item, f"{location}, periods") for item in value])
    invalid_indices = np.flatnonzero(~np.isfinite(ends) | (ends <= np.append(0, ends[:-1])))
    if len(invalid_indices) or not len(ends):
        fault = next((f"item {index + 1} of periods is {ends[index]:g}" for index in invalid_indices), "periods = []")
        raise InputError(
            f"{location}: {fault}. List the time at which each period ends, not its length: finite, increasing and "
            "after time 0."
        )
    return Periods.from_ends(ends)


def require_covering_periods(periods: Periods, last_time: float, location: str) -> None:
    """Raise InputError unless `periods` can hold the last event and the end of observation."""
    if periods.is_listed and last_time > periods.boundaries[-1]:
        raise InputError(
            f"{location}: periods ends at {periods.boundaries[-1]:g}, but an event or end_time is at {last_time:g}. "
            "List the end of every period."
        )
    if not periods.is_listed and last_time > _MAX_PERIOD_COUNT * periods.to_setting():
        raise InputError(
            f"{location}: periods = {periods.to_setting():g} gives more than {_MAX_PERIOD_COUNT:,} periods. "
            "Give a greater length, or use tada."
        )
