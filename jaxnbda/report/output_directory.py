"""Exclusive use of an output directory, and of the checkpoints in it."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxnbda.errors import InputError
from jaxnbda.report.staging import roll_back_swap

LOCK_NAME = ".jaxnbda.lock"
CHECKPOINT_DIRECTORY = ".unfinished"
# In CHECKPOINT_DIRECTORY, the file that names the command whose checkpoints these are. Version 0.1 wrote none.
CHECKPOINT_OWNER_NAME = "command.txt"
RESUMABLE_COMMANDS = ("sweep", "compare", "bootstrap", "power", "uncertainty")
# The commands that can have written a checkpoint without CHECKPOINT_OWNER_NAME.
_DEFAULT_OWNERS = ("sweep", "compare")


class SaveError(InputError):
    """An analysis completed, but its result could not be saved. The attribute `result` holds it."""

    result: object


@contextlib.contextmanager
def claim_output_directory(directory: Path, command: str) -> Iterator[None]:
    """Create and lock `directory`, and roll back a save that was interrupted there.

    Directories that this call created are removed afterwards if they are still empty.

    Raises:
        InputError: If `directory` is not writable, is locked by another run, or has another command's checkpoint.
    """
    with contextlib.ExitStack() as stack:
        try:
            for path in reversed((directory, *directory.parents)):
                if not path.exists():
                    stack.callback(_remove_if_empty, path)
            directory.mkdir(parents=True, exist_ok=True)
            # A lock file left by a killed run can be writable in a directory that is not.
            tempfile.TemporaryFile(dir=directory).close()
            stack.enter_context(_lock_directory(directory))
        except OSError as error:
            reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"Cannot write to {directory}: {reason}. Choose another output directory.") from None
        roll_back_swap(directory)
        stack.enter_context(_claim_checkpoints(directory, command))
        yield


def delete_checkpoints(directory: Path) -> None:
    """Delete the checkpoints, complete or partial, in an output directory that the caller has claimed."""
    for pattern in ("*.npz", ".*.npz.partial"):
        for path in (directory / CHECKPOINT_DIRECTORY).glob(pattern):
            path.unlink()


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    import filelock

    try:
        lock = filelock.FileLock(directory / LOCK_NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another run is writing to {directory} and holds {directory / LOCK_NAME}. "
            "Wait until it ends, or choose another output directory."
        ) from None
    with lock:
        try:
            yield
        finally:
            # filelock rejects an unlinked lock file, so there is no race. On Windows it deletes the file itself.
            with contextlib.suppress(OSError):
                (directory / LOCK_NAME).unlink()


@contextlib.contextmanager
def _claim_checkpoints(directory: Path, command: str) -> Iterator[None]:
    checkpoint_directory = directory / CHECKPOINT_DIRECTORY
    owner_path = checkpoint_directory / CHECKPOINT_OWNER_NAME
    recorded_owner = owner_path.read_text(encoding="ascii", errors="replace") if owner_path.exists() else None
    owners = (recorded_owner,) if recorded_owner in RESUMABLE_COMMANDS else _DEFAULT_OWNERS
    if command not in owners and any(checkpoint_directory.glob("*.npz")):
        raise InputError(
            f"{checkpoint_directory} holds the checkpoint of an interrupted {' or '.join(owners)}, which resumes when "
            f"it is run again. Choose another output directory for {command}, such as {directory / command}."
        )
    try:
        if command in RESUMABLE_COMMANDS:
            checkpoint_directory.mkdir(exist_ok=True)
            owner_path.write_text(command, encoding="ascii")
        yield
    finally:
        if not any(checkpoint_directory.glob("*.npz")):
            owner_path.unlink(missing_ok=True)
            _remove_if_empty(checkpoint_directory)


def _remove_if_empty(directory: Path) -> None:
    with contextlib.suppress(OSError):
        directory.rmdir()
