"""Increasing maps from the real line onto a parameter's range, for NumPy and for JAX."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np


class Bounds(NamedTuple):
    """A range, with a logistic map if both ends are finite, an exponential if one is, and otherwise the identity.

    Each method takes an array and its namespace `xp`, which is `numpy` or `jax.numpy`.

    Attributes:
        lower, upper: The ends of the range.
        is_softplus: Whether the range [0, inf] has the softplus map instead, which is linear for large values.
    """

    lower: float
    upper: float
    is_softplus: bool = False

    def constrain(self, unconstrained: Any, xp: ModuleType = np) -> Any:
        if self.is_softplus:
            return xp.logaddexp(unconstrained, 0)
        if math.isinf(self.upper):
            return unconstrained if math.isinf(self.lower) else self.lower + xp.exp(unconstrained)
        if math.isinf(self.lower):
            return self.upper - xp.exp(-unconstrained)
        return self.lower + (self.upper - self.lower) * xp.exp(-xp.logaddexp(-unconstrained, 0))

    def unconstrain(self, value: Any, xp: ModuleType = np, epsilon: float = 0) -> Any:
        """Invert `constrain`. A positive `epsilon` keeps the result and its gradient finite at a finite end."""
        if self.is_softplus:
            return value + xp.log(epsilon - xp.expm1(-value))
        if math.isinf(self.lower) and math.isinf(self.upper):
            return value

        def compute_log(distance: Any) -> Any:
            # XLA would fold a plain `+ epsilon` into the bound, where it is lost in rounding.
            return xp.log(distance + xp.where(distance == 0, epsilon, 0))

        above_lower = 0 if math.isinf(self.lower) else compute_log(value - self.lower)
        below_upper = 0 if math.isinf(self.upper) else compute_log(self.upper - value)
        return above_lower - below_upper

    def compute_slope(self, value: np.ndarray) -> np.ndarray:
        """Compute the derivative of `constrain` at the point where it equals `value`."""
        if self.is_softplus:
            return -np.expm1(-value)
        if math.isinf(self.upper):
            return np.ones_like(value) if math.isinf(self.lower) else value - self.lower
        if math.isinf(self.lower):
            return self.upper - value
        return (value - self.lower) * (self.upper - value) / (self.upper - self.lower)
