"""The `out` argument that every analysis accepts."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from jaxnbda import report, runtime
from jaxnbda.analyses.result import Result
from jaxnbda.analyses.sources import as_study
from jaxnbda.errors import InputError
from jaxnbda.io.atomic import parse_directory
from jaxnbda.report.output_directory import CHECKPOINT_DIRECTORY, SaveError, claim_output_directory, delete_checkpoints
from jaxnbda.report.staging import list_replaced_files

Parameters = ParamSpec("Parameters")
ResultType = TypeVar("ResultType", bound=Result)


def save_to_out(
    result_class: type[ResultType], read_source: Callable[[Any], Any] = as_study, command: str = ""
) -> Callable[[Callable[Parameters, ResultType]], Callable[Parameters, ResultType]]:
    """Make a decorator that implements the keyword `out` of an analysis.

    The output directory is checked and locked before the analysis starts, and the result is saved when it returns.

    Args:
        result_class: The class of the result.
        read_source: Converts the first argument to a study, sightings or a result, whose inputs are then protected.
        command: The name of the command, which defaults to that of the analysis.
    """

    def decorate_analysis(analysis: Callable[Parameters, ResultType]) -> Callable[Parameters, ResultType]:
        signature = inspect.signature(analysis)
        source_name = next(iter(signature.parameters))
        command_name = command or analysis.__name__

        @functools.wraps(analysis)
        def run_and_save(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> ResultType:
            if keywords.get("out") is None:
                return analysis(*arguments, **keywords)
            directory = parse_directory("out", keywords["out"])
            call = signature.bind(*arguments, **keywords)
            source = read_source(call.arguments[source_name])
            call.arguments[source_name] = source
            inputs = source.run.inputs if isinstance(source, Result) else source.checksums
            with contextlib.ExitStack() as stack:
                with _share_leader_failure(directory):
                    if runtime.is_leader():
                        stack.enter_context(claim_output_directory(directory, command_name))
                        names = report.list_file_names(
                            result_class.TABLES, result_class.PAPER_TABLES, result_class.FIGURES
                        )
                        list_replaced_files(directory, command_name, names, inputs.values())
                result = analysis(*call.args, **call.kwargs)
                result._evaluate_lazy_fields()
                if runtime.is_leader():
                    _save_result(result, directory)
                    delete_checkpoints(directory)
            return result

        return run_and_save

    return decorate_analysis


def get_checkpoint_directory(out: str | Path | None) -> Path | None:
    """Return the directory for the checkpoints of one of the RESUMABLE_COMMANDS, or None if `out` is None."""
    return None if out is None else parse_directory("out", out) / CHECKPOINT_DIRECTORY


def create_checkpoint(out: str | Path | None, identity: Any) -> runtime.Checkpoint | None:
    """Return the checkpoint in `out` of the run that the tree `identity` determines, or None if `out` is None."""
    directory = get_checkpoint_directory(out)
    return None if directory is None else runtime.Checkpoint(directory, identity)


def _save_result(result: Result, directory: Path) -> None:
    try:
        result._write_files(directory)
    except (InputError, OSError) as cause:
        error = SaveError(f"The result was not saved in {directory}: {cause}")
        error.result = result
        raise error from cause


@contextlib.contextmanager
def _share_leader_failure(directory: Path) -> Iterator[None]:
    """Raise in every process of a cluster if the block raises in the leader, so that none waits for it."""
    has_failed = True
    try:
        yield
        has_failed = False
    finally:
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import broadcast_one_to_all

            has_failed = bool(broadcast_one_to_all(np.int32(has_failed)))
    if has_failed:
        raise InputError(f"Process 0 cannot use the output directory {directory}. Its error message gives the cause.")
