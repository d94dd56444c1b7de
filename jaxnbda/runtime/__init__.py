"""Running kernels: precision, compilation, padding, batches, threads, devices, progress and checkpoints."""

from jaxnbda.runtime.batches import Batch, BatchPlan
from jaxnbda.runtime.checkpoint import Checkpoint, State
from jaxnbda.runtime.compilation import CompiledKernel, can_fuse_loops, put_on_devices
from jaxnbda.runtime.devices import (
    choose_batch_width,
    describe_devices,
    enable_float64,
    get_device_count,
    is_cpu_backend,
    is_leader,
    pad_array,
    round_down_to_power_of_two,
    round_up_size,
)
from jaxnbda.runtime.rows import concatenate_trees, map_rows, put_rows, take_rows
from jaxnbda.runtime.scheduler import ProgressBar, collect_rows, count_available_threads, map_ordered, reduce_tasks

__all__ = [
    "Batch",
    "BatchPlan",
    "Checkpoint",
    "CompiledKernel",
    "ProgressBar",
    "State",
    "can_fuse_loops",
    "choose_batch_width",
    "collect_rows",
    "concatenate_trees",
    "count_available_threads",
    "describe_devices",
    "enable_float64",
    "get_device_count",
    "is_cpu_backend",
    "is_leader",
    "map_ordered",
    "map_rows",
    "pad_array",
    "put_on_devices",
    "put_rows",
    "reduce_tasks",
    "round_down_to_power_of_two",
    "round_up_size",
    "take_rows",
]
