"""Fixtures that run the command line in the test's own process."""

import shlex
from typing import NamedTuple

import pytest

from jaxnbda.cli import run_command


class CommandResult(NamedTuple):
    status: int
    output: str  # with each run of whitespace collapsed, since reports are wrapped
    errors: list[str]  # the lines of standard error


@pytest.fixture
def run_line(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run_line(line):
        status = run_command(shlex.split(line))
        captured = capsys.readouterr()
        return CommandResult(status=status, output=" ".join(captured.out.split()), errors=captured.err.splitlines())

    return run_line
