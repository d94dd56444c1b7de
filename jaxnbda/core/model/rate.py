"""The learning rate, on which the simulators, the likelihoods and the route probabilities are built.

    rate = baseline hazard * sum over routes of exp(log_weight) * exposure

Under simple transmission the exposure is the weighted connection to informed individuals. `transmission` has the other
rules. The terms are added in log space for a learner, by a matrix product for a risk set, or with `compute_rate`.
"""

from __future__ import annotations

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

# The log weight of a route that a model lacks, and the log of zero exposure. Unlike -inf it can be subtracted.
LOG_ZERO = -1e6


def compute_log_weights(
    theta: Float[Array, " parameter"], design: Float[Array | np.ndarray, "parameter *term"]
) -> Float[Array, "*term"]:
    """Return the log weight of each term, given the linear map `design` from `theta` to it."""
    return (theta @ design.reshape(len(design), -1)).reshape(design.shape[1:])


def compute_rate(
    asocial_weight: ArrayLike, social_weight: ArrayLike, exposure: Float[Array, "..."]
) -> Float[Array, "..."]:
    """Return the rate, without the baseline hazard, of the asocial route and one social route."""
    return exposure * social_weight + asocial_weight
