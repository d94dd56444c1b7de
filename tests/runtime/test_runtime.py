import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import threadpoolctl

from jaxnbda import runtime
from jaxnbda.runtime import batches, checkpoint, compilation, scheduler


@pytest.mark.parametrize("device_count", [1, 3])
@pytest.mark.parametrize("max_size", [None, 1, 20])
@pytest.mark.parametrize("replicate_count", [1, 37, 1_000])
def test_plan_covers_each_replicate_once_at_fixed_block_position(monkeypatch, device_count, max_size, replicate_count):
    monkeypatch.setattr(batches, "get_device_count", lambda: device_count)
    plan = runtime.BatchPlan.from_blocks(
        2, replicate_count, block_width=8, device_capacity=40, max_device_size=max_size
    )
    for run_index in range(2):
        run_batches = [batch for batch in plan if batch.run_index == run_index]
        parts = np.concatenate([plan.get_indices(batch).reshape(device_count, 40) for batch in run_batches])
        is_valid = parts >= 0
        assert parts[is_valid].tolist() == list(range(replicate_count))
        assert (is_valid[:, :-1] >= is_valid[:, 1:]).all()
        assert (parts[is_valid] % 8 == np.nonzero(is_valid)[1] % 8).all()
        assert is_valid.sum(axis=1).max() <= max(max_size or 40, 8)


def test_sizes_round_up_and_arrays_pad():
    assert [runtime.round_up_size(size) for size in (0, 1, 2, 3, 5, 7, 13, 17)] == [1, 1, 2, 3, 6, 8, 16, 24]
    assert runtime.pad_array(np.ones((1, 2)), None, 3, value=7).tolist() == [[1, 1, 7]]


def test_kernel_runs_in_float64_and_compiles_once_for_each_shape():
    kernel = runtime.CompiledKernel(lambda offset, batch, *, power: (batch + offset) ** power)
    initial_count = runtime.CompiledKernel.compilation_count
    result = kernel(np.float64(1e-12), np.ones(4), power=1)
    assert isinstance(result, np.ndarray)
    assert (result == 1 + 1e-12).all()
    assert jnp.zeros(1).dtype == np.float32
    kernel(np.float64(2), np.zeros(4), power=1)
    assert runtime.CompiledKernel.compilation_count == initial_count + 1
    assert (kernel(np.float64(2), np.ones(4), power=2) == 9).all()


def test_unknown_fast_compilation_option_is_omitted(monkeypatch):
    monkeypatch.setattr(compilation, "FAST_COMPILATION_OPTIONS", {"xla_cpu_removed_option": False})
    assert "xla_cpu_removed_option" not in compilation._get_compiler_options.__wrapped__(fuse_loops=False)


@pytest.mark.parametrize("backend", ["METAL", "tpu"])
def test_backend_without_float64_is_refused(monkeypatch, assert_input_error, backend):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    with assert_input_error(backend, "float64", "JAX_PLATFORMS=cpu"):
        runtime.CompiledKernel(jnp.negative)(np.ones(1))
    with assert_input_error(backend):
        runtime.put_on_devices(np.ones(1))


def test_map_ordered_keeps_order_when_later_task_ends_first(monkeypatch):
    monkeypatch.setattr(scheduler, "get_thread_count", lambda: 2)
    second_ended = threading.Event()

    def compute_task(task):
        assert task or second_ended.wait(60)
        second_ended.set()
        return sum(runtime.map_ordered(abs, [task, -task]))

    assert list(runtime.map_ordered(compute_task, range(9))) == list(range(0, 18, 2))


def test_blas_is_single_threaded_only_during_tasks(monkeypatch):
    monkeypatch.setattr(scheduler, "get_thread_count", lambda: 2)
    monkeypatch.setattr(scheduler, "_get_thread_pool_controller", threadpoolctl.ThreadpoolController)
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")

    def get_thread_counts(_=None):
        return [library["num_threads"] for library in libraries.info()]

    with libraries.limit(limits=2):
        before = get_thread_counts()
        assert list(runtime.map_ordered(get_thread_counts, range(3))) == [[1] * len(before)] * 3
        assert get_thread_counts() == before


def test_map_ordered_bounds_pending_tasks():
    tasks = iter(range(10**6))
    next(runtime.map_ordered(abs, tasks))
    assert next(tasks) <= 2 * scheduler.get_thread_count() + 1


@pytest.fixture
def sum_tasks(tmp_path, monkeypatch):
    """Return a function that sums the results of tasks 0 to 9, saving after every task."""
    monkeypatch.setattr(checkpoint, "MIN_SAVE_INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "SAVE_COST_RATIO", 0)

    def add_result(state, task, result):
        state["sum"] = state["sum"] + result

    def sum_tasks(compute_task, identity=1):
        return runtime.reduce_tasks(
            compute_task, add_result, range(10), {"sum": np.zeros(())}, runtime.Checkpoint(tmp_path, identity)
        )["sum"]

    return sum_tasks


def interrupt_at_task_six(task):
    if task == 6:
        raise KeyboardInterrupt
    return task


def test_reduce_tasks_resumes_only_with_same_identity(sum_tasks):
    with pytest.raises(KeyboardInterrupt):
        sum_tasks(interrupt_at_task_six)
    assert sum_tasks(lambda task: 0, 2) == sum_tasks(lambda task: 0, [1]) == 0
    assert sum_tasks(lambda task: task if task >= 6 else np.nan) == 45


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"text",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(np.float64(15).tobytes(), np.float64(16).tobytes()),
        lambda data: data.replace(b"<f8", b"<f4"),
        lambda data: data.replace(b"sum.npy", b"any.npy"),
    ],
    ids=["empty", "not_zip", "truncated", "value", "header", "missing_array"],
)
def test_reduce_tasks_restarts_from_damaged_checkpoint(sum_tasks, damage, tmp_path, capsys):
    with pytest.raises(KeyboardInterrupt):
        sum_tasks(interrupt_at_task_six)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert sum_tasks(lambda task: 2 * task) == 90
    assert f"{path} is damaged" in capsys.readouterr().err


def test_full_disk_preserves_previous_checkpoint(sum_tasks, monkeypatch):
    def save_to_full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    with pytest.raises(KeyboardInterrupt):
        sum_tasks(interrupt_at_task_six)
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", save_to_full_disk)
        with pytest.raises(OSError, match="No space"):
            sum_tasks(abs)
    assert sum_tasks(lambda task: task if task >= 6 else np.nan) == 45
