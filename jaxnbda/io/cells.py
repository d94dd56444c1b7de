"""Conversion of table columns to numbers, flags and ids.

A `read_*` function raises InputError for an invalid cell. A `coerce_*` function returns NaN for it.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.io.table import Column, Table

_MISSING_TEXTS = frozenset({"", "na", "n/a", "<na>", "#n/a", "nan", "null"})
_FLAG_VALUES = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
# In a table with decimal commas, the point of 1.234 may be a thousands separator.
THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_THOUSANDS_SPACES = re.compile(r"[-+]?[1-9]\d{0,2}([ \u00a0\u202f]\d{3})+([.,]\d+)?")
_GROUPED_DIGITS = re.compile(r"[-+]?\d+([,.' \u00a0\u202f]\d+)+")
# NFKC is applied only to these forms, since it would turn a superscript exponent into a further digit.
_FULL_WIDTH_TEXT = re.compile(r"[\uff01-\uff5e]+")


def map_cells(function: Callable[[str], Any], texts: np.ndarray, dtype: type) -> np.ndarray:
    """Apply `function` to every element of `texts`, with one call for each distinct text."""
    codes, unique_texts = pd.factorize(texts)
    return np.array([function(text) for text in unique_texts], dtype=dtype)[codes]


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING_TEXTS


def find_missing(table: Table, column: Column) -> np.ndarray:
    """Return whether each cell of the column is empty, or marks a missing value as NA does."""
    cells = table.get_cells(column)
    return map_cells(is_missing, cells, bool) if cells.dtype == object else pd.isna(cells)


def convert_full_width(text: str) -> str:
    """Replace the full-width forms of ASCII characters, which East Asian keyboards type, by those characters."""
    return _FULL_WIDTH_TEXT.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def parse_number(text: str, decimal_comma: bool = False) -> float:
    """Return the value of `text`, or NaN if it is not an unambiguous number."""
    if not text.isascii():
        text = convert_full_width(text)
    # float() would read the label 1_2 as 12.
    if "_" in text:
        return np.nan
    if _THOUSANDS_SPACES.fullmatch(text):
        text = "".join(text.split())
    if decimal_comma:
        if THOUSANDS_POINT.fullmatch(text):
            return np.nan
        text = text.replace(",", ".")
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return np.nan


def coerce_numbers(table: Table, column: Column) -> np.ndarray:
    """Return the column as floats, with NaN for every cell that is not a number."""
    cells = table.get_cells(column)
    if cells.dtype != object:
        return cells.astype(np.float64)
    # Most columns of a large file are plain numbers, which NumPy converts without a Python call for each cell.
    if not table.decimal_comma and "_" not in "".join(cells):
        with suppress(ValueError):
            return cells.astype(np.float64)
    return map_cells(lambda text: parse_number(text, table.decimal_comma), cells, np.float64)


def read_numbers(table: Table, column: Column) -> np.ndarray:
    """Return the column as floats, with NaN for missing values."""
    values = coerce_numbers(table, column)
    if np.isnan(values).any():
        table.raise_for_cells(np.isnan(values) & ~find_missing(table, column), column, describe_invalid_number)
    return values


def describe_invalid_number(text: str) -> str:
    """Return the message of `Table.raise_for_cells` for a cell that is not a number."""
    if _GROUPED_DIGITS.fullmatch(text):
        return "may have a decimal mark or a thousands separator. Write numbers as 1234.5, between commas or tabs."
    return "is not a number. Correct it."


def read_weights(table: Table, column: Column) -> np.ndarray:
    """Return the column as finite, non-negative floats."""
    values = read_numbers(table, column)
    is_valid = np.isfinite(values) & (values >= 0)
    table.raise_for_cells(~is_valid, column, "is not a weight. Give a number that is 0 or more.")
    return values


def coerce_flags(table: Table, column: Column) -> np.ndarray:
    """Return 1 for each true cell, 0 for each false or empty cell, and NaN for any other."""

    def parse_flag(text: str) -> float:
        return _FLAG_VALUES.get(text.casefold(), parse_number(text or "0", table.decimal_comma))

    cells = table.get_cells(column)
    values = map_cells(parse_flag, cells, float) if cells.dtype == object else np.where(pd.isna(cells), 0.0, cells)
    return np.where((values == 0) | (values == 1), values, np.nan)


def read_ids(table: Table, column: Column) -> np.ndarray:
    """Return the column as non-empty strings."""
    ids = table.get_text(column)
    message = "is not an id. Fill it in or remove the row."
    is_from_file = bool(table.checksums)
    if not is_from_file:
        message += " pandas empties ids such as NA and None unless given keep_default_na=False."
    table.raise_for_cells(ids == "", column, message)
    return ids
