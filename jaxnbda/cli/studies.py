"""The commands that write or check a study: init, convert and check."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Annotated

from typer import Argument, Option

import jaxnbda as nb
from jaxnbda.cli import options, output
from jaxnbda.cli.options import create_option
from jaxnbda.cli.parsing import parse_optional_names
from jaxnbda.errors import InputError
from jaxnbda.report.formatting import FURTHER_ANALYSES_HINT
from jaxnbda.report.terminal import wrap_text


def run_init(directory: Annotated[Path, Argument(metavar="DIRECTORY", help="Where to write it.")] = Path()) -> None:
    """Write a commented example study that runs as it is.

    Its tables are invented. Nothing is overwritten.
    """
    study_path = nb.write_template(directory)
    print(f"Wrote {study_path} and its tables, which are invented: replace them with your own.")
    _print_next_commands(study_path, ["check", "sweep", "fit", "compare"])
    print(wrap_text(f"\n{FURTHER_ANALYSES_HINT}"))


def run_convert(
    out: Annotated[Path, Option(metavar="<directory>", help="Where to write study.toml and its tables.")],
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILES", help="NBDA: .rds or .RData files of data objects or fits. FILE#name picks one."),
    ] = None,
    network_names: Annotated[
        str | None, create_option("name,name", "NBDA: names for the networks, in their order.")
    ] = None,
    event_data: Annotated[Path | None, create_option("file", "STbayes: the events.")] = None,
    networks: Annotated[Path | None, create_option("file", "STbayes: the edge list.")] = None,
    directed: Annotated[bool, Option("--directed", help="STbayes: the networks are directed.")] = False,
    ilv_c: Annotated[Path | None, create_option("file", "STbayes: constant covariates.")] = None,
    ilv_tv: Annotated[Path | None, create_option("file", "STbayes: covariates that change.")] = None,
    t_weights: Annotated[Path | None, create_option("file", "STbayes: transmission weights.")] = None,
    high_res: Annotated[
        bool, Option("--high-res", help="STbayes: networks and weights have rows for each unit of time.")
    ] = False,
    asocial: Annotated[str | None, create_option("name,name", "STbayes: the covariates of ILVi.")] = None,
    social: Annotated[str | None, create_option("name,name", "STbayes: the covariates of ILVs.")] = None,
    multiplicative: Annotated[str | None, create_option("name,name", "STbayes: the covariates of ILVm.")] = None,
) -> None:
    """Turn data for R's NBDA or STbayes into a study.

    Give either FILES, or --event-data and --networks. Nothing is overwritten.
    """
    from jaxnbda.analyses.sources import require_events

    has_nbda_options = any([files, network_names])
    has_stbayes_options = any(
        [event_data, networks, directed, high_res, ilv_c, ilv_tv, t_weights, asocial, social, multiplicative]
    )
    # The summary of an InputError advises `check`, which cannot read these files, so every problem is printed.
    with output.report_all_problems():
        if files and not has_stbayes_options:
            study = nb.from_nbda(files, networks=parse_optional_names(network_names or None))
        elif event_data and networks and not has_nbda_options:
            study = nb.from_stbayes(
                event_data,
                networks,
                network_type="directed" if directed else "undirected",
                high_res=high_res,
                ILV_c=ilv_c,
                ILV_tv=ilv_tv,
                t_weights=t_weights,
                ILVi=parse_optional_names(asocial or None),
                ILVs=parse_optional_names(social or None),
                ILVm=parse_optional_names(multiplicative or None),
            )
        else:
            raise InputError(
                "Give either files of nbdaData objects, or STbayes's --event-data and --networks, "
                "and only the options that --help marks for that package."
            )
    print(wrap_text(study.describe()))
    study_path = nb.write_study(study, out)
    print(f"\nWrote {study_path} and its tables.")
    with output.report_all_problems(f"The study cannot be fitted yet. Correct {study_path} or its tables."):
        require_events(nb.read_study(study_path)).model()
    _print_next_commands(study_path, ["check", "fit"])


def run_check(
    source: options.Source = None,
    id: options.Id = None,
    group: options.Group = None,
    period: options.Period = None,
    id_separator: options.IdSeparator = None,
    exclude: options.Exclude = None,
    transpose: options.Transpose = False,
    together: options.Together = None,
    apart: options.Apart = None,
    out: options.Out = None,
) -> None:
    """List every problem in sightings or a study.

    It says what was read and, with --out, draws the sighting counts and the network.
    """
    from jaxnbda.analyses.check.api import check

    with output.report_all_problems():
        data = options.read_source(
            source,
            together,
            apart,
            exclude,
            id=id,
            group=group,
            period=period,
            id_separator=id_separator,
            transpose=transpose,
        )
        output.print_result(check(data, out=out), out)


def _print_next_commands(study_path: Path, commands: Iterable[str]) -> None:
    print("Next, try:\n")
    for command in commands:
        output_directory = study_path.parent / "results" / command
        print("    jaxnbda", command, quote_path(study_path), "--out", quote_path(output_directory))


def quote_path(path: PurePath) -> str:
    """Return a path as one argument for a POSIX shell, cmd.exe or PowerShell. cmd.exe knows only double quotes."""
    text = path.as_posix()
    if re.fullmatch(r"[\w./:-]+", text):
        return text
    is_expanded_in_double_quotes = os.name == "posix" and re.search(r'["$`\\!]', text)
    return shlex.quote(text) if is_expanded_in_double_quotes else f'"{text}"'
