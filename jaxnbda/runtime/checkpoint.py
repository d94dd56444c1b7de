"""The saved state of a long run, from which only the same run resumes."""

from __future__ import annotations

import copy
import hashlib
import io
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxnbda import __version__
from jaxnbda.io.atomic import open_atomic
from jaxnbda.runtime.devices import enable_float64, is_leader

State = dict[str, np.ndarray]

FORMAT = 1
# The interval between saves is at least MIN_SAVE_INTERVAL seconds, and SAVE_COST_RATIO times the last save's duration.
MIN_SAVE_INTERVAL = 1.0
SAVE_COST_RATIO = 30


class Checkpoint:
    """A file in `directory`, named by a digest of `identity`: the arrays and settings that determine the result."""

    def __init__(self, directory: str | Path, identity: Any) -> None:
        self.path = Path(directory) / _compute_file_name(identity)
        self._next_save_time = time.monotonic() + MIN_SAVE_INTERVAL
        self._has_saved = False

    def derive_part(self, identity: Any) -> Checkpoint:
        """Return the checkpoint of a part of this run. Once the run is old enough to save, even a short part saves."""
        part = copy.copy(self)
        part.path = self.path.with_name(_compute_file_name((self.path.name, identity)))
        return part

    def restore_state(self, state: State) -> int:
        """Load the saved arrays into `state`, and return the number of tasks that it covers."""
        completed_count = np.int64(0)
        if is_leader() and self.path.exists():
            try:
                saved = self._read_arrays([*state, "tasks_done"])
            except Exception:  # zipfile and NumPy raise many unrelated classes, depending on which byte is damaged
                print(f"The checkpoint {self.path} is damaged, so its work is repeated.", file=sys.stderr)
            else:
                completed_count = np.int64(saved.pop("tasks_done"))
                state.update(saved)
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import broadcast_one_to_all

            with enable_float64():
                leader_state, completed_count = broadcast_one_to_all((state, completed_count))
            state.update({name: np.array(array) for name, array in leader_state.items()})
        return int(completed_count)

    def _read_arrays(self, names: list[str]) -> State:
        # ZipFile.read verifies the CRC of a whole member, which np.load skips if a damaged header shortens the array.
        with zipfile.ZipFile(self.path) as archive:
            return {name: np.load(io.BytesIO(archive.read(f"{name}.npy"))) for name in names}

    def save_if_due(self, state: State, completed_count: int, *, is_final: bool) -> None:
        """Save if the interval has elapsed. A run that has saved once also saves its final state."""
        start = time.monotonic()
        if is_leader() and (start >= self._next_save_time or (is_final and self._has_saved)):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomic(self.path) as file:
                np.savez(file, tasks_done=completed_count, **state)  # type: ignore[arg-type]
            end = time.monotonic()
            self._next_save_time = end + max(MIN_SAVE_INTERVAL, SAVE_COST_RATIO * (end - start))
            self._has_saved = True


def _compute_file_name(identity: Any) -> str:
    leaves, structure = jax.tree.flatten(identity)
    digest = hashlib.sha256(f"{FORMAT} {__version__} {structure}".encode())
    for leaf in map(np.ascontiguousarray, leaves):
        digest.update(f"{leaf.shape} {leaf.dtype}".encode())
        digest.update(leaf.ravel().view(np.uint8).data)
    return f"{digest.hexdigest()[:32]}.npz"
