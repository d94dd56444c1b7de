"""Cells that list all members of a group."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.io.table import Table

NO_SEPARATOR = "none"
# Names need no quoting in any shell. Space is last, since it often accompanies another separator.
_SEPARATORS = {"semicolon": ";", "comma": ",", "pipe": "|", "slash": "/", "plus": "+", "space": " "}
_SEPARATOR_NAMES = {character: name for name, character in _SEPARATORS.items()}
_WHITESPACE_PATTERN = r"[,;]?\s+"


def parse_separators(id_separator: Any) -> list[str]:
    """Return the separators of `id_separator`: a name or a character, or several in a list or a comma list."""
    if id_separator is None:
        return []
    if isinstance(id_separator, list | tuple):
        items = list(id_separator)
    elif isinstance(id_separator, str) and len(id_separator) > 1:
        items = id_separator.split(",")
    else:
        items = [id_separator]
    separators = []
    for item in map(str, items):
        separator = _SEPARATOR_NAMES.get(item, item.strip())
        is_punctuation = len(separator) == 1 and not separator.isalnum()
        if separator not in (*_SEPARATORS, NO_SEPARATOR) and not is_punctuation:
            raise InputError(
                f"id_separator must be {', '.join(_SEPARATORS)}, {NO_SEPARATOR} or one punctuation character, "
                f"not {id_separator!r}.{suggest_closest(separator, list(_SEPARATORS))}"
            )
        separators.append(separator)
    return separators


def has_separator(name: str) -> bool:
    """Return whether `require_single_ids` could take this id for a list."""
    return any(len(split_members([name], [separator])[0]) > 1 for separator in _SEPARATORS)


def split_members(texts: Sequence[str] | np.ndarray, separators: Sequence[str]) -> list[list[str]]:
    """Split each cell into its ids. An empty cell has none."""
    pattern = re.compile("|".join(map(_get_separator_pattern, separators)))
    return [[name for name in map(str.strip, pattern.split(text)) if name] for text in texts]


def _get_separator_pattern(separator: str) -> str:
    return _WHITESPACE_PATTERN if separator == "space" else re.escape(_SEPARATORS.get(separator, separator))


def require_single_ids(
    table: Table,
    id_column: str,
    entry_rows: np.ndarray,
    entry_ids: np.ndarray,
    group_index: np.ndarray,
    separators: Sequence[str],
) -> None:
    """Reject ids that appear to be lists of ids.

    An id may contain a separator. It is taken for a list if two of its parts are ids themselves, or if no group
    has two members.

    Args:
        table: The sightings.
        id_column: The column of ids.
        entry_rows: The index of each entry's row, shape (entry,).
        entry_ids: The id of each entry, shape (entry,).
        group_index: The group of each entry, shape (entry,).
        separators: Those at which the cells have been split already.
    """
    id_codes, distinct_ids = pd.factorize(entry_ids)
    known_ids = set(distinct_ids)
    membership_count = len(pd.unique(group_index * len(distinct_ids) + id_codes))
    has_only_singletons = membership_count == len(pd.unique(group_index))
    for separator in _SEPARATORS:
        for code, parts in enumerate(split_members(distinct_ids, [separator])):
            if len(parts) > 1 and (has_only_singletons or len(known_ids.intersection(parts)) > 1):
                row = entry_rows[np.argmax(id_codes == code)]
                list_setting = ",".join([*separators, separator])
                single_id_setting = ",".join([*separators, NO_SEPARATOR])
                raise InputError(
                    f"{table.describe_row(row)}, column {id_column!r}: {distinct_ids[code]!r} looks like a list of "
                    f'ids. If it is, give --id-separator {list_setting} (in a study, id_separator = "{list_setting}"). '
                    f"If it is one id, give --id-separator {single_id_setting}."
                )
