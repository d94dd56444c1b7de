"""A study as arrays: the part that is known in advance, and the events of its replicates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.specification.model import HOMOGENEOUS
from jaxnbda.specification.parameters import split_network_term, split_weighted_term
from jaxnbda.specification.random_effects import require_laplace_limits
from jaxnbda.specification.weights import get_weights

# A sparse matrix product is faster only for networks with at most this density and more than this many individuals.
MAX_SPARSE_DENSITY = 0.03
SMALL_NETWORK_SIZE = 64


class Events(NamedTuple):
    """Replicates of one diffusion. The first three fields are as in `Diffusion`, with a leading replicate axis."""

    acquisition_time: np.ndarray
    tie_order: np.ndarray
    transmits_after: np.ndarray
    end_time: np.ndarray  # (replicate,), NaN to end at the last event
    included: np.ndarray  # (replicate, individual), false for those that a cut-off excludes
    networks: dict[str, np.ndarray]  # (replicate, receiver, sender), which replace the diffusion's networks

    @classmethod
    def from_diffusion(cls, diffusion: Diffusion, replicate_count: int = 1) -> Events:
        """Return read-only repeats of the observed events."""

        def repeat_value(value: Any) -> np.ndarray:
            return np.broadcast_to(value, (replicate_count, *np.shape(value)))

        return cls(
            acquisition_time=repeat_value(diffusion.acquisition_time),
            tie_order=repeat_value(diffusion.tie_order),
            transmits_after=repeat_value(diffusion.transmits_after),
            end_time=repeat_value(np.nan if diffusion.end_time is None else diffusion.end_time),
            included=repeat_value(np.ones(len(diffusion.ids), bool)),
            networks={},
        )

    @property
    def replicate_count(self) -> int:
        return len(self.acquisition_time)

    def take_replicates(self, indices: np.ndarray | int) -> Events:
        return jax.tree.map(lambda array: array[indices], self)


class Timeline:
    """The axis of one diffusion, divided into segments. The likelihood and the simulator both read their inputs here.

    Attributes:
        diffusion: The diffusion.
        snapshot_starts: For each network in use, the points after which its snapshots apply.
        change_points: The boundaries of the segments, in ascending order.
        row: The current row of the individuals table, shape (segment, individual).
        is_present: Whether an individual is present, shape (segment, individual).
        at_risk: Whether an individual is present and able to learn, shape (segment, individual).
        transmission_weight: Its weight as a sender, which is 0 while it is absent, shape (segment, individual).
    """

    def __init__(self, diffusion: Diffusion, network_terms: Sequence[str]) -> None:
        self.diffusion = diffusion
        individuals = diffusion.individuals
        presence = diffusion.presence
        names = {name for term in network_terms for name in split_network_term(term)} & set(diffusion.networks)
        self.snapshot_starts = {
            name: np.array([after for after, _ in diffusion.networks[name]]) for name in sorted(names)
        }
        points = np.concatenate([individuals.after, presence.after, presence.until, *self.snapshot_starts.values()])
        self.change_points = np.unique(points[np.isfinite(points)])
        self.row = self._find_current_rows()
        self.is_present = self._compute_presence()
        self.at_risk = self.is_present & individuals.at_risk[self.row]
        self.transmission_weight = np.where(self.is_present, individuals.weight[self.row], 0)
        self._matrix_cache: dict[tuple[str, int], Any] = {}
        self._weight_tables = {"": self.transmission_weight} | {
            weights: np.where(self.is_present, get_weights(diffusion, weights)[self.row], 0)
            for weights in {split_weighted_term(term)[1] for term in network_terms} - {""}
        }

    def get_term_weights(self, term: str) -> np.ndarray:
        """Return `transmission_weight`, or the weights with which `term` is labelled."""
        return self._weight_tables[split_weighted_term(term)[1]]

    def find_segment(self, points: np.ndarray) -> np.ndarray:
        """Return the segment of each point. A segment includes its end."""
        return np.searchsorted(self.change_points, points)

    def is_at_risk(self, points: np.ndarray) -> np.ndarray:
        """Return whether each individual can learn at its own point, for `points` of shape (..., individual)."""
        return self.at_risk[self.find_segment(points), np.arange(len(self.diffusion.ids))]

    def is_event(self, events: Events) -> np.ndarray:
        """Return whether each acquisition enters the likelihood, shape (replicate, individual)."""
        return self.diffusion.individuals.is_event(events.acquisition_time) & events.included

    def compute_exposure(
        self, term: str, points: np.ndarray, sender_weights: np.ndarray, network_draws: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """Return the exposure along the networks of one s. It is meaningful only for naive individuals.

        Args:
            term: The networks that share the s.
            points: Points on the axis, shape (replicate, step).
            sender_weights: The weight of each transmitter and otherwise 0, shape (replicate, step, individual).
            network_draws: Networks that replace the diffusion's, each of shape (replicate, receiver, sender).

        Returns:
            An array of shape (replicate, step, individual).
        """
        exposure = np.zeros(sender_weights.shape)
        for name in split_network_term(term):
            if name in network_draws:
                exposure += sender_weights @ network_draws[name].swapaxes(1, 2)
            elif name in self.snapshot_starts:
                snapshot = self._find_snapshot(name, points)
                for snapshot_index in np.unique(snapshot[snapshot >= 0]).tolist():
                    is_current = snapshot == snapshot_index
                    exposure[is_current] += sender_weights[is_current] @ self._get_matrix(name, snapshot_index)
            elif name == HOMOGENEOUS:
                exposure += sender_weights.sum(axis=2, keepdims=True)
        return exposure

    def compute_connections(
        self,
        name: str,
        points: np.ndarray,
        sender_weights: np.ndarray,
        is_uninformed: np.ndarray,
        network_draws: Mapping[str, np.ndarray],
    ) -> np.ndarray:
        """Return the arguments of a transmission rule in one network, shape (2, replicate, step, individual).

        `is_uninformed` marks those present who are not transmitting. The rest is as in `compute_exposure`.
        """
        if name in network_draws:
            network_draws = {name: network_draws[name] * (1 - np.eye(sender_weights.shape[-1]))}
        uninformed = self.compute_exposure(name, points, is_uninformed.astype(float), network_draws)
        if self.has_self_connections(name) and name not in network_draws:
            uninformed -= is_uninformed
        return np.stack([self.compute_exposure(name, points, sender_weights, network_draws), uninformed])

    def has_self_connections(self, name: str) -> bool:
        """Return whether `compute_exposure` counts each individual as a sender to itself in this network."""
        return name == HOMOGENEOUS and name not in self.snapshot_starts

    def get_sparse_matrices(self, term: str, point: float) -> list[Any]:
        """Return the stored networks of one s that apply at `point`, each of shape (receiver, sender)."""
        names = [name for name in split_network_term(term) if name in self.snapshot_starts]
        snapshots = [(name, int(self._find_snapshot(name, point))) for name in names]
        return [self.diffusion.networks[name][index][1] for name, index in snapshots if index >= 0]

    def _find_snapshot(self, name: str, points: np.ndarray | float) -> np.ndarray:
        """Return the snapshot of a network at each point, or -1 before its first."""
        return np.asarray(np.searchsorted(self.snapshot_starts[name], points) - 1)

    def _get_matrix(self, name: str, snapshot_index: int) -> Any:
        """Return a network in the faster of dense and sparse form, shape (sender, receiver)."""
        if (name, snapshot_index) not in self._matrix_cache:
            _, matrix = self.diffusion.networks[name][snapshot_index]
            size = matrix.shape[0]
            is_sparse = size > SMALL_NETWORK_SIZE and matrix.nnz <= MAX_SPARSE_DENSITY * size**2
            self._matrix_cache[name, snapshot_index] = matrix.T if is_sparse else matrix.toarray().T
        return self._matrix_cache[name, snapshot_index]

    def _find_segment_after(self, points: np.ndarray) -> np.ndarray:
        """Return the segment that starts at each point, or one past the last segment for infinity."""
        return np.searchsorted(np.append(self.change_points, np.inf), points, side="right")

    def _find_current_rows(self) -> np.ndarray:
        individuals = self.diffusion.individuals
        new_row = np.zeros((len(self.change_points) + 1, len(self.diffusion.ids)), np.int32)
        first_segment = self._find_segment_after(individuals.after)
        new_row[first_segment, individuals.individual_index] = np.arange(len(individuals.individual_index))
        return np.maximum.accumulate(new_row)

    def _compute_presence(self) -> np.ndarray:
        presence = self.diffusion.presence
        individual_count = len(self.diffusion.ids)
        # +1 at an arrival and -1 at a departure. An individual without intervals is always present.
        increments = np.zeros((len(self.change_points) + 2, individual_count), np.int8)
        increments[0] = 1
        increments[0, presence.individual_index] = 0
        np.add.at(increments, (self._find_segment_after(presence.after), presence.individual_index), 1)
        np.add.at(increments, (self._find_segment_after(presence.until), presence.individual_index), -1)
        return increments[:-1].cumsum(axis=0, dtype=np.int8) > 0


class StudyArrays:
    """The inputs of `build_risk_sets` that do not depend on the events.

    Attributes:
        parameterisation: The study and its parameters.
        timelines: One for each diffusion.
        column_keys: The design column of each covariate row, shape (route, row). Rows share a column if the covariates
            that apply to the route and the levels of the random effects are equal. The key is
            `route * row_count + first_such_row`.
    """

    def __init__(self, parameterisation: Parameterisation) -> None:
        require_laplace_limits(parameterisation.study.diffusions, parameterisation.groupings, parameterisation.method)
        self.parameterisation = parameterisation
        self.timelines = [
            Timeline(diffusion, parameterisation.networks) for diffusion in parameterisation.study.diffusions
        ]
        covariates = parameterisation.covariates
        self.column_keys = np.empty((parameterisation.route_count, len(covariates)), int)
        self.column_keys[0] = _find_first_equal_rows(_select_column_values(parameterisation, 0))
        if parameterisation.networks:
            # All social routes have the same coefficients.
            self.column_keys[1:] = _find_first_equal_rows(_select_column_values(parameterisation, 1))
        self.column_keys += len(covariates) * np.arange(parameterisation.route_count)[:, None]

    def decode_column_keys(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the route and the covariate row of each key."""
        return np.divmod(keys, len(self.parameterisation.covariates))


def _select_column_values(parameterisation: Parameterisation, route: int) -> np.ndarray:
    """Return all that determines each row's weight on `route`, shape (row, value)."""
    covariates = parameterisation.covariates[:, parameterisation.applies_to_route[route]]
    return np.column_stack([covariates, *parameterisation.row_levels])


def _find_first_equal_rows(rows: np.ndarray) -> np.ndarray:
    """Return, for each row, the index of the first row that equals it."""
    first_indices: dict[tuple[float, ...], int] = {}
    return np.array([first_indices.setdefault(tuple(row), index) for index, row in enumerate(rows.tolist())], int)
