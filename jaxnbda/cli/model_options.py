"""The options that override a study's [model], shared by the commands that fit or simulate it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer.models import OptionInfo

from jaxnbda.cli.options import create_option
from jaxnbda.cli.parsing import (
    parse_assignments,
    parse_numeric_assignments,
    parse_optional_names,
)

Command = Callable[..., None]
# Its parameters are typer options, and it returns keys of [model].
OptionGroup = Callable[..., dict[str, Any]]


def add_model_options(*groups: OptionGroup) -> Callable[[Command], Command]:
    """Return a decorator that adds the options of `groups` to a command.

    The command receives the settings that each group returns, except those that are None, in `**model_settings`.
    """
    group_parameters = {group: inspect.signature(group, eval_str=True).parameters for group in groups}

    def add_options(command: Command) -> Command:
        @functools.wraps(command)
        def run_with_settings(**arguments: Any) -> None:
            for group, option_names in group_parameters.items():
                settings = group(**{name: arguments.pop(name) for name in option_names})
                arguments |= {key: value for key, value in settings.items() if value is not None}
            command(**arguments)

        # typer reads the options from the signature, so `**model_settings` is replaced by the groups' parameters.
        *parameters, _ = inspect.signature(command, eval_str=True).parameters.values()
        for group in groups:
            parameters += group_parameters[group].values()
        run_with_settings.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return run_with_settings

    return add_options


def _create_model_option(metavar: str, help: str) -> OptionInfo:
    return create_option(metavar, f"[model] {help}")


def parse_term_options(
    networks: Annotated[
        str | None,
        _create_model_option("name,name", "Each has its own s, and 'a|b' share one. --networks= alone is none."),
    ] = None,
    asocial: Annotated[str | None, _create_model_option("name,name", "Covariates of asocial learning only.")] = None,
    social: Annotated[str | None, _create_model_option("name,name", "Covariates of social learning only.")] = None,
    multiplicative: Annotated[str | None, _create_model_option("name,name", "Covariates of all learning.")] = None,
) -> dict[str, Any]:
    """Return the keys of [model] that list its terms."""
    arguments = {"networks": networks, "asocial": asocial, "social": social, "multiplicative": multiplicative}
    return {key: parse_optional_names(argument) for key, argument in arguments.items()}


def parse_setting_options(
    method: Annotated[
        str | None, _create_model_option("oada|tada|discrete", "Fit the order, the times, or whole periods.")
    ] = None,
    baseline: Annotated[
        str | None, _create_model_option("constant|weibull|gamma", "The baseline rate, except in oada.")
    ] = None,
    transmission: Annotated[
        str | None,
        _create_model_option("name", "The transmission rule: simple, proportional, frequency, sigmoid or threshold."),
    ] = None,
    random: Annotated[
        str | None, _create_model_option("name,name", "Random intercepts for id, diffusion or columns of individuals.")
    ] = None,
    fixed: Annotated[
        list[str] | None, _create_model_option("name=value", "Fix a parameter, as in s:social=2. Repeat for more.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        _create_model_option("name=level", "The level that the others are compared with, as in sex=F."),
    ] = None,
    level: Annotated[
        float | None, _create_model_option("probability", "The confidence level. The default is 0.95.")
    ] = None,
    ties: Annotated[
        str | None,
        _create_model_option(
            "simultaneous|unordered", "With unordered, the learners of tied events may have informed each other."
        ),
    ] = None,
    tied_by: Annotated[
        str | None,
        _create_model_option("time|order", "With order, that column decides which events are tied, in tada too."),
    ] = None,
    weights: Annotated[
        str | None,
        _create_model_option(
            "column|none",
            "The transmission weights, or rate(column) of counts. compare takes several, as in none,solves.",
        ),
    ] = None,
) -> dict[str, Any]:
    """Return the keys of [model] that all the models of a comparison share."""
    return {
        "method": method,
        "baseline": baseline,
        "transmission": transmission,
        "random": parse_optional_names(random),
        "level": level,
        "ties": ties,
        "tied_by": tied_by,
        "weights": parse_optional_names(weights) if weights and "," in weights else weights,
        "fixed": parse_numeric_assignments("--fixed", fixed),
        "reference": parse_assignments("--reference", reference),
    }
