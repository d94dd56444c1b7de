"""The arrays of a model's random effects, for its likelihood and for its simulation."""

from __future__ import annotations

import math

import numpy as np

from jaxnbda.core.model.intercepts import HessianStructure, RandomDesign
from jaxnbda.core.model.tied_events import SimultaneousTies, UnorderedTies
from jaxnbda.core.numerics.inversion import BLOCK_SIZE
from jaxnbda.core.simulation.intercepts import InterceptInputs
from jaxnbda.engine.parameterisation import ASOCIAL_ROUTE, Parameterisation
from jaxnbda.runtime import pad_array, round_up_size
from jaxnbda.specification.parameters import MAX_SD
from jaxnbda.specification.random_effects import has_changing_period_levels


def build_random_design(
    parameterisation: Parameterisation,
    column_route: np.ndarray,
    column_row: np.ndarray,
    tied_events: SimultaneousTies | UnorderedTies | None,
) -> RandomDesign | None:
    """Build the design of the intercepts, given the route and the covariate row of each (chunk, column)."""
    groupings = parameterisation.groupings
    if not groupings:
        return None
    diffusions = parameterisation.study.diffusions
    if isinstance(tied_events, UnorderedTies) or has_changing_period_levels(
        diffusions, groupings, parameterisation.method
    ):
        structure = HessianStructure.GENERAL
    elif parameterisation.has_baseline:
        structure = HessianStructure.DIAGONAL if len(groupings) == 1 else HessianStructure.BORDERED
    else:
        structure = HessianStructure.MULTINOMIAL
    theta_indices = np.arange(parameterisation.theta_size, dtype=np.int32)[parameterisation.theta_log_sds]
    level_counts = [len(grouping.levels) for grouping in groupings]
    log_sd_index = theta_indices.repeat(level_counts)
    # No individual has a level that pads the axis, so its intercept integrates to 1.
    level_axis_size = _round_up_to_blocks(len(log_sd_index))
    is_bordered = structure is HessianStructure.BORDERED
    return RandomDesign(
        column_level=parameterisation.row_levels[:, column_row],
        is_social_column=column_route != ASOCIAL_ROUTE,
        log_sd_index=pad_array(log_sd_index, level_axis_size, value=log_sd_index[0]),
        border_selector=_build_border_selector(level_counts, level_axis_size) if is_bordered else None,
        structure=structure,
        max_log_sd=float(np.log(MAX_SD)),
    )


def _build_border_selector(level_counts: list[int], level_axis_size: int) -> np.ndarray:
    """Select the levels of every grouping but the largest, in a number of rows that similar studies share."""
    is_border = (np.arange(len(level_counts)) != np.argmax(level_counts)).repeat(level_counts)
    border_levels = np.flatnonzero(is_border)
    row_count = min(round_up_size(len(border_levels)), BLOCK_SIZE)
    if len(border_levels) > BLOCK_SIZE:
        row_count = _round_up_to_blocks(len(border_levels))
    return pad_array((border_levels[:, None] == np.arange(level_axis_size)).astype(float), row_count)


def _round_up_to_blocks(size: int) -> int:
    return math.ceil(size / BLOCK_SIZE) * BLOCK_SIZE


def build_intercept_inputs(
    parameterisation: Parameterisation, theta: np.ndarray, rows: np.ndarray, key: np.uint64
) -> InterceptInputs | None:
    """Build the simulator's random effects, given the covariate row of each (segment, individual)."""
    if not parameterisation.groupings:
        return None
    log_sd = np.minimum(theta[parameterisation.theta_log_sds], np.log(MAX_SD))
    return InterceptInputs(key=key, sd=np.exp(log_sd), level=parameterisation.row_levels[:, rows])
