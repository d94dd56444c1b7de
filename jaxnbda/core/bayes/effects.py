"""Random intercepts in non-centred form: standard normal latent variables, multiplied by their sds."""

from __future__ import annotations

from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

BOTH_RATES = "both"
# The row of `RouteIntercepts` for each rate.
RATES = ("asocial", "social")


class GroupingEffects(NamedTuple):
    """The intercepts of one grouping. An index selects one of the values of a position."""

    level_count: int
    log_sd_indices: tuple[tuple[str, int], ...]  # for each of BOTH_RATES and RATES that has intercepts, in that order
    correlation_index: int | None  # of 2 atanh(correlation), if each of RATES has intercepts


@jax.tree_util.register_static
@dataclass(frozen=True)
class VaryingEffects:
    """The intercepts of all groupings, in the order of their levels. They take the first latent variables."""

    groupings: tuple[GroupingEffects, ...]

    @property
    def latent_count(self) -> int:
        return sum(grouping.level_count * len(grouping.log_sd_indices) for grouping in self.groupings)

    def compute_components(self, values: Any, latents: Any, xp: ModuleType = jnp) -> list[dict[str, Any]]:
        """Return the intercepts of each grouping by rate, each of shape (..., level). `xp` is the array namespace."""
        components = []
        start = 0
        for level_count, log_sd_indices, correlation_index in self.groupings:
            deviates = {}
            for rate, _ in log_sd_indices:
                deviates[rate] = latents[..., start : start + level_count]
                start += level_count
            if correlation_index is not None:
                angle = values[..., correlation_index, None] / 2
                deviates["social"] = xp.tanh(angle) * deviates["asocial"] + deviates["social"] / xp.cosh(angle)
            components.append(
                {rate: xp.exp(values[..., index, None]) * deviates[rate] for rate, index in log_sd_indices}
            )
        return components

    def compute_intercepts(self, values: Any, latents: Any, xp: ModuleType = jnp) -> Any:
        """Return the total intercepts of one position, shape (rate, level)."""
        blocks = []
        for grouping, components in zip(self.groupings, self.compute_components(values, latents, xp), strict=True):
            shared = components.get(BOTH_RATES, xp.zeros(grouping.level_count))
            blocks.append(xp.stack([shared + components.get(rate, 0) for rate in RATES]))
        return xp.hstack(blocks)
