"""Alignment of a network's own ids with the individuals of a diffusion."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnbda.data.frozen import as_read_only
from jaxnbda.data.networks.parts import NetworkPart
from jaxnbda.data.networks.records import NetworkSnapshots, SightingsNetwork
from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.io.ids import match_ids
from jaxnbda.io.typos import find_typos
from jaxnbda.validation import MAX_LISTED_ITEMS, ErrorCollector, format_count, format_items


def align_network(
    parts: Sequence[NetworkPart], ids: Sequence[str], error_location: str, notes: list[str]
) -> NetworkSnapshots:
    """Build the snapshots of one network.

    Args:
        parts: The network's files or objects.
        ids: The diffusion's individuals, in the order of the rows and columns of the result.
        error_location: The diffusion and the network, for messages.
        notes: Receives the notes.
    """
    matrices_by_time = {}
    errors = ErrorCollector()
    for part in parts:
        with errors.collect():
            individual_index = _match_part_ids(part, ids, notes)
            if part.sightings:
                snapshots = [(part.after, align_sightings(part, ids).build_matrix())]
            else:
                snapshots = _build_edge_snapshots(part, individual_index, len(ids), error_location)
            for after, matrix in snapshots:
                if after in matrices_by_time:
                    raise InputError(
                        f"{error_location}: {part.edges.name} starts at the same time as another part. "
                        "Give each its own 'after'."
                    )
                matrices_by_time[after] = matrix
    errors.raise_if_any()
    return tuple(sorted(matrices_by_time.items()))


def align_sightings(part: NetworkPart, ids: Sequence[str]) -> SightingsNetwork:
    """Index a part's sightings by the diffusion's `ids`. An id that they lack is added with 0 sightings."""
    assert part.sightings
    sightings = part.sightings
    id_indices = match_ids(ids, sightings.ids, "", [])
    if (id_indices < 0).any():
        sightings = sightings.with_unseen_ids(ids[index] for index in np.flatnonzero(id_indices < 0).tolist())
        id_indices = match_ids(ids, sightings.ids, "", [])
    return SightingsNetwork(
        sightings=sightings,
        index=part.index,
        id_indices=as_read_only(id_indices),
        prior=part.prior,
        is_uncertain=part.is_uncertain,
    )


def require_no_typos(unseen_ids: Sequence[str], unreferenced_ids: Sequence[str], part: NetworkPart) -> None:
    """Reject an id that the sightings lack if it is a likely typo, unless the part's `unseen` setting accepts it.

    Args:
        unseen_ids: Ids in the diffusion's tables that the sightings lack.
        unreferenced_ids: Ids in the sightings that those tables lack.
        part: The part that has the sightings.
    """
    if part.allows_missing:
        return
    corrections = find_typos([name for name in unseen_ids if name not in part.unseen_ids], unreferenced_ids)
    if not corrections:
        return
    messages = [
        f"{part.edges.name} has no individual called {typo!r}. Did you mean {correction!r}?"
        for typo, correction in list(corrections.items())[:MAX_LISTED_ITEMS]
    ]
    unseen_setting = json.dumps(sorted({*part.unseen_ids, *corrections}), ensure_ascii=False)
    messages[-1] += f" If the ids are right and were never seen, give the network unseen = {unseen_setting}."
    raise InputError(*messages)


def _match_part_ids(part: NetworkPart, ids: Sequence[str], notes: list[str]) -> np.ndarray:
    """Return the index in `ids` of each of the part's ids, or -1 for one that is left out."""
    edges = part.edges
    individual_index = match_ids(edges.ids, ids, edges.name, notes)
    is_unknown = individual_index < 0
    unknown_ids = [edges.ids[index] for index in np.flatnonzero(is_unknown).tolist()]
    if edges.first_row_numbers is None:
        missing_ids = [ids[index] for index in np.setdiff1d(np.arange(len(ids)), individual_index)]
        if missing_ids:
            _check_missing_ids(part, missing_ids, unknown_ids, notes)
    elif unknown_ids and not part.allows_others:
        row_numbers = edges.first_row_numbers[is_unknown]
        messages = [
            f"{edges.name}, row {row_number}: no individual is called {name!r}.{suggest_closest(name, ids)} "
            'To leave out those who are not in the study, give the network others = "ignore".'
            for name, row_number in zip(unknown_ids[:MAX_LISTED_ITEMS], row_numbers, strict=False)
        ]
        raise InputError(*messages)
    if unknown_ids:
        notes.append(f"{edges.name}: not among the individuals, and left out: {format_items(unknown_ids)}.")
    return individual_index


def _check_missing_ids(part: NetworkPart, missing_ids: list[str], unknown_ids: list[str], notes: list[str]) -> None:
    """Note or reject the individuals that a part lacks. `unknown_ids` are the part's ids that match no individual."""
    name = part.edges.name
    if part.sightings:
        require_no_typos(missing_ids, unknown_ids, part)
        notes.append(f"{name}: never seen, and given 0 sightings: {format_items(missing_ids)}.")
    elif part.allows_missing:
        notes.append(f"{name}: not in the matrix, and counted as unconnected: {format_items(missing_ids)}.")
    else:
        raise InputError(
            f"{name} lacks {format_count(len(missing_ids), 'individual')} of the study: {format_items(missing_ids)}."
            f'{suggest_closest(missing_ids[0], unknown_ids)} Add them, or give the network missing = "unconnected".'
        )


def _build_edge_snapshots(
    part: NetworkPart, individual_index: np.ndarray, individual_count: int, error_location: str
) -> list[tuple[float, Any]]:
    """Build an (after, csr_array) pair for each distinct `after` of the part's edges."""
    from scipy.sparse import csr_array

    edges = part.edges
    learner_index = individual_index[edges.learner_index]
    source_index = individual_index[edges.source_index]
    is_used = (learner_index >= 0) & (source_index >= 0) & (learner_index != source_index) & (edges.weight > 0)
    if edges.after is None:
        edge_times = np.full(len(is_used), part.after)
    elif (np.isfinite(edges.after) & (edges.after < part.after)).any():
        raise InputError(f"{error_location}: {edges.name} has an 'after' before the file's own. Remove one of them.")
    else:
        edge_times = np.maximum(edges.after, part.after)

    time_permutation = np.argsort(edge_times, kind="stable")
    distinct_times, start_indices = np.unique(edge_times[time_permutation], return_index=True)
    # A part without edges still gives one snapshot, which is empty.
    snapshot_times = distinct_times.tolist() or [part.after]
    snapshots = []
    for after, edge_indices in zip(snapshot_times, np.split(time_permutation, start_indices[1:]), strict=True):
        used_indices = edge_indices[is_used[edge_indices]]
        coordinates = (learner_index[used_indices], source_index[used_indices])
        matrix = csr_array((edges.weight[used_indices], coordinates), shape=(individual_count, individual_count))
        snapshots.append((after, matrix))
    return snapshots
