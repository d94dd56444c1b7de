"""Priors as arrays, so that one compiled program serves every family and every model of a set.

Each parameter has one prior, on a *quantity*: the parameter itself or a rate that determines it. The prior's *variate*
is that quantity mapped from the prior's support to the real line. The sampler's *coordinate* is the variate in units
that suit the data, whatever the prior.
"""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

Vector = Float[Array | np.ndarray, " coordinate"]
Mask = Bool[Array | np.ndarray, " coordinate"]


class Densities(NamedTuple):
    """The densities of the variates, as combinations of the terms of `compute_log_density`.

    They include the normal, Student's t, the log of a gamma variable and the logit of a beta variable.
    """

    location: Vector
    scale: Vector
    constant: Vector
    linear: Vector
    quadratic: Vector
    exponential: Vector
    softplus: Vector
    student_power: Vector

    def compute_log_density(self, variates: Vector) -> Float[Array, " coordinate"]:
        y = (variates - self.location) / self.scale
        return (
            self.constant
            - jnp.log(self.scale)
            + self.linear * y
            - self.quadratic * y**2
            - self.exponential * jnp.exp(jnp.where(self.exponential > 0, y, 0))
            - self.softplus * jax.nn.softplus(y)
            - self.student_power * jnp.log1p(y**2)
        )


class Links(NamedTuple):
    """The maps from the variates to the unconstrained values of the quantities.

    The unconstrained value is the log of the distance from `minimum`, minus the log of that from `maximum`. An infinite
    end has no term, and a quantity without a finite end is its own unconstrained value.
    """

    lower: Vector  # with `width`, the range of a bounded prior, on the log scale if `is_log`
    width: Vector  # 0 for an unbounded prior
    is_log: Mask  # whether the prior is defined on the log of the quantity
    minimum: Vector
    maximum: Vector

    def compute_values(self, variates: Vector) -> Float[Array, " coordinate"]:
        bounded = jnp.where(self.width > 0, self.lower + self.width * jax.nn.sigmoid(variates), variates)
        has_minimum = jnp.isfinite(self.minimum)
        has_maximum = jnp.isfinite(self.maximum)
        # The variate of a prior on the log of a positive quantity is exact where the quantity would overflow.
        is_exact = self.is_log & (self.minimum == 0) & ~has_maximum
        natural = jnp.where(self.is_log, jnp.exp(jnp.where(self.is_log & ~is_exact, bounded, 0)), bounded)
        log_odds = jnp.log(
            jnp.where(has_minimum, natural - self.minimum, 1) / jnp.where(has_maximum, self.maximum - natural, 1)
        )
        return jnp.where(is_exact, bounded, jnp.where(has_minimum | has_maximum, log_odds, natural))


def compute_standard_normal_log_density(deviates: Float[Array | np.ndarray, " latent"]) -> Float[Array, ""]:
    return -(jnp.square(deviates).sum() + len(deviates) * np.log(2 * np.pi)) / 2
