"""The number of occasions on which each pair of individuals was seen together and apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnbda.data.sightings.memberships import Memberships, find_excluded
from jaxnbda.errors import InputError
from jaxnbda.io.ids import match_ids
from jaxnbda.io.matrix import read_matrix
from jaxnbda.io.table import Table
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import MAX_LISTED_ITEMS, format_count, format_items

# Up to this many multiplications, a dense product takes less time than importing SciPy.
_MAX_DENSE_MULTIPLICATIONS = 10**9
_MAX_COUNT = np.iinfo(np.int32).max
_DIAGONAL_HINT = "Put each animal's number of sightings on the diagonal."


class PairCounts(NamedTuple):
    """Symmetric int32 matrices of shape (individual, individual).

    Attributes:
        ids: The sorted ids.
        together: x, with each individual's number of sightings on the diagonal.
        apart: y_ab + y_a + y_b. Its diagonal has no meaning.
    """

    ids: Sequence[str]
    together: np.ndarray
    apart: np.ndarray


def count_pairs(memberships: Memberships, table_name: str, notes: list[str]) -> PairCounts:
    """Count by sampling period if `memberships` has periods, and otherwise by group."""
    individual_count = len(memberships.ids)
    require_within_limit(individual_count, "animals", table_name)
    require_within_limit(memberships.group_count, "groups", table_name)
    entry_count = len(memberships.individual_index)
    if not entry_count:
        raise InputError(f"{table_name} has no sightings. If each row is one, name columns with --id and --group.")

    ids = sorted(memberships.ids)
    id_rank = match_ids(memberships.ids, ids, table_name, notes)
    entry_keys = memberships.group_index.astype(np.int64) * individual_count + id_rank[memberships.individual_index]
    group_index, individual_index = np.divmod(np.unique(entry_keys), individual_count)
    if len(individual_index) < entry_count:
        repeats = format_count(entry_count - len(individual_index), "repeat")
        notes.append(f"{table_name}: {repeats} of an id within a group counted once.")
    empty_group_count = memberships.group_count - len(np.unique(group_index))
    if empty_group_count:
        notes.append(f"{table_name}: {format_count(empty_group_count, 'group has', 'groups have')} no members.")

    if memberships.period_index is None:
        together = _count_shared_groups(individual_index, group_index, individual_count, memberships.group_count)
        both_seen = together
    else:
        together, both_seen = _count_shared_periods(
            individual_index, group_index, individual_count, memberships.period_index
        )
    # A pair is apart on each occasion on which either was seen, unless it was together.
    apart = np.add.outer(together.diagonal(), together.diagonal())
    apart -= both_seen
    apart -= together
    return PairCounts(ids=ids, together=together, apart=apart)


def _count_shared_groups(
    individual_index: np.ndarray, group_index: np.ndarray, individual_count: int, group_count: int
) -> np.ndarray:
    """Count the groups that each pair shared. The (individual_index, group_index) entries must be distinct."""
    shape = (group_count, individual_count)
    if group_count * individual_count**2 > _MAX_DENSE_MULTIPLICATIONS:
        return _count_shared_rows(_build_incidence_matrix(group_index, individual_index, shape))
    # float32 is exact here, since the limit on groups is below 2**24.
    members = np.zeros(shape, np.float32)
    members[group_index, individual_index] = 1
    return (members.T @ members).astype(np.int32)


def _count_shared_periods(
    individual_index: np.ndarray, group_index: np.ndarray, individual_count: int, period_index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count the periods in which each pair shared any group, and those in which both were seen.

    Args:
        individual_index: The individual of each entry, shape (entry,).
        group_index: The group of each entry, shape (entry,). The entries must be distinct.
        individual_count: The size of each axis of the results.
        period_index: The period of each group, shape (group,).
    """
    group_count = len(period_index)
    # A visit is one individual in one period, however many groups it joined.
    entry_keys = period_index[group_index] * individual_count + individual_index
    visit_keys, visit_index = np.unique(entry_keys, return_inverse=True)
    visit_period, visit_individual = np.divmod(visit_keys, individual_count)
    visit_count = len(visit_keys)

    group_members = _build_incidence_matrix(group_index, individual_index, (group_count, individual_count))
    visit_groups = _build_incidence_matrix(visit_index, group_index, (visit_count, group_count))
    visit_partners = (visit_groups @ group_members).sign()
    visits = _build_incidence_matrix(visit_individual, np.arange(visit_count), (individual_count, visit_count))
    together = (visits @ visit_partners).toarray()
    period_members = _build_incidence_matrix(visit_period, visit_individual, (period_index.max() + 1, individual_count))
    return together, _count_shared_rows(period_members)


def _build_incidence_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=shape)


def _count_shared_rows(incidence: Any) -> np.ndarray:
    """Count the rows of a sparse incidence matrix in which each pair of columns is 1."""
    return (incidence.T.tocsr() @ incidence).toarray()


def read_pair_counts(together_table: Table, apart_table: Table, exclude: Sequence[str], notes: list[str]) -> PairCounts:
    """Read the two matrices of `Sightings.from_counts`, match them by id, and leave out the ids in `exclude`."""
    table_name = together_table.name
    all_ids, together = read_matrix(together_table, notes)
    apart_ids, apart = read_matrix(apart_table, notes)
    apart_index = match_ids(all_ids, apart_ids, table_name, notes)
    if (apart_index < 0).any() or len(all_ids) != len(apart_ids):
        unmatched_ids = format_items(sorted(set(all_ids) ^ set(apart_ids)))
        raise InputError(
            f"Only one of {table_name} and {apart_table.name} has {unmatched_ids}. Give both the same animals."
        )
    is_excluded = find_excluded(all_ids, exclude, table_name, notes)
    kept_indices = sorted(np.flatnonzero(~is_excluded), key=lambda index: all_ids[index])
    ids = [all_ids[index] for index in kept_indices]
    together = together[np.ix_(kept_indices, kept_indices)]
    apart = apart[np.ix_(apart_index[kept_indices], apart_index[kept_indices])]
    np.fill_diagonal(apart, 0)

    _require_symmetric_counts(together, ids, table_name)
    _require_symmetric_counts(apart, ids, apart_table.name)
    exceeds_sightings = together > together.diagonal()[:, None]
    _raise_for_pairs(
        exceeds_sightings, together, ids, table_name, f"is more than that row's sightings. {_DIAGONAL_HINT}"
    )
    if not together.any():
        raise InputError(f"{table_name} has no sightings. {_DIAGONAL_HINT}")
    return PairCounts(ids=ids, together=together.astype(np.int32), apart=apart.astype(np.int32))


def _require_symmetric_counts(matrix: np.ndarray, ids: Sequence[str], table_name: str) -> None:
    is_not_count = (matrix != matrix.round()) | (matrix < 0) | (matrix > _MAX_COUNT)
    _raise_for_pairs(is_not_count, matrix, ids, table_name, "is not a count.")
    _raise_for_pairs(matrix != matrix.T, matrix, ids, table_name, "differs across the diagonal. Make them equal.")


def _raise_for_pairs(
    is_invalid: np.ndarray, matrix: np.ndarray, ids: Sequence[str], table_name: str, message: str
) -> None:
    if is_invalid.any():
        messages = [
            f"{table_name}, row {ids[row]!r}, column {ids[column]!r}: {matrix[row, column]:g} {message}"
            for row, column in np.argwhere(is_invalid)[:MAX_LISTED_ITEMS]
        ]
        raise InputError(*messages)
