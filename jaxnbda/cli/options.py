"""The options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jaxnbda.cli.parsing import (
    parse_names,
)
from jaxnbda.errors import InputError

if TYPE_CHECKING:
    from jaxnbda.data.sightings.sightings import Sightings
    from jaxnbda.study.study import Study


def create_option(metavar: str, help: str) -> Any:
    """Return a typer option whose value --help shows as <metavar>, without its default."""
    # Without the angle brackets, typer would rename an option whose metavar equals its parameter name.
    return Option(metavar=f"<{metavar}>", help=help, show_default=False)


Source = Annotated[
    Path | None,
    Argument(metavar="SIGHTINGS", help="A table of sightings (text, Excel or R), or a study's .toml file."),
]
StudyFile = Annotated[Path, Argument(metavar="STUDY", help="A study's .toml file, or its directory.")]
Id = Annotated[str | None, create_option("column", "Unless the table is a matrix: the column that names the animals.")]
Group = Annotated[
    str | None, create_option("columns", "The column that names the group, or several, such as date,flock.")
]
Period = Annotated[
    str | None,
    create_option("columns", "Count sampling periods, not groups. Name one column or several, such as year,week."),
]
IdSeparator = Annotated[
    str | None,
    create_option("name", "If a cell of --id lists a whole group: space, semicolon, comma or another separator."),
]
Exclude = Annotated[list[str] | None, create_option("id,id", "Animals to leave out.")]
Transpose = Annotated[bool, Option("--transpose", help="The rows of the matrix are animals, and its columns groups.")]
Together = Annotated[
    Path | None,
    create_option("file", "In place of SIGHTINGS: the times each pair was together, with sightings on the diagonal."),
]
Apart = Annotated[Path | None, create_option("file", "With --together: the times each pair was seen apart.")]

Seed = Annotated[int, Option(help="The same seed gives the same tables.")]
BatchSize = Annotated[
    int | None,
    Option(
        help="The most replicates that a device gets at once, though a CPU takes at least one block of up to 64. "
        "It changes no result."
    ),
]
DeltaAicc = Annotated[float, Option(help="The AICc difference by which a model wins.")]
Noise = Annotated[
    str,
    create_option(
        "beta|resample", "Draw each edge weight from its posterior (the default), or observe each pair again."
    ),
]
Out = Annotated[Path | None, create_option("directory", "Write tables, figures and report.html here.")]
Progress = Annotated[bool, Option(help="Show a progress bar on standard error.")]


def read_source(
    path: Path | None, together: Path | None, apart: Path | None, exclude: list[str] | None, **layout: Any
) -> Sightings | Study:
    """Read sightings or a study, from either `path` or both `together` and `apart`.

    Args:
        path: A table of sightings, a study file, or a study's directory.
        together: A matrix of the times that each pair was together, with sightings on the diagonal.
        apart: A matrix of the times that each pair was seen apart.
        exclude: Comma-separated lists of the ids to leave out.
        **layout: The keywords of `Sightings` that describe the table's columns.
    """
    if (path is None) == (together is None) or (together is None) != (apart is None):
        raise InputError("Give either a file of sightings or a study, or else both --together and --apart.")

    from jaxnbda.analyses.sources import as_study, is_study_path
    from jaxnbda.data.sightings.sightings import Sightings

    excluded_ids = [name for argument in exclude or () for name in parse_names(argument)]
    if path is None:
        _reject_options(layout, "--together and --apart")
        return Sightings.from_counts(together, apart, exclude=excluded_ids)
    if is_study_path(path):
        _reject_options(layout | {"exclude": exclude}, "a study, whose own file says how to read its tables")
        return as_study(path)
    return Sightings(path, exclude=excluded_ids, **layout)


def _reject_options(options: dict[str, Any], source_description: str) -> None:
    for name, value in options.items():
        if value:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {source_description}.")
