"""Sightings of individuals in groups, and the association indices computed from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.data.frozen import Frozen, as_read_only
from jaxnbda.data.notes import format_notes
from jaxnbda.data.sightings.edge_prior import Prior, PriorEstimate, fit_prior, validate_prior
from jaxnbda.data.sightings.member_lists import parse_separators
from jaxnbda.data.sightings.memberships import (
    ColumnNames,
    Memberships,
    list_column_names,
    read_memberships,
    read_sparse_memberships,
)
from jaxnbda.data.sightings.pair_counts import PairCounts, count_pairs, read_pair_counts
from jaxnbda.errors import InputError
from jaxnbda.io.ids import as_id_list, describe_near_duplicates, match_ids
from jaxnbda.io.reader import PathLike, read_table
from jaxnbda.io.table import Table
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import format_count, format_items, require_known

DEFAULT_INDEX = "shrunk"
ASSOCIATION_INDICES = (DEFAULT_INDEX, "sri", "hwi")
_PLACEHOLDER_IDS = frozenset({"none", "na", "n/a", "nan", "null", "unknown", "unk", "unid", "unidentified", "?", "-"})
_EXAMPLE_ID_COUNT = 3


class Sightings(Frozen):
    """The number of sightings of each individual, and of each pair together and apart.

    Args:
        table: A path, a DataFrame, or a NumPy or SciPy sparse array. Without `id` it is a matrix with a row for
            each group and a column for each individual.
        id: The column of ids, in a table with a row for each sighting or a list of members in each cell.
        group: The column, or the columns, that identify a group.
        period: The column, or the columns, that identify a sampling period. Periods are then counted, not groups.
        id_separator: The separator, such as "space" or "semicolon", if a cell of `id` lists all members of a group.
        exclude: The ids to leave out.
        transpose: Whether the matrix has a row for each individual and a column for each group.
    """

    ids: tuple[str, ...]  # sorted
    counts: np.ndarray  # (individual,) numbers of sightings
    together: np.ndarray  # (individual, individual) x
    apart: np.ndarray  # (individual, individual) y_ab + y_a + y_b
    memberships: Memberships | None  # None after `from_counts`
    name: str
    notes: tuple[str, ...]
    checksums: dict[str, str]

    def __init__(
        self,
        table: Any,
        *,
        id: str | None = None,
        group: ColumnNames = None,
        period: ColumnNames = None,
        id_separator: str | Sequence[str] | None = None,
        exclude: str | Iterable[str] = (),
        transpose: bool = False,
    ) -> None:
        notes: list[str] = []
        separators = parse_separators(id_separator)
        if separators and not id:
            raise InputError("--id-separator needs --id, the column that lists the members of each group.")
        if hasattr(table, "tocsc"):
            if id or group or period:
                raise InputError("A sparse array has no named columns. Leave out id, group and period.")
            self._set_attributes(name="sightings", checksums={})
            memberships = read_sparse_memberships(table.T if transpose else table, as_id_list(exclude), notes)
        else:
            table = read_table(table, "sightings", list_column_names(id, group, period), allow_unnamed=bool(id))
            self._set_attributes(name=table.name, checksums=table.checksums)
            notes += table.notes
            memberships = read_memberships(
                table,
                id_column=id,
                group=group,
                period=period,
                separators=separators,
                exclude=as_id_list(exclude),
                transpose=transpose,
                notes=notes,
            )
        if not id:
            notes.append(f"{self.name}: {_describe_orientation(memberships.ids, transpose)}")
        self._set_counts(count_pairs(memberships, self.name, notes), memberships, notes)

    @classmethod
    def from_counts(cls, together: Any, apart: Any, *, exclude: str | Iterable[str] = ()) -> Sightings:
        """Build sightings from two matrices of counts, which are matched by id.

        Args:
            together: How often each pair was together, with each individual's number of sightings on the diagonal.
            apart: How often either of a pair was seen without the other.
            exclude: The ids to leave out.
        """
        together_table = _read_count_table(together, "together")
        apart_table = _read_count_table(apart, "apart")
        notes = [*together_table.notes, *apart_table.notes]
        pair_counts = read_pair_counts(together_table, apart_table, as_id_list(exclude), notes)
        sightings = cls.__new__(cls)
        sightings._set_attributes(name=together_table.name, checksums=together_table.checksums | apart_table.checksums)
        sightings._set_counts(pair_counts, None, notes)
        return sightings

    def _set_counts(self, pair_counts: PairCounts, memberships: Memberships | None, notes: list[str]) -> None:
        """Take ownership of the matrices of `pair_counts`, which are too large to copy, and clear their diagonals."""
        ids, together, apart = pair_counts
        counts = together.diagonal().astype(np.int64)
        np.fill_diagonal(together, 0)
        np.fill_diagonal(apart, 0)
        self._set_attributes(ids=tuple(ids), counts=counts, together=together, apart=apart, memberships=memberships)
        self._set_attributes(notes=(*notes, *self._describe_suspect_ids()))

    @property
    def group_count(self) -> int | None:
        """The number of groups, or None after `from_counts`."""
        return None if self.memberships is None else self.memberships.group_count

    @property
    def period_count(self) -> int | None:
        """The number of sampling periods, or None unless they were counted."""
        if self.memberships is None or self.memberships.period_index is None:
            return None
        return int(self.memberships.period_index.max()) + 1

    @cached_property
    def half_weighted_apart(self) -> np.ndarray:
        """The y of the half-weight index, y_ab + (y_a + y_b) / 2, shape (individual, individual)."""
        if self.period_count is None:
            return as_read_only(np.multiply(self.apart, 0.5, dtype=np.float32))
        # An individual's count is x + y_ab + y_a, so the mean of a pair's counts is x plus the half-weighted y.
        half_counts = self.counts.astype(np.float32) / 2
        apart = np.add.outer(half_counts, half_counts)
        apart -= self.together
        np.fill_diagonal(apart, 0)
        return as_read_only(apart)

    @cached_property
    def prior_estimate(self) -> PriorEstimate:
        """The Beta prior on an edge weight, estimated from all pairs of individuals that were seen."""
        is_seen = self.counts > 0
        is_pair = np.triu(np.outer(is_seen, is_seen), 1)
        return fit_prior(self.together[is_pair], self.apart[is_pair])

    def with_unseen_ids(self, unseen_ids: Iterable[str]) -> Sightings:
        """Return a copy that also has the individuals in `unseen_ids`, with 0 sightings."""
        ids = sorted({*self.ids, *unseen_ids})
        require_within_limit(len(ids), "animals", self.name)
        new_index = match_ids(self.ids, ids, self.name, [])
        existing_pairs = np.ix_(new_index, new_index)
        counts = np.zeros(len(ids), np.int32)
        counts[new_index] = self.counts
        together = np.zeros((len(ids), len(ids)), np.int32)
        together[existing_pairs] = self.together
        apart = np.add.outer(counts, counts)
        apart[existing_pairs] = self.apart
        extended = self._copy_with(ids=tuple(ids), counts=counts.astype(np.int64), together=together, apart=apart)
        # This cached value has the old shape. prior_estimate ignores unseen individuals, and so remains valid.
        vars(extended).pop("half_weighted_apart", None)
        return extended

    def resolve_prior(self, prior: Any, error_location: str = "") -> Prior:
        """Return the shapes (a, b) that `prior` stands for.

        Args:
            prior: Two numbers, or "estimate".
            error_location: The location of the setting, which prefixes an error message.
        """
        if isinstance(prior, str) and prior == "estimate":
            return self.prior_estimate.shapes
        return validate_prior(prior, error_location)

    def compute_association(
        self, index: str = DEFAULT_INDEX, prior: Any = "estimate", id_indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Compute the association index of each pair.

        Args:
            index: "shrunk", "sri" (simple ratio) or "hwi" (half-weight).
            prior: The shapes (a, b) of the shrunk index's Beta prior, or "estimate". Other indices ignore it.
            id_indices: The individuals to include, as indices into `ids`. The default is all.

        Returns:
            The edge weights with a zero diagonal, shape (individual, individual).
        """
        require_known([index], ASSOCIATION_INDICES, "index", self.name)
        pairs: Any = ... if id_indices is None else np.ix_(id_indices, id_indices)
        a, b = self.resolve_prior(prior) if index == "shrunk" else (0.0, 0.0)
        # If no pair was ever together, the estimated prior mean is 0, which positive shapes only approximate.
        if index == "shrunk" and not self.together.any() and (a, b) == self.prior_estimate.shapes:
            a = 0.0
        apart = self.half_weighted_apart if index == "hwi" else self.apart
        numerator = self.together[pairs] + a
        denominator = numerator + apart[pairs]
        denominator += b
        np.fill_diagonal(numerator, 0)
        return np.divide(numerator, denominator, out=numerator, where=denominator > 0)

    def network(self, index: str = DEFAULT_INDEX, prior: Any = "estimate") -> pd.DataFrame:
        """Return the association index of each pair, labelled by id.

        Args:
            index: "shrunk", "sri" (simple ratio) or "hwi" (half-weight).
            prior: The shapes (a, b) of the shrunk index's Beta prior, or "estimate". Other indices ignore it.
        """
        weights = self.compute_association(index, prior)
        return pd.DataFrame(weights, index=list(self.ids), columns=list(self.ids), copy=False)

    def describe(self) -> str:
        """Return a summary of the input, followed by any notes on it."""
        summary = f"{self.name}: {format_count(len(self.ids), 'animal')}"
        if self.group_count:
            summary += f" in {format_count(self.group_count, 'group')}"
        else:
            summary += ", from counts together and apart"
        if self.period_count:
            summary += f", counted by {format_count(self.period_count, 'sampling period')}"
        count_statistics = (
            f"Sightings of an animal: {self.counts.min():,} to {self.counts.max():,}, median "
            f"{np.median(self.counts):g}; {np.count_nonzero(self.counts == 1):,} seen once; "
            f"the most sighted is {self.ids[self.counts.argmax()]!r}."
        )
        return "\n".join([f"{summary}.", count_statistics, *format_notes(self.notes)])

    __repr__ = describe

    def _describe_suspect_ids(self) -> list[str]:
        """Return notes on near-duplicate ids, individuals never seen, and likely placeholders."""
        notes = describe_near_duplicates(self.ids, "animals", self.name)
        unseen_ids = [self.ids[index] for index in np.flatnonzero(self.counts == 0)]
        if unseen_ids:
            notes.append(f"{self.name}: never seen, and kept with 0 sightings: {format_items(unseen_ids)}.")
        most_sighted_index = self.counts.argmax()
        # A placeholder for empty groups has many sightings but no partner.
        is_most_sighted_isolated = not self.together[most_sighted_index].any() and self.together.any()
        for index, name in enumerate(self.ids):
            is_most_sighted = index == most_sighted_index
            if (is_most_sighted and is_most_sighted_isolated) or name.casefold() in _PLACEHOLDER_IDS:
                subject = f"{name!r} ({format_count(self.counts[index], 'sighting')})"
                if is_most_sighted:
                    subject += " is the most sighted animal and"
                notes.append(
                    f"{self.name}: {subject} may be a placeholder. If it is, leave it out with --exclude {name}."
                )
        return notes


def read_sightings(
    path: PathLike,
    *,
    id: str | None = None,
    group: ColumnNames = None,
    period: ColumnNames = None,
    id_separator: str | Sequence[str] | None = None,
    exclude: str | Iterable[str] = (),
    transpose: bool = False,
) -> Sightings:
    """Read sightings from a text, Excel or R file. The keywords are those of `Sightings`."""
    return Sightings(
        path, id=id, group=group, period=period, id_separator=id_separator, exclude=exclude, transpose=transpose
    )


def _read_count_table(source: Any, input_name: str) -> Table:
    return read_table(source.toarray() if hasattr(source, "toarray") else source, input_name)


def _describe_orientation(ids: Sequence[str], transpose: bool) -> str:
    """Say which axis of a matrix was taken as the individuals, since its values cannot show that."""
    axis = "rows" if transpose else "columns"
    action = "drop" if transpose else "give"
    return (
        f"the {axis} were taken as the animals ({format_items(ids[:_EXAMPLE_ID_COUNT])}...). "
        f"If they are groups, {action} --transpose (in a study, transpose = true)."
    )
