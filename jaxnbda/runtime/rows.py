"""Passing any number of rows through a kernel of one fixed shape."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
import numpy as np

from jaxnbda.runtime.batches import Batch, BatchPlan
from jaxnbda.runtime.devices import get_device_count
from jaxnbda.runtime.scheduler import count_available_threads, map_ordered

Tree = TypeVar("Tree")


def map_rows(function: Callable[[np.ndarray, Any], Any], rows: Any, *, width: int, capacity: int) -> Any:
    """Apply `function` to batches of rows, and concatenate its results.

    Args:
        function: Takes the row indices of a batch, with -1 for padding, and those rows.
        rows: A tree of arrays with the same first axis.
        width: The threads divide the rows in blocks of this size.
        capacity: The padded number of rows that a device gets at once.
    """
    row_count = len(jax.tree.leaves(rows)[0])
    thread_count = count_available_threads()
    size_step = width * get_device_count()
    batch_count = -(-row_count // (capacity * get_device_count() * thread_count)) * thread_count
    batch_size = -(-row_count // (batch_count * size_step)) * size_step
    plan = BatchPlan(run_count=1, replicate_count=row_count, batch_size=batch_size, device_capacity=capacity)

    def compute_batch(batch: Batch) -> Any:
        indices = plan.get_indices(batch)
        return take_rows(function(indices, take_rows(rows, np.maximum(indices, 0))), indices >= 0)

    if len(plan) == 1:
        return compute_batch(plan[0])
    return concatenate_trees(map_ordered(compute_batch, plan))


def take_rows(tree: Tree, rows: Any) -> Tree:
    """Index every array of `tree` with `rows`."""
    if not isinstance(rows, np.ndarray) or rows.ndim != 1:
        return jax.tree.map(lambda array: array[rows], tree)
    # For short rows, `take` is several times as fast as indexing.
    indices = np.flatnonzero(rows) if rows.dtype == bool else rows
    return jax.tree.map(lambda array: array.take(indices, axis=0), tree)


def put_rows(tree: Any, rows: Any, values: Any) -> None:
    """Assign each array of `values` to `rows` of the corresponding array of `tree`."""
    for array, new_rows in zip(jax.tree.leaves(tree), jax.tree.leaves(values), strict=True):
        array[rows] = new_rows


def concatenate_trees(trees: Iterable[Any]) -> Any:
    """Concatenate the corresponding arrays of several trees along their first axis."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *trees)
