"""The layout of random intercepts. Each *grouping* gives every individual one level, and the levels of all groupings
share one axis. The intercepts of an individual's levels add to its log rate.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

# The intercepts of the asocial route, then those of all social routes. One row stands for both.
RouteIntercepts = Float[Array, "#kind level"]


class HessianStructure(enum.Enum):
    """The form of the Hessian of the log-likelihood with respect to the intercepts."""

    DIAGONAL = "diagonal"  # TADA with one grouping
    BORDERED = "bordered"  # TADA with several: no individual couples two levels of the largest
    MULTINOMIAL = "multinomial"  # OADA: each event also couples the levels of its risk set
    GENERAL = "general"  # unordered ties, or levels that change within a period of discrete time


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class RandomDesign:
    """The random effects of `DesignMatrices`."""

    column_level: Int[Array | np.ndarray, "grouping chunk column"]
    is_social_column: Bool[Array | np.ndarray, "chunk column"]
    log_sd_index: Int[Array | np.ndarray, " level"]  # in theta
    border_selector: Float[Array | np.ndarray, "border level"] | None  # as in `BorderedMatrix`
    structure: HessianStructure = field(metadata={"static": True})
    max_log_sd: float = field(metadata={"static": True})  # the likelihood is constant from there on

    def compute_sd(self, theta: Float[Array, " parameter"]) -> Float[Array, " level"]:
        log_sd = theta[self.log_sd_index]
        return jnp.exp(jnp.where(log_sd > self.max_log_sd, self.max_log_sd, log_sd))

    def compute_offsets(
        self,
        intercepts: RouteIntercepts,
        learner_level: Int[Array | np.ndarray, "grouping term event"],
        route_count: int,
    ) -> tuple[Float[Array, "chunk column"], Float[Array, "#route term event"]]:
        """Return what the intercepts add to the log weight of each column, and to each learner's log rates."""
        column_offsets = _sum_over_groupings(intercepts, self.column_level)
        learner_offsets = _sum_over_groupings(intercepts, learner_level)
        if len(intercepts) == 1:
            return column_offsets[0], learner_offsets
        column_offset = jnp.where(self.is_social_column, column_offsets[1], column_offsets[0])
        return column_offset, learner_offsets[np.minimum(np.arange(route_count), 1)]


def build_indicators(level: Int[Array | np.ndarray, "grouping event"], level_count: int) -> Float[Array, "level event"]:
    """Return 1 for each level of an event's learner, and otherwise 0."""
    return jax.nn.one_hot(level, level_count, axis=1).sum(axis=0)


def _sum_over_groupings(
    values: Float[Array, "row level"], level: Int[Array | np.ndarray, "grouping *item"]
) -> Float[Array, "row *item"]:
    """Sum the values of each item's levels."""
    return values.at[:, level].get(mode="promise_in_bounds", wrap_negative_indices=False).sum(axis=1)


def sum_by_level(
    values: Float[Array, "chunk column step"], level: Int[Array | np.ndarray, "grouping chunk column"], level_count: int
) -> Float[Array, "level chunk step"]:
    """Sum the values of each level's columns, within each chunk."""
    chunk_count, _, step_count = values.shape
    sums = jnp.zeros((level_count * chunk_count, step_count))
    for grouping_level in level:
        row = grouping_level * chunk_count + np.arange(chunk_count, dtype=np.int32)[:, None]
        sums = sums.at[row].add(values, mode="promise_in_bounds", wrap_negative_indices=False)
    return sums.reshape(level_count, chunk_count, step_count)
