"""The sweep command."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

import jaxnbda as nb
from jaxnbda.cli import options, output
from jaxnbda.cli.options import create_option
from jaxnbda.cli.parsing import (
    parse_numbers,
    parse_prior,
)
from jaxnbda.errors import InputError


def run_sweep(
    source: options.Source = None,
    learners: Annotated[
        str | None,
        create_option(
            "numbers", "How many animals learned. A list or a range compares several. A study gives its own number."
        ),
    ] = None,
    s: Annotated[
        str | None,
        create_option(
            "numbers",
            "Strengths of social transmission: a list 2,4,8, a range FROM:TO[:STEP], or a log grid such as "
            "0.5:64:log8. By default, the s with about 80% power.",
        ),
    ] = None,
    cutoffs: Annotated[
        str | None,
        create_option(
            "numbers", "Minimum numbers of sightings, as a list or a range. By default, they span those that occur."
        ),
    ] = None,
    replicates: Annotated[int, Option(help="Diffusions simulated for each s.")] = 10_000,
    detection: Annotated[
        float | None,
        create_option(
            "probability",
            "If the behaviour is recorded only at sightings: the probability that a sighting of an informed animal "
            "reveals it. By default, every acquisition is recorded when it occurs.",
        ),
    ] = None,
    index: Annotated[
        str | None,
        create_option(
            "shrunk|sri|hwi",
            "The association index: shrunk, simple ratio or half-weight. By default a study's own, or else shrunk. "
            "With --noise beta or resample, sri replaces shrunk as the default.",
        ),
    ] = None,
    delta_aicc: options.DeltaAicc = 2,
    calibrate: Annotated[bool, Option("--calibrate", help="Compare cut-offs and rules at 5% false positives.")] = False,
    prior: Annotated[
        str | None,
        create_option(
            "a,b|estimate", "The Beta prior on an edge weight. By default it is estimated, or 1,1 with --noise beta."
        ),
    ] = None,
    noise: Annotated[
        str,
        create_option(
            "posterior|beta|resample",
            "posterior (the default) spreads each diffusion on a draw of the network, and fits the observed index. "
            "beta is the method of Wild & Hoppitt (2018), which fits the draw. resample fits pairs observed again.",
        ),
    ] = "posterior",
    raw: Annotated[bool, Option("--raw", help="With --out, also write every fit to raw.csv.")] = False,
    id: options.Id = None,
    group: options.Group = None,
    period: options.Period = None,
    id_separator: options.IdSeparator = None,
    exclude: options.Exclude = None,
    transpose: options.Transpose = False,
    together: options.Together = None,
    apart: options.Apart = None,
    diffusion: Annotated[
        str | None, create_option("name", "Which diffusion of a study, if several have sightings.")
    ] = None,
    network: Annotated[
        str | None, create_option("name", "Which network of a study, if several come from sightings.")
    ] = None,
    seed: options.Seed = 0,
    batch_size: options.BatchSize = None,
    progress: options.Progress = True,
    out: options.Out = None,
) -> None:
    """Find how many sightings an animal should need.

    It simulates diffusions on networks that agree with your sightings, and finds the power, false-positive rate
    and coverage of NBDA at each cut-off. If a run with --out is interrupted, the same command resumes it.
    """
    if raw and out is None:
        raise InputError("--raw needs --out, the directory for raw.csv.")
    parsed_options: dict[str, Any] = {
        "learners": parse_numbers("--learners", learners),
        "s": parse_numbers("--s", s),
        "cutoffs": parse_numbers("--cutoffs", cutoffs),
        "prior": parse_prior(prior),
    }
    sightings = options.read_source(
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
    output.preload_renderers(out)
    result = nb.sweep(
        sightings,
        **parsed_options,
        replicates=replicates,
        index=index,
        delta_aicc=delta_aicc,
        calibrate=calibrate,
        noise=noise,
        detection=detection,
        raw=raw,
        diffusion=diffusion,
        network=network,
        seed=seed,
        batch_size=batch_size,
        progress=progress,
        out=out,
    )
    output.print_result(result, out)
