"""Terminal output: results on standard output, and errors on standard error."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from jaxnbda import report
from jaxnbda.errors import InputError

if TYPE_CHECKING:
    from jaxnbda.analyses.result import Result
    from jaxnbda.study.study import Study

# JAX records this event immediately before XLA compiles a program.
_LOWERING_EVENT = "/jax/core/compile/jaxpr_to_mlir_module_duration"


def run_analysis(
    analysis: Callable[..., Result], source: Study | Path, output_directory: Path | None, /, **keywords: Any
) -> None:
    """Read a study, and print the result of `analysis(study, **keywords)`."""
    from jaxnbda.analyses.sources import as_study

    study = as_study(source)
    preload_renderers(output_directory)
    print_result(analysis(study, out=output_directory, **keywords), output_directory)


def print_result(result: Result, output_directory: Path | None) -> None:
    """Print the findings of `result`, then its input, and the directory in which it was saved, if any."""
    # Every process formats the report, which may start computations that the whole cluster shares.
    print_message(repr(result))
    if output_directory is not None:
        report_path = output_directory / "report.html"
        print_message(f"\nSaved in {output_directory}. Open {report_path} for the figures and tables.")


def print_message(message: str) -> None:
    """Print to standard output, in the leader process only."""
    from jaxnbda.runtime import is_leader

    if is_leader():
        print(message, flush=True)


def print_error(message: str) -> None:
    """Print `message` as one line on standard error."""
    print("Error:", " ".join(message.splitlines()), file=sys.stderr)


@contextmanager
def report_all_problems(*final_messages: str) -> Iterator[None]:
    """Print every problem of an InputError instead of its summary, then `final_messages`, and exit with status 1."""
    try:
        yield
    except InputError as error:
        for message in (*error.problems, *final_messages):
            print_error(message)
        raise Exit(1) from None


def preload_renderers(output_directory: Path | None) -> None:
    """If a report will be saved, import its libraries on a thread that starts with the first compilation.

    XLA releases the GIL. A thread that started earlier would contend for it with tracing, and delay compilation.
    """
    if output_directory is None:
        return
    from jax import monitoring

    once_lock = threading.Lock()

    def handle_event(event: str, duration_secs: float, **details: Any) -> None:
        if event == _LOWERING_EVENT and once_lock.acquire(blocking=False):
            threading.Thread(target=report.preload_renderers, name="preload").start()

    monitoring.register_event_duration_secs_listener(handle_event)
