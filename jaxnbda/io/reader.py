"""The entry point that reads a table from a text file, a workbook, an R file, a DataFrame or an array."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.io.encoding import decode_text
from jaxnbda.io.r_files import is_r_file, read_r_frame
from jaxnbda.io.table import Table, convert_frame
from jaxnbda.io.text_parser import parse_rows, parse_text
from jaxnbda.io.workbook import read_sheet

PathLike = str | os.PathLike[str]

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def read_table(
    source: Any,
    input_name: str,
    expected_columns: Sequence[str] = (),
    directory: Path | None = None,
    *,
    allow_unnamed: bool = False,
) -> Table:
    """Read a table.

    Args:
        source: A path, a DataFrame, a dict of columns, a 2-D array or a Table.
        input_name: The name of the table in messages, unless it is a file.
        expected_columns: Column names that identify the header row.
        directory: The directory that a path is relative to. With it, messages give the full relative path, since a
            study may have files of one name in two directories.
        allow_unnamed: Whether to skip columns that have values but no name. Otherwise they raise InputError.
    """
    if isinstance(source, Table):
        table = source
    elif isinstance(source, str | os.PathLike):
        table = _read_file(source, expected_columns, directory)
    else:
        table = convert_frame(_as_frame(source, input_name), input_name)
    if not allow_unnamed:
        table.require_column_names()
    return table


def as_path(value: Any, parameter: str) -> Path:
    """Convert the argument called `parameter` to a path, with ~ expanded."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{parameter} must be a path, not a value of type {type(value).__name__}.")
    return Path(value).expanduser()


def read_bytes(path: Path) -> bytes:
    """Return the content of a file, or raise InputError with the reason why it cannot be read."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        sibling_names = sorted(sibling.name for sibling in path.parent.glob("*"))
        raise InputError(f"{path}: there is no such file.{suggest_closest(path.name, sibling_names)}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def split_member_name(source: PathLike) -> tuple[Path, str]:
    """Split "file#member" into the path and the name of a sheet or R object, which is "" if none is given."""
    file_name, separator, member_name = os.fspath(source).rpartition("#")
    path = Path(file_name)
    if separator and (_is_workbook(path) or is_r_file(path)):
        return path.expanduser(), member_name
    return Path(source).expanduser(), ""


def compute_checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _WORKBOOK_SUFFIXES


def _as_frame(source: Any, input_name: str) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return pd.DataFrame(source)
    if not isinstance(source, Mapping):
        raise InputError(
            f"{input_name}: a value of type {type(source).__name__} is not a table. "
            "Give a path, a DataFrame or a 2-D array."
        )
    try:
        return pd.DataFrame(dict(source))
    except ValueError:
        raise InputError(f"{input_name}: a dict is a table only if it maps names to columns of one length.") from None


def _read_file(source: PathLike, expected_columns: Sequence[str], directory: Path | None) -> Table:
    path, member_name = split_member_name(source)
    file_name = path.as_posix() if directory else path.name
    table_name = f"{file_name}#{member_name}" if member_name else file_name
    data = read_bytes(directory / path if directory else path)
    if is_r_file(path):
        frame = read_r_frame(data, path, member_name)
        table = replace(convert_frame(frame, table_name), notes=tuple(frame.attrs.get("notes", ())))
    elif _is_workbook(path):
        sheet = read_sheet(data, path.name, member_name, expected_columns)
        table = parse_rows(sheet.rows, table_name, expected_columns, merged_ranges=sheet.merged_ranges)
        table = replace(table, notes=(*sheet.notes, *table.notes))
    else:
        table = parse_text(decode_text(data, table_name), table_name, expected_columns)
    return replace(table, checksums={file_name: compute_checksum(data)})
