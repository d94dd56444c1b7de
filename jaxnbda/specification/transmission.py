"""Transmission rules: the functions that map connections to informed and uninformed individuals to an exposure.

This module describes their names and parameters. `core.model.transmission` computes them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from jaxnbda.errors import InputError
from jaxnbda.validation import require_known, validate_mapping

SIMPLE = "simple"
PROPORTIONAL = "proportional"
FREQUENCY = "frequency"
SIGMOID = "sigmoid"
THRESHOLD = "threshold"

# A constant of the threshold rule, which `fixed` can set. It is never estimated, so no parameter table has it.
SHARPNESS = "transmission:sharpness"
DEFAULT_SHARPNESS = 3.0
# The values at which frequency and sigmoid equal proportional, and the sign of a conformist deviation from each.
PROPORTIONAL_VALUES = {"transmission:f": 1.0, "transmission:k": 0.0}
CONFORMIST_DIRECTIONS = {"transmission:f": 1, "transmission:k": -1}


class RuleParameter(NamedTuple):
    """A parameter of a rule, with its closed range and the value from which optimisation starts."""

    label: str
    lower: float
    start: float
    upper: float


LOCATION = RuleParameter(label="location", lower=0.0, start=1.0, upper=math.inf)
_BUILTIN_PARAMETERS: dict[str, tuple[RuleParameter, ...]] = {
    SIMPLE: (),
    PROPORTIONAL: (),
    FREQUENCY: (RuleParameter(label="f", lower=0.0, start=1.0, upper=math.inf),),
    SIGMOID: (RuleParameter(label="k", lower=-1.0, start=0.0, upper=1.0),),
    THRESHOLD: (LOCATION,),
}
TRANSMISSIONS = tuple(_BUILTIN_PARAMETERS)


@dataclass(frozen=True, init=False)
class TransmissionRule:
    """A user's own transmission rule, for the key `transmission`.

    Args:
        function: A JAX function `function(informed, uninformed, **parameters)`. Its arguments are the summed
            connections to transmitting individuals and to the others who are present, with networks on the last
            axis. It returns an array of the same shape, which is non-negative, and 0 where `informed` is 0.
        name: The name of the rule in tables and reports. It defaults to that of `function`.
        parameters: The (lower, start, upper) of each parameter, by name. A bound may be infinite.
    """

    function: Callable[..., Any]
    name: str
    parameters: tuple[RuleParameter, ...]

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        parameters: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"TransmissionRule: function must be callable, not {function!r}.")
        if name is None:
            name = getattr(function, "__name__", "custom").strip("<>")
        if not isinstance(name, str) or not name.strip() or name in (*TRANSMISSIONS, "asocial"):
            raise InputError(
                f"TransmissionRule: name is {name!r}. Give a text other than asocial, {', '.join(TRANSMISSIONS)}."
            )
        ranges = validate_mapping(f"TransmissionRule {name!r}: parameters", parameters)
        object.__setattr__(self, "function", function)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "parameters", tuple(_parse_parameter(name, *item) for item in ranges.items()))

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        # A callable object, such as a dataclass that holds arrays, need not be hashable.
        return hash((self.name, self.parameters))


# The value of the key `transmission`. `str` gives its name.
Transmission = str | TransmissionRule


def get_rule_parameters(transmission: Transmission) -> tuple[RuleParameter, ...]:
    return _BUILTIN_PARAMETERS[transmission] if isinstance(transmission, str) else transmission.parameters


def get_sharpness(fixed: Iterable[tuple[str, float]]) -> float:
    """Return the sharpness of a threshold model with these fixed values."""
    return dict(fixed).get(SHARPNESS, DEFAULT_SHARPNESS)


def is_chi_squared_unreliable(transmission: Transmission, fixed: Iterable[tuple[str, float]]) -> bool:
    """Return whether the chi-squared test against asocial learning can reject too often under a rule.

    A rule's parameters are unidentified without social learning. Maximising over a location adds more to the statistic
    than its one degree of freedom allows for, and the same may be true of a user's parameters.
    """
    fixed_labels = {name.partition(":")[2] for name, _ in fixed if name.startswith("transmission:")}
    has_free_parameter = any(parameter.label not in fixed_labels for parameter in get_rule_parameters(transmission))
    return has_free_parameter and transmission not in (FREQUENCY, SIGMOID)


def parse_transmission(value: Any, location: str) -> Transmission:
    """Validate one rule. An empty text selects the default."""
    if isinstance(value, TransmissionRule):
        return value
    if not isinstance(value, str):
        raise InputError(
            f"{location}: transmission is {value!r}. Give one of {', '.join(TRANSMISSIONS)}, or in Python "
            "a TransmissionRule(function, name=..., parameters=...). To compare several, use transmissions."
        )
    require_known([value or SIMPLE], TRANSMISSIONS, "transmission rule", location)
    return value or SIMPLE


def require_compatible_rules(transmissions: Sequence[Transmission], location: str) -> None:
    """Raise InputError if distinct rules of a model set share a name, or give one parameter different ranges."""
    rules: dict[str, Transmission] = {}
    ranges: dict[str, tuple[object, ...]] = {}
    for transmission in transmissions:
        if rules.setdefault(str(transmission), transmission) != transmission:
            raise InputError(f"{location}: two different rules are called {str(transmission)!r}. Rename one.")
        for parameter in get_rule_parameters(transmission):
            key = (parameter.lower, parameter.upper, parameter is LOCATION)
            if ranges.setdefault(parameter.label, key) != key:
                raise InputError(
                    f"{location}: the rules {', '.join(rules)} define the parameter {parameter.label!r} differently. "
                    "Rename it in your own rule."
                )


def _parse_parameter(rule_name: str, label: str, values: Any) -> RuleParameter:
    location = f"TransmissionRule {rule_name!r}"
    if not label.isidentifier() or label == "sharpness":
        raise InputError(f"{location}: a parameter is called {label!r}. Give a Python identifier other than sharpness.")
    is_triple = isinstance(values, list | tuple) and len(values) == 3 and all(isinstance(x, Real) for x in values)
    if not (is_triple and values[0] < values[1] < values[2]):
        raise InputError(
            f"{location}: parameter {label!r} is {values!r}. Give (lower, start, upper) with lower < start < upper, "
            "such as (0, 1, math.inf)."
        )
    return RuleParameter(label, *map(float, values))
