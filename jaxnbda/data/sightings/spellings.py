"""Rejection of a sighting under another spelling of an id, which would otherwise split one individual in two."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.io.ids import group_near_duplicates
from jaxnbda.io.table import Table
from jaxnbda.validation import MAX_LISTED_ITEMS


def require_no_respelt_ids(
    table: Table, ids: Sequence[str], entry_rows: np.ndarray, individual_index: np.ndarray, group_index: np.ndarray
) -> None:
    """Raise InputError for an id with one sighting that is a near duplicate of an id with several.

    Two spellings that occur in one group are two individuals.

    Args:
        table: The sightings.
        ids: The distinct ids.
        entry_rows: The index of each entry's row, shape (entry,).
        individual_index: The index in `ids` of each entry, shape (entry,).
        group_index: The group of each entry, shape (entry,).
    """
    id_indices = {name: index for index, name in enumerate(ids)}
    _, first_entries, entry_counts = np.unique(individual_index, return_index=True, return_counts=True)
    messages: list[str] = []
    for names in group_near_duplicates(ids):
        *others, reference = sorted(map(id_indices.__getitem__, names), key=entry_counts.__getitem__)
        for index in others:
            entry = first_entries[index]
            is_rare = entry_counts[index] == 1 < entry_counts[reference]
            if is_rare and reference not in individual_index[group_index == group_index[entry]]:
                messages.append(
                    f"{table.describe_row(entry_rows[entry])}: {ids[index]!r}, seen once, appears to be another "
                    f"spelling of {ids[reference]!r}. Spell them alike or, if they are two animals, rename one."
                )
        if len(messages) >= MAX_LISTED_ITEMS:
            break
    if messages:
        raise InputError(*messages)
