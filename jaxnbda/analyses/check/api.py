"""Validation of sightings or a study, before any long computation."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from jaxnbda.analyses.check.result import Check
from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.saving import save_to_out
from jaxnbda.analyses.sources import as_sightings_or_study
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.notes import group_notes
from jaxnbda.data.sightings.sightings import Sightings
from jaxnbda.specification.priors import parse_priors
from jaxnbda.study.reindexing import select_observed_edges
from jaxnbda.study.study import Study
from jaxnbda.validation import ErrorCollector


@save_to_out(Check, read_source=as_sightings_or_study)
def check(source: Sightings | Study | pd.DataFrame | str | Path, *, out: str | Path | None = None) -> Check:
    """Validate sightings or a study, and report what was read, with figures of sighting counts and networks.

    Args:
        source: Sightings, a study, or the path of either. A study's [model] and [compare] are checked too.
        out: The output directory.

    Raises:
        InputError: With every problem that was found in its `problems`.
    """
    source = as_sightings_or_study(source)
    if isinstance(source, Sightings):
        partner_counts = np.count_nonzero(source.together, axis=1)
        individuals = pd.DataFrame({"id": source.ids, "sightings": source.counts, "partners": partner_counts})
        model_count = None
    else:
        individuals = pd.concat(map(_tabulate_individuals, source.diffusions), ignore_index=True)
        model_count = _validate_models(source)
    notes = list(source.notes)
    return Check(
        run=build_run("check", source),
        checked_animals=individuals,
        checked_notes=pd.DataFrame({"note": notes}) if len(group_notes(notes)) < len(notes) else None,
        models=model_count,
        source=source,
    )


def _validate_models(study: Study) -> int | None:
    """Validate [model], [compare] and the syntax of [priors]. Return the number of models of any [compare]."""
    errors = ErrorCollector()
    model_count = None
    with errors.collect():
        parse_priors(study.prior_settings, f"{study.name}, [priors]")
    study, _, _ = study.split_varying_terms({})
    with errors.collect():
        study.model()
    if study.compare_settings:
        with errors.collect():
            model_count = len(study.models())
    errors.raise_if_any()
    return model_count


def _tabulate_individuals(diffusion: Diffusion) -> pd.DataFrame:
    roles = np.select(
        [diffusion.acquisition_time == -np.inf, diffusion.acquisition_time < np.inf],
        ["demonstrator", "learner"],
        default="naive",
    )
    table = pd.DataFrame({"diffusion": diffusion.name, "id": diffusion.ids, "role": roles})
    if diffusion.counts is not None:
        table["sightings"] = diffusion.counts
    return table.assign(partners=_count_partners(diffusion))


def _count_partners(diffusion: Diffusion) -> np.ndarray:
    """Count each individual's neighbours, in either direction, in any network and at any time."""
    has_edge = np.zeros((len(diffusion.ids), len(diffusion.ids)), bool)
    for network_name in diffusion.networks:
        for _, matrix in select_observed_edges(diffusion, network_name):
            has_edge[matrix.nonzero()] = True
    return (has_edge | has_edge.T).sum(axis=1)
