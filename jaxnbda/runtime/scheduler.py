"""Dividing tasks among threads and processes. Results return in task order, so they never depend on the division."""

from __future__ import annotations

import collections
import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from jaxnbda.runtime.checkpoint import Checkpoint, State
from jaxnbda.runtime.devices import enable_float64, get_thread_count, is_leader

Task = TypeVar("Task")
Result = TypeVar("Result")

THREAD_NAME_PREFIX = "jaxnbda"
MAX_PENDING_TASKS_PER_THREAD = 2
PROGRESS_DELAY_SECONDS = 0.5
# Seconds between redraws of a progress bar. The longer interval keeps a log file short.
INTERACTIVE_REDRAW_SECONDS = 0.2
LOGGED_REDRAW_SECONDS = 5.0

_get_thread_pool_controller = functools.cache(ThreadpoolController)


class ProgressBar(tqdm):
    """A progress bar on standard error, which appears after PROGRESS_DELAY_SECONDS."""

    def __init__(self, total: int, unit: str, *, label: str, show: bool) -> None:
        is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        super().__init__(
            desc=label,
            total=total,
            unit=f" {unit}",
            unit_scale=True,
            delay=PROGRESS_DELAY_SECONDS,
            mininterval=INTERACTIVE_REDRAW_SECONDS if is_interactive else LOGGED_REDRAW_SECONDS,
            disable=not (show and is_leader()),
        )


def count_available_threads() -> int:
    """Return the size of the thread pool, or 1 inside one of its tasks, where the other threads are busy."""
    return 1 if threading.current_thread().name.startswith(THREAD_NAME_PREFIX) else get_thread_count()


def map_ordered(function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """Apply `function` on this process's threads, with a bounded number of pending results."""
    thread_count = count_available_threads()
    if thread_count == 1:
        yield from map(function, tasks)
        return
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        # The tasks use every core, so BLAS threads would only compete with them.
        with _get_thread_pool_controller().limit(limits=1, user_api="blas"):
            for task in tasks:
                pending.append(_get_executor(thread_count).submit(function, task))
                if len(pending) > MAX_PENDING_TASKS_PER_THREAD * thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def reduce_tasks(
    compute_task: Callable[[Task], Any],
    merge_result: Callable[[State, Task, Any], None],
    tasks: Sequence[Task],
    state: State,
    checkpoint: Checkpoint | None = None,
    report_progress: Callable[[Task], object] = lambda task: None,
) -> State:
    """Compute every task on all threads and processes, and merge the results into `state` in order.

    Args:
        compute_task: Returns a tree of arrays, with the same shapes for every task.
        merge_result: Updates `state` in place with a task and its result.
        tasks: The same in every process.
        state: The initial state.
        checkpoint: Where `state` is saved periodically, and resumed from.
        report_progress: Called with each completed task, including those that a checkpoint covers.
    """
    completed_count = checkpoint.restore_state(state) if checkpoint else 0
    for task in itertools.islice(tasks, completed_count):
        report_progress(task)
    remaining = range(completed_count, len(tasks))
    map_tasks = _map_across_processes if jax.process_count() > 1 else map_ordered
    for index, result in zip(remaining, map_tasks(lambda index: compute_task(tasks[index]), remaining), strict=False):
        merge_result(state, tasks[index], result)
        report_progress(tasks[index])
        if checkpoint:
            checkpoint.save_if_due(state, index + 1, is_final=index == remaining[-1])
    return state


def collect_rows(
    compute_rows: Callable[[np.ndarray], Result],
    example: Result,
    *,
    item_count: int,
    task_size: int,
    checkpoint: Checkpoint | None,
    report_progress: Callable[[int], object],
) -> Result:
    """Compute the results of the items 0 to `item_count - 1` with `reduce_tasks`, and concatenate them.

    Args:
        compute_rows: Maps `task_size` item indices to a tree of arrays. The last task repeats items to fill that size.
        example: A tree with the shapes and dtypes of the result of one item.
        item_count: The number of items.
        task_size: The number of items in each task.
        checkpoint: As for `reduce_tasks`.
        report_progress: Called with the number of items of each completed task.
    """
    tasks = [range(start, min(start + task_size, item_count)) for start in range(0, item_count, task_size)]
    leaves, structure = jax.tree.flatten(example)
    state = {str(index): np.zeros((item_count, *leaf.shape), leaf.dtype) for index, leaf in enumerate(leaves)}

    def store_result(state: State, task: range, result: Result) -> None:
        for array, leaf in zip(state.values(), jax.tree.leaves(result), strict=True):
            array[task.start : task.stop] = leaf.reshape(task_size, *array.shape[1:])[: len(task)]

    reduce_tasks(
        lambda task: compute_rows(np.resize(task, task_size)),
        store_result,
        tasks,
        state,
        checkpoint,
        lambda task: report_progress(len(task)),
    )
    rows = [array.reshape(item_count * array.shape[1], *array.shape[2:]) for array in state.values()]
    return jax.tree.unflatten(structure, rows)


@functools.cache
def _get_executor(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, thread_name_prefix=THREAD_NAME_PREFIX)


def _map_across_processes(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """Assign the tasks to the processes in rotation, and yield every result in every process."""
    from jax.experimental.multihost_utils import process_allgather

    process_count = jax.process_count()
    indices = range(jax.process_index(), len(tasks) + -len(tasks) % process_count, process_count)
    # In the last round a process with no task repeats the final one, since all must take part in the gather.
    for local_result in map_ordered(function, (tasks[min(index, len(tasks) - 1)] for index in indices)):
        with enable_float64():
            results = process_allgather(local_result)
        for process_index in range(process_count):
            yield jax.tree.map(lambda array, index=process_index: array[index], results)
