"""The tied events of OADA, as the records that `core.model.tied_events` reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnbda.core.model.tied_events import SimultaneousTies, UnorderedTies, build_quadrature
from jaxnbda.engine.steps import StepBlock, compute_index_in_run, find_tied_steps
from jaxnbda.runtime import pad_array, round_up_size

# Minimum padded sizes, at which most studies with simultaneous ties share one compilation.
MIN_TIE_AXIS_SIZE = 16
MIN_QUADRATURE_TIE_SIZE = 48


class _TiedEventIndices(NamedTuple):
    """The position of each tied event, ordered by replicate and event."""

    replicate: np.ndarray
    event: np.ndarray
    tie: np.ndarray  # within its replicate
    member: np.ndarray  # within its tie


def build_tie_table(
    blocks: Sequence[StepBlock], event_axis_size: int, tie_handling: str
) -> tuple[SimultaneousTies | UnorderedTies | None, np.ndarray]:
    """Find the tied events of a batch of replicates.

    Args:
        blocks: The steps of OADA.
        event_axis_size: The padded number of events.
        tie_handling: "simultaneous" or "unordered".

    Returns:
        The ties with a leading replicate axis, or None if there are none, and whether each (replicate, event) is tied.
    """
    event_steps = [block.steps for block in blocks if block.steps.sender_event is None]
    is_tied = pad_array(np.hstack([find_tied_steps(steps) for steps in event_steps]), None, event_axis_size)
    if not is_tied.any():
        return None, is_tied
    member = pad_array(np.hstack([compute_index_in_run(steps.rank) for steps in event_steps]), None, event_axis_size)
    cumulative_tie_count = (is_tied & (member == 0)).cumsum(axis=1)
    replicate, event = np.nonzero(is_tied)
    indices = _TiedEventIndices(
        replicate=replicate, event=event, tie=cumulative_tie_count[is_tied] - 1, member=member[is_tied]
    )
    if tie_handling == "unordered":
        return _build_unordered_ties(indices, blocks[len(event_steps) :]), is_tied
    return _build_simultaneous_ties(indices, is_tied, cumulative_tie_count[:, -1]), is_tied


def _build_simultaneous_ties(
    indices: _TiedEventIndices, is_tied: np.ndarray, tie_counts: np.ndarray
) -> SimultaneousTies:
    replicate_count = len(is_tied)
    position = is_tied.cumsum(axis=1)[is_tied] - 1
    shape = (replicate_count, round_up_size(int(position.max()) + 1, MIN_TIE_AXIS_SIZE))
    # The last tie is never valid, so that padding can belong to it.
    tie_axis_size = round_up_size(int(tie_counts.max()) + 1, MIN_TIE_AXIS_SIZE)
    event_index = np.zeros(shape, np.int32)
    event_index[indices.replicate, position] = indices.event
    tie_index = np.full(shape, tie_axis_size - 1, np.int32)
    tie_index[indices.replicate, position] = indices.tie
    log_nodes, log_weights = build_quadrature(round_up_size(int(indices.member.max()) + 1, MIN_QUADRATURE_TIE_SIZE))
    return SimultaneousTies(
        event_index=event_index,
        tie_index=tie_index,
        is_valid=np.arange(tie_axis_size) < tie_counts[:, None],
        log_nodes=np.tile(log_nodes, (replicate_count, 1)),
        log_node_weights=np.tile(log_weights, (replicate_count, 1)),
    )


def _build_unordered_ties(indices: _TiedEventIndices, sender_blocks: Sequence[StepBlock]) -> UnorderedTies:
    is_sender_step = np.hstack([block.steps.is_valid for block in sender_blocks])
    shape = (len(is_sender_step), round_up_size(int(indices.tie.max()) + 1), int(indices.member.max()) + 1)
    cells = (indices.replicate, indices.tie, indices.member)
    event_index = np.zeros(shape, np.int32)
    event_index[cells] = indices.event
    is_valid = np.zeros(shape, bool)
    is_valid[cells] = True
    replicate, step = np.nonzero(is_sender_step)
    step += sender_blocks[0].first_step
    if not sender_blocks[0].steps.is_subset:
        sender_step = np.zeros(shape, np.int32)
        sender_step[cells] = step
        return UnorderedTies(event_index=event_index, sender_step=sender_step, is_valid=is_valid)
    subset = np.hstack([block.steps.term_index for block in sender_blocks])
    tie = (subset == 1).cumsum(axis=1) - 1
    # The empty subset has the step of the tie's first event, which also stands for the subsets that are not needed.
    subset_step = event_index[..., :1].repeat(2 ** shape[2] - 1, axis=2)
    subset_step[replicate, tie[is_sender_step], subset[is_sender_step]] = step
    return UnorderedTies(event_index=event_index, sender_step=None, is_valid=is_valid, subset_step=subset_step)
