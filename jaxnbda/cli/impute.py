"""The command that fits a model whose covariates have missing values."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

import jaxnbda as nb
from jaxnbda.cli import options, output
from jaxnbda.cli.fitting import LimitsOption, StartsOption
from jaxnbda.cli.model_options import add_model_options, parse_setting_options, parse_term_options
from jaxnbda.cli.options import create_option
from jaxnbda.cli.parsing import parse_names


@add_model_options(parse_term_options, parse_setting_options)
def run_impute(
    study: options.StudyFile,
    imputations: Annotated[int, Option(help="The number of completed tables.")] = 40,
    auxiliary: Annotated[
        str, create_option("name,name", "Columns outside the model that help to predict the missing values.")
    ] = "",
    limits: LimitsOption = True,
    starts: StartsOption = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    **model_settings: Any,
) -> None:
    """Fit a model whose covariates have missing values.

    It imputes them many times, fits each completed table, and pools the fits.
    """
    if starts is not None:
        model_settings["starts"] = starts
    output.run_analysis(
        nb.impute,
        study,
        out,
        imputations=imputations,
        auxiliary=tuple(parse_names(auxiliary)),
        limits=limits,
        seed=seed,
        **model_settings,
    )
