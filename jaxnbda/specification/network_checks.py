"""Whether the networks of a set of models differ enough for each s to be identified."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.specification.model import HOMOGENEOUS, Model
from jaxnbda.specification.parameters import format_s_name, split_network_term
from jaxnbda.validation import ErrorCollector, format_items

# Relative residual below which networks are linearly dependent. It allows for weights saved with 6 significant digits.
_DEPENDENCE_TOLERANCE = 1e-5
# Networks are compared through their products with this many random vectors (Freivalds' algorithm).
_PROBE_COUNT = 8


def require_distinct_networks(diffusions: Sequence[Diffusion], models: Sequence[Model], location: str) -> None:
    """Reject proportional networks anywhere in `models`, and linearly dependent networks within one model.

    Proportional networks in different models are rejected because one hypothesis would get two Akaike weights.
    """
    term_sets = dict.fromkeys(
        tuple(term for term in model.networks if format_s_name(term) not in dict(model.fixed)) for model in models
    )
    terms = list(dict.fromkeys(term for term_set in term_sets for term in term_set))
    if len(terms) < 2:
        return
    vectors = _compute_unit_vectors(diffusions, terms)
    terms = list(vectors)
    if len(terms) < 2:
        return
    errors = ErrorCollector()
    columns = np.column_stack(list(vectors.values()))
    is_proportional = 1 - (columns.T @ columns) ** 2 < _DEPENDENCE_TOLERANCE**2
    for first, second in np.argwhere(np.triu(is_proportional, 1)):
        # "a|b" equals "b|a", and the model set gives both one name.
        if set(split_network_term(terms[first])) != set(split_network_term(terms[second])):
            errors.add(
                f"{location}: the networks {terms[first]!r} and {terms[second]!r} are equal or proportional in all "
                "connections that can transmit, so their effects cannot be distinguished. Leave one out of networks."
            )
    errors.raise_if_any()
    if _are_independent(columns):
        return
    for term_set in sorted(term_sets, key=len):
        used_terms = [term for term in term_set if term in vectors]
        if len(used_terms) > 2 and not _are_independent(np.column_stack([vectors[term] for term in used_terms])):
            errors.add(
                f"{location}: of the networks {format_items(used_terms)}, one is a weighted sum of others in all "
                "connections that can transmit, so one model cannot estimate an s for each. Leave one out of it."
            )
            errors.raise_if_any()


def _are_independent(columns: np.ndarray) -> bool:
    return np.linalg.matrix_rank(columns, tol=_DEPENDENCE_TOLERANCE) == columns.shape[1]


def _compute_unit_vectors(diffusions: Sequence[Diffusion], terms: Sequence[str]) -> dict[str, np.ndarray]:
    """Return short vectors with the same linear relations as the terms' networks. Empty networks are omitted."""
    generator = np.random.default_rng(0)
    names = {name for term in terms for name in split_network_term(term)}
    has_events = any(diffusion.is_event.any() for diffusion in diffusions)
    r_factor = np.zeros((0, len(terms)))
    for diffusion in diffusions:
        products = _multiply_by_probes(diffusion, names, has_events, generator)
        if products:
            zeros = np.zeros_like(next(iter(products.values())))
            block = np.column_stack(
                [sum(products.get(name, zeros) for name in split_network_term(term)) for term in terms]
            )
            r_factor = np.asarray(np.linalg.qr(np.vstack([r_factor, block]), mode="r"))
    norms = np.linalg.norm(r_factor, axis=0)
    return {term: r_factor[:, index] / norms[index] for index, term in enumerate(terms) if norms[index]}


def _multiply_by_probes(
    diffusion: Diffusion, names: set[str], has_events: bool, generator: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return each network's products with random vectors, over the connections that enter the likelihood.

    These run from an informed individual to one that is at risk and did not learn earlier. In a study without
    events, they run from all individuals.
    """
    individual_count = len(diffusion.ids)
    individuals = diffusion.individuals
    acquisition_time = diffusion.acquisition_time
    is_receiver = (np.bincount(individuals.individual_index, individuals.at_risk) > 0) & (acquisition_time > -np.inf)
    transmits_from = acquisition_time if has_events else np.full(individual_count, -np.inf)
    probes = generator.standard_normal((individual_count, _PROBE_COUNT)) * (transmits_from < np.inf)[:, None]
    networks = {name: snapshots for name, snapshots in diffusion.networks.items() if name in names}
    snapshot_starts = np.unique([-np.inf, *(after for snapshots in networks.values() for after, _ in snapshots)])

    products = {}
    for name, snapshots in networks.items():
        snapshot_products = [np.zeros(probes.shape)]
        for _, matrix in snapshots:
            edges = matrix.tocoo(copy=True)
            edges.data = edges.data * (transmits_from[edges.col] <= acquisition_time[edges.row])
            snapshot_products.append(edges @ probes)
        snapshot_indices = np.searchsorted([after for after, _ in snapshots], snapshot_starts, side="right")
        products[name] = np.stack(snapshot_products)[snapshot_indices]
    if HOMOGENEOUS in names and HOMOGENEOUS not in products:
        sender_indices = np.argsort(transmits_from)
        sender_counts = np.searchsorted(transmits_from[sender_indices], acquisition_time, side="right")
        totals = probes[sender_indices].cumsum(axis=0)[sender_counts - 1] - probes
        products[HOMOGENEOUS] = np.broadcast_to(totals, (len(snapshot_starts), *probes.shape))
    return {name: product[:, is_receiver].ravel() for name, product in products.items()}
