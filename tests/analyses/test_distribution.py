"""Two processes divide the models of a comparison and the replicates of a power analysis.

They get the result of a single process. This file is also the script that the two processes run.
"""

import math
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.runtime import scheduler

PROCESS_COUNT = 2
DEVICES_PER_PROCESS = 2
TIMEOUT_SECONDS = 300


def compare_models(study_path):
    """Run a comparison with enough models to be split into tasks, and return its table in a fixed order."""
    comparison = nb.compare(study_path, forms=["additive", "multiplicative", "unconstrained"], starts=4, progress=False)
    models = comparison.models.sort_values(["networks", "asocial", "social", "multiplicative"], ignore_index=True)
    return models[["loglik", "weight"]]


def estimate_power(study_path):
    return nb.power(study_path, s=[2], replicates=100, progress=False).summary


def record_computed_tasks():
    """Wrap `scheduler.reduce_tasks`, and return a list that gets the task count and computed indices of each call."""
    calls = []
    reduce_tasks = scheduler.reduce_tasks

    def reduce_and_record(compute_task, merge_result, tasks, *arguments, **keywords):
        computed_indices = []
        calls.append((len(tasks), computed_indices))

        def compute_and_record(task):
            computed_indices.append(tasks.index(task))
            return compute_task(task)

        return reduce_tasks(compute_and_record, merge_result, tasks, *arguments, **keywords)

    scheduler.reduce_tasks = reduce_and_record
    return calls


def run_worker(address, process_id, study_path):
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(address, PROCESS_COUNT, int(process_id), coordinator_bind_address=address)
    assert jax.device_count() == PROCESS_COUNT * DEVICES_PER_PROCESS
    calls = record_computed_tasks()
    table = compare_models(study_path)
    output = {"table": table, "power": estimate_power(study_path), "calls": calls}
    Path(f"{study_path}.{process_id}").write_bytes(pickle.dumps(output))


def find_free_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.slow
def test_two_processes_divide_tasks_and_agree_with_one_process(tmp_path):
    study_path = nb.write_template(tmp_path)
    address = find_free_address()
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(DEVICES_PER_PROCESS)}
    processes = [
        subprocess.Popen([sys.executable, __file__, address, str(process_id), study_path], env=environment)
        for process_id in range(PROCESS_COUNT)
    ]
    try:
        expected_table = compare_models(study_path)
        expected_power = estimate_power(study_path)
        assert [process.wait(TIMEOUT_SECONDS) for process in processes] == [0] * PROCESS_COUNT
    finally:
        for process in processes:
            process.kill()
    outputs = [pickle.loads(Path(f"{study_path}.{process_id}").read_bytes()) for process_id in range(PROCESS_COUNT)]

    for output in outputs:
        pd.testing.assert_frame_equal(output["table"], expected_table, rtol=1e-6, atol=1e-9)
        pd.testing.assert_frame_equal(output["power"], expected_power, rtol=1e-6, atol=1e-9)

    first_calls, second_calls = (output["calls"] for output in outputs)
    assert any(task_count > PROCESS_COUNT for task_count, _ in first_calls), "The comparison was not split into tasks."
    assert first_calls[-1][0] > PROCESS_COUNT, "The replicates were not split into tasks."
    for (task_count, first_indices), (_, second_indices) in zip(first_calls, second_calls, strict=True):
        # With an odd task_count, both processes compute the last task, since both must take part in the last gather.
        assert len(first_indices) == len(second_indices) == math.ceil(task_count / PROCESS_COUNT)
        assert {*first_indices, *second_indices} == set(range(task_count))


if __name__ == "__main__":
    run_worker(*sys.argv[1:])
