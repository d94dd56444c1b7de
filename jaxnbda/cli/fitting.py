"""The commands that fit the observed events: fit, compare and uncertainty."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import jaxnbda as nb
from jaxnbda.cli import options, output
from jaxnbda.cli.model_options import add_model_options, parse_setting_options, parse_term_options
from jaxnbda.cli.options import create_option
from jaxnbda.cli.parsing import (
    parse_assignments,
    parse_names,
    parse_numbers,
    parse_optional_names,
    parse_prior,
)
from jaxnbda.errors import InputError

LimitsOption = Annotated[bool, Option(help="Compute confidence intervals (profile likelihood).")]
SolverOption = Annotated[
    str, create_option("newton|lbfgs|lbfgsb", "The default is newton. The others serve as a cross-check.")
]
StartsOption = Annotated[
    int | None, create_option("number", "Random starts in the search for the maximum. More are safer but slower.")
]


@add_model_options(parse_term_options, parse_setting_options)
def run_fit(
    study: options.StudyFile,
    limits: LimitsOption = True,
    ratio: Annotated[
        list[str] | None, create_option("a,b", "Estimate the s of network a over that of b, or a ratio of rate ratios.")
    ] = None,
    difference: Annotated[
        list[str] | None,
        create_option("a,b", "Estimate the s of network a minus that of b, or two coefficients' difference."),
    ] = None,
    against: Annotated[
        list[str] | None,
        create_option(
            "keys", """Test against a smaller model, given the keys that differ: 'networks=["a"]'. Repeatable."""
        ),
    ] = None,
    solver: SolverOption = "newton",
    starts: StartsOption = None,
    replicates: Annotated[
        int | None,
        create_option("number", "Diffusions for the simulated p-value: by default up to 2,000. With 0 there is none."),
    ] = None,
    seed: options.Seed = 0,
    progress: options.Progress = True,
    out: options.Out = None,
    **model_settings: Any,
) -> None:
    """Fit one model, and test it against asocial learning.

    It estimates s and %ST, the percentage of events that were social, each with a 95% confidence interval. The
    model is that of the study's [model], whose keys the options marked so override.
    """
    output.run_analysis(
        nb.fit,
        study,
        out,
        limits=limits,
        ratio=_parse_pairs("--ratio", ratio),
        difference=_parse_pairs("--difference", difference),
        against=tuple(_parse_model("--against", argument) for argument in against or ()),
        **_build_solver_keywords(solver, starts),
        replicates=replicates,
        seed=seed,
        progress=progress,
        **model_settings,
    )


@add_model_options(parse_setting_options)
def run_compare(
    study: options.StudyFile,
    networks: Annotated[
        list[str] | None, create_option("name,name", "The networks of one hypothesis. Repeat it for each hypothesis.")
    ] = None,
    covariates: Annotated[str | None, create_option("name,name", "Every subset of them is tried.")] = None,
    forms: Annotated[
        str | None, create_option("name,name", "Any of additive, multiplicative and unconstrained.")
    ] = None,
    baselines: Annotated[str | None, create_option("name,name", "Any of constant, weibull and gamma.")] = None,
    transmissions: Annotated[
        str | None, create_option("name,name", "Any of simple, proportional, frequency, sigmoid and threshold.")
    ] = None,
    models: Annotated[
        list[str] | None,
        create_option(
            "keys", """In place of those, one model: 'networks=["a"], asocial=["sex"]'. Repeat it for each."""
        ),
    ] = None,
    limits: LimitsOption = True,
    solver: SolverOption = "newton",
    starts: StartsOption = None,
    progress: options.Progress = True,
    out: options.Out = None,
    **model_settings: Any,
) -> None:
    """Compare many models by AICc, and average them.

    The set is that of the study's [compare], whose keys the options override. The asocial models are always added.
    If a run with --out is interrupted, the same command resumes it.
    """
    output.run_analysis(
        nb.compare,
        study,
        out,
        networks=[parse_names(hypothesis) for hypothesis in networks] if networks else None,
        covariates=parse_optional_names(covariates),
        forms=parse_optional_names(forms),
        baselines=parse_optional_names(baselines),
        transmissions=parse_optional_names(transmissions),
        models=[_parse_model("--models", argument) for argument in models] if models else None,
        limits=limits,
        **_build_solver_keywords(solver, starts),
        progress=progress,
        **model_settings,
    )


@add_model_options(parse_term_options, parse_setting_options)
def run_uncertainty(
    study: options.StudyFile,
    draws: Annotated[int, Option(help="Networks to draw from the study's sightings.")] = 1_000,
    own_draws: Annotated[
        list[str] | None,
        create_option(
            "network=path", "Your own draws instead: a directory with a table for each, or a .npy file of them all."
        ),
    ] = None,
    cutoffs: Annotated[
        str | None,
        create_option("numbers", "By default the study's own, and those that leave out 0, 25% and 50% of animals."),
    ] = None,
    rule: Annotated[
        str | None, create_option("drop|keep", "With keep, learners always stay. By default, the study's.")
    ] = None,
    noise: options.Noise = "beta",
    prior: Annotated[
        str | None,
        create_option("a,b|estimate", "The Beta prior on an edge weight. By default, the study's or an estimate."),
    ] = None,
    seed: options.Seed = 0,
    progress: options.Progress = True,
    out: options.Out = None,
    **model_settings: Any,
) -> None:
    """See whether a fit depends on the sampling of the network.

    It refits the observed events over many draws of the network, at several cut-offs. It corrects no bias.
    """

    draw_paths = parse_assignments("--own-draws", own_draws) or {}
    network_draws = {name: _expand_directory(Path(path)) for name, path in draw_paths.items()}
    cutoff_values = parse_numbers("--cutoffs", cutoffs)
    edge_prior = parse_prior(prior)
    # The keyword `networks` of nb.uncertainty takes the draws, so --networks is passed in the study's [model].
    source = nb.read_study(study)
    output.run_analysis(
        nb.uncertainty,
        source.with_model(source.model(**model_settings).to_settings()),
        out,
        draws=draws,
        networks=network_draws or None,
        cutoffs=cutoff_values,
        rule=rule,
        noise=noise,
        prior=edge_prior,
        seed=seed,
        progress=progress,
    )


def _build_solver_keywords(solver: str, starts: int | None) -> dict[str, Any]:
    # The default of `starts` is defined in the engine, which --help must not import.
    if starts is None:
        return {"solver": solver}
    return {"solver": solver, "starts": starts}


def _parse_pairs(option: str, arguments: list[str] | None) -> tuple[list[str], ...]:
    pairs = []
    for argument in arguments or ():
        pair = parse_names(argument)
        if len(pair) != 2:
            raise InputError(
                f"{option} takes two networks or coefficients, as in {option} grooming,proximity, not {argument!r}."
            )
        pairs.append(pair)
    return tuple(pairs)


def _parse_model(option: str, argument: str) -> dict[str, Any]:
    """Parse one value of `option`, which is the content of a TOML inline table."""
    try:
        return tomllib.loads(f"model = {{ {argument} }}")["model"]
    except tomllib.TOMLDecodeError:
        raise InputError(f"""{option} takes keys of [model], as in 'networks=["a"]', not {argument!r}.""") from None


def _expand_directory(path: Path) -> Path | list[Path]:
    """Return the sorted files of a directory, except hidden ones. Return any other path unchanged."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
    return path
