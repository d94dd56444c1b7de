"""Running each measurement in a new process, so that its caches start empty and its peak memory is its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import SCRIPTS_DIRECTORY

MAX_ERROR_LENGTH = 2000


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str

    @property
    def last_line(self) -> str:
        return self.output.splitlines()[-1]


def run_process(*command: Any, core_count: int | None = None, cache_directory: Path | None = None) -> Measurement:
    """Run a command. Without `cache_directory`, the compilation and font caches start empty."""
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    arguments = list(map(str, command))
    with tempfile.TemporaryDirectory() as empty_directory, tempfile.TemporaryFile("w+") as output_file:
        cache = str(cache_directory or empty_directory)
        python_path = os.pathsep.join([str(SCRIPTS_DIRECTORY), *filter(None, [os.environ.get("PYTHONPATH")])])
        environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMPILATION")}
        environment |= {"XDG_CACHE_HOME": cache, "MPLCONFIGDIR": cache, "PYTHONPATH": python_path}
        start = time.perf_counter()
        process = subprocess.Popen(
            arguments,
            stdout=output_file,
            stderr=subprocess.STDOUT,
            env=environment,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output_file.seek(0)
        output = output_file.read()
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{output[-MAX_ERROR_LENGTH:]}")
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def run_command(*arguments: Any, cache_directory: Path | None = None) -> Measurement:
    """Run a jaxnbda command, with a temporary output directory."""
    with tempfile.TemporaryDirectory() as output_directory:
        command = sys.executable, "-m", "jaxnbda", *arguments, "--out", output_directory
        return run_process(*command, cache_directory=cache_directory)


def run_task(name: str, *arguments: Any, core_count: int | None = None) -> tuple[Any, float]:
    """Call a function of `benchmarks.tasks`, and return its result and the peak memory in megabytes."""
    command = sys.executable, "-m", "benchmarks.tasks", name, json.dumps(arguments, default=str)
    measurement = run_process(*command, core_count=core_count)
    return json.loads(measurement.last_line), measurement.peak_megabytes


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""

    def print_row(cells: Sequence[Any]) -> None:
        print("|", " | ".join(map(_format_cell, cells)), "|", flush=True)

    print(f"\n{title}\n")
    print_row(header)
    print_row(["---"] * len(header))
    for row in rows:
        print_row(row)


def _format_cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
