"""The available devices, and the array sizes that suit them."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.experimental
import numpy as np

# A CPU batch should stay in a core's own cache.
CPU_BATCH_BYTES = 4 << 20
# The fraction of an accelerator's memory that one batch may use, since estimates of a kernel's memory are rough.
ACCELERATOR_MEMORY_FRACTION = 1 / 8
DEFAULT_ACCELERATOR_BYTES = 4 << 30
# One thread waits for the accelerator while the other prepares the next batch.
ACCELERATOR_THREAD_COUNT = 2


def enable_float64() -> AbstractContextManager[Any]:
    """Enable double precision for this thread and this block, without changing the user's configuration."""
    return getattr(jax if hasattr(jax, "enable_x64") else jax.experimental, "enable_x64")(True)  # noqa: B009


def is_cpu_backend() -> bool:
    return jax.default_backend() == "cpu"


def get_device_count() -> int:
    return jax.local_device_count()


def is_leader() -> bool:
    """Return whether this process is the one that writes files and shows progress."""
    return jax.process_index() == 0


def get_thread_count() -> int:
    """Return the number of host threads that launch kernels."""
    if not is_cpu_backend():
        return ACCELERATOR_THREAD_COUNT
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, core_count // get_device_count())


def describe_devices() -> str:
    processes = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}{processes}"


def choose_batch_width(item_bytes: float, *, max_width: int, max_cpu_width: int) -> int:
    """Return the number of items that one device should process at once, a power of two.

    Args:
        item_bytes: The working memory of one item.
        max_width: The upper bound on any device.
        max_cpu_width: A further upper bound on a CPU.
    """
    if is_cpu_backend():
        available_bytes = float(CPU_BATCH_BYTES)
        max_width = min(max_width, max_cpu_width)
    else:
        memory_stats = jax.local_devices()[0].memory_stats() or {}
        available_bytes = memory_stats.get("bytes_limit", DEFAULT_ACCELERATOR_BYTES) * ACCELERATOR_MEMORY_FRACTION
    return round_down_to_power_of_two(int(min(available_bytes / item_bytes, max_width)))


def round_down_to_power_of_two(count: int) -> int:
    """Return the largest power of two that is at most `count`, or 1 if `count` is 0."""
    return 1 << (max(count, 1).bit_length() - 1)


def round_up_size(size: int, minimum: int = 1) -> int:
    """Round up to 2^k or 3 * 2^k, so that problems of similar size share a compilation."""
    size = max(size, minimum)
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if size <= power * 3 // 4 else power


def pad_array(array: np.ndarray, *shape: int | None, value: float = 0) -> np.ndarray:
    """Extend the leading axes of `array` to `shape` with `value`. None leaves an axis unchanged."""
    sizes = [array.shape[axis] if size is None else size for axis, size in enumerate(shape)]
    padded_shape = (*sizes, *array.shape[len(sizes) :])
    if padded_shape == array.shape:
        return array
    padded = np.full(padded_shape, value, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded
