"""The command that makes Bayesian fits."""

from __future__ import annotations

import warnings
from typing import Annotated, Any

from typer import Option

import jaxnbda as nb
from jaxnbda.cli import options, output
from jaxnbda.cli.model_options import add_model_options, parse_setting_options, parse_term_options
from jaxnbda.cli.options import create_option
from jaxnbda.cli.parsing import parse_assignments, parse_optional_names
from jaxnbda.errors import ConvergenceWarning, InputError


def parse_varying_options(
    random_asocial: Annotated[
        str | None, create_option("name,name", "[model] Groupings, such as id, by which the asocial rate varies.")
    ] = None,
    random_social: Annotated[
        str | None, create_option("name,name", "[model] Groupings by which the social rate varies.")
    ] = None,
) -> dict[str, Any]:
    """Return the keys of [model] that only a Bayesian fit has."""
    return {
        "random_asocial": parse_optional_names(random_asocial),
        "random_social": parse_optional_names(random_social),
    }


@add_model_options(parse_term_options, parse_setting_options, parse_varying_options)
def run_sample(
    study: options.StudyFile,
    priors: Annotated[
        list[str] | None,
        create_option("name=prior", "[priors] As in --priors 's:*=lognormal(0, 2)'. Repeat it for more."),
    ] = None,
    chains: Annotated[int, Option(help="The number of chains.")] = 4,
    warmup: Annotated[int, Option(help="The iterations in which each chain adapts, and which are discarded.")] = 500,
    draws: Annotated[int, Option(help="The iterations that each chain keeps.")] = 2_000,
    prior_only: Annotated[
        bool, Option("--prior-only", help="Sample the priors, for a prior predictive check.")
    ] = False,
    compare: Annotated[bool, Option("--compare", help="Sample and rank the models of [compare].")] = False,
    criterion: Annotated[
        str | None, create_option("marginal|loo|lfo", "The ranking of --compare. The default is marginal.")
    ] = None,
    seed: options.Seed = 0,
    progress: options.Progress = True,
    out: options.Out = None,
    **model_settings: Any,
) -> None:
    """Make a Bayesian fit of one model, or compare several.

    The model is that of the study's [model], under its [priors]. The exit status is 1 if chains do not converge.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        output.run_analysis(
            nb.sample,
            study,
            out,
            priors=parse_assignments("--priors", priors),
            chains=chains,
            warmup=warmup,
            draws=draws,
            prior_only=prior_only,
            compare=compare,
            criterion=criterion,
            seed=seed,
            progress=progress,
            **model_settings,
        )
    for item in caught:
        if item.category is ConvergenceWarning:
            raise InputError(str(item.message))
        warnings.showwarning(item.message, item.category, item.filename, item.lineno)
