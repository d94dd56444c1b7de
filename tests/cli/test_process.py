"""Behaviour that needs a separate process: imports, standard error, clusters and signals."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import jaxnbda as nb
from tests.support.docs_pages import PAGES, find_command_lines

# These are the shapes of the sweep in test_commands.py, so all of them share compiled programs.
SWEEP = "sweep sightings.csv --learners 20 --s 8 --cutoffs 1,2,4,8 --no-progress"
# The manual's examples of a cluster: under SLURM, and with a coordinator.
SLURM_LINE, COORDINATOR_LINE = (
    line.removeprefix("jaxnbda ") for page in PAGES for line in find_command_lines(page) if "--distributed" in line
)
SLURM_PORTS = range(61_000, 65_000)
TIMEOUT_SECONDS = 300
# The command line, with a marker on standard output whenever a batch of replicates is finished.
REPORT_BATCHES_SCRIPT = """
from jaxnbda import cli, runtime
runtime.ProgressBar.update = lambda self, count: print("batch finished", flush=True)
cli.main()
"""

requires_sigint = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")


@pytest.fixture
def environment(tmp_path):
    """The variables of a child process: the session's compilation cache, and no cluster or proxy settings."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if name == "JAX_COMPILATION_CACHE_DIR" or not (name.startswith(("SLURM_", "JAX_")) or "proxy" in name.lower())
    }
    return variables | {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(Path(nb.__file__).parents[1]),
    }


@pytest.fixture
def start_process(tmp_path, environment):
    """Return a function that starts a command line in a directory with the example study."""
    nb.write_template(tmp_path)
    processes = []

    def start_process(line, python_arguments=("-m", "jaxnbda")):
        process = subprocess.Popen(
            [sys.executable, *python_arguments, *line.split()],
            cwd=tmp_path,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


def wait_for_exit(process):
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def find_free_port(candidates):
    """Return the first of `candidates` that can be bound on the loopback interface. Port 0 selects any."""
    for port in candidates:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return probe.getsockname()[1]
    raise AssertionError(f"No port in {candidates} is free.")


def run_coordinator_line(start_process):
    """Run the manual's line in two processes, with a coordinator on the loopback interface."""
    line, count = re.subn(r"(?<=--coordinator )\S+", f"127.0.0.1:{find_free_port([0])}", COORDINATOR_LINE)
    assert count == 1
    processes = [start_process(line.replace("--process-id 0", f"--process-id {index}")) for index in range(2)]
    return [wait_for_exit(process) for process in processes]


def run_slurm_tasks(start_process, environment, lines):
    """Run each command line with the variables that srun sets for a task, with the loopback interface as the node."""
    job_id = find_free_port(SLURM_PORTS) - SLURM_PORTS.start
    environment.update(SLURM_STEP_NODELIST="127.0.0.1", SLURM_JOB_ID=str(job_id), SLURM_NTASKS=str(len(lines)))
    processes = []
    for index, line in enumerate(lines):
        environment.update(SLURM_PROCID=str(index), SLURM_LOCALID="0")
        processes.append(start_process(line))
    return [wait_for_exit(process) for process in processes]


@pytest.mark.parametrize(
    ("line", "expected_text"), [("--help", "sweep"), ("sweep --help", "--calibrate"), ("--version", nb.__version__)]
)
def test_help_imports_no_slow_library(start_process, line, expected_text):
    result = wait_for_exit(start_process(line, ["-X", "importtime", "-m", "jaxnbda"]))
    modules = {row.split("|")[-1].strip() for row in result.stderr.splitlines()}
    assert result.returncode == 0
    assert expected_text in result.stdout
    assert "typer" in modules
    assert not modules & {"jax", "numpy", "pandas", "matplotlib"}


def test_input_error_is_only_text_on_standard_error(start_process, tmp_path):
    result = wait_for_exit(start_process("sweep sightings.csv --learners 61 --s 8 --out results"))
    with pytest.raises(nb.InputError, match="learners=61 exceeds") as caught:
        nb.sweep(tmp_path / "sightings.csv", learners=61, s=8)
    assert (result.returncode, result.stderr) == (1, f"Error: {caught.value}\n")


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is a convention of Linux")
def test_command_fills_default_cache(start_process, environment, tmp_path):
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    result = wait_for_exit(start_process("simulate study.toml --parameters s:association=4 --replicates 1"))
    assert (result.returncode, result.stderr) == (0, "")
    assert any((tmp_path / "cache" / "jaxnbda").iterdir())


@pytest.mark.slow
def test_cached_run_and_cluster_write_same_table(start_process, environment, run_line, tmp_path):
    line = f"{SWEEP} --replicates 200"
    assert run_line(f"{line} --out expected").status == 0
    expected = (tmp_path / "expected/summary.csv").read_text()

    cached = wait_for_exit(start_process(f"{line} --out cached"))
    assert (cached.returncode, cached.stderr) == (0, "")
    assert (tmp_path / "cached/summary.csv").read_text() == expected

    # The last value of a repeated option applies, so these replace the manual's sizes.
    line = SLURM_LINE + line.removeprefix("sweep sightings.csv")
    leader, follower = run_slurm_tasks(start_process, environment, [f"{line} --out leader", f"{line} --out follower"])
    assert (leader.returncode, follower.returncode) == (0, 0), leader.stderr + follower.stderr
    assert "How many sightings" in leader.stdout
    assert "sightings" not in follower.stdout
    assert not (tmp_path / "follower").exists()
    assert (tmp_path / "leader/summary.csv").read_text() == expected


@pytest.mark.slow
def test_cluster_with_coordinator_writes_same_models(start_process, run_line, tmp_path):
    assert run_line("compare study.toml --out expected").status == 0
    leader, follower = run_coordinator_line(start_process)
    assert (leader.returncode, follower.returncode) == (0, 0), leader.stderr + follower.stderr
    assert (tmp_path / "results/models.csv").read_text() == (tmp_path / "expected/models.csv").read_text()


def test_cluster_exits_if_leader_rejects_output_directory(start_process, tmp_path):
    user_file = tmp_path / "results" / "models.csv"
    user_file.parent.mkdir()
    user_file.write_text("field notes")
    leader, follower = run_coordinator_line(start_process)
    assert (leader.returncode, follower.returncode) == (1, 1)
    assert f"could overwrite {Path('results', 'models.csv')}" in leader.stderr
    assert "Process 0 cannot use the output directory" in follower.stderr
    assert user_file.read_text() == "field notes"


@requires_sigint
def test_csv_writer_import_leaves_waits_interruptible():
    script = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
import jaxnbda.report.csv_writer
threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
threading.Event().wait()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert "KeyboardInterrupt" in result.stderr


@requires_sigint
def test_ctrl_c_stops_running_sweep(start_process):
    # A background job ignores SIGINT, and the child would inherit that disposition.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start_process(f"{SWEEP} --replicates 1000000000", ["-c", REPORT_BATCHES_SCRIPT])
    signal.signal(signal.SIGINT, previous_handler)

    assert "batch finished\n" in iter(process.stdout.readline, "")
    process.send_signal(signal.SIGINT)
    result = wait_for_exit(process)
    assert (result.returncode, result.stderr.strip()) == (130, "Interrupted.")
