"""Validation of arguments and settings, and the wording of error messages.

Each `validate_*` function takes the name to use in its message and the value, and returns the value in its
canonical type. Each `get_*` function applies a validator to one optional key of a settings table.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.size_limits import require_within_limit

# Enough to show a pattern, and to name every invalid row of a table that has only a few.
MAX_LISTED_ITEMS = 10


class ErrorCollector:
    """The problems reported by independent checks, so that one InputError can list them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, *messages: str) -> None:
        self.messages.extend(messages)

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Record the problems of an InputError raised in the block, and continue after the block."""
        try:
            yield
        except InputError as error:
            self.add(*error.problems)

    def raise_if_any(self) -> None:
        """Raise one InputError with the distinct messages, if there are any."""
        if self.messages:
            raise InputError(*dict.fromkeys(self.messages))


def format_items(items: Collection[object], *, quoted: bool = True) -> str:
    """Join the first MAX_LISTED_ITEMS items with commas, and count the remainder."""
    text = ", ".join(repr(str(item)) if quoted else str(item) for item in islice(items, MAX_LISTED_ITEMS))
    if len(items) > MAX_LISTED_ITEMS:
        text += f" and {len(items) - MAX_LISTED_ITEMS:,} more"
    return text


def format_count(count: int | np.integer, singular: str, plural: str = "") -> str:
    """Return text such as "1,200 events". `plural` defaults to `singular` with an s."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"


def is_finite_number(value: Any) -> bool:
    """Return whether `value` is a real number within the range of a float. Booleans are not numbers."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return abs(value) <= sys.float_info.max if isinstance(value, int) else bool(np.isfinite(float(value)))


def is_collection(value: Any) -> bool:
    """Return whether `value` holds items. Text and zero-dimensional arrays are single values."""
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) != 0


def find_duplicates(items: Iterable[str]) -> list[str]:
    """Return the items that occur more than once, in order of first occurrence."""
    return [item for item, count in Counter(items).items() if count > 1]


def validate_number(name: str, value: Any, *, minimum: float = 0, maximum: float = np.inf) -> float:
    """Return `value` as a finite float in the closed interval from `minimum` to `maximum`."""
    if not is_finite_number(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if float(value) < minimum:
        raise InputError(f"{name} must be {minimum:g} or more, not {value}.")
    if float(value) > maximum:
        raise InputError(f"{name} must be at most {maximum:g}, not {value}.")
    return float(value) + 0.0  # The addition converts -0.0 to 0.0.


def validate_integer(name: str, value: Any, *, minimum: int = 0) -> int:
    """Return `value` as an int of at least `minimum`. A float such as 1e4 is accepted."""
    if not is_finite_number(value):
        raise InputError(f"{name} must be an integer, not {value!r}.")
    if not validate_number(name, value, minimum=minimum).is_integer():
        raise InputError(f"{name} must be an integer, not {value}.")
    return int(value)


def validate_replicate_count(value: Any) -> int:
    count = validate_integer("replicates", value, minimum=1)
    require_within_limit(count, "replicates")
    return count


def validate_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        hint = " Write it without quotation marks." if isinstance(value, str) else ""
        raise InputError(f"{name} must be true or false, not {value!r}.{hint}")
    return bool(value)


def validate_flags(**flags: Any) -> None:
    """Raise InputError unless each keyword argument is a boolean, 0, 1 or None."""
    for name, value in flags.items():
        if value is not None and not (is_finite_number(value) and value in (0, 1)):
            validate_bool(name, value)


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        accepted = " or ".join(choices)
        raise InputError(f"{name} must be {accepted}, not {value!r}.{suggest_closest(str(value), choices)}")
    return value


def validate_names(name: str, value: Any) -> tuple[str, ...]:
    """Return one string, or a collection of distinct strings, as a tuple."""
    items = tuple(value) if is_collection(value) else (value,)
    if not all(isinstance(item, str) for item in items):
        raise InputError(f'{name} must be a list of names, such as ["a", "b"], not {value!r}.')
    if duplicates := find_duplicates(items):
        raise InputError(f"{name} has {format_items(sorted(duplicates))} more than once. Keep one.")
    return items


def validate_mapping(name: str, value: Any) -> dict[str, Any]:
    """Return a mapping, or a sequence of pairs, as a dict with string keys. None gives an empty dict."""
    try:
        return {str(key): item for key, item in dict(value or {}).items()}
    except (TypeError, ValueError):
        raise InputError(f"{name} = {value!r} is not a table. Write it as {{ name = value }}.") from None


def as_list(name: str, values: Any) -> list[Any]:
    """Return one value, or a non-empty collection of values, as a list."""
    items = list(values) if is_collection(values) else [values]
    if not items:
        raise InputError(f"{name} is empty. Give at least one value.")
    return items


def require_known(names: Iterable[object], known_names: Collection[str], kind: str, location: str) -> None:
    """Raise InputError for each of `names` that is not in `known_names`, and suggest the closest that is.

    Args:
        names: The names that the user gave.
        known_names: The accepted names.
        kind: What they name, such as "key" or "network".
        location: The prefix of each message, such as a file and a section.
    """
    unknown_names = [str(name) for name in names if not isinstance(name, str) or name not in known_names]
    choices = f" The choices are {format_items(known_names)}." if unknown_names and len(known_names) else ""
    errors = ErrorCollector()
    for name in unknown_names[:MAX_LISTED_ITEMS]:
        errors.add(f"{location}: there is no {kind} {name!r}.{suggest_closest(name, known_names) or choices}")
    errors.raise_if_any()


def get_choice(settings: Mapping[str, Any], key: str, choices: Sequence[str], location: str) -> str:
    """Return the value of `key`, which defaults to the first of `choices`."""
    return validate_choice(f"{location}: {key}", settings.get(key, choices[0]), choices)


def get_bool(settings: Mapping[str, Any], key: str, location: str) -> bool | None:
    """Return the boolean value of `key`, or None if it is not set."""
    value = settings.get(key)
    return None if value is None else validate_bool(f"{location}: {key}", value)


def get_integer(settings: Mapping[str, Any], key: str, location: str) -> int | None:
    """Return the non-negative integer value of `key`, or None if it is not set."""
    value = settings.get(key)
    return None if value is None else validate_integer(f"{location}: {key}", value)
