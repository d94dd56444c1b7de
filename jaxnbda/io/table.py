"""The common representation of tables from files, DataFrames and arrays."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jaxnbda.errors import InputError, find_similar, suggest_closest
from jaxnbda.io.row_labels import describe_non_data_row
from jaxnbda.validation import MAX_LISTED_ITEMS, ErrorCollector, format_items

# The name or the index of a column.
Column = str | int

COMMENT_COLUMNS = ("note", "notes", "comment", "comments", "remarks")

# The similarity from which the name of an unused column is reported as a misspelling of an optional one.
_MISSPELLING_SIMILARITY = 0.82
_WORD_SEPARATOR = re.compile(r"[\s_.-]+")


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, with the source and row numbers that error messages refer to.

    A column name is matched by `normalise_column_name` unless there is an exact match.

    Attributes:
        name: The file name, or the name of the input, for messages.
        header: The column names. A first column named "" holds row names.
        columns: Arrays of shape (row,): numbers if the source had a numeric type, or else trimmed strings with ""
            for an empty cell.
        row_numbers: The one-based number of each row in its source, shape (row,).
        notes: The assumptions made in reading.
        checksums: The checksum of the file, by file name. It is empty for a table in memory.
        decimal_comma: Whether the decimal mark is a comma.
        categorical: The ordered levels of each R factor or pandas category, which may look like numbers.
        aliases: The user's column name for each standard one, such as "id".
        unnamed_column_problems: A message for each column that was dropped because it had values but no name.
        skipped_totals: The location of a totals row that was dropped, by its label.
        parent: The table of which these rows are a subset.
    """

    name: str
    header: tuple[str, ...]
    columns: tuple[np.ndarray, ...]
    row_numbers: np.ndarray
    notes: tuple[str, ...] = ()
    checksums: dict[str, str] = field(default_factory=dict)
    decimal_comma: bool = False
    categorical: dict[str, tuple[str, ...]] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    unnamed_column_problems: tuple[str, ...] = ()
    skipped_totals: dict[str, str] = field(default_factory=dict)
    parent: Table | None = None

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, name: str) -> bool:
        return bool(self._find_columns(name))

    def _find_columns(self, name: str) -> list[int]:
        name = self.aliases.get(name, name)
        exact_indices = [index for index, other in enumerate(self.header) if other == name]
        if exact_indices:
            return exact_indices
        key = normalise_column_name(name)
        return [index for index, other in enumerate(self.header) if normalise_column_name(other) == key]

    def get_column_index(self, column: Column) -> int:
        """Return the index of a column, or raise InputError unless exactly one column has that name."""
        if not isinstance(column, str):
            return column
        indices = self._find_columns(column)
        if not indices:
            hint = suggest_closest(column, self.header) or f" The columns are {format_items(self.header)}."
            raise InputError(f"{self.name}: there is no column {column!r}.{hint}")
        if len(indices) > 1:
            raise InputError(f"{self.name}: the header has {column!r} more than once. Keep one such column.")
        return indices[0]

    def get_cells(self, column: Column) -> np.ndarray:
        """Return a column as it is stored, as numbers or as strings."""
        return self.columns[self.get_column_index(column)]

    def get_text(self, column: Column) -> np.ndarray:
        """Return a column as strings."""
        cells = self.get_cells(column)
        return cells if cells.dtype == object else as_texts(cells)

    def get_other_column_names(self, known_names: Collection[str]) -> list[str]:
        """Return the names of all columns but `known_names`, the diffusion labels, row names and comments."""
        known_indices = {index for name in (*known_names, "diffusion") for index in self._find_columns(name)}
        return [
            name
            for index, name in enumerate(self.header)
            if index not in known_indices and name.casefold() not in ("", *COMMENT_COLUMNS)
        ]

    @cached_property
    def row_indices_by_diffusion(self) -> dict[str, np.ndarray]:
        """The row indices for each label in the column "diffusion"."""
        labels = self.get_text("diffusion")
        self.raise_for_cells(labels == "", "diffusion", "names no diffusion. Fill it in.")
        return pd.Series(labels).groupby(labels).indices

    def with_aliases(self, aliases: Mapping[str, str]) -> Table:
        """Return a copy in which each key of `aliases` refers to the column that its value names."""
        if not aliases:
            return self
        aliases_by_index = {self.get_column_index(alias): alias for alias in self.aliases}
        for alias, name in aliases.items():
            first_alias = aliases_by_index.setdefault(self.get_column_index(name), alias)
            if first_alias != alias:
                raise InputError(f"{self.name}: {first_alias} and {alias} both name {name!r}. Name two columns.")
        parent = self.parent and self.parent.with_aliases(aliases)
        return replace(self, aliases={**self.aliases, **aliases}, parent=parent)

    def take_rows(self, selection: np.ndarray) -> Table:
        """Return the rows that a mask or an index array selects, with their original row numbers."""
        columns = tuple(cells[selection] for cells in self.columns)
        return replace(self, columns=columns, row_numbers=self.row_numbers[selection], parent=self.parent or self)

    def select_columns(self, indices: Sequence[int]) -> Table:
        return replace(
            self,
            header=tuple(self.header[index] for index in indices),
            columns=tuple(self.columns[index] for index in indices),
            parent=self.parent and self.parent.select_columns(indices),
        )

    def drop_columns(self, indices: Collection[int]) -> Table:
        return self.select_columns([index for index in range(len(self.header)) if index not in indices])

    def describe_row(self, row_index: int | np.integer) -> str:
        """Return the location of a row, such as "events.csv, row 3"."""
        return f"{self.name}, row {self.row_numbers[row_index]}"

    def raise_for_cells(self, is_invalid: np.ndarray, column: Column, message: str | Callable[[str], str]) -> None:
        """Raise InputError with the location and text of each invalid cell, if there are any.

        Args:
            is_invalid: The rows to report, shape (row,).
            column: The column of the cells.
            message: The text that follows the quoted cell, such as "is not a number.", or a function that returns
                it for the cell's text.
        """
        if not is_invalid.any():
            return
        column_index = self.get_column_index(column)
        column_name = self.header[column_index]
        column_label = f", column {column_name!r}" if column_name else ""
        row_indices = np.flatnonzero(is_invalid)
        listed_indices = row_indices[:MAX_LISTED_ITEMS]
        problems = []
        for row_index, text in zip(listed_indices, as_texts(self.columns[column_index][listed_indices]), strict=True):
            subject = repr(text) if text else "an empty cell"
            predicate = message if isinstance(message, str) else message(text)
            cause = describe_non_data_row(
                [as_text(cells[row_index]) for cells in self.columns], is_first_row=row_index == 0
            )
            problems.append(f"{self.describe_row(row_index)}{column_label}: {subject} {predicate}{cause}")
        if unlisted_count := len(row_indices) - len(listed_indices):
            problems.append(f"{self.name}{column_label}: {unlisted_count:,} more rows have the same fault.")
        raise InputError(*problems)

    def require_column_names(self) -> None:
        """Raise InputError if a column had values but no name."""
        if self.unnamed_column_problems:
            raise InputError(*self.unnamed_column_problems)

    def require_columns(
        self, required: Sequence[str], optional: Collection[str], *, hint: str = "", allow_others: bool = False
    ) -> None:
        """Raise InputError for missing columns, and for unknown ones, which may be misspelt optional columns.

        Args:
            required: The names that must be present.
            optional: The other accepted names.
            hint: A sentence to append to the message about a name that resembles no accepted one.
            allow_others: Whether to accept such names.
        """
        known_names = [*required, *optional]
        absent_names = [name for name in (*known_names, "diffusion") if name not in self]
        errors = ErrorCollector()
        unrelated_names = []
        for name in self.get_other_column_names(known_names):
            if similar_name := find_similar(name, absent_names, _MISSPELLING_SIMILARITY):
                errors.add(
                    f"{self.name}: {name!r} is not a column that this table may have. Did you mean {similar_name!r}?"
                )
            else:
                unrelated_names.append(name)
        if unrelated_names and not allow_others:
            predicate = "is not a column" if len(unrelated_names) == 1 else "are not columns"
            errors.add(
                f"{self.name}: {format_items(unrelated_names)} {predicate} that this table may have. "
                f"The accepted columns are {format_items(known_names)}. {hint}".rstrip()
            )
        for name in required:
            with errors.collect():
                self.get_column_index(name)
        errors.raise_if_any()


def normalise_column_name(name: str) -> str:
    """Return the key by which column names match: "Solve Order" and R's "solve.order" both give "solve_order"."""
    return name.casefold() if name.isalnum() else _WORD_SEPARATOR.sub("_", name.casefold())


def get_aliases(settings: Mapping[str, object], keys: Sequence[str], location: str) -> dict[str, str]:
    """Return those of `keys` that are set in `settings`, each with the column name that is its value."""
    aliases = {}
    for key in keys:
        name = settings.get(key)
        if isinstance(name, str) and name.strip():
            aliases[key] = as_text(name)
        elif name is not None:
            raise InputError(f"{location}: {key} must be the title of a column, as text, not {name!r:.40}.")
    return aliases


def as_text(value: object) -> str:
    """Return the canonical text of a cell, so that 7, 7.0 and "7" are one id. A missing value gives ""."""
    if isinstance(value, str):
        visible_text = value.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").replace("\N{ZERO WIDTH SPACE}", "")
        return unicodedata.normalize("NFC", visible_text.strip())
    if pd.isna(value) is True:  # For a list, isna returns an array.
        return ""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def as_texts(cells: np.ndarray) -> np.ndarray:
    """Apply as_text to every cell, with one call for each distinct value."""
    try:
        codes, values = pd.factorize(cells)
    except TypeError:  # A DataFrame may hold lists, which cannot be hashed.
        codes = np.arange(len(cells))
        values = cells
    # A missing cell has the code -1, which selects the final "".
    return np.array([*map(as_text, values), ""], dtype=object)[codes]


def convert_frame(frame: pd.DataFrame, table_name: str) -> Table:
    """Convert a DataFrame to a table. The levels of an index that holds labels become the first columns."""
    levels = [] if _has_default_index(frame) else list(map(frame.index.get_level_values, range(frame.index.nlevels)))
    named_columns = [(level.name, level) for level in levels if level.name not in frame.columns]
    named_columns.extend(frame.items())
    return Table(
        name=table_name,
        header=tuple(as_text(name) for name, _ in named_columns),
        columns=tuple(_convert_column(column) for _, column in named_columns),
        row_numbers=np.arange(1, len(frame) + 1),
        categorical={
            as_text(name): tuple(map(as_text, column.dtype.categories))
            for name, column in named_columns
            if column.dtype == "category"
        },
    )


def _has_default_index(frame: pd.DataFrame) -> bool:
    """Return whether the index only counts the rows. In a matrix with the same column labels, it holds ids."""
    index = frame.index
    is_matrix = len(index) == frame.shape[1] and set(index) == set(frame.columns)
    return index.names == [None] and index.equals(pd.RangeIndex(len(index))) and not is_matrix


def _convert_column(column: pd.Series | pd.Index) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    return as_texts(column.to_numpy(dtype=object))
