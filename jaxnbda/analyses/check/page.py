"""The report of `check`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from jaxnbda.analyses.check import figures
from jaxnbda.analyses.check.result import NETWORK_FIGURES, Check
from jaxnbda.data.sightings.sightings import Sightings
from jaxnbda.report import build_page
from jaxnbda.report.formatting import (
    FURTHER_ANALYSES_HINT,
    join_sentences,
)
from jaxnbda.report.page import Page, Plot, ReportTable
from jaxnbda.report.plotting import network
from jaxnbda.study.study import Study
from jaxnbda.validation import format_count, format_items


@build_page.register
def build_check_page(result: Check) -> Page:
    return Page(
        title=f"Check of {result.source.name}",
        findings=[_describe_validation(result), _describe_isolated_individuals(result), _suggest_next_step(result)],
        tables=list(_build_tables(result)),
        plots=list(_build_plots(result)),
    )


def _build_tables(result: Check) -> Iterator[ReportTable]:
    if result.checked_notes is not None:
        yield ReportTable(
            caption="Every note on the input.",
            frame=result.checked_notes.rename(columns=str.capitalize),
            csv_name="checked_notes.csv",
        )
    yield ReportTable(
        caption="Each animal as it was read. Its partners are those to which it has a connection.",
        frame=result.checked_animals.rename(columns=str.capitalize),
        csv_name="checked_animals.csv",
    )


def _describe_validation(result: Check) -> str:
    if isinstance(result.source, Sightings):
        return "No problem was found."
    comparison = f", and [compare] asks for {format_count(result.models, 'model')}" if result.models else ""
    return f"No problem was found. The settings in [model] agree with the tables{comparison}."


def _describe_isolated_individuals(result: Check) -> str:
    max_partner_counts = result.checked_animals.groupby("id", sort=False)["partners"].max()
    isolated_ids = max_partner_counts.index[max_partner_counts == 0]
    if len(isolated_ids) == 0:
        return ""
    subject = format_count(len(isolated_ids), "animal has", "animals have")
    return f"{subject} no connection to any other: {format_items(isolated_ids)}."


def _suggest_next_step(result: Check) -> str:
    if isinstance(result.source, Sightings):
        return "Next, sweep finds how many sightings an animal should need."
    return f"Next, run fit for the model of [model], or compare for those of [compare]. {FURTHER_ANALYSES_HINT}"


def _build_plots(result: Check) -> Iterator[Plot]:
    source = result.source
    individuals = result.checked_animals
    if "sightings" in individuals:
        yield Plot(
            name="sighting_counts",
            caption="How often the animals were seen, and how many of them each cut-off would leave.",
            draw=partial(figures.draw_sighting_counts, individuals["sightings"].dropna()),
        )
    if isinstance(source, Sightings):
        caption = join_sentences("The network of simple ratio indices.", network.describe_drawing(len(source.ids)))
        yield Plot(name="network", caption=caption, draw=partial(figures.draw_sightings_network, source))
    else:
        yield from _build_network_plots(source, individuals)


def _build_network_plots(study: Study, individuals: pd.DataFrame) -> Iterator[Plot]:
    networks = [(diffusion, network_name) for diffusion in study.diffusions for network_name in diffusion.networks]
    omitted_count = len(networks) - len(NETWORK_FIGURES)
    for figure_name, (diffusion, network_name) in zip(NETWORK_FIGURES, networks, strict=False):
        sentences = [f"Network {network_name!r} of {diffusion.name!r}.", network.describe_drawing(len(diffusion.ids))]
        if network_name in diffusion.sightings:
            sentences.append("Only pairs that were seen together are joined.")
        if len(diffusion.networks[network_name]) > 1:
            sentences.append("It changes over time, and each connection is drawn at its strongest.")
        if figure_name == NETWORK_FIGURES[-1] and omitted_count > 0:
            sentences.append(f"The other {omitted_count:,} networks are not drawn.")
        roles = individuals["role"][individuals["diffusion"] == diffusion.name]
        yield Plot(
            name=figure_name,
            caption=join_sentences(*sentences),
            draw=partial(figures.draw_study_network, diffusion, network_name, roles),
        )
