"""Parsers of option values. Where one takes `option`, that is the flag that its error message names."""

from __future__ import annotations

import re
from decimal import Decimal

from jaxnbda.errors import InputError

MAX_RANGE_LENGTH = 10_000
LOG_GRID_PREFIX = "log"
LOG_GRID_SIGNIFICANT_DIGITS = 3
_MAX_EXACT_INTEGER = 2**53
# One NAME=NUMBER of a comma list. A name may itself contain commas and equals signs, as in s:a[weights=solves].
_NUMERIC_ASSIGNMENT = re.compile(r"(.+?=\s*[-+]?[\d.][\w.+-]*\s*(?=,.*=)|.+),?", re.DOTALL)


def parse_names(argument: str) -> list[str]:
    """Parse a comma list, and drop its empty items."""
    return [name.strip() for name in argument.split(",") if name.strip()]


def parse_optional_names(argument: str | None) -> list[str] | None:
    """Parse a comma list. An absent option gives None, which keeps the study's list, and an empty one gives []."""
    return None if argument is None else parse_names(argument)


def parse_assignments(option: str, arguments: list[str] | None) -> dict[str, str] | None:
    """Parse the NAME=VALUE `arguments` of a repeated option. Return None if there are none."""
    assignments = {}
    for argument in arguments or ():
        name, separator, value = (part.strip() for part in argument.rpartition("="))
        if not (name and separator and value) or name in assignments:
            raise InputError(f"{option} takes name=value, with each name once, not {argument!r}.")
        assignments[name] = value
    return assignments or None


def parse_numeric_assignments(option: str, arguments: list[str] | None) -> dict[str, float] | None:
    """Parse the NAME=NUMBER `arguments` of a repeated option, or comma lists of them. Return None if there are none."""
    items = [item for argument in arguments or () for item in _NUMERIC_ASSIGNMENT.findall(argument) or [argument]]
    assignments = parse_assignments(option, items)
    if assignments is None:
        return None
    return {name: parse_number(option, value) for name, value in assignments.items()}


def parse_number(option: str, argument: str) -> float:
    """Parse one number, as an int if it is integral."""
    try:
        return _to_int_if_integral(float(argument))
    except ValueError:
        raise InputError(f"{option} needs a number, not {argument!r}.") from None


def parse_numbers(option: str, argument: str | None) -> list[float] | None:
    """Parse a comma list of numbers, ranges FROM:TO[:STEP] that include TO, and log grids FROM:TO:logCOUNT."""
    if argument is None:
        return None
    parsed_values: list[Decimal] = []
    for item in parse_names(argument):
        try:
            parsed_values += _parse_list_item(option, item)
        except (ArithmeticError, TypeError):
            raise InputError(
                f"{option} takes numbers such as 2,4,8, a range such as 1:20:0.5 or a log grid such as 0.5:64:log8, "
                f"not {item!r}."
            ) from None
    return [_to_int_if_integral(float(value)) for value in parsed_values]


def parse_prior(argument: str | None) -> str | list[float] | None:
    """Parse --prior, which is either a keyword or the two shapes of a Beta distribution."""
    if argument is not None and argument.isalpha():
        return argument
    return parse_numbers("--prior", argument)


def _to_int_if_integral(value: float) -> float:
    return int(value) if abs(value) < _MAX_EXACT_INTEGER and value.is_integer() else value


def _parse_list_item(option: str, item: str) -> list[Decimal]:
    # In decimals, 0.1:0.3:0.1 ends at exactly 0.3.
    match [field.strip() for field in item.split(":")]:
        case [value]:
            return [Decimal(value)]
        case [first, last, step] if step.startswith(LOG_GRID_PREFIX):
            return _build_log_grid(option, Decimal(first), Decimal(last), Decimal(step.removeprefix(LOG_GRID_PREFIX)))
        case fields:
            return _build_range(option, *map(Decimal, fields))


def _build_range(option: str, first: Decimal, last: Decimal, step: Decimal = Decimal(1)) -> list[Decimal]:
    if step <= 0 or not 0 <= (last - first) / step < MAX_RANGE_LENGTH:
        raise InputError(
            f"{option}: the range {first}:{last}:{step} must increase, in fewer than {MAX_RANGE_LENGTH:,} steps."
        )
    return [first + index * step for index in range(int((last - first) // step) + 1)]


def _build_log_grid(option: str, first: Decimal, last: Decimal, count: Decimal) -> list[Decimal]:
    """Return `count` values evenly spaced on a log scale, without the duplicates that rounding makes."""
    if not (0 < first < last and last.is_finite()) or not 2 <= count <= MAX_RANGE_LENGTH or count % 1:
        raise InputError(
            f"{option}: the log grid {first}:{last}:log{count} needs 0 < FROM < TO, and an integer count from 2 to "
            f"{MAX_RANGE_LENGTH:,}."
        )
    grid = (first * (last / first) ** (index / (count - 1)) for index in range(int(count)))
    return list(dict.fromkeys(Decimal(f"{value:.{LOG_GRID_SIGNIFICANT_DIGITS}g}") for value in grid))
