"""The steps of the likelihood: the events in OADA, and otherwise the intervals in which no rate changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnbda.data.periods import Periods
from jaxnbda.engine.study_arrays import Events, StudyArrays, Timeline


class RankedDiffusion(NamedTuple):
    """The acquisitions of one diffusion. The arrays have the shape (replicate, individual)."""

    diffusion_index: int
    rank: np.ndarray  # on the scale of `Steps.rank`
    event_index: np.ndarray  # within its `Steps`, or -1 without an event


class Steps(NamedTuple):
    """The steps of one stratum in OADA, or of one diffusion in TADA. The arrays have the shape (replicate, step)."""

    diffusions: list[RankedDiffusion]
    point: np.ndarray  # on the diffusions' axis
    rank: np.ndarray  # individuals of a lower rank are informed at the step
    is_valid: np.ndarray  # false for padding, which comes last
    term_index: np.ndarray  # the term of its learners' rates that the step supplies
    sender_event: np.ndarray | None = None  # at the sender steps of unordered ties, the event of the only transmitter
    # Under a transmission rule, `sender_event` is the tie's first event. The step then holds the whole rates after
    # the members in the bit mask `term_index` have learned.
    is_subset: bool = False

    @property
    def step_count(self) -> int:
        return self.is_valid.shape[1]

    def find_informed(self, diffusion: RankedDiffusion, step_indices: np.ndarray) -> np.ndarray:
        """Return whose transmission the steps include, shape (replicate, step, individual)."""
        step_rank = self.rank[:, step_indices, None]
        is_earlier = diffusion.rank[:, None] < step_rank
        if self.sender_event is None:
            return is_earlier
        member = diffusion.event_index[:, None] - self.sender_event[:, step_indices, None]
        if not self.is_subset:
            return member == 0
        is_member = (diffusion.rank[:, None] == step_rank) & (member >= 0)
        return is_earlier | (is_member & (self.term_index[:, step_indices, None] >> (member * is_member) & 1 == 1))

    @property
    def event_count(self) -> int:
        """The largest number of events in a replicate."""
        return max(int(diffusion.event_index.max()) for diffusion in self.diffusions) + 1


class StepBlock(NamedTuple):
    """Steps, with their offsets on the step and event axes of the whole study."""

    steps: Steps
    first_step: int
    first_event: int

    @property
    def stop_step(self) -> int:
        return self.first_step + self.steps.step_count


def build_step_blocks(study_arrays: StudyArrays, events: Sequence[Events]) -> list[StepBlock]:
    """Return the steps of a study, given the events of each diffusion. Blocks of sender steps come last."""
    parameterisation = study_arrays.parameterisation
    timelines = study_arrays.timelines
    if parameterisation.has_baseline:
        groups = [
            _build_interval_steps(index, timeline, events[index], parameterisation.method)
            for index, timeline in enumerate(timelines)
        ]
    else:
        groups = [_build_event_steps(stratum, timelines, events) for stratum in parameterisation.study.strata]

    blocks = []
    first_step = 0
    first_event = 0
    for steps in groups:
        blocks.append(StepBlock(steps=steps, first_step=first_step, first_event=first_event))
        first_step += steps.step_count
        first_event += steps.event_count
    if parameterisation.ties == "unordered" and not parameterisation.has_baseline:
        build_tie_steps = _build_sender_steps if parameterisation.rules.is_simple else _build_subset_steps
        for block in blocks.copy():
            blocks.append(block._replace(steps=build_tie_steps(block.steps), first_step=blocks[-1].stop_step))
    return blocks


def count_terms(blocks: Sequence[StepBlock]) -> int:
    """Return the largest number of terms in a learner's rate. A period without a learner contributes none."""
    max_term_index = 0
    for block in blocks:
        steps = block.steps
        individual_ranks = steps.diffusions[0].rank
        for replicate, step in np.argwhere(steps.is_valid & (steps.term_index > max_term_index)):
            if steps.sender_event is not None or steps.rank[replicate, step] in individual_ranks[replicate]:
                max_term_index = max(max_term_index, int(steps.term_index[replicate, step]))
    return max_term_index + 1


def compute_dense_rank(acquisition_time: np.ndarray, tie_order: np.ndarray) -> np.ndarray:
    """Rank arrays of shape (replicate, individual) by time and then by order. Infinite times keep their value."""
    order = np.lexsort((tie_order, acquisition_time))
    sorted_time = np.take_along_axis(acquisition_time, order, axis=1)
    sorted_tie_order = np.take_along_axis(tie_order, order, axis=1)
    is_new_rank = (sorted_time[:, 1:] != sorted_time[:, :-1]) | (sorted_tie_order[:, 1:] != sorted_tie_order[:, :-1])
    rank = np.zeros(acquisition_time.shape)
    np.put_along_axis(rank, order[:, 1:], is_new_rank.cumsum(axis=1), axis=1)
    return np.where(np.isfinite(acquisition_time), rank, acquisition_time)


def compute_index_in_run(rank: np.ndarray) -> np.ndarray:
    """Return the position of each element within its run of equal values, along the second of two axes."""
    index = np.arange(rank.shape[1])
    is_run_start = np.diff(rank, axis=1, prepend=np.nan) != 0
    return index - np.maximum.accumulate(np.where(is_run_start, index, 0), axis=1)


def find_tied_steps(steps: Steps) -> np.ndarray:
    """Return whether each event of OADA shares its rank with another, shape (replicate, step)."""
    equals_previous = compute_index_in_run(steps.rank) > 0
    return equals_previous | np.roll(equals_previous, -1, axis=1)


def _order_events(rank: np.ndarray, is_event: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the learner of each event, shape (replicate, event), and the event of each individual, or -1."""
    order = np.argsort(np.where(is_event, rank, np.inf), axis=1, kind="stable")
    event_index = np.empty_like(order)
    np.put_along_axis(event_index, order, np.arange(order.shape[1])[None], axis=1)
    return order[:, : is_event.sum(axis=1).max()], np.where(is_event, event_index, -1)


def _build_event_steps(stratum: Sequence[int], timelines: Sequence[Timeline], events: Sequence[Events]) -> Steps:
    acquisition_time = np.hstack([events[index].acquisition_time for index in stratum])
    tie_order = np.hstack([events[index].tie_order for index in stratum])
    is_event = np.hstack([timelines[index].is_event(events[index]) for index in stratum])
    rank = compute_dense_rank(acquisition_time, tie_order)
    learner, event_index = _order_events(rank, is_event)
    is_valid = np.take_along_axis(is_event, learner, axis=1)
    boundaries = np.cumsum([len(timelines[index].diffusion.ids) for index in stratum])[:-1]
    return Steps(
        diffusions=list(map(RankedDiffusion, stratum, np.hsplit(rank, boundaries), np.hsplit(event_index, boundaries))),
        point=np.where(is_valid, np.take_along_axis(acquisition_time, learner, axis=1), np.nan),
        rank=np.where(is_valid, np.take_along_axis(rank, learner, axis=1), np.nan),
        is_valid=is_valid,
        term_index=np.zeros(is_valid.shape, int),
    )


def _build_sender_steps(steps: Steps) -> Steps:
    """Return a further step for each tied event, at which only its learner transmits."""
    is_tied = find_tied_steps(steps)
    sender_event = np.argsort(~is_tied, axis=1, kind="stable")[:, : is_tied.sum(axis=1).max()]
    return Steps(
        diffusions=steps.diffusions,
        point=np.take_along_axis(steps.point, sender_event, axis=1),
        rank=np.take_along_axis(steps.rank, sender_event, axis=1),
        is_valid=np.take_along_axis(is_tied, sender_event, axis=1),
        term_index=1 + np.take_along_axis(compute_index_in_run(steps.rank), sender_event, axis=1),
        sender_event=sender_event,
    )


def _build_subset_steps(steps: Steps) -> Steps:
    """Return a further step for each proper, non-empty subset of each tie, in order of tie and bit mask."""
    index_in_tie = compute_index_in_run(steps.rank)
    is_last_member = np.roll(index_in_tie, -1, axis=1) == 0
    subset_counts = np.where(is_last_member, 2 ** (index_in_tie + 1) - 2, 0)
    is_valid = np.arange(subset_counts.sum(axis=1).max()) < subset_counts.sum(axis=1, keepdims=True)
    first_event = np.zeros(is_valid.shape, int)
    first_event[is_valid] = (np.arange(steps.step_count) - index_in_tie).ravel().repeat(subset_counts.ravel())
    return Steps(
        diffusions=steps.diffusions,
        point=np.take_along_axis(steps.point, first_event, axis=1),
        rank=np.take_along_axis(steps.rank, first_event, axis=1),
        is_valid=is_valid,
        term_index=is_valid * (1 + compute_index_in_run(first_event)),
        sender_event=first_event,
        is_subset=True,
    )


def _build_interval_steps(diffusion_index: int, timeline: Timeline, events: Events, method: str) -> Steps:
    periods = timeline.diffusion.get_periods(method)
    is_event = timeline.is_event(events)
    acquisition_time = round_to_period(events.acquisition_time, periods)
    last_event_time = np.where(is_event, acquisition_time, 0).max(axis=1)
    end = round_to_period(np.where(np.isnan(events.end_time), last_event_time, events.end_time), periods)[:, None]
    change_points = np.broadcast_to(timeline.change_points, (events.replicate_count, len(timeline.change_points)))
    boundaries = [end, acquisition_time, events.transmits_after, change_points]
    if periods is not None:
        boundaries.append(periods.find_starts(acquisition_time))
    points = _sort_distinct_points(np.hstack(boundaries), end)
    rank = round_to_period(points, periods)
    _, event_index = _order_events(acquisition_time, is_event)
    return Steps(
        diffusions=[RankedDiffusion(diffusion_index=diffusion_index, rank=acquisition_time, event_index=event_index)],
        point=points,
        rank=rank,
        is_valid=np.isfinite(points),
        term_index=compute_index_in_run(rank),
    )


def round_to_period(times: np.ndarray, periods: Periods | None) -> np.ndarray:
    """Return the end of the period that contains each time or, in continuous time, the time itself."""
    return times if periods is None else periods.find_ends(times)


def _sort_distinct_points(points: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the distinct points of each row in (0, end], in ascending order and padded with NaN."""
    points = np.sort(np.where((points > 0) & (points <= end), points, np.inf), axis=1)
    is_repeat = points[:, 1:] == points[:, :-1]
    points[:, 1:][is_repeat] = np.inf
    points = np.sort(points, axis=1)[:, : np.isfinite(points).sum(axis=1).max()]
    return np.where(np.isfinite(points), points, np.nan)
