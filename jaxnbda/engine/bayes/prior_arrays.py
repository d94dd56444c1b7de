"""The conversion of a `Prior` to one element of the arrays in `core.bayes.priors`."""

from __future__ import annotations

import math

from jaxnbda.core.bayes.priors import Densities, Links
from jaxnbda.specification.priors import Prior, Range

_LOG_FAMILIES = ("lognormal", "halfnormal", "exponential", "gamma", "loguniform")


def build_density(prior: Prior) -> Densities:
    """Return the density of the prior's variate. Its fields are numbers."""
    match prior.family, prior.arguments:
        case (("normal" | "lognormal" | "logitnormal"), (mean, sd)):
            return _build_terms(location=mean, scale=sd, constant=-math.log(2 * math.pi) / 2, quadratic=0.5)
        case "student_t", (df, mean, scale):
            constant = -_compute_log_beta(df / 2, 0.5)
            return _build_terms(
                location=mean, scale=scale * math.sqrt(df), constant=constant, student_power=(df + 1) / 2
            )
        case "halfnormal", (sd,):
            # Half of the square of a standard normal variable is gamma(1/2, 1).
            return _build_log_gamma(0.5, location=math.log(sd * math.sqrt(2)), scale=0.5)
        case "exponential", (rate,):
            return _build_log_gamma(1, location=-math.log(rate))
        case "gamma", (shape, rate):
            return _build_log_gamma(shape, location=-math.log(rate))
        case "lkj", (eta,):
            # For two dimensions, (correlation + 1) / 2 is beta(eta, eta).
            return _build_terms(constant=-_compute_log_beta(eta, eta), linear=eta, softplus=2 * eta)
        case _:
            return _build_terms(linear=1, softplus=2)


def build_link(prior: Prior, parameter_range: Range) -> Links:
    """Return the map from the prior's variate to the unconstrained quantity. Its fields are numbers."""
    lower, upper = prior.get_support(parameter_range)
    if math.isinf(upper):
        lower = upper = 0
    elif prior.family == "loguniform":
        lower = math.log(lower)
        upper = math.log(upper)
    return Links(lower, upper - lower, prior.family in _LOG_FAMILIES, *parameter_range)  # type: ignore[arg-type]


def _build_terms(**terms: float) -> Densities:
    return Densities(**(dict.fromkeys(Densities._fields, 0.0) | {"scale": 1.0} | terms))  # type: ignore[arg-type]


def _build_log_gamma(shape: float, **transform: float) -> Densities:
    return _build_terms(constant=-math.lgamma(shape), linear=shape, exponential=1, **transform)


def _compute_log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
