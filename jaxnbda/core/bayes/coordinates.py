"""The map from the sampler's coordinates to the parameters.

The *values* of a position are `theta`, followed by the unconstrained parameters that only a Bayesian fit has.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxnbda.core.bayes.priors import Links, Vector
from jaxnbda.core.model import baseline
from jaxnbda.core.model.likelihood import DesignMatrices, Theta
from jaxnbda.core.numerics.bounds import Bounds

Values = Float[Array | np.ndarray, " value"]


class ShapeTerms(NamedTuple):
    """What a free shape of the baseline adds to the affine maps of `CoordinateMap`."""

    coordinate_index: Int[Array | np.ndarray, ""]
    is_free: Bool[Array | np.ndarray, ""]
    fixed_log_shape: Float[Array | np.ndarray, ""]
    # A rate in the user's unit of time depends on the shape. This shear removes that from its coordinate.
    variate_slope: Vector
    value_slope: Values
    matrix_slope: Float[Array | np.ndarray, "value coordinate"]
    log_gamma_slope: Values


class CoordinateMap(NamedTuple):
    """The map from coordinates to variates, from those to the unconstrained quantities, and from those to values."""

    variate_origin: Vector
    variate_unit: Vector
    links: Links
    value_origin: Values
    matrix: Float[Array | np.ndarray, "value coordinate"]
    shape_terms: ShapeTerms | None
    is_softplus: Bool[Array | np.ndarray, " value"] | None  # whether the affine map gives the log of its softplus

    def convert_coordinates(self, coordinates: Vector) -> tuple[Float[Array, " coordinate"], Float[Array, " value"]]:
        """Return the variates and the values."""
        variates = self.variate_origin + self.variate_unit * jnp.asarray(coordinates)
        origin = self.value_origin
        matrix = self.matrix
        if (terms := self.shape_terms) is not None:
            free_log_shape = self.links.compute_values(variates)[terms.coordinate_index]
            shape = jnp.exp(jnp.where(terms.is_free, free_log_shape, terms.fixed_log_shape))
            variates += terms.variate_slope * (shape - 1)
            origin = origin + shape * terms.value_slope + lax.lgamma(shape + 1) * terms.log_gamma_slope
            matrix = matrix + shape * terms.matrix_slope
        values = origin + (self.links.compute_values(variates)[None] * matrix).sum(axis=1)
        if self.is_softplus is not None:
            softplus = jnp.exp(jnp.where(self.is_softplus, values, 0))
            values = jnp.where(self.is_softplus, Bounds(0, np.inf, is_softplus=True).unconstrain(softplus, jnp), values)
        return jnp.asarray(variates), jnp.asarray(values)


class GammaCorrection(NamedTuple):
    """The default prior of the gamma baseline is on its cumulative hazard, which has no inverse in closed form.

    Its coordinate therefore stands for the hazard's limit at large scales, and the density has a Jacobian.
    """

    weight: Vector  # 1 for that coordinate, if it has the default prior and the baseline is gamma
    log_time: Float[Array | np.ndarray, "1"]  # of the last event

    def compute_terms(
        self, theta: Theta, design: DesignMatrices, is_gamma: Bool[Array | np.ndarray, ""] | None
    ) -> tuple[Float[Array, " coordinate"], Float[Array, ""]]:
        """Return the shift of the variates, and the log Jacobian."""
        log_time = jnp.asarray(self.log_time)
        log_shape = design.get_log_shape(theta)
        log_cumulative, log_hazard = baseline.compute_log_hazards(
            log_time, log_shape, design.compute_log_intercept(theta), is_gamma
        )
        shift = (log_cumulative - jnp.exp(log_shape) * log_time) * self.weight
        return shift, ((log_time + log_hazard - log_cumulative - log_shape) * self.weight).sum()
