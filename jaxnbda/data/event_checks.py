"""Validation of events, for a diffusion's own table and for replicates of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxnbda.data.individuals import Individuals
from jaxnbda.data.presence import Presence


class EventChecks(NamedTuple):
    """Boolean masks with one element for each acquisition. All but `is_event` mark invalid input."""

    is_event: np.ndarray  # a naive individual learned while at risk
    is_demonstrator: np.ndarray
    is_not_positive: np.ndarray
    is_after_end: np.ndarray
    is_absent: np.ndarray


def check_events(
    individual_index: np.ndarray,
    acquisition_time: np.ndarray,
    *,
    is_demonstrator: np.ndarray,
    individuals: Individuals,
    presence: Presence,
    end_time: float | None,
) -> EventChecks:
    """Check each acquisition separately, so that one call serves any number of replicates.

    Args:
        individual_index: The individual of each acquisition. It must broadcast against `acquisition_time`.
        acquisition_time: Times or orders, such as (row,) or (replicate, individual). Non-finite values are no events.
        is_demonstrator: Whether each individual is informed from the start, shape (individual,).
        individuals: The diffusion's individuals.
        presence: The diffusion's presence intervals.
        end_time: The end of observation, or None if it is unknown or the axis is the order.
    """
    is_by_demonstrator = np.broadcast_to(is_demonstrator[individual_index], acquisition_time.shape)
    is_event = individuals.is_event(acquisition_time, individual_index) & ~is_by_demonstrator
    return EventChecks(
        is_event=is_event,
        is_demonstrator=is_by_demonstrator,
        is_not_positive=is_event & (acquisition_time <= 0),
        is_after_end=is_event & (acquisition_time > (end_time or np.inf)),
        is_absent=is_event & ~presence.is_present(individual_index, acquisition_time),
    )
