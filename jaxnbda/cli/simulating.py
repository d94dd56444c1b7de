"""The commands that simulate diffusions among a study's animals: simulate, bootstrap and power."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

import jaxnbda as nb
from jaxnbda.cli import options, output
from jaxnbda.cli.model_options import add_model_options, parse_setting_options, parse_term_options
from jaxnbda.cli.options import create_option
from jaxnbda.cli.parsing import (
    parse_number,
    parse_numbers,
    parse_numeric_assignments,
)

ParametersOption = Annotated[
    list[str] | None,
    create_option(
        "name=value", "As in s:social=4. Repeat for more. Coefficients default to 0, the scale and shape to 1."
    ),
]
EndTimeOption = Annotated[
    str | None,
    create_option("time|study", "In tada and discrete, run until this time, or until the study's own end_time."),
]


@add_model_options(parse_term_options, parse_setting_options)
def run_simulate(
    study: options.StudyFile,
    parameters: ParametersOption = None,
    replicates: Annotated[int, Option(help="The number of replicates.")] = 1_000,
    learners: Annotated[
        list[str] | None,
        create_option(
            "number|diffusion=number", "A diffusion stops after so many events. By default, as in the study."
        ),
    ] = None,
    end_time: EndTimeOption = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    **model_settings: Any,
) -> None:
    """Simulate diffusions from a model.

    They spread among the study's animals, with its networks, covariates, presence and demonstrators.
    """
    output.run_analysis(
        nb.simulate,
        study,
        out,
        parameters=parse_numeric_assignments("--parameters", parameters) or {},
        replicates=replicates,
        learners=_parse_learner_counts(learners),
        end_time=_parse_end_time(end_time),
        seed=seed,
        **model_settings,
    )


@add_model_options(parse_term_options, parse_setting_options)
def run_bootstrap(
    study: options.StudyFile,
    replicates: Annotated[int, Option(help="Diffusions simulated from each of the two models.")] = 1_000,
    coverage: Annotated[
        bool, Option(help="Also check the confidence intervals and the model, which takes most of the time.")
    ] = True,
    seed: options.Seed = 0,
    progress: options.Progress = True,
    out: options.Out = None,
    **model_settings: Any,
) -> None:
    """Check a fit by simulation.

    It tests the p-value, the confidence intervals and the model. To do so it simulates from the fitted asocial
    model and from the fitted model, and refits every replicate.
    """
    output.run_analysis(
        nb.bootstrap,
        study,
        out,
        replicates=replicates,
        coverage=coverage,
        seed=seed,
        progress=progress,
        **model_settings,
    )


@add_model_options(parse_term_options, parse_setting_options)
def run_power(
    study: options.StudyFile,
    s: Annotated[
        str | None, create_option("numbers", "The values of s to try: 2,4,8, FROM:TO[:STEP] or FROM:TO:logCOUNT.")
    ] = None,
    effect: Annotated[
        str,
        create_option("s|parameter", "The parameter to vary and test. The default, s, is social learning as a whole."),
    ] = "s",
    sizes: Annotated[
        str | None, create_option("numbers", "The effect sizes to try. By default they span low to high power.")
    ] = None,
    learners: Annotated[
        str | None, create_option("numbers", "Numbers of learners to try, in each diffusion. By default, the study's.")
    ] = None,
    parameters: ParametersOption = None,
    end_time: EndTimeOption = None,
    replicates: Annotated[int, Option(help="Diffusions for each size and number of learners.")] = 1_000,
    delta_aicc: options.DeltaAicc = 2,
    seed: options.Seed = 0,
    progress: options.Progress = True,
    out: options.Out = None,
    **model_settings: Any,
) -> None:
    """Plan a study: how often would an effect be detected?

    The study needs animals and networks, but no events.
    """
    output.run_analysis(
        nb.power,
        study,
        out,
        s=parse_numbers("--s", s),
        effect=effect,
        sizes=parse_numbers("--sizes", sizes),
        learners=parse_numbers("--learners", learners),
        parameters=parse_numeric_assignments("--parameters", parameters),
        end_time=_parse_end_time(end_time),
        replicates=replicates,
        delta_aicc=delta_aicc,
        seed=seed,
        progress=progress,
        **model_settings,
    )


def _parse_learner_counts(arguments: list[str] | None) -> float | dict[str, float] | None:
    """Parse --learners, which is one count for every diffusion or else DIFFUSION=COUNT for each."""
    if arguments and len(arguments) == 1 and "=" not in arguments[0]:
        return parse_number("--learners", arguments[0])
    return parse_numeric_assignments("--learners", arguments)


def _parse_end_time(argument: str | None) -> float | str | None:
    if argument is None or argument == "study":
        return argument
    return parse_number("--end-time", argument)
