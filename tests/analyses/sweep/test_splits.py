"""However the work is split, stopped or repeated, the tables are the same to the last bit."""

import os
import socket
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda import runtime
from jaxnbda.analyses.sweep.runner import SweepRunner
from jaxnbda.report.output_directory import CHECKPOINT_DIRECTORY
from jaxnbda.runtime import batches, scheduler
from tests.support import sweep_reference as reference

PREAMBLE = """
import os, pathlib, pickle, sys, jax
settings = dict(jax.config.values)
from tests.support import sweep_reference as reference
from jaxnbda.analyses.sweep.runner import SweepRunner
from jaxnbda.runtime import batches, checkpoint
"""


def start_process(code, *arguments, **environment):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[3], env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    )


def wait_for_exit_codes(*processes):
    try:
        return [process.wait(300) for process in processes]
    finally:
        for process in processes:
            process.kill()


def assert_same(first, second):
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.parametrize(("batch_size", "threads"), [(1, 1), (130, 3), (10**6, 8)])
def test_tables_are_independent_of_batches_and_threads(monkeypatch, batch_size, threads):
    baseline = reference.run_sweep(raw=True, calibrate=True)
    for module in (batches, scheduler):
        monkeypatch.setattr(module, "get_thread_count", lambda: threads)
    other = reference.run_sweep(raw=True, calibrate=True, batch_size=batch_size)
    assert_same(baseline.summary, other.summary)
    assert_same(baseline.raw, other.raw)


@pytest.mark.slow
def test_large_table_is_independent_of_batches():
    sightings = nb.Sightings(nb.example_sightings(600, 2_000))
    short, long = (
        nb.sweep(sightings, learners=20, s=0, raw=True, **size)
        for size in ({"replicates": 11, "batch_size": 1}, {"replicates": 100})
    )
    assert_same(short.raw, long.raw[: len(short.raw)])


def test_seeds_and_values_of_s_need_no_compilation():
    first = reference.run_sweep().summary
    before = runtime.CompiledKernel.compilation_count
    assert not reference.run_sweep(seed=1).summary.equals(first)
    many = reference.run_sweep(s=range(30)).summary
    assert_same(many[many["s"].isin([0, 8])].reset_index(drop=True), first)
    reference.run_sweep(s=None, calibrate=True, replicates=70, delta_aicc=1, batch_size=9)
    assert runtime.CompiledKernel.compilation_count == before


def test_memory_does_not_grow_with_replicates():
    def measure_peak_memory(replicates):
        tracemalloc.start()
        reference.run_sweep(s=0, replicates=replicates, batch_size=256)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    reference.run_sweep()
    # One float for each fit would add 4 MB.
    assert measure_peak_memory(100_000) < measure_peak_memory(20_000) + 2**20


@pytest.mark.slow
def test_several_devices_give_same_tables_and_keep_jax_settings(tmp_path):
    code = """
        result = reference.run_sweep(raw=True)
        assert jax.device_count() == 3 and settings.items() <= jax.config.values.items()
        assert jax.numpy.zeros(1).dtype == "float32"
        with open(sys.argv[1], "wb") as file:
            pickle.dump((result.summary, result.raw), file)
    """
    assert wait_for_exit_codes(start_process(code, tmp_path / "tables", JAX_NUM_CPU_DEVICES="3")) == [0]
    baseline = reference.run_sweep(raw=True)
    for table, expected in zip(pd.read_pickle(tmp_path / "tables"), (baseline.summary, baseline.raw), strict=True):
        assert_same(table, expected)


@pytest.mark.slow
def test_two_processes_with_different_core_counts_give_same_tables(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    code = """
        address, rank, out = sys.argv[1], int(sys.argv[2]), sys.argv[3]
        jax.config.update("jax_cpu_collectives_implementation", "gloo")
        jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
        batches.get_thread_count = lambda: 1 + 3 * rank
        design = reference.build_design(reference.get_sightings())
        runner = SweepRunner(design, 550, checkpoint_directory=pathlib.Path(out))
        runner.compute_summary([0, 2, 8], 550, label="").to_pickle(f"{out}/{rank}")
    """
    assert wait_for_exit_codes(*(start_process(code, address, rank, tmp_path) for rank in (0, 1))) == [0, 0]
    for rank in "01":
        assert_same(pd.read_pickle(tmp_path / rank), reference.run_sweep(s=[2, 8], replicates=550).summary)


def test_checkpoint_resumes_only_the_interrupted_run(tmp_path, monkeypatch):
    code = """
        checkpoint.MIN_SAVE_INTERVAL = checkpoint.SAVE_COST_RATIO = 0
        save_if_due = checkpoint.Checkpoint.save_if_due
        checkpoint.Checkpoint.save_if_due = lambda self, state, count, is_final: (
            os._exit(9) if count > 11 else save_if_due(self, state, count, is_final=is_final)
        )
        reference.run_sweep(batch_size=64, out=sys.argv[1])
    """
    assert wait_for_exit_codes(start_process(code, tmp_path)) == [9]
    restored = []
    restore = runtime.Checkpoint.restore_state
    monkeypatch.setattr(
        runtime.Checkpoint, "restore_state", lambda *arguments: restored.append(restore(*arguments)) or restored[-1]
    )

    table = nb.example_sightings(30, 150)
    table.iloc[0, 0] ^= 1
    overrides = [
        {"seed": 1},
        {"delta_aicc": 3},
        {"noise": "resample"},
        {"noise": "beta"},
        {"prior": (1, 2)},
        {"cutoffs": (1, 5, 20)},
    ]
    designs = [
        reference.build_design(nb.Sightings(table)),
        *(reference.build_design(reference.get_sightings(), **item) for item in overrides),
    ]
    same = reference.build_design(reference.get_sightings())
    for design, s, replicates in [*((design, 8, 500) for design in designs), (same, 9, 500), (same, 8, 499)]:
        runner = SweepRunner(design, replicates, batch_size=64, checkpoint_directory=tmp_path / CHECKPOINT_DIRECTORY)
        runner.compute_summary([0, s], replicates, label="")
    assert restored == [0] * 9

    assert_same(reference.run_sweep(batch_size=64, out=tmp_path).summary, reference.run_sweep().summary)
    assert restored[9:] == [11, 0]
    assert (tmp_path / "summary.csv").exists()
    assert not (tmp_path / CHECKPOINT_DIRECTORY).exists()
