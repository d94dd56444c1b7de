"""The command that weighs and averages part of a saved comparison."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxnbda as nb
from jaxnbda.cli import options, output
from jaxnbda.cli.options import create_option
from jaxnbda.cli.parsing import parse_names, parse_optional_names


def run_subset(
    results: Annotated[Path, Argument(metavar="RESULTS", help="The output directory of jaxnbda compare.")],
    networks: Annotated[
        list[str] | None, create_option("name,name", "The networks of a hypothesis to keep. Repeat it for each.")
    ] = None,
    forms: Annotated[
        str | None, create_option("name,name", "Any of additive, multiplicative and unconstrained.")
    ] = None,
    baselines: Annotated[str | None, create_option("name,name", "Any of constant, weibull and gamma.")] = None,
    transmissions: Annotated[str | None, create_option("name,name", "The transmission rules to keep.")] = None,
    weights: Annotated[str | None, create_option("name,name", "The choices of transmission weights to keep.")] = None,
    asocial: Annotated[bool, Option(help="Keep the asocial models.")] = True,
    out: options.Out = None,
) -> None:
    """Weigh and average part of a saved comparison.

    It reads only the saved tables, and fits no model again.
    """
    result = nb.read_comparison(results).subset(
        networks=[parse_names(hypothesis) for hypothesis in networks] if networks else None,
        forms=parse_optional_names(forms),
        baselines=parse_optional_names(baselines),
        transmissions=parse_optional_names(transmissions),
        weights=parse_optional_names(weights),
        asocial=asocial,
    )
    if out is not None:
        result.save(out)
    output.print_result(result, out)
