"""The random intercepts of simulated replicates."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, ArrayLike, Float, Int, UInt64

from jaxnbda.core.numerics import random

# The sum of an individual's intercepts is clipped to this magnitude, so that no rate overflows.
MAX_ABS_INTERCEPT = 100.0


class InterceptInputs(NamedTuple):
    """The random effects of a stratum. All strata have the same `key`, so a level has one intercept in a replicate."""

    key: UInt64[ArrayLike, ""]
    sd: Float[Array | np.ndarray, " grouping"]
    level: Int[Array | np.ndarray, "grouping segment individual"]  # among the levels of all groupings

    def draw_rate_factors(self, replicate_index: Int[Array, ""]) -> Float[Array, "segment individual"]:
        """Return the factor by which the intercepts of one replicate multiply each rate."""
        bits = random.fold_in(random.fold_in(self.key, replicate_index), self.level)
        intercept = jnp.tensordot(self.sd, ndtri(random.to_uniform(bits, jnp.float64)), 1)
        return jnp.exp(jnp.clip(intercept, -MAX_ABS_INTERCEPT, MAX_ABS_INTERCEPT))
