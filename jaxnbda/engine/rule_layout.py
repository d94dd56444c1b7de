"""The transmission rules of a set of models: their elements of theta, their functions and their starting values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jaxnbda.core.model import transmission as functions
from jaxnbda.core.model.transmission import Rule, RuleDesign
from jaxnbda.core.numerics.bounds import Bounds
from jaxnbda.data.diffusion import Diffusion
from jaxnbda.engine.rule_checks import check_user_rule
from jaxnbda.specification import transmission as names
from jaxnbda.specification.model import HOMOGENEOUS, Model
from jaxnbda.specification.parameters import ParameterSpec, ParameterTable, Transform, split_network_term

# A rule, with its sharpness if it has one.
RuleVariant = tuple[names.Transmission, float | None]

_BUILTIN_FUNCTIONS: dict[str, Callable[..., Any]] = {
    names.SIMPLE: functions.compute_simple,
    names.PROPORTIONAL: functions.compute_proportional,
    names.FREQUENCY: functions.compute_frequency,
    names.SIGMOID: functions.compute_sigmoid,
}
# The unconstrained values that represent the ends of a range. A location must exceed every exposure.
_INFINITE_VALUE = 40.0
_INFINITE_LOCATION = 1e6
# The further starts of a parameter, as unconstrained distances from its first. The outer two stand for its ends.
_START_OFFSETS = (-12.0, -2.0, 2.0, 4.0, 12.0)
_LOCATION_QUANTILES = np.linspace(0.04, 0.96, 12)
# Exposures are approximated by these proportions of each individual's total connections.
_INFORMED_PROPORTIONS = np.linspace(0.05, 0.95, 10)


class RuleLayout:
    """The part of a `Parameterisation` that belongs to transmission rules. It is empty if all models are simple.

    Attributes:
        variants: The distinct rules of the social models.
        is_simple: Whether every model has simple transmission.
        is_saturating: Whether every social model has a built-in rule whose values are at most 1.
        networks: The networks to which the rules apply separately.
        theta_parameters: The elements of theta that are the unconstrained values of `table.rule_slice`.
        selector_index: The element of theta that is a model's index in `variants`, or None if there is only one.
        theta_stop: The end of these elements.
        bounds: The range of each parameter in its natural unit, by its index in the table.
        natural_units: Those units, shape (rule parameter,).
    """

    def __init__(
        self, diffusions: Sequence[Diffusion], models: Sequence[Model], table: ParameterTable, theta_start: int
    ) -> None:
        self._diffusions = diffusions
        self._table = table
        self._specs = table.specs[table.rule_slice]
        self.variants = tuple(dict.fromkeys(get_rule_variant(model) for model in models if model.networks))
        self.is_simple = all(transmission == names.SIMPLE for transmission, _ in self.variants)
        self.is_saturating = all(isinstance(rule, str) and rule != names.SIMPLE for rule, _ in self.variants)
        self.networks = tuple(dict.fromkeys(name for term in table.networks for name in split_network_term(term)))
        self.theta_parameters = slice(theta_start, theta_start + len(self._specs))
        self.selector_index = self.theta_parameters.stop if len(self.variants) > 1 else None
        self.theta_stop = self.theta_parameters.stop + (self.selector_index is not None)
        self.bounds = {table.get_index(spec.name): _build_bounds(spec) for spec in self._specs}
        self._starts = {
            parameter.label: parameter.start
            for transmission, _ in reversed(self.variants)
            for parameter in names.get_rule_parameters(transmission)
        }
        self.natural_units = np.array([self._choose_unit(spec) for spec in self._specs])
        for transmission, _ in self.variants:
            if isinstance(transmission, names.TransmissionRule):
                check_user_rule(transmission, len(self.networks))

    def get_variant_index(self, model: Model) -> int:
        return self.variants.index(get_rule_variant(model)) if model.networks else 0

    def build_design(self, exposure_units: np.ndarray) -> RuleDesign | None:
        """Build the kernels' description of the rules, given the unit of each social route."""
        if self.is_simple:
            return None
        is_member = [[name in split_network_term(term) for name in self.networks] for term in self._table.networks]
        return RuleDesign(
            route_weights=np.array(is_member) / exposure_units[:, None],
            rules=tuple(self._build_rule(*variant) for variant in self.variants),
            selector_index=self.selector_index,
        )

    @cached_property
    def start_values(self) -> list[np.ndarray]:
        """The unconstrained starting values of each parameter. The first is the main one."""
        starts = []
        for spec, bounds, unit in zip(self._specs, self.bounds.values(), self.natural_units, strict=True):
            if bounds.is_softplus:
                starts.append(_choose_location_starts(self.list_total_connections(self.networks)[0] / unit, bounds))
            else:
                starts.append(bounds.unconstrain(self._starts[spec.label] / unit) + np.array([0, *_START_OFFSETS]))
        return starts

    def replace_infinite_values(self, unconstrained: np.ndarray) -> np.ndarray:
        """Replace infinite values, shape (..., rule parameter), by ones at which the rule has reached its limit."""
        upper_ends = [_INFINITE_LOCATION if bounds.is_softplus else _INFINITE_VALUE for bounds in self.bounds.values()]
        return np.where(np.isinf(unconstrained), np.clip(unconstrained, -_INFINITE_VALUE, upper_ends), unconstrained)

    def list_total_connections(self, networks: Sequence[str]) -> np.ndarray:
        """Return I if all others were informed, and U if none were, of connected individuals. Shape (2, item)."""
        totals = [np.zeros((2, 0))]
        for diffusion in self._diffusions:
            weights = diffusion.individuals.weight
            factors = [weights.sum() / max(np.count_nonzero(weights), 1), 1]
            for name in networks:
                if name in diffusion.networks:
                    totals += [np.outer(factors, matrix.sum(axis=1)) for _, matrix in diffusion.networks[name]]
                elif name == HOMOGENEOUS:
                    totals.append(np.outer(factors, np.full(len(diffusion.ids), len(diffusion.ids) - 1)))
        pooled = np.hstack(totals)
        return pooled[:, pooled[0] > 0] if pooled[0].any() else np.ones((2, 1))

    def _choose_unit(self, spec: ParameterSpec) -> float:
        if spec.transform is Transform.SOFTPLUS:
            # In this unit, log s and the location rise at the same rate along the ray on which both diverge.
            return 1 / next(sharpness for _, sharpness in self.variants if sharpness)
        return max(abs(self._starts[spec.label]), 1.0) if spec.transform is Transform.IDENTITY else 1.0

    def _build_rule(self, transmission: names.Transmission, sharpness: float | None) -> Rule:
        labels = [spec.label for spec in self._specs]
        indices = [labels.index(parameter.label) for parameter in names.get_rule_parameters(transmission)]
        units = self.natural_units.tolist()
        function: Callable[..., Any]
        if isinstance(transmission, names.TransmissionRule):
            parameters = tuple((labels[index], _build_bounds(self._specs[index]), units[index]) for index in indices)
            function = functions.UserFunction(function=transmission.function, parameters=parameters)
        elif sharpness is not None:
            function = functions.Threshold(sharpness=sharpness, location_unit=units[indices[0]])
        else:
            function = _BUILTIN_FUNCTIONS[transmission]
        return Rule(function=function, theta_indices=tuple(self.theta_parameters.start + index for index in indices))


def get_rule_variant(model: Model) -> RuleVariant:
    if model.transmission != names.THRESHOLD:
        return model.transmission, None
    return model.transmission, names.get_sharpness(model.fixed)


def _build_bounds(spec: ParameterSpec) -> Bounds:
    return Bounds(lower=spec.lower, upper=spec.upper, is_softplus=spec.transform is Transform.SOFTPLUS)


def _choose_location_starts(total_connections: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Return the median and other quantiles of the exposures that a diffusion passes through, and both ends."""
    exposures = np.outer(total_connections, _INFORMED_PROPORTIONS)
    quantiles = np.quantile(exposures, [0.5, *_LOCATION_QUANTILES])
    # Starts that are closer than the width of the threshold reach the same maximum.
    starts = {math.floor(value / 2): value for value in reversed(bounds.unconstrain(quantiles))}
    median = bounds.unconstrain(quantiles[0])
    others = [value for value in starts.values() if value != median]
    return np.array([median, *others, min(_START_OFFSETS), total_connections.max() + max(_START_OFFSETS) / 2])
