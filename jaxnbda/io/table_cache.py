"""Reading the tables of a study, each only once however many diffusions refer to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.io.reader import read_table
from jaxnbda.io.table import Table
from jaxnbda.validation import MAX_LISTED_ITEMS, format_items

T = TypeVar("T")


class TableCache:
    """The tables read from paths relative to `directory`, and values computed from them."""

    def __init__(self, directory: Path = Path()) -> None:
        self.directory = directory
        self._results: dict[Hashable, Any] = {}

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which is called once for each key. An InputError is cached too."""
        if key not in self._results:
            try:
                self._results[key] = compute()
            except InputError as error:
                self._results[key] = error
        result = self._results[key]
        if isinstance(result, InputError):
            raise InputError(*result.problems)
        return result

    def read_table(
        self, source: Any, input_name: str, expected_columns: Sequence[str], *, allow_unnamed: bool = False
    ) -> Table:
        """Call `reader.read_table`, and cache the table if `source` is a path."""
        read = partial(read_table, source, input_name, expected_columns, self.directory, allow_unnamed=True)
        table = self.get_or_compute(Path(source), read) if isinstance(source, str | os.PathLike) else read()
        if not allow_unnamed:
            table.require_column_names()
        return table

    def require_known_diffusions(self, diffusion_names: Collection[str]) -> None:
        """Raise InputError for rows with any other diffusion label, which a typo would otherwise drop silently."""
        tables = [result for result in self._results.values() if isinstance(result, Table) and "diffusion" in result]
        problems = [
            f"{table.describe_row(row_indices[0])}: no diffusion is called {label!r}."
            f"{suggest_closest(label, diffusion_names)} "
            'To leave such rows out, put other_diffusions = "ignore" at the top of the study.'
            for table in tables
            for label, row_indices in table.row_indices_by_diffusion.items()
            if label not in diffusion_names
        ]
        if problems:
            raise InputError(*problems[:MAX_LISTED_ITEMS])


class ReadContext:
    """The state shared by the readers of one diffusion's tables.

    Attributes:
        name: The name of the diffusion, if it has one.
        cache: The cache of its study.
        is_positional: Whether its matrices and its table of individuals are matched by position.
        location: The prefix of messages about the diffusion.
        notes: The assumptions made in reading so far.
        checksums: The checksum of each file read so far.
        skipped_totals: The location of each totals row dropped so far, by its label.
    """

    def __init__(self, name: str | None, cache: TableCache, *, is_positional: bool = False) -> None:
        self.name = name
        self.is_positional = is_positional
        self.cache = cache
        self.location = f"diffusion {name!r}" if name else "the diffusion"
        self.notes: list[str] = []
        self.checksums: dict[str, str] = {}
        self.skipped_totals: dict[str, str] = {}

    def read_table(
        self,
        source: Any,
        input_name: str,
        expected_columns: Sequence[str] = ("id",),
        *,
        allow_unnamed: bool = False,
        use_row_names: bool = True,
    ) -> Table:
        """Return this diffusion's rows of a table.

        With `use_row_names`, row names replace a missing column "id". The other arguments are those of
        `reader.read_table`.
        """
        # A table in memory has no file name to distinguish it from those of other diffusions.
        table_name = f"{self.location}, {input_name}" if self.name else input_name
        table = self.cache.read_table(source, table_name, expected_columns, allow_unnamed=allow_unnamed)
        self.notes += table.notes
        self.checksums |= table.checksums
        self.skipped_totals |= table.skipped_totals
        if "diffusion" in table and len(table):
            table = self._select_diffusion_rows(table)
        # An unnamed first column holds R's row names or a DataFrame's index.
        if use_row_names and "id" in expected_columns and "id" not in table and table.header[:1] == ("",):
            table = replace(table, header=("id", *table.header[1:]))
        return table

    def _select_diffusion_rows(self, table: Table) -> Table:
        row_indices = table.row_indices_by_diffusion
        if self.name is None:
            if len(row_indices) > 1:
                raise InputError(
                    f"{table.name} has rows for {format_items(row_indices)}. Give the diffusion one of those names."
                )
            return table
        if self.name not in row_indices:
            self.notes.append(f"{table.name} has no rows for {self.location}, only for {format_items(row_indices)}.")
        return table.take_rows(row_indices.get(self.name, np.empty(0, np.intp)))
