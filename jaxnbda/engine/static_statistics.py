"""The replicates of a static study, as the orders from which the device tabulates their risk sets.

A study is *static* if it has one diffusion, in continuous time or by order, and nothing changes in it except by untied
events whose learners transmit at once. `risk_sets` serves every other study.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from jaxnbda import runtime
from jaxnbda.core.model.likelihood import DesignMatrices, TimeGrid
from jaxnbda.core.model.static_study import (
    Acquisitions,
    CoefficientRoles,
    StaticReplicate,
    StaticStudy,
    sum_exposures,
    tabulate_replicates,
)
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.study_arrays import Events, StudyArrays
from jaxnbda.specification.event_order import resolve_event_times
from jaxnbda.specification.model import HOMOGENEOUS
from jaxnbda.specification.parameters import split_network_term

# The dense networks of a static study hold at most this many elements.
MAX_NETWORK_ELEMENTS = 1 << 24
# The individuals are padded to a multiple of this, since a CPU's matrix products handle any remainder one at a time.
_VECTOR_LENGTH = 4

_tabulate_replicates = runtime.CompiledKernel(tabulate_replicates)
_sum_exposures = runtime.CompiledKernel(sum_exposures, fuse_loops=True)


@dataclass(frozen=True, eq=False)
class StaticStatistics:
    """The counterpart of `SufficientStatistics` for a static study."""

    study: StaticStudy
    event_count: np.ndarray  # (replicate,)
    loglik_offset: np.ndarray  # (replicate,)
    individual_count: int  # without padding

    @property
    def table_size(self) -> int:
        return self.study.networks[0, 0].size * self.study.acquisitions.is_event.shape[1]

    @property
    def lane_size(self) -> int:
        return self.study.networks[0, 0].size

    @property
    def event_index(self) -> list[np.ndarray]:
        rank = np.argsort(self.study.acquisitions.order, axis=1)[:, : self.individual_count]
        return [np.where(rank < self.event_count[:, None], rank, -1)]

    @cached_property
    def _exposure_sums(self) -> np.ndarray:
        """The exposure of each learner and its sum over the risk set, shape (replicate, 2, route, step)."""
        replicate_count = len(self.event_count)
        study = runtime.put_on_devices(self.study)
        return runtime.map_rows(
            lambda _, indices: _sum_exposures(study, indices),
            np.arange(replicate_count),
            width=replicate_count,
            capacity=-(-replicate_count // runtime.get_device_count()),
        )

    @property
    def has_exposure(self) -> np.ndarray:
        return (self._exposure_sums[:, 1] * self.study.acquisitions.duration[:, None]).any(axis=2)

    def sum_event_exposures(self) -> tuple[np.ndarray, np.ndarray]:
        return self._exposure_sums[:, 0], self._exposure_sums[:, 1] * self.study.acquisitions.is_event[:, None]

    def tabulate_replicate(self) -> StaticReplicate:
        """Tabulate the first replicate, so that many calls can share its table."""
        tables = _tabulate_replicates(self.study, np.zeros(runtime.get_device_count(), int))
        return jax.tree.map(lambda array: array[0], tables)


class StaticStudyArrays:
    """The inputs of `StaticStatistics` that do not depend on the events.

    Individuals that are never at risk are appended. TADA needs one, for its further step after the last event.
    """

    def __init__(self, study_arrays: StudyArrays) -> None:
        self._parameterisation = study_arrays.parameterisation
        self._timeline = study_arrays.timelines[0]
        self._is_static = _is_static(study_arrays)
        self._individual_count = len(self._timeline.diffusion.ids)
        self._padded_count = (self._individual_count // _VECTOR_LENGTH + 1) * _VECTOR_LENGTH

    def build_statistics(self, diffusion_events: Sequence[Events]) -> StaticStatistics | None:
        """Build the statistics of a batch of replicates, or return None if the study or a replicate is not static."""
        if not self._is_static:
            return None
        parameterisation = self._parameterisation
        (events,) = diffusion_events
        acquisition_time = resolve_event_times(events.acquisition_time, events.tie_order, parameterisation.first_model)
        is_event = self._timeline.is_event(events)
        is_demonstrator = (acquisition_time == -np.inf) & events.included
        has_other_senders = (np.isfinite(acquisition_time) & events.included & ~is_event).any()
        if has_other_senders or (events.transmits_after > -np.inf).any():
            return None

        event_time = self._pad_individuals(np.where(is_event, acquisition_time, np.inf), np.inf)
        tie_order = self._pad_individuals(events.tie_order * (is_event & (not parameterisation.has_baseline)), 0)
        order = np.lexsort((tie_order, event_time)) if tie_order.any() else np.argsort(event_time, kind="stable")
        event_count = is_event.sum(axis=1)
        step_count = self._choose_step_count(event_count)
        step_time, step_order = (np.take_along_axis(keys, order[:, :step_count], 1) for keys in (event_time, tie_order))
        is_event_step = np.isfinite(step_time)
        is_tied = (step_time[:, 1:] == step_time[:, :-1]) & (step_order[:, 1:] == step_order[:, :-1])
        if (is_tied & is_event_step[:, 1:]).any():
            return None

        time_grid = self._build_time_grid(step_time, events.end_time) if parameterisation.has_baseline else None
        acquisitions = Acquisitions(
            order=order.astype(np.int32),
            is_at_risk=self._pad_individuals(self._timeline.at_risk[0] & events.included & ~is_demonstrator, False),
            is_demonstrator=self._pad_individuals(is_demonstrator, False),
            is_event=is_event_step,
            duration=is_event_step.astype(float) if time_grid is None else time_grid.compute_durations(),
            time_grid=time_grid,
        )
        applies_to_route = parameterisation.applies_to_route
        study = StaticStudy(
            design=DesignMatrices(
                columns=np.zeros((parameterisation.theta_size, 0, 0)),
                log_intercept=parameterisation.intercept_design,
                route_mask=parameterisation.route_indicator,
                log_shape_index=None if time_grid is None else parameterisation.theta_log_shape,
            ),
            networks=self._stack_networks(events.networks) if events.networks else self._observed_networks,
            covariates=parameterisation.covariates[np.resize(self._timeline.row[0], self._padded_count)].T,
            acquisitions=acquisitions,
            roles=CoefficientRoles(*(tuple(np.flatnonzero(applies_to_route[route]).tolist()) for route in (0, 1))),
        )
        return StaticStatistics(
            study=study,
            event_count=event_count,
            loglik_offset=event_count * parameterisation.loglik_offset_per_event,
            individual_count=self._individual_count,
        )

    def _pad_individuals(self, values: np.ndarray, value: float) -> np.ndarray:
        return runtime.pad_array(values, None, self._padded_count, value=value)

    @cached_property
    def _observed_networks(self) -> np.ndarray:
        return self._stack_networks({})

    def _stack_networks(self, network_draws: dict[str, np.ndarray]) -> np.ndarray:
        """Return the exposure that each sender gives each receiver, shape (replicate, sender, term, receiver)."""
        parameterisation = self._parameterisation
        diffusion = self._timeline.diffusion
        size = self._individual_count
        replicate_count = max(map(len, network_draws.values()), default=1)
        networks = np.zeros((replicate_count, self._padded_count, len(parameterisation.networks), self._padded_count))
        for index, term in enumerate(parameterisation.networks):
            weights = networks[:, :size, index, :size]
            for name in split_network_term(term):
                if name in network_draws:
                    weights += network_draws[name].swapaxes(1, 2)
                elif name in diffusion.networks:
                    weights += diffusion.networks[name][-1][1].T.toarray()
                elif name == HOMOGENEOUS:
                    weights += 1
            weights *= self._timeline.get_term_weights(term)[0, :, None] / parameterisation.exposure_units[1 + index]
        return networks

    def _choose_step_count(self, event_count: np.ndarray) -> int:
        """Return a padded number of steps that the batches of a run are likely to share."""
        step_count = int(event_count.max()) + self._parameterisation.has_baseline
        if event_count.min() < event_count.max():
            step_count = runtime.round_up_size(step_count)
        return min(max(step_count, 1), self._padded_count)

    def _build_time_grid(self, step_time: np.ndarray, end_time: np.ndarray) -> TimeGrid:
        is_event = np.isfinite(step_time)
        last_event_time = np.where(is_event, step_time, 0).max(axis=1, keepdims=True)
        is_final_step = np.arange(step_time.shape[1]) == is_event.sum(axis=1, keepdims=True)
        is_valid = is_event | (is_final_step & (end_time[:, None] > last_event_time))
        end = np.where(is_event, step_time, end_time[:, None])
        return TimeGrid(
            log_end_time=np.log(np.where(is_valid, end / self._parameterisation.time_unit, 1)),
            is_first=np.broadcast_to(np.arange(step_time.shape[1]) == 0, is_valid.shape),
            is_valid=is_valid,
            event_count=is_event.astype(float),
            learner_step=None,
        )


def build_observed_static_statistics(parameterisation: Parameterisation) -> StaticStatistics | None:
    """Build the statistics of the study's own events, or return None if it is not static."""
    events = [Events.from_diffusion(diffusion) for diffusion in parameterisation.study.diffusions]
    return StaticStudyArrays(StudyArrays(parameterisation)).build_statistics(events)


def _is_static(study_arrays: StudyArrays) -> bool:
    parameterisation: Parameterisation = study_arrays.parameterisation
    timeline, *other_timelines = study_arrays.timelines
    network_elements = len(parameterisation.networks) * len(timeline.diffusion.ids) ** 2
    return (
        not other_timelines
        and not parameterisation.groupings
        and not len(timeline.change_points)
        and parameterisation.rules.is_simple
        and parameterisation.method != "discrete"
        and 0 < network_elements <= MAX_NETWORK_ELEMENTS
    )
