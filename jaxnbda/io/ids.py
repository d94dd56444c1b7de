"""Matching of ids between tables."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.errors import InputError
from jaxnbda.io.table import as_text
from jaxnbda.validation import find_duplicates, format_items, is_collection

_R_RESERVED_WORDS = frozenset({"NA", "NaN", "Inf", "NULL", "TRUE", "FALSE", "if", "else", "for", "in", "next", "break"})
_R_NAME_START = re.compile(r"[^\W\d_]|\.(?!\d)")


def as_id_list(value: Any) -> list[str]:
    """Return None, one id or a collection of ids as a list of strings."""
    if value is None:
        return []
    return [as_text(item) for item in value] if is_collection(value) else [as_text(value)]


def make_r_name(name: str) -> str:
    """Return the result of R's make.names(), which read.csv() applies to a header."""
    prefix = "" if _R_NAME_START.match(name) else "X"
    suffix = "." if name in _R_RESERVED_WORDS else ""
    return prefix + re.sub(r"[^\w.]", ".", name) + suffix


def match_ids(names: Sequence[str] | np.ndarray, ids: Sequence[str], location: str, notes: list[str]) -> np.ndarray:
    """Find names among ids. A spelling that R's make.names() changed also matches, if it is unambiguous.

    Args:
        names: The names to find, which may repeat.
        ids: Distinct ids.
        location: The prefix of the note.
        notes: The list that receives a note about any changed spellings.

    Returns:
        The index in `ids` of each name, or -1, shape (name,).
    """
    codes, unique_names = pd.factorize(np.asarray(names, dtype=object))
    indices = {name: index for index, name in enumerate(ids)}
    unknown_names = [name for name in unique_names if name not in indices]
    r_matches = _match_r_names(unknown_names, set(ids).difference(unique_names)) if unknown_names else {}
    if r_matches:
        indices |= {name: indices[known_id] for name, known_id in r_matches.items()}
        pairs = [f"{name!r} as {known_id!r}" for name, known_id in sorted(r_matches.items())]
        notes.append(f"{location}: ids that R's read.csv respells were matched: {format_items(pairs, quoted=False)}.")
    return np.array([indices.get(name, -1) for name in unique_names], dtype=np.intp)[codes]


def _match_r_names(unknown_names: list[str], unmatched_ids: set[str]) -> dict[str, str]:
    """Map names to ids where one is the R name of the other, and no other name or id has that R name."""
    ids_by_r_name = defaultdict(list)
    for known_id in unmatched_ids:
        ids_by_r_name[make_r_name(known_id)].append(known_id)
    name_counts = Counter(map(make_r_name, unknown_names))
    matches = {}
    for name in unknown_names:
        r_name = make_r_name(name)
        candidates = ids_by_r_name[r_name]
        if len(candidates) == 1 and name_counts[r_name] == 1 and r_name in (name, candidates[0]):
            matches[name] = candidates[0]
    return matches


def require_distinct_ids(ids: Sequence[str], location: str, hint: str = "Give each animal one.") -> None:
    """Raise InputError if an id is repeated. The message starts with `location` and ends with `hint`."""
    if duplicates := find_duplicates(ids):
        raise InputError(f"{location} repeats the id {format_items(duplicates)}. {hint}")


def group_near_duplicates(names: Iterable[str]) -> list[list[str]]:
    """Return each set of distinct names that differ only in case, width, spaces, zeros or a final period."""
    groups = defaultdict(list)
    for name in names:
        key = "".join(unicodedata.normalize("NFKC", name).casefold().split())
        groups[key.lstrip("0").removesuffix(".0").rstrip(".")].append(name)
    return [sorted(group) for group in groups.values() if len(group) > 1]


def describe_near_duplicates(names: Iterable[str], plural_noun: str, location: str) -> list[str]:
    """Return one note that lists the near duplicates among `names`, or no note if there are none."""
    groups = sorted(" and ".join(map(repr, group)) for group in group_near_duplicates(names))
    if not groups:
        return []
    return [f"{location}: these look alike but count as different {plural_noun}: {format_items(groups, quoted=False)}."]
