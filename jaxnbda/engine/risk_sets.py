"""The sufficient statistics of a study: all that the likelihood needs, for a batch of replicates."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxnbda.core.model.general_study import GeneralStudy
from jaxnbda.core.model.likelihood import DesignMatrices, RiskSets, TimeGrid
from jaxnbda.core.model.rate import LOG_ZERO
from jaxnbda.core.model.transmission import Connections
from jaxnbda.engine.connection_tables import ConnectionTables
from jaxnbda.engine.exposure_tables import Chunk, ExposureEntries, stack_chunks, sum_entries
from jaxnbda.engine.parameterisation import ASOCIAL_ROUTE, Parameterisation
from jaxnbda.engine.random_effects import build_random_design
from jaxnbda.engine.step_roles import find_step_roles
from jaxnbda.engine.steps import RankedDiffusion, StepBlock, build_step_blocks, count_terms
from jaxnbda.engine.study_arrays import Events, StudyArrays
from jaxnbda.engine.tie_tables import build_tie_table
from jaxnbda.runtime import pad_array, round_up_size
from jaxnbda.specification.event_order import resolve_event_times

# Long enough that the matrix product outweighs the exponentials, and short enough that little of it is zeros.
CHUNK_LENGTH = 32
MIN_EVENT_AXIS_SIZE = 16
# The padded size under `use_min_padding`.
MIN_PADDED_STEP_COUNT = 64
# Chunks are tabulated together up to this many replicates times steps times individuals, which stay in the cache.
_MAX_SPAN_SIZE = 1 << 14


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """The arguments of the likelihood for a batch of replicates, and the indices that the host needs beside them."""

    design: DesignMatrices
    risk_sets: RiskSets  # each array has a leading replicate axis
    column_route: np.ndarray  # (chunk, column)
    column_keys: np.ndarray  # (chunk, column), as in `StudyArrays`
    total_exposure: np.ndarray  # (replicate, chunk, column), summed over events or integrated over time
    event_index: list[np.ndarray]  # (replicate, individual) for each diffusion, -1 without an event
    learner_step: np.ndarray  # (replicate, term, event)
    event_count: np.ndarray  # (replicate,)
    loglik_offset: np.ndarray  # (replicate,), which converts the log-likelihood to the user's unit of time

    @property
    def study(self) -> GeneralStudy:
        """The arrays that the kernels take."""
        return GeneralStudy(
            design=self.design,
            risk_sets=self.risk_sets,
            column_route=self.column_route,
            total_exposure=self.total_exposure,
            event_count=self.event_count,
            route_count=int(self.design.route_mask.sum()),
        )

    @property
    def table_size(self) -> int:
        """The number of array elements of one replicate."""
        return self.risk_sets.exposure[0].size + self.risk_sets.learner_design[0].size

    @property
    def lane_size(self) -> int:
        """The size of the arrays that depend on theta."""
        return self.column_route.size + self.risk_sets.learner_log_exposure[0].size

    @property
    def has_exposure(self) -> np.ndarray:
        """Whether any individual at risk is ever exposed on a route, shape (replicate, route)."""
        routes = range(self.study.route_count)
        return np.column_stack([self.total_exposure[:, self.column_route == route].any(axis=1) for route in routes])

    def sum_event_exposures(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each learner's exposure and its sum over the risk set, both of shape (replicate, route, event)."""
        route_count = self.study.route_count
        is_route = (self.column_route[:, None] == np.arange(route_count)[:, None]).astype(float)
        chunk_totals = is_route @ np.asarray(self.risk_sets.exposure)
        step_totals = chunk_totals.swapaxes(1, 2).reshape(len(self.event_count), route_count, -1)

        term_exposures = np.exp(self.risk_sets.learner_log_exposure)
        first_term = term_exposures[:, [ASOCIAL_ROUTE]].argmax(axis=2, keepdims=True)
        step = np.take_along_axis(self.learner_step[:, None], first_term, axis=2)[:, :, 0]
        learner_exposure = np.take_along_axis(term_exposures, first_term, axis=2)[:, :, 0]
        total_exposure = np.take_along_axis(step_totals, step, axis=2) * learner_exposure[:, [ASOCIAL_ROUTE]]
        # Only in continuous time does the table of risk sets include their learners.
        time_grid = self.risk_sets.time_grid
        if time_grid is None or time_grid.event_count is None:
            total_exposure += learner_exposure
        return learner_exposure, total_exposure


def build_observed_risk_sets(
    parameterisation: Parameterisation, *, use_min_padding: bool = False
) -> SufficientStatistics:
    """Build the sufficient statistics of the study's own events, as a batch of one replicate."""
    events = [Events.from_diffusion(diffusion) for diffusion in parameterisation.study.diffusions]
    return build_risk_sets(StudyArrays(parameterisation), events, use_min_padding=use_min_padding)


def build_risk_sets(
    study_arrays: StudyArrays, events: Sequence[Events], *, use_min_padding: bool = False
) -> SufficientStatistics:
    """Build the sufficient statistics of a batch of replicates.

    Args:
        study_arrays: The part of the study that the replicates share.
        events: The replicates of each diffusion.
        use_min_padding: Pad to minimum sizes at which most real studies share one compilation.
    """
    model = study_arrays.parameterisation.first_model
    resolved_events = []
    for diffusion_events in events:
        times = resolve_event_times(diffusion_events.acquisition_time, diffusion_events.tie_order, model)
        resolved_events.append(diffusion_events._replace(acquisition_time=times))
    return _RiskSetBuilder(study_arrays, resolved_events, use_min_padding).build_statistics()


class _RiskSetBuilder:
    """A single pass over the chunks, which sums the exposure of each risk set and records that of each learner."""

    def __init__(self, study_arrays: StudyArrays, events: Sequence[Events], use_min_padding: bool) -> None:
        self._study_arrays = study_arrays
        self._parameterisation = study_arrays.parameterisation
        self._events = events
        self._replicate_count = events[0].replicate_count
        # Every cell of a rule's table costs an exponential, and one of random effects a row of their Hessian.
        rules = self._parameterisation.rules
        use_min_padding &= rules.is_simple and not self._parameterisation.groupings
        self._use_min_padding = use_min_padding
        self._blocks = build_step_blocks(study_arrays, events)
        self._event_index = _index_events_in_study(self._blocks)

        step_count = self._blocks[-1].stop_step
        if use_min_padding:
            step_count = max(step_count, MIN_PADDED_STEP_COUNT)
        self._chunk_length = CHUNK_LENGTH if step_count > CHUNK_LENGTH // 2 and rules.is_simple else CHUNK_LENGTH // 2
        self._chunk_count = round_up_size(math.ceil(step_count / self._chunk_length))
        self._step_axis_size = self._chunk_count * self._chunk_length
        # In OADA, event k is step k.
        self._event_axis_size = self._step_axis_size
        if self._parameterisation.has_baseline:
            event_count = max(int(indices.max()) + 1 for indices in self._event_index)
            min_size = MIN_PADDED_STEP_COUNT if use_min_padding else MIN_EVENT_AXIS_SIZE
            self._event_axis_size = round_up_size(event_count, min_size)

        term_shape = (count_terms(self._blocks), self._event_axis_size)
        self._learner_row = np.zeros((self._replicate_count, *term_shape), np.int32)
        self._learner_step = np.zeros((self._replicate_count, *term_shape), np.int32)
        self._learner_exposure = np.zeros((self._replicate_count, self._parameterisation.route_count, *term_shape))
        self._connections = None
        if not rules.is_simple:
            self._connections = ConnectionTables(self._learner_row.shape, len(rules.networks), self._chunk_length)

    def build_statistics(self) -> SufficientStatistics:
        parameterisation = self._parameterisation
        column_keys, exposure = self._tabulate_chunks()
        connections = None
        if self._connections is not None:
            column_keys, exposure, connections = self._append_rule_columns(self._connections, column_keys, exposure)
        column_route, column_row = self._study_arrays.decode_column_keys(column_keys)
        is_event = np.any(self._learner_exposure[:, ASOCIAL_ROUTE], axis=1)
        risk_sets = self._assemble_risk_sets(exposure, is_event)
        if self._connections is not None:
            learner_connections = Connections(*self._connections.learner_sums)
            risk_sets = risk_sets._replace(connections=connections, learner_connections=learner_connections)
        time_grid = risk_sets.time_grid
        durations = np.ones(self._step_axis_size) if time_grid is None else time_grid.compute_durations()
        event_count = is_event.sum(axis=1)
        return SufficientStatistics(
            design=DesignMatrices(
                columns=parameterisation.build_design(column_route, column_row),
                log_intercept=parameterisation.intercept_design,
                route_mask=parameterisation.route_indicator,
                log_shape_index=None if time_grid is None else parameterisation.theta_log_shape,
                random=build_random_design(parameterisation, column_route, column_row, risk_sets.tied_events),
                rule=parameterisation.rule_design,
            ),
            risk_sets=risk_sets,
            column_route=column_route,
            column_keys=column_keys,
            total_exposure=(exposure @ durations.reshape(-1, self._chunk_count, self._chunk_length, 1))[..., 0],
            event_index=self._event_index,
            learner_step=self._learner_step,
            event_count=event_count,
            loglik_offset=event_count * parameterisation.loglik_offset_per_event,
        )

    def _append_rule_columns(
        self, tables: ConnectionTables, asocial_keys: np.ndarray, asocial_exposure: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Connections]:
        """Add the social routes, with the exposures of simple transmission, to the results of `_tabulate_chunks`."""
        assert self._parameterisation.rule_design is not None
        route_weights = self._parameterisation.rule_design.route_weights
        # The key of an asocial column is its row.
        rows, connections = tables.tabulate_risk_sets(default_rows=asocial_keys[:, 0])
        self._learner_exposure[:, 1:] = np.einsum("rn,btxn->brtx", route_weights, tables.learner_sums[0])
        row_count = len(self._parameterisation.covariates)
        keys = [rows + route * row_count for route in range(1, self._parameterisation.route_count)]
        exposures = [connections.informed @ weights for weights in route_weights]
        return np.hstack([asocial_keys, *keys]), np.concatenate([asocial_exposure, *exposures], axis=2), connections

    def _assemble_risk_sets(self, exposure: np.ndarray, is_event: np.ndarray) -> RiskSets:
        parameterisation = self._parameterisation
        if parameterisation.has_baseline:
            time_grid = self._build_time_grid(is_event)
            tied_events = None
            is_untied = is_event
        else:
            time_grid = None
            tied_events, is_tied = build_tie_table(self._blocks, self._event_axis_size, parameterisation.ties)
            is_untied = is_event & ~is_tied
        routes = np.arange(parameterisation.route_count)[:, None, None]
        log_exposure = np.full_like(self._learner_exposure, LOG_ZERO)
        np.log(self._learner_exposure, out=log_exposure, where=self._learner_exposure > 0)
        row_levels = parameterisation.row_levels
        return RiskSets(
            exposure=exposure,
            learner_design=parameterisation.build_design(routes, self._learner_row[:, None]).swapaxes(0, 1),
            learner_log_exposure=log_exposure,
            is_untied=is_untied,
            tied_events=tied_events,
            time_grid=time_grid,
            learner_level=row_levels[:, self._learner_row].swapaxes(0, 1) if len(row_levels) else None,
        )

    def _tabulate_chunks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys, shape (chunk, column), and the exposure, shape (replicate, chunk, column, step)."""
        starts = range(0, self._step_axis_size, self._chunk_length)
        chunk_size = max(events.acquisition_time.size for events in self._events) * self._chunk_length
        span_length = max(_MAX_SPAN_SIZE // chunk_size, 1)
        spans = [
            self._tabulate_span(starts[index : index + span_length]) for index in range(0, len(starts), span_length)
        ]
        return stack_chunks([chunk for span in spans for chunk in span], use_min_padding=self._use_min_padding)

    def _tabulate_span(self, starts: range) -> list[Chunk]:
        """Tabulate consecutive chunks, whose first steps are `starts`."""
        parts: list[ExposureEntries] = []
        for block in self._blocks:
            step_indices = np.arange(max(starts.start, block.first_step), min(starts.stop, block.stop_step))
            if len(step_indices):
                for diffusion in block.steps.diffusions:
                    parts.extend(self._tabulate_diffusion(block, diffusion, step_indices))
        return sum_entries(parts, starts, self._replicate_count)

    def _tabulate_diffusion(
        self, block: StepBlock, diffusion: RankedDiffusion, step_indices: np.ndarray
    ) -> Iterator[ExposureEntries]:
        """Yield the exposure of the risk sets for each route, and record that of the learners.

        The masks and exposures here broadcast to the shape (replicate, step, individual).
        """
        parameterisation = self._parameterisation
        timeline = self._study_arrays.timelines[diffusion.diffusion_index]
        events = self._events[diffusion.diffusion_index]
        steps = block.steps
        local_steps = step_indices - block.first_step
        roles = find_step_roles(self._study_arrays, events, steps, diffusion, local_steps)
        points, segment, row, is_included, is_sender, is_learner, is_summed = roles

        learners = np.nonzero(is_learner)
        replicate, step, individual = learners
        term = steps.term_index[replicate, local_steps[step]]
        event = self._event_index[diffusion.diffusion_index][replicate, individual]
        self._learner_row[replicate, term, event] = np.broadcast_to(row, is_summed.shape)[learners]
        self._learner_step[replicate, term, event] = step_indices[step]

        linear_route_count = parameterisation.route_count
        if self._connections is not None:
            linear_route_count = 1
            is_uninformed = is_included & timeline.is_present[segment] & ~is_sender
            arguments = points, is_sender * timeline.transmission_weight[segment], is_uninformed, events.networks
            sums = np.stack(
                [timeline.compute_connections(name, *arguments) for name in parameterisation.rules.networks], -1
            )
            self._connections.learner_sums[:, replicate, term, event] = sums[:, is_learner]
            self._connections.add_risk_sets(step_indices, row, sums, is_summed)

        for route, unit in enumerate(parameterisation.exposure_units[:linear_route_count]):
            if route == ASOCIAL_ROUTE:
                # A sender step holds only what one sender adds to the rates, which has no asocial part.
                exposure = np.broadcast_to(float(steps.sender_event is None or steps.is_subset), is_summed.shape)
            else:
                network_term = parameterisation.networks[route - 1]
                sender_weights = is_sender * timeline.get_term_weights(network_term)[segment]
                exposure = timeline.compute_exposure(network_term, points, sender_weights, events.networks)
            self._learner_exposure[replicate, route, term, event] = exposure[learners] / unit
            yield self._collect_entries(route, row, step_indices, exposure * is_summed)

    def _collect_entries(
        self, route: int, row: np.ndarray, step_indices: np.ndarray, exposure: np.ndarray
    ) -> ExposureEntries:
        column_keys = self._study_arrays.column_keys[route][row]
        if not (self._parameterisation.applies_to_route[route].any() or self._parameterisation.groupings):
            # All individuals share one column, and a dense sum is faster than a scatter.
            exposure = exposure.sum(axis=2, keepdims=True)
            column_keys = column_keys[..., :1]
        exposure = exposure / self._parameterisation.exposure_units[route]
        nonzero = np.nonzero(exposure)
        replicate, step, _ = nonzero
        return ExposureEntries(
            column_key=np.broadcast_to(column_keys, exposure.shape)[nonzero],
            replicate=replicate,
            step=step_indices[step],
            exposure=exposure[nonzero],
        )

    def _build_time_grid(self, is_event: np.ndarray) -> TimeGrid:
        points = np.hstack([block.steps.point for block in self._blocks])
        points = pad_array(points, None, self._step_axis_size, value=np.nan)
        is_valid = np.isfinite(points)
        is_first = np.isin(np.arange(self._step_axis_size), [block.first_step for block in self._blocks])
        time_grid = TimeGrid(
            log_end_time=np.log(np.where(is_valid, points / self._parameterisation.time_unit, 1)),
            is_first=np.broadcast_to(is_first, is_valid.shape),
            is_valid=is_valid,
            event_count=None,
            learner_step=None,
        )
        if self._parameterisation.method == "discrete":
            return time_grid._replace(learner_step=self._learner_step)
        event_count = np.zeros(is_valid.shape)
        np.add.at(event_count, (np.arange(self._replicate_count)[:, None], self._learner_step[:, 0]), is_event)
        return time_grid._replace(event_count=event_count)


def _index_events_in_study(blocks: Sequence[StepBlock]) -> list[np.ndarray]:
    """Return, for each diffusion, the index of each individual on the event axis of the study, or -1."""
    indices = {}
    for block in blocks:
        for diffusion in block.steps.diffusions:
            local_index = diffusion.event_index
            indices[diffusion.diffusion_index] = np.where(local_index >= 0, local_index + block.first_event, -1)
    return [indices[diffusion_index] for diffusion_index in sorted(indices)]
