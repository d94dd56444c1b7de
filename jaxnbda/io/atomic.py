"""Output paths, and atomic writes that never leave a partial file after a crash or on a full disk."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from jaxnbda.errors import InputError


def parse_directory(parameter: str, value: object) -> Path:
    """Convert the argument `value` of `parameter` to a directory path, with a leading ~ expanded."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{parameter} must be the path of a directory, not {value!r}.")
    if not str(value).strip():
        raise InputError(f"{parameter} is empty. Name a directory, or '.' for the working directory.")
    try:
        return Path(value).expanduser()
    except RuntimeError:
        raise InputError(f"{parameter} is {value}, but there is no such home directory. Give the full path.") from None


@contextlib.contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once the block has ended and the data is flushed to disk."""
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
