"""Minimal saved results, for tests of the output directory."""

from pathlib import Path

from jaxnbda.report import staging
from jaxnbda.report.output_directory import claim_output_directory
from jaxnbda.report.run import Run


def save_files(directory, command, *names, text="old", settings=None):
    """Save a result of `command` whose files have these names and all contain `text`."""
    run = Run(
        command=command,
        settings=settings or {},
        seed=0,
        inputs={},
        description="",
        version="",
        device="",
        jax_version="",
    )
    with claim_output_directory(Path(directory), command), staging.stage_result(Path(directory), run) as new_directory:
        for name in names:
            (new_directory / name).write_text(text)


def read_tree(directory="."):
    """Return the content of every file under `directory`, by relative path."""
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
