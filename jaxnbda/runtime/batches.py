"""The division of replicates into batches of one fixed shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnbda.runtime.devices import get_device_count, get_thread_count

# The thread count assumed for each process of a cluster. All must plan the same batches, whatever their cores.
CLUSTER_THREAD_COUNT = 16
BATCHES_PER_THREAD = 2


class Batch(NamedTuple):
    run_index: int
    start: int
    stop: int


@dataclass(frozen=True)
class BatchPlan(Sequence[Batch]):
    """The batches of `run_count` runs, each over the same replicates. They are created on demand.

    A replicate always has the same position in the same block of `block_width`, so its rounding errors do not
    depend on the plan.
    """

    run_count: int
    replicate_count: int
    batch_size: int  # in replicates, over all devices
    device_capacity: int  # the padded length of one device's part of a batch
    block_width: int = 1

    @classmethod
    def from_blocks(
        cls,
        run_count: int,
        replicate_count: int,
        *,
        block_width: int,
        device_capacity: int,
        max_device_size: int | None = None,
    ) -> BatchPlan:
        """Plan batches of whole blocks, small enough that every thread has work.

        Args:
            run_count: The number of runs.
            replicate_count: The number of replicates in each run.
            block_width: The number of replicates that a kernel processes at once.
            device_capacity: The padded length of one device's part of a batch.
            max_device_size: A smaller bound on that part, which is still at least one block.
        """
        thread_count = get_thread_count() if jax.process_count() == 1 else CLUSTER_THREAD_COUNT * jax.process_count()
        batches_per_run = -(-BATCHES_PER_THREAD * thread_count // run_count)
        size_step = block_width * get_device_count()
        block_count = min(
            -(-replicate_count // (batches_per_run * size_step)),
            device_capacity // block_width,
            max((max_device_size or device_capacity) // block_width, 1),
        )
        return cls(run_count, replicate_count, block_count * size_step, device_capacity, block_width)

    def __len__(self) -> int:
        return self.run_count * -(-self.replicate_count // self.batch_size)

    def __getitem__(self, index: Any) -> Any:
        run_index, batch_index = divmod(range(len(self))[index], len(self) // self.run_count)
        start = batch_index * self.batch_size
        return Batch(run_index, start, min(start + self.batch_size, self.replicate_count))

    def get_indices(self, batch: Batch) -> np.ndarray:
        """Return the batch's replicate indices, divided among the devices. Each part is padded at its end with -1."""
        indices = np.full((get_device_count(), self.device_capacity), -1, np.int32)
        part_size = -(-(batch.stop - batch.start) // (self.block_width * len(indices))) * self.block_width
        for device_index, row in enumerate(indices):
            part = np.arange(batch.start, batch.stop)[device_index * part_size :][:part_size]
            row[: len(part)] = part
        return indices.ravel()
