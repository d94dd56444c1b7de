"""The cells of the likelihood's arrays to which each uncertain edge contributes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jaxnbda.core.bayes.edges import UncertainEdges
from jaxnbda.engine.bayes.edge_priors import EdgeSource
from jaxnbda.engine.bayes.terms import resolve_observed_events
from jaxnbda.engine.risk_sets import SufficientStatistics
from jaxnbda.engine.step_roles import StepRoles, find_step_roles
from jaxnbda.engine.steps import build_step_blocks
from jaxnbda.engine.study_arrays import StudyArrays
from jaxnbda.runtime import concatenate_trees, pad_array
from jaxnbda.specification.parameters import split_network_term
from jaxnbda.study.study import Study

# An index past the end of every array.
NO_CELL = np.iinfo(np.int32).max


class _Placement(NamedTuple):
    """One placement, before padding. Its learners' cells have the shape of `cell`, with NO_CELL for the others."""

    senders: np.ndarray  # (step, sender, field)
    cell: np.ndarray  # (step, receiver)
    learner_cell: np.ndarray


def build_uncertain_edges(
    study_arrays: StudyArrays, statistics: SufficientStatistics, sources: Sequence[EdgeSource]
) -> UncertainEdges:
    """Relate the edges of `sources` to `statistics`, which are those of the observed study."""
    edge_count = sum(len(source.labels) for source in sources)
    locator = _CellLocator(study_arrays, statistics)
    placements = []
    edge_indices = []
    for diffusion_index, name, edge_index in _list_edge_indices(sources):
        for placement in locator.locate_network(diffusion_index, name):
            placements.append(placement)
            edge_indices.append(np.where(edge_index < 0, edge_count, edge_index).T)
    step_count, size = np.max([placement.cell.shape for placement in placements], axis=0)
    learner_cell = np.stack([pad_array(item.learner_cell, step_count, size, value=NO_CELL) for item in placements])
    learner_source = np.flatnonzero(learner_cell != NO_CELL)
    return UncertainEdges(
        priors=tuple(source.prior for source in sources),
        mean_weights=np.concatenate([source.labels["prior_mean"] for source in sources]),
        edge_index=np.stack([pad_array(index, size, size, value=edge_count) for index in edge_indices], dtype=np.int32),
        senders=np.moveaxis(np.stack([pad_array(item.senders, step_count, size) for item in placements]), -1, 0),
        cell=np.stack([pad_array(item.cell, step_count, size, value=NO_CELL) for item in placements], dtype=np.int32),
        learner_source=learner_source,
        learner_cell=learner_cell.ravel()[learner_source],
    )


def replace_edge_weights(study: Study, sources: Sequence[EdgeSource], weights: np.ndarray) -> Study:
    """Return `study` with `weights`, shape (edge,), as the weights of the edges of `sources`."""
    diffusions = list(study.diffusions)
    for diffusion_index, name, edge_index in _list_edge_indices(sources):
        diffusion = diffusions[diffusion_index]
        ((after, _),) = diffusion.networks[name]
        snapshot = (after, csr_array(np.append(weights, 0)[edge_index]))
        diffusions[diffusion_index] = diffusion.replace(networks=diffusion.networks | {name: (snapshot,)})
    return study.replace(diffusions)


def _list_edge_indices(sources: Sequence[EdgeSource]) -> Iterator[tuple[int, str, np.ndarray]]:
    """Yield the diffusion, the network and the matrix of indices among all edges, with -1 for no edge."""
    offset = 0
    for source in sources:
        for (diffusion_index, name), edge_index in source.edge_indices.items():
            yield diffusion_index, name, np.where(edge_index < 0, -1, edge_index + offset)
        offset += len(source.labels)


class _CellLocator:
    def __init__(self, study_arrays: StudyArrays, statistics: SufficientStatistics) -> None:
        self._study_arrays = study_arrays
        self._parameterisation = study_arrays.parameterisation
        self._statistics = statistics
        self._events = resolve_observed_events(self._parameterisation)
        self._blocks = build_step_blocks(study_arrays, self._events)

    def locate_network(self, diffusion_index: int, name: str) -> Iterator[_Placement]:
        """Yield a placement for each route that has the network or, under a rule, one for all of them."""
        parameterisation = self._parameterisation
        terms = enumerate(parameterisation.networks, start=1)
        routes = [route for route, term in terms if name in split_network_term(term)]
        for route in routes if parameterisation.rules.is_simple else [1]:
            yield concatenate_trees(self._locate_blocks(diffusion_index, name, route))

    def _locate_blocks(self, diffusion_index: int, name: str, route: int) -> Iterator[_Placement]:
        for block in self._blocks:
            steps = block.steps
            for ranked in steps.diffusions:
                if ranked.diffusion_index == diffusion_index:
                    local_steps = np.arange(steps.step_count)
                    events = self._events[diffusion_index]
                    roles = find_step_roles(self._study_arrays, events, steps, ranked, local_steps)
                    yield _Placement(
                        senders=self._compute_senders(roles, diffusion_index, name, route),
                        cell=self._find_cells(roles, block.first_step + local_steps, name, route),
                        learner_cell=self._find_learner_cells(roles, steps.term_index[0], diffusion_index, name, route),
                    )

    def _compute_senders(self, roles: StepRoles, diffusion_index: int, name: str, route: int) -> np.ndarray:
        parameterisation = self._parameterisation
        timeline = self._study_arrays.timelines[diffusion_index]
        if parameterisation.rules.is_simple:
            weights = timeline.get_term_weights(parameterisation.networks[route - 1])[roles.segment]
            fields = [roles.is_sender * weights / parameterisation.exposure_units[route]]
        else:
            is_uninformed = roles.is_included & timeline.is_present[roles.segment] & ~roles.is_sender
            fields = [roles.is_sender * timeline.transmission_weight[roles.segment], is_uninformed]
        has_started = roles.points > timeline.snapshot_starts[name][0]
        return (np.stack(fields, axis=-1) * has_started[..., None, None])[0]

    def _find_cells(self, roles: StepRoles, step_indices: np.ndarray, name: str, route: int) -> np.ndarray:
        """Return the cell of each (step, receiver). A receiver without a column is never exposed in that chunk."""
        statistics = self._statistics
        row_count = len(self._parameterisation.covariates)
        row = np.broadcast_to(roles.row, roles.is_summed.shape)[0]
        connections = statistics.risk_sets.connections
        if connections is None:
            shape = statistics.risk_sets.exposure.shape[1:]
            column_keys = statistics.column_keys
            keys = self._study_arrays.column_keys[route][row]
            network_index: tuple[int, ...] = ()
        else:
            shape = connections.informed.shape[1:]
            column_keys = statistics.column_keys[:, -shape[1] :] % row_count
            keys = row
            network_index = (self._parameterisation.rules.networks.index(name),)
        chunk, step = np.divmod(step_indices[:, None], shape[2])
        is_match = column_keys[chunk] == keys[..., None]
        # Padding repeats columns, after their first occurrence.
        cell = np.ravel_multi_index((chunk, is_match.argmax(axis=2), step, *network_index), shape)
        return np.where(roles.is_summed[0] & is_match.any(axis=2), cell, NO_CELL)

    def _find_learner_cells(
        self, roles: StepRoles, term_index: np.ndarray, diffusion_index: int, name: str, route: int
    ) -> np.ndarray:
        risk_sets = self._statistics.risk_sets
        indices: tuple[Any, ...] = (term_index[:, None], self._statistics.event_index[diffusion_index])
        if risk_sets.learner_connections is None:
            shape = risk_sets.learner_log_exposure.shape[1:]
            indices = (route, *indices)
        else:
            shape = risk_sets.learner_connections.informed.shape[1:]
            indices = (*indices, self._parameterisation.rules.networks.index(name))
        cell = np.where(roles.is_learner[0], np.ravel_multi_index(indices, shape, mode="clip"), NO_CELL)
        # A member of a tie is a learner at each of the tie's steps, but must count once.
        is_first = np.zeros(cell.shape, bool)
        is_first.flat[np.unique(cell, return_index=True)[1]] = True
        return np.where(is_first, cell, NO_CELL)
