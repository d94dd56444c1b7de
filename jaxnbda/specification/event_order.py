"""Event times under `tied_by = "order"`, adjusted so that events are tied exactly when their times are equal."""

from __future__ import annotations

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.specification.model import Model


def resolve_event_times(acquisition_time: np.ndarray, tie_order: np.ndarray, model: Model) -> np.ndarray:
    """Return the times at which the likelihood of `model` evaluates the events.

    In OADA, consecutive events with the same order move to the first of their times. In TADA, events with the same
    time and different orders move apart by one floating-point spacing each, which is a negligible time.

    Args:
        acquisition_time: Acquisition times, shape (..., individual).
        tie_order: Values of the `order` column with 0 for none, shape (..., individual).
        model: Times are returned unchanged unless its `tied_by` is "order".
    """
    if model.tied_by != "order" or model.method == "discrete" or not tie_order.any():
        return acquisition_time
    # The first event of each run keeps its time. In TADA that is the latest, so no event moves past end_time.
    direction = 1 if model.method == "oada" else -1
    indices = np.lexsort((direction * tie_order, direction * acquisition_time))
    times = np.take_along_axis(acquisition_time, indices, axis=-1)
    orders = np.take_along_axis(tie_order, indices, axis=-1)
    is_finite = np.isfinite(times)
    has_new_order = np.diff(orders, prepend=np.nan) != 0
    if model.method == "oada":
        is_run_start = has_new_order | (orders == 0) | ~is_finite | ~np.roll(is_finite, 1, axis=-1)
        times = _repeat_run_start(times, is_run_start)
    else:
        order_count = has_new_order.cumsum(axis=-1)
        later_order_count = order_count - _repeat_run_start(order_count, times != np.roll(times, 1, axis=-1))
        times = times - later_order_count * np.spacing(np.where(is_finite, times, 1))
    resolved = np.empty(acquisition_time.shape)
    np.put_along_axis(resolved, indices, times, axis=-1)
    return resolved


def _repeat_run_start(values: np.ndarray, is_run_start: np.ndarray) -> np.ndarray:
    start_indices = np.maximum.accumulate(np.where(is_run_start, np.arange(values.shape[-1]), 0), axis=-1)
    return np.take_along_axis(values, start_indices, axis=-1)


def resolve_diffusion(diffusion: Diffusion, model: Model) -> Diffusion:
    """Return the diffusion with the times of `resolve_event_times`."""
    return diffusion.replace(
        acquisition_time=resolve_event_times(diffusion.acquisition_time, diffusion.tie_order, model)
    )
