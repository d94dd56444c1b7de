"""Matrices and data frames saved by R, as DataFrames."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.errors import InputError
from jaxnbda.io.r_objects import RObject, iterate_objects, parse_r_file, translate_r_errors
from jaxnbda.validation import format_items, require_known

R_SUFFIXES = (".rds", ".rdata", ".rda")
_LOCAL_TIME_ZONE = "tzlocal()"
_POSIXLT_FIRST_YEAR = 1900
_MISSING_INTEGER64 = np.iinfo(np.int64).min


def is_r_file(path: Path) -> bool:
    """Return whether the file name ends as an R file's does. R's default workspace, `.RData`, has no Path.suffix."""
    return path.name.lower().endswith(R_SUFFIXES)


def read_r_frame(data: bytes, path: Path, member_name: str) -> pd.DataFrame:
    """Return the file's one matrix or data frame, or the one named `member_name`, with notes in attrs["notes"]."""
    with translate_r_errors(path.name):
        objects = dict(iterate_objects(parse_r_file(data)))
        tables = {name: r_object for name, r_object in objects.items() if _is_table(r_object)}
    if not tables:
        has_s4_object = any(r_object.type == "S4" for r_object in objects.values())
        hint = " Make a study from nbdaData objects with `jaxnbda convert` or from_nbda." if has_s4_object else ""
        raise InputError(f"{path.name} holds no matrix or data frame.{hint}")
    if member_name:
        require_known([member_name], tables, "matrix or data frame", path.name)
    elif len(tables) > 1:
        raise InputError(f"{path.name} holds {format_items(tables)}. Name one, as in {path.name}#{next(iter(tables))}.")
    table = tables[member_name or next(iter(tables))]
    source_name = f"{path.name}#{member_name}" if member_name else path.name
    with translate_r_errors(source_name):
        return _convert_matrix(table) if table.is_vector else _convert_data_frame(table, source_name)


def _is_table(r_object: RObject) -> bool:
    if r_object.is_vector:
        return len(r_object.get_attribute("dim")) == 2
    return "data.frame" in r_object.classes


def _convert_matrix(matrix: RObject) -> pd.DataFrame:
    values = matrix.to_array()
    labels: list[Any] = [pd.RangeIndex(1, size + 1) for size in values.shape]
    if "dimnames" in matrix.attributes:
        for axis, (_, names) in enumerate(matrix.attributes["dimnames"].get_elements()):
            if names.is_vector:
                labels[axis] = names.to_array()
    return pd.DataFrame(values, index=labels[0], columns=labels[1])


def _convert_data_frame(table: RObject, source_name: str) -> pd.DataFrame:
    columns = [pair for name, column in table.get_elements() for pair in _flatten_column(name, column)]
    row_names = table.attributes["row.names"].to_array()
    # R stores the default row names as (NA, -row_count).
    is_default = np.ma.is_masked(row_names)
    index = pd.RangeIndex(1, abs(row_names[1]) + 1) if is_default else pd.Index(row_names)
    frame = pd.DataFrame({column_index: values for column_index, (_, values) in enumerate(columns)}, index=index)
    frame.columns = pd.Index([name for name, _ in columns])
    frame.attrs["notes"] = [
        f"{source_name}, column {name!r}: R recorded no time zone, so the times are read in this computer's, as R "
        'would read them. If they were made in another, set it in R with attr(column, "tzone") <- "Europe/Berlin".'
        for name, column in table.get_elements()
        if "POSIXct" in column.classes and _get_time_zone(column) == _LOCAL_TIME_ZONE
    ]
    return frame


def _flatten_column(name: str, column: RObject) -> Iterator[tuple[str, Any]]:
    """Yield the names and values of a column. A nested matrix or data frame is expanded as write.csv() does."""
    if not _is_table(column):
        yield name, convert_vector(column)
        return
    nested = _convert_matrix(column) if column.is_vector else _convert_data_frame(column, name)
    for label, values in nested.items():
        yield name if nested.shape[1] == 1 else f"{name}.{label}", values.array


def convert_vector(vector: RObject) -> Any:
    """Convert a factor to a Categorical, date-times to the clock times that R prints, and others to arrays."""
    classes = vector.classes
    if "POSIXlt" in classes:
        return _convert_posixlt(vector)
    if not vector.is_vector:
        return np.array([_join_elements(cell) for _, cell in vector.get_elements()], object)
    values = vector.to_array().ravel()
    if "factor" in classes:
        levels = vector.get_attribute("levels")
        labels = np.array([None, *levels], object)[np.ma.filled(values, 0)]
        return pd.Categorical(labels, [level for level in levels if level is not None])
    if "Date" in classes:
        return pd.to_datetime(to_floats(values), unit="D").array
    if "POSIXct" in classes:
        instants = pd.to_datetime(to_floats(values), unit="s", utc=True)
        return instants.tz_convert(_get_time_zone(vector)).tz_localize(None).array
    if "integer64" in classes:
        integers = values.view(np.int64)
        return pd.arrays.IntegerArray(integers, integers == _MISSING_INTEGER64)
    return values if vector.type == "REAL" else pd.array(values.tolist())


def to_floats(values: Any) -> np.ndarray:
    """Return an array of floats with NaN for R's missing values."""
    return np.ma.filled(np.ma.asarray(values if np.ma.isMaskedArray(values) else np.asarray(values), float), np.nan)


def _join_elements(cell: RObject) -> str:
    """Return the text of a cell in a list column."""
    if cell.is_vector:
        return ", ".join(str(value) for value in convert_vector(cell))
    return "" if cell.type == "NILVALUE" else "<R object>"


def _get_time_zone(vector: RObject) -> str:
    return next(iter(vector.get_attribute("tzone")), "") or _LOCAL_TIME_ZONE


def _convert_posixlt(vector: RObject) -> Any:
    fields = {name: to_floats(field.to_array()) for name, field in vector.get_elements() if field.type != "STR"}
    month_starts = pd.DataFrame({"year": fields["year"] + _POSIXLT_FIRST_YEAR, "month": fields["mon"] + 1, "day": 1})
    seconds = fields["sec"] + 60 * (fields["min"] + 60 * (fields["hour"] + 24 * (fields["mday"] - 1)))
    return (pd.to_datetime(month_starts, errors="coerce") + pd.to_timedelta(seconds, unit="s")).array
