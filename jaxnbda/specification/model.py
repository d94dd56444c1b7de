"""The specification of one model, and its parsing from the keys of [model]."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

from jaxnbda.errors import InputError
from jaxnbda.io.table import as_text
from jaxnbda.specification.parameters import (
    MAX_SD,
    ROLES,
    format_parameter_name,
    is_model_parameter,
    join_network_term,
    parse_parameter_name,
    split_network_term,
)
from jaxnbda.specification.transmission import SHARPNESS, SIMPLE, Transmission, parse_transmission
from jaxnbda.validation import (
    ErrorCollector,
    find_duplicates,
    format_items,
    get_choice,
    is_finite_number,
    require_known,
    validate_mapping,
    validate_names,
)

METHODS = ("oada", "tada", "discrete")
BASELINES = ("constant", "weibull", "gamma")
TIES = ("simultaneous", "unordered")
TIED_BY = ("time", "order")
TERM_KEYS = ("networks", *ROLES)
HOMOGENEOUS = "homogeneous"

# The first choice of each key is its default.
_CHOICES = {"method": METHODS, "baseline": BASELINES, "ties": TIES, "tied_by": TIED_BY}
_DEFAULT_LEVEL = 0.95


@dataclass(frozen=True, slots=True)
class Model:
    """The terms of a model and the settings of its likelihood. It is hashable and holds no data.

    Attributes:
        method: One of METHODS.
        baseline: One of BASELINES, or "" in OADA.
        networks: One term for each s. The networks of the term "a|b" share one s.
        asocial: The covariates that scale the asocial rate.
        social: The covariates that scale the social rate.
        multiplicative: The covariates that scale both rates, with one coefficient.
        fixed: Sorted pairs of a parameter name and its fixed value.
        reference: Sorted pairs of a categorical covariate and its reference level.
        level: The confidence level of intervals.
        ties: The treatment of tied events, one of TIES.
        tied_by: The column of the events in which equal values mark tied events, one of TIED_BY.
        random: The groupings that have random intercepts: "id", "diffusion" or columns of the individuals.
        transmission: The name of a built-in transmission rule, or a user's rule. It is simple without networks.
        weights: The column of transmission weights, "none" for weights of 1, or "" for those of the diffusions.
    """

    method: str = "oada"
    baseline: str = ""
    networks: tuple[str, ...] = ()
    asocial: tuple[str, ...] = ()
    social: tuple[str, ...] = ()
    multiplicative: tuple[str, ...] = ()
    fixed: tuple[tuple[str, float], ...] = ()
    reference: tuple[tuple[str, str], ...] = ()
    level: float = _DEFAULT_LEVEL
    ties: str = "simultaneous"
    tied_by: str = "time"
    random: tuple[str, ...] = ()
    transmission: Transmission = SIMPLE
    weights: str = ""

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.asocial + self.social + self.multiplicative))

    def has_parameter(self, parameter: str) -> bool:
        """Return whether the model has the term to which `parameter` belongs."""
        return is_model_parameter(self, parameter)

    def to_settings(self) -> dict[str, Any]:
        """Return the keys of [model] that specify this model."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        return settings | {"fixed": dict(self.fixed), "reference": dict(self.reference)}

    def to_asocial(self, *, merge_multiplicative: bool = False) -> Model:
        """Return the model without its networks, social terms, transmission rule and weights.

        Without networks, a multiplicative term has the same effect as an asocial one.

        Args:
            merge_multiplicative: Whether to make every multiplicative term an asocial one, so that equivalent
                models of a set compare equal. By default the parameters keep their names, so that the result is
                nested in this model, and only a free multiplicative term that duplicates an asocial one is dropped.
        """
        if merge_multiplicative:
            fixed = {_rename_to_asocial(name): value for name, value in self.fixed}
            asocial = tuple(dict.fromkeys(self.asocial + self.multiplicative))
            model = replace(self, asocial=asocial, multiplicative=(), fixed=tuple(sorted(fixed.items())))
        else:
            fixed_terms = {parse_parameter_name(name).term for name, _ in self.fixed}
            terms = tuple(name for name in self.multiplicative if name not in self.asocial or name in fixed_terms)
            model = replace(self, multiplicative=terms)
        return replace(model, networks=(), social=(), transmission=SIMPLE, weights="").drop_unused_fixed()

    def drop_unused_fixed(self) -> Model:
        """Return the model without the fixed values of parameters that it does not have."""
        if not self.fixed:
            return self
        return replace(self, fixed=tuple((name, value) for name, value in self.fixed if self.has_parameter(name)))


MODEL_KEYS = tuple(field.name for field in fields(Model))


def parse_model(settings: Mapping[str, Any], network_names: Sequence[str], location: str) -> Model:
    """Build a model, with all the validation that needs no tables. `check_models` does the remainder.

    Args:
        settings: The keys of [model].
        network_names: The study's networks, which are also the default of `networks`.
        location: The prefix of error messages.
    """
    values: dict[str, Any] = {}
    errors = ErrorCollector()
    with errors.collect():
        require_known(settings, MODEL_KEYS, "key", location)
    for key, choices in _CHOICES.items():
        with errors.collect():
            is_blank = isinstance(settings.get(key), str) and not settings[key]
            values[key] = choices[0] if is_blank else get_choice(settings, key, choices, location)
    with errors.collect():
        values["networks"] = parse_network_terms(settings.get("networks", network_names), network_names, location)
    for key in (*ROLES, "random"):
        with errors.collect():
            values[key] = validate_names(f"{location}: {key}", settings.get(key, ()))
    with errors.collect():
        values["transmission"] = parse_transmission(settings.get("transmission", SIMPLE), location)
    with errors.collect():
        values["fixed"] = _parse_fixed(settings.get("fixed"), location)
    with errors.collect():
        levels = validate_mapping(f"{location}: reference", settings.get("reference"))
        values["reference"] = tuple(sorted((name, as_text(level)) for name, level in levels.items()))
    values["weights"] = settings.get("weights", "")
    if not isinstance(values["weights"], str):
        errors.add(f"{location}: weights is {values['weights']!r}. Name one column. Only [compare] takes a list.")
    level = settings.get("level", _DEFAULT_LEVEL)
    if not (is_finite_number(level) and 0 < level < 1):
        errors.add(f"{location}: level = {level!r} is not between 0 and 1. For a 95% confidence interval, write 0.95.")
    errors.raise_if_any()
    if values["method"] == "oada":
        values["baseline"] = ""
    if not values["networks"]:
        values["social"] = ()  # Social terms would scale an exposure of 0.
        values["transmission"] = SIMPLE
        values["weights"] = ""
    return Model(**values, level=float(level))


def parse_network_terms(value: Any, network_names: Sequence[str], location: str) -> tuple[str, ...]:
    """Validate the value of `networks`, and return its terms without spaces around the network names."""
    terms = validate_names(f"{location}: networks", value)
    names_by_term = [[name.strip() for name in split_network_term(term)] for term in terms]
    used_names = [name for names in names_by_term for name in names]
    require_known(used_names, [*network_names, HOMOGENEOUS], "network", location)
    if duplicates := sorted(find_duplicates(used_names)):
        raise InputError(
            f"{location}: networks has {format_items(duplicates)} more than once. Give each network one s."
        )
    return tuple(map(join_network_term, names_by_term))


def _parse_fixed(argument: Any, location: str) -> tuple[tuple[str, float], ...]:
    fixed = validate_mapping(f"{location}: fixed", argument)
    errors = ErrorCollector()
    for name, value in fixed.items():
        parameter = parse_parameter_name(name)
        # The range of a rule's parameter includes infinite ends. `check_models` compares the value with it.
        is_rule_end = parameter.is_rule and name != SHARPNESS and isinstance(value, Real) and math.isinf(value)
        if not (is_finite_number(value) or is_rule_end):
            errors.add(f"{location}: {name!r} is fixed at {value!r}. Give a finite number.")
        elif parameter.is_sd and not 0 <= value <= MAX_SD:
            errors.add(f"{location}: {name!r} is fixed at {value!r}. Give a number from 0 to {MAX_SD}.")
        elif parameter.is_s and value < 0:
            errors.add(f"{location}: {name!r} is fixed at {value!r}. Give a number that is 0 or more.")
        elif (parameter.is_baseline or name == SHARPNESS) and value <= 0:
            errors.add(f"{location}: {name!r} is fixed at {value!r}. Give a number above 0.")
    errors.raise_if_any()
    return tuple(sorted((name, float(value)) for name, value in fixed.items()))


def _rename_to_asocial(name: str) -> str:
    parameter = parse_parameter_name(name)
    return format_parameter_name("asocial", parameter.label) if parameter.kind == "multiplicative" else name
