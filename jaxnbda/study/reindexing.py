"""Operations on the networks that are computed from sightings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.networks.records import NetworkSnapshots, SightingsNetwork
from jaxnbda.specification.parameters import split_network_term
from jaxnbda.study.study import Study


def replace_index(study: Study, index: str, prior: Any = "estimate") -> Study:
    """Return a copy of `study` in which every network of `Diffusion.sightings` uses `index`.

    Args:
        study: The study, before or after its cut-offs are applied.
        index: "shrunk", "sri" or "hwi".
        prior: The prior of the shrunk index: two numbers, or "estimate".
    """
    return study.replace([_replace_diffusion_index(diffusion, index, prior) for diffusion in study.diffusions])


def select_observed_edges(diffusion: Diffusion, name: str) -> NetworkSnapshots:
    """Return network `name` without the pairs that were never seen together, which the shrunk index connects too."""
    source = diffusion.sightings.get(name)
    if source is None:
        return diffusion.networks[name]
    is_observed = source.sightings.together[np.ix_(source.id_indices, source.id_indices)] > 0
    ((after, matrix),) = diffusion.networks[name]
    observed = matrix.multiply(is_observed).tocsr()
    observed.eliminate_zeros()
    return ((after, observed),)


def list_sightings_networks(study: Study, terms: Iterable[str]) -> list[tuple[str, SightingsNetwork]]:
    """List the name and source, in each diffusion, of every network in `terms` that is made from sightings."""
    names = {name for term in terms for name in split_network_term(term)}
    return [
        (name, source)
        for diffusion in study.diffusions
        for name, source in diffusion.sightings.items()
        if name in names
    ]


def _replace_diffusion_index(diffusion: Diffusion, index: str, prior: Any) -> Diffusion:
    networks = dict(diffusion.networks)
    sources = {}
    for name, source in diffusion.sightings.items():
        shapes = source.sightings.resolve_prior(prior) if index == "shrunk" else None
        sources[name] = source._replace(index=index, prior=shapes)
        ((after, _),) = networks[name]
        networks[name] = ((after, sources[name].build_matrix()),)
    return diffusion.replace(networks=networks, sightings=sources)
