"""Replacing the files of a saved result as one transaction.

run.json is the first file to leave the output directory and the last to enter it, so it is only ever found beside
exactly the files that it lists. Every function here requires the lock of `claim_output_directory`.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import shutil
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxnbda.errors import InputError
from jaxnbda.io.atomic import open_atomic
from jaxnbda.report.run import Run

FORMAT = 1
RECORD_NAME = "run.json"
RECORD_FIELDS = ("version", "jax_version", "command", "settings", "seed", "device", "inputs")
STAGING_DIRECTORY = ".saving"
# Copying a result changes the modification time of each file, but by about the same amount.
MTIME_TOLERANCE_SECONDS = 60

# Held during a swap. The Ctrl-C handler acquires it before it terminates the process.
SWAP_LOCK = threading.Lock()


@dataclass(frozen=True)
class Manifest:
    """The command that wrote a result, and its files with their SHA-256, which version 0.1 did not record."""

    command: str
    checksums: dict[str, str | None]


def read_manifest(directory: Path) -> Manifest | None:
    """Read the run.json in `directory`. Return None if it is absent, or is not a record of this package."""
    try:
        record = json.loads((directory / RECORD_NAME).read_bytes())
        checksums = {name: record.get("checksums", {}).get(name) for name in record["files"]}
        if record["format"] != FORMAT:
            return None
        return Manifest(command=record["command"], checksums=checksums)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def list_replaced_files(
    directory: Path, command: str, new_names: Collection[str] = (), input_checksums: Collection[str] = ()
) -> list[str]:
    """List the files of the earlier result of `command` in `directory`, run.json first.

    Args:
        directory: The output directory.
        command: The analysis whose result is to be saved.
        new_names: The file names that the new result may use.
        input_checksums: The SHA-256 of each file that the analysis read.

    Raises:
        InputError: If saving would destroy anything other than an unmodified earlier result of `command`.
    """
    manifest = read_manifest(directory)
    if manifest and manifest.command != command:
        raise InputError(
            f"{directory / RECORD_NAME} records a result of {manifest.command}, which {command} does not replace. "
            f"Choose another output directory, such as {directory / command}."
        )
    checksums = manifest.checksums if manifest else {}
    # Names come from the directory listing, so that an entry of run.json cannot refer to a path outside it.
    replaced = sorted(path.name for path in directory.iterdir() if path.name in checksums and path.is_file())
    for name in replaced:
        checksum = _compute_checksum(directory / name)
        if checksum in input_checksums:
            raise InputError(
                f"{directory / name} is an input of this analysis, or a copy of one. Choose another output directory."
            )
        is_modified = checksums[name] != checksum if checksums[name] else _is_newer_than_record(directory / name)
        if is_modified:
            raise InputError(
                f"{directory / name} was modified after {command} wrote it, and would be lost. "
                "Choose another output directory, or move that file out of this one."
            )
    if manifest:
        replaced.insert(0, RECORD_NAME)
    conflicts = [
        str(directory / name)
        for name in (RECORD_NAME, *new_names)
        if name not in replaced and os.path.lexists(directory / name)
    ]
    if conflicts:
        raise InputError(
            f"{command} could overwrite {', '.join(conflicts)}, which it has no record of writing. "
            f"Choose another output directory, such as {directory / command}."
        )
    return replaced


@contextlib.contextmanager
def stage_result(directory: Path, run: Run) -> Iterator[Path]:
    """Yield an empty directory whose files and run.json replace the result in `directory` if the block succeeds."""
    new_directory, old_directory = _get_staging_directories(directory)
    try:
        new_directory.mkdir(parents=True)
        old_directory.mkdir()
        yield new_directory
        names = sorted(path.name for path in new_directory.iterdir())
        _write_record(new_directory, run, names)
        replaced = list_replaced_files(directory, run.command, names, run.inputs.values())
    except BaseException:
        roll_back_swap(directory)
        raise
    with SWAP_LOCK:
        try:
            for name in replaced:
                (directory / name).replace(old_directory / name)
            for name in (*names, RECORD_NAME):
                (new_directory / name).replace(directory / name)
        finally:
            # Ctrl-C can interrupt the swap, and Windows cannot move a table that is open in a spreadsheet.
            roll_back_swap(directory)


def roll_back_swap(directory: Path) -> None:
    """Restore the earlier result if a swap did not commit, and delete the staged files.

    A swap commits when the staged run.json moves. If this function is interrupted, a second call completes it.
    """
    new_directory, old_directory = _get_staging_directories(directory)
    manifest = read_manifest(new_directory)
    if manifest:
        for path in list(directory.iterdir()):
            was_moved = path.name in manifest.checksums and not (new_directory / path.name).exists()
            if was_moved and manifest.checksums[path.name] in (None, _compute_checksum(path)):
                path.replace(new_directory / path.name)
        for path in sorted(old_directory.glob("*"), key=lambda path: path.name == RECORD_NAME):
            if os.path.lexists(directory / path.name):
                raise InputError(
                    f"{directory / path.name} was written after a save was interrupted, and the earlier result needs "
                    "its name. Choose another output directory, or move that file out of this one."
                )
            path.replace(directory / path.name)
        (new_directory / RECORD_NAME).unlink()
    shutil.rmtree(new_directory, ignore_errors=True)
    shutil.rmtree(old_directory, ignore_errors=True)
    with contextlib.suppress(OSError):
        (directory / STAGING_DIRECTORY).rmdir()


def _get_staging_directories(directory: Path) -> tuple[Path, Path]:
    return directory / STAGING_DIRECTORY / "new", directory / STAGING_DIRECTORY / "old"


def _is_newer_than_record(path: Path) -> bool:
    """Detect an edit in a result of version 0.1, which recorded no checksums but wrote run.json last."""
    return path.stat().st_mtime > path.with_name(RECORD_NAME).stat().st_mtime + MTIME_TOLERANCE_SECONDS


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_record(directory: Path, run: Run, names: list[str]) -> None:
    for name in names:
        # Some file systems report a full disk only at fsync.
        with (directory / name).open("r+b") as staged_file:
            os.fsync(staged_file.fileno())
    record = {
        "format": FORMAT,
        **{name: getattr(run, name) for name in RECORD_FIELDS},
        "files": names,
        "checksums": {name: _compute_checksum(directory / name) for name in names},
    }
    with open_atomic(directory / RECORD_NAME) as file:
        file.write(json.dumps(_convert_to_json_types(record), indent=2, allow_nan=False).encode() + b"\n")


def _convert_to_json_types(value: Any) -> Any:
    """Convert arrays, paths and non-finite numbers, which JSON lacks, to lists and strings."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json_types(item) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
