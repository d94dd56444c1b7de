"""The cut-off sweep of Wild & Hoppitt (2018): how many sightings should an animal need to be included?"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.saving import get_checkpoint_directory, save_to_out
from jaxnbda.analyses.sources import as_sightings_or_study
from jaxnbda.analyses.sweep.design import Design, build_designs
from jaxnbda.analyses.sweep.effect_size import choose_s, tabulate_detectable_s
from jaxnbda.analyses.sweep.recommendation import recommend_cutoff
from jaxnbda.analyses.sweep.result import CHECK_REPLICATES, Sweep
from jaxnbda.analyses.sweep.runner import SweepRunner
from jaxnbda.errors import InputError
from jaxnbda.size_limits import require_within_limit
from jaxnbda.specification.transmission import SIMPLE
from jaxnbda.study.study import Study
from jaxnbda.validation import as_list, validate_flags, validate_integer, validate_number, validate_replicate_count

if TYPE_CHECKING:
    from jaxnbda.data.sightings.sightings import Sightings

# Beyond this the asocial rate is lost in rounding, so a larger s would give the same results.
MAX_S = 1e15


@save_to_out(Sweep, read_source=as_sightings_or_study)
def sweep(
    sightings: Sightings | Study | pd.DataFrame | str | Path,
    *,
    learners: int | Iterable[int] | None = None,
    s: float | Iterable[float] | None = None,
    cutoffs: int | Iterable[int] | None = None,
    replicates: int = 10_000,
    index: str | None = None,
    delta_aicc: float = 2,
    seed: int = 0,
    raw: bool = False,
    calibrate: bool = False,
    prior: Any = None,
    noise: str = "posterior",
    detection: float | None = None,
    diffusion: str | None = None,
    network: str | None = None,
    batch_size: int | None = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Sweep:
    """The power and false-positive rate of OADA at each cut-off, with learners dropped or kept.

    Args:
        sightings: The sightings, or a study with a network made from them, which then gives the population, the
            demonstrators and the default `learners` and `index`.
        learners: The number of animals that learn in each simulated diffusion, or several such numbers. The first
            is that of the recommendation.
        s: The strengths of social transmission to simulate. 0 is always added. By default, the s is found at
            which the peak power under `drop` is about 80%.
        cutoffs: By default, the distinct numbers of sightings without the two largest. Under "posterior", they are
            thinned to 24.
        replicates: Diffusions simulated for each s.
        index: "shrunk", "sri" or "hwi". The default is "shrunk" under "posterior", and otherwise "sri".
        delta_aicc: The AICc difference by which a model wins.
        seed: The same seed gives the same tables.
        raw: Keep every fit, with its standard error and confidence interval, in `.raw`.
        calibrate: Also find the thresholds that give 5% false positives, and recommend by power at those.
        prior: The shapes (a, b) of the Beta prior on an edge weight, or "estimate". The default is "estimate" under
            "posterior" or with the shrunk index, and otherwise (1, 1).
        noise: "posterior" spreads each diffusion on a draw of the network and fits the observed index. "beta", as
            published, spreads it on the observed index and fits a draw. "resample" fits pairs observed again.
        detection: The probability that a sighting of an informed animal reveals the behaviour. By default, every
            acquisition is recorded when it occurs.
        diffusion, network: Which of a study's, if several come from sightings.
        batch_size: The most replicates that a device gets at once. A CPU takes at least one block, of up to 64.
        out: A directory for the results. If the run is interrupted, the same call resumes it.
        progress: Show a progress bar on standard error.
    """
    validate_flags(raw=raw, calibrate=calibrate, progress=progress)
    source = as_sightings_or_study(sightings)
    _require_simple_model(source)
    designs = build_designs(
        source,
        diffusion=diffusion,
        network=network,
        learners=learners,
        cutoffs=cutoffs,
        index=index,
        noise=noise,
        prior=prior,
        detection=detection,
        delta_aicc=delta_aicc,
        seed=seed,
    )
    main_design = designs[0]
    replicates = validate_replicate_count(replicates)
    s_values = (
        [] if s is None else sorted({0.0, *(validate_number("s", value, maximum=MAX_S) for value in as_list("s", s))})
    )
    if raw:
        cell_count = 2 * len(main_design.cutoffs)
        require_within_limit(len(designs) * max(len(s_values), 2) * replicates * cell_count, "raw fits")
    if batch_size is not None:
        batch_size = validate_integer("batch_size", batch_size, minimum=1)
    if s is None and not main_design.sightings.together[np.ix_(main_design.individuals, main_design.individuals)].any():
        raise InputError(f"No two animals of {source.name} were seen together, so no s can be chosen.")

    def build_runner(design: Design) -> SweepRunner:
        directory = get_checkpoint_directory(out)
        return SweepRunner(design, replicates, batch_size=batch_size, checkpoint_directory=directory, progress=progress)

    chosen = None
    summaries = []
    published_summaries = []
    raw_tables = []
    for design in designs:
        runner = build_runner(design)
        critical_values = runner.find_critical_values(replicates) if calibrate else None
        if not s_values:
            chosen = choose_s(runner, replicates, critical_values)
            s_values = [0.0, chosen.s]
        label = f"Sweep with {design.learners:,} learners"
        summaries.append(runner.compute_summary(s_values, replicates, label=label, critical_values=critical_values))
        if raw:
            raw_tables.append(runner.list_fits(s_values, replicates))
        if design.noise == "posterior":
            runner = build_runner(design.to_alternative_noise())
            published_count = max(design.scale_replicates(replicates), min(replicates, CHECK_REPLICATES))
            published_summaries.append(runner.compute_summary(s_values, published_count, label="Published method"))

    power_curves = [chosen.pilot_summary] if chosen else summaries if len(s_values) > 2 else []
    recommendations = {
        design.learners: recommend_cutoff(table, design.eligible_rules)
        for design, table in zip(designs, summaries, strict=True)
    }
    settings = {name: getattr(main_design, name) for name in ("cutoffs", "index", "noise", "prior", "detection")}
    return Sweep(
        run=build_run(
            "sweep",
            source,
            seed=main_design.seed,
            s=s_values,
            replicates=replicates,
            calibrate=calibrate,
            learners=list(recommendations) if len(designs) > 1 else main_design.learners,
            delta_aicc=main_design.delta_aicc,
            **settings,
        ),
        summary=pd.concat(summaries, ignore_index=True),
        summary_published=_concatenate_tables(published_summaries),
        recommendation=recommendations[main_design.learners],
        recommendations=recommendations,
        detectable=_concatenate_tables([tabulate_detectable_s(table) for table in power_curves]),
        chosen=chosen,
        raw=_concatenate_tables(raw_tables),
        design=main_design,
    )


def _concatenate_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame | None:
    if len(tables) > 1:
        return pd.concat(tables, ignore_index=True)
    return tables[0] if tables else None


def _require_simple_model(source: Sightings | Study) -> None:
    """Raise InputError if the study's [model] has a feature that the sweep would otherwise ignore."""
    settings = source.model_settings if isinstance(source, Study) else {}
    for key, default in (("transmission", SIMPLE), ("random", "")):
        if settings.get(key) and settings[key] != default:
            raise InputError(
                f"[model] has {key} = {settings[key]!r}, but a sweep simulates simple transmission without random "
                f"effects. Remove {key} for the sweep, or use power or uncertainty, which follow it."
            )
