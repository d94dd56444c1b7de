"""Transmission rules, which map an individual's connections in one network to its exposure.

`informed` sums the connections to transmitting individuals, multiplied by their transmission weights. `uninformed`
sums those to the other individuals that are present. A rule's function is evaluated only where `informed` is positive,
and takes its parameters on the unconstrained scale, on which both ends of their ranges keep full precision.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxnbda.core.numerics.bounds import Bounds
from jaxnbda.core.numerics.fusion import prevent_fusion

# Sums that differ by less than this proportion are equal, so that rounding cannot decide a majority.
EQUAL_CONNECTIONS_TOLERANCE = 1e-9
# Beyond this, f is infinite in effect. The square of f, which the Hessian contains, stays finite.
_MAX_LOG_F = 300.0

Sums = Float[Array, "*cell network"]
Scalar = Float[Array, ""]


class Connections(NamedTuple):
    """The arguments of a rule."""

    informed: Float[Array | np.ndarray, "*cell network"]
    uninformed: Float[Array | np.ndarray, "*cell network"]


class Expansion(NamedTuple):
    """An array as `constant` plus a sum of scalar factors times arrays."""

    constant: Float[Array | np.ndarray, "*cell"]
    terms: tuple[tuple[Scalar, Float[Array, "*cell"]], ...] = ()

    def compute_sum(self, linear_map: Callable[[Any], Array] = jnp.asarray) -> Array:
        """Return `linear_map` of the sum. It is applied to each array first, so derivatives need only its results."""
        return sum((factor * linear_map(array) for factor, array in self.terms), linear_map(self.constant))

    def map_arrays(self, linear_map: Callable[[Any], Array]) -> Expansion:
        return Expansion(linear_map(self.constant), tuple((factor, linear_map(array)) for factor, array in self.terms))


def compute_simple(informed: Sums, uninformed: Sums) -> Sums:
    return informed


def compute_proportional(informed: Sums, uninformed: Sums) -> Sums:
    return informed / (informed + uninformed)


def compute_frequency(informed: Sums, uninformed: Sums, log_f: Scalar) -> Sums:
    """Return I^f / (I^f + U^f)."""
    has_uninformed = uninformed > 0
    log_ratio = jnp.log(informed / jnp.where(has_uninformed, uninformed, informed))
    log_ratio = jnp.where(abs(log_ratio) > EQUAL_CONNECTIONS_TOLERANCE, log_ratio, 0)
    f = jnp.exp(jnp.where(log_f < _MAX_LOG_F, log_f, _MAX_LOG_F))
    return jnp.where(has_uninformed, jax.nn.sigmoid(f * log_ratio), 1)


def compute_sigmoid(informed: Sums, uninformed: Sums, log_c: Scalar) -> Sums:
    """Return 1/2 + (I - U) / (4 c min(I, U) + 2 |I - U|), in a form without cancellation."""
    minority = jnp.minimum(informed, uninformed)
    difference = abs(informed - uninformed)
    is_equal = difference <= EQUAL_CONNECTIONS_TOLERANCE * minority
    minority_value = jax.nn.sigmoid(log_c + jnp.log(2 * minority / jnp.where(is_equal, 1, difference))) / 2
    return jnp.where(is_equal, 0.5, jnp.where(informed < uninformed, minority_value, 1 - minority_value))


@dataclass(frozen=True)
class Threshold:
    """The rule expit(h (I - a)) (1 - exp(-h I)) of Firth et al., where a = `location_unit` * softplus(parameter)."""

    sharpness: float
    location_unit: float

    def __call__(self, informed: Sums, uninformed: Sums, unconstrained_location: Scalar) -> Sums:
        location = self.location_unit * jax.nn.softplus(unconstrained_location)
        return jax.nn.sigmoid(self.sharpness * (informed - location)) * -jnp.expm1(-self.sharpness * informed)


@dataclass(frozen=True)
class UserFunction:
    """A rule whose function takes keyword parameters on the natural scale."""

    function: Callable[..., Array] = field(hash=False)
    parameters: tuple[tuple[str, Bounds, float], ...]  # the keyword, the range and the natural unit of each

    def __call__(self, informed: Sums, uninformed: Sums, *unconstrained: Scalar) -> Sums:
        keywords = {
            keyword: unit * bounds.constrain(value, jnp)
            for (keyword, bounds, unit), value in zip(self.parameters, unconstrained, strict=True)
        }
        return jnp.asarray(self.function(informed, uninformed, **keywords), informed.dtype)


class Rule(NamedTuple):
    """A rule's function, and the elements of theta that are its further arguments."""

    function: Callable[..., Array]
    theta_indices: tuple[int, ...]

    def compute_values(self, parameters: Float[Array, " rule_parameter"], connections: Connections) -> Sums:
        """Return the rule's value, which is 0 without an informed connection. Surplus `parameters` are ignored."""
        is_exposed = connections.informed > 0
        # Masking the arguments as well as the result keeps the derivatives finite.
        arguments = [jnp.where(is_exposed, sums, 1) for sums in connections]
        return jnp.where(is_exposed, self.function(*arguments, *parameters[: len(self.theta_indices)]), 0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class RuleDesign:
    """The rules of a set of models.

    With several rules, an element of theta that each model holds constant is the index of its rule. A model thus
    remains an affine subspace of theta, and one compiled program fits them all.

    A search needs only the value, gradient and Hessian. With `is_second_order`, or with several rules, the rule is
    therefore replaced by its second-order Taylor expansion, and is not differentiated along every element of theta.
    """

    route_weights: Float[Array | np.ndarray, "social_route network"]  # 1 / exposure unit for a route's networks, or 0
    rules: tuple[Rule, ...] = field(metadata={"static": True})
    selector_index: int | None = field(metadata={"static": True})  # None with one rule
    is_second_order: bool = field(default=False, metadata={"static": True})

    def compute_network_exposures(self, theta: Float[Array, " parameter"], connections: Connections) -> Sums:
        """Return the value of the only rule in each network."""
        (rule,) = self.rules
        return rule.compute_values(theta[np.array(rule.theta_indices, int)], connections)

    def compute_exposures(
        self, theta: Float[Array, " parameter"], connections: Connections
    ) -> Float[Array, "social_route *cell"]:
        """Return the exposure on each social route, which sums the rule's values over its networks."""
        return self.expand_exposures(theta, connections).compute_sum()

    def expand_exposures(self, theta: Float[Array, " parameter"], connections: Connections) -> Expansion:
        """Return `compute_exposures` as an expansion, whose arrays have the same shape."""
        parameter_count = max(len(rule.theta_indices) for rule in self.rules)
        if self.selector_index is None and not (self.is_second_order and parameter_count):
            return Expansion(self._sum_networks(self.compute_network_exposures(theta, connections)))
        indices = np.array([np.resize(rule.theta_indices, parameter_count) for rule in self.rules], int)
        rule_index = 0 if self.selector_index is None else jnp.round(theta[self.selector_index]).astype(jnp.int32)
        parameters = theta[jnp.asarray(indices)[rule_index]]
        centre = lax.stop_gradient(parameters)
        branches = [partial(self._differentiate_rule, rule) for rule in self.rules]
        value, slopes, curvatures = lax.switch(rule_index, branches, centre, connections)
        offset = parameters - centre
        terms = [(offset[row], slope) for row, slope in enumerate(slopes)]
        for (row, column), curvature in curvatures.items():
            terms.append((offset[row] * offset[column] / (2 if row == column else 1), curvature))
        return Expansion(value, tuple(terms))

    def _differentiate_rule(
        self, rule: Rule, parameters: Float[Array, " rule_parameter"], connections: Connections
    ) -> tuple[Array, list[Array], dict[tuple[int, int], Array]]:
        """Return the exposures of the routes, their gradient, and the upper triangle of their Hessian."""
        directions = np.eye(len(parameters))

        def compute_slope(row: int, parameters: Array) -> tuple[Array, Array]:
            return jax.jvp(partial(rule.compute_values, connections=connections), (parameters,), (directions[row],))

        value = rule.compute_values(parameters, connections)
        slopes = {}
        curvatures = {}
        for row, column in itertools.combinations_with_replacement(range(len(parameters)), 2):
            primals, tangents = jax.jvp(partial(compute_slope, row), (parameters,), (directions[column],))
            value, slopes[row] = primals
            curvatures[row, column] = tangents[1]
        derivatives = value, list(slopes.values()), curvatures
        return jax.tree.map(lambda values: self._sum_networks(prevent_fusion(values)), derivatives)

    def _sum_networks(self, values: Sums) -> Float[Array, "social_route *cell"]:
        weights = jnp.expand_dims(self.route_weights, range(1, values.ndim))
        return reduce(jnp.add, (weights[..., index] * values[None, ..., index] for index in range(values.shape[-1])))
