"""The command line. Commands import their dependencies lazily, so that --help loads neither JAX nor pandas."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from jaxnbda import report
from jaxnbda.cli import cache, process
from jaxnbda.cli.commands import app
from jaxnbda.cli.output import print_error, print_message
from jaxnbda.errors import InputError
from jaxnbda.io.atomic import parse_directory
from jaxnbda.report.output_directory import SaveError

# typer does not export this class, and its versions keep it in different packages.
UsageError = typer.BadParameter.__mro__[1]
USAGE_ERROR_STATUS = 2


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    cache.enable_cache()
    process.run_and_exit(lambda: run_command(sys.argv[1:]))


def run_command(arguments: Sequence[str]) -> int:
    """Run one command, and report an error that the user can fix as one line on standard error.

    Returns:
        The exit status: 0 on success, 2 if typer cannot parse `arguments`, and 1 for any other reported error.
    """
    try:
        _check_out_option(arguments)
        return app(list(arguments) or ["--help"], prog_name="jaxnbda", standalone_mode=False) or 0
    except SaveError as error:
        print_message(report.format_report(error.result))
        print_error(str(error))
    except InputError as error:
        print_error(str(error))
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
    except Exception as error:
        if isinstance(error, UsageError):
            print_error(f"{error.format_message()} See --help.")  # type: ignore[attr-defined]
            return USAGE_ERROR_STATUS
        # XLA reports an allocation failure as a runtime error, not as MemoryError.
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print_error("There is not enough memory. Try a smaller --batch-size, fewer cut-offs or models, or no --raw.")
    return 1


def _check_out_option(arguments: Sequence[str]) -> None:
    """Check the text of --out before typer converts it to a Path, which turns an empty string into '.'."""
    tokens = [token for argument in arguments for token in argument.split("=", 1)]
    for option, value in itertools.pairwise(tokens):
        if option == "--out":
            parse_directory(option, value)
