"""The parameter table: the name, order and transform of every parameter of a set of models.

A parameter is named `kind:label`, as in `s:a|b`, `asocial:sex[M]` and `baseline:shape`. Only this module composes or
parses such names, and network terms such as `a|b`.
"""

from __future__ import annotations

import enum
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from jaxnbda.specification.transmission import (
    LOCATION,
    SHARPNESS,
    THRESHOLD,
    RuleParameter,
    Transmission,
    get_rule_parameters,
)

S_KIND = "s"
RULE_KIND = "transmission"
ROLES = ("asocial", "social", "multiplicative")
BASELINE_KIND = "baseline"
SD_KIND = "sd"
# The order of the table. Parameters of one kind are contiguous.
KINDS = (S_KIND, RULE_KIND, *ROLES, BASELINE_KIND, SD_KIND)

SCALE = "baseline:scale"
SHAPE = "baseline:shape"
# A larger sd of random intercepts counts as infinite.
MAX_SD = 100

_KIND_SEPARATOR = ":"
_NETWORK_SEPARATOR = "|"
_FACTOR_SEPARATOR = "*"
_WEIGHTS_PREFIX = "[weights="
# The level of one factor of a label, such as [M] in sex[M]*age.
_LEVEL_PATTERN = r"\[(?:(?!\]\s*[*|]).)*\]"
# A separator of covariates that share a coefficient. One within a level, as in ring[R|B], is followed by a bracket.
_SHARING_PATTERN = r"\|(?![^\[]*\])"


class Transform(enum.Enum):
    """The map from a parameter's natural scale to the unconstrained scale on which it is optimised."""

    IDENTITY = "identity"
    LOG = "log"
    # The others belong to parameters of transmission rules. See `core.numerics.bounds`.
    SOFTPLUS = "softplus"
    BOUNDED = "bounded"


_LOG_SCALE_KINDS = (S_KIND, BASELINE_KIND, SD_KIND)


class ModelTerms(Protocol):
    """The fields of a `Model` that determine its parameters."""

    @property
    def baseline(self) -> str: ...
    @property
    def networks(self) -> tuple[str, ...]: ...
    @property
    def random(self) -> tuple[str, ...]: ...
    @property
    def transmission(self) -> Transmission: ...


@dataclass(frozen=True, slots=True)
class ParameterSpec:
    """One parameter.

    Attributes:
        name: The name that users see, such as `asocial:sex[M]`.
        kind: One of `KINDS`.
        term: The network term or covariate, such as `sex`. For the baseline it is `scale` or `shape`.
        label: The name without its kind, such as `sex[M]`.
        transform: The map to the unconstrained scale.
        lower, upper: The ends of its range. Those of a rule's parameter are known only in a table.
    """

    name: str
    kind: str
    term: str
    label: str
    transform: Transform
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def is_s(self) -> bool:
        return self.kind == S_KIND

    @property
    def is_rule(self) -> bool:
        return self.kind == RULE_KIND

    @property
    def is_coefficient(self) -> bool:
        return self.kind in ROLES

    @property
    def is_baseline(self) -> bool:
        return self.kind == BASELINE_KIND

    @property
    def is_sd(self) -> bool:
        return self.kind == SD_KIND

    def is_in_model(self, model: ModelTerms) -> bool:
        """Return whether `model` has this parameter, either free or fixed."""
        if self.is_baseline:
            return bool(model.baseline) and (self.name != SHAPE or model.baseline != "constant")
        if self.name == SHARPNESS:
            return model.transmission == THRESHOLD
        return self.term in _get_terms(model, self.kind)


class ParameterTable:
    """The parameters of a set of models, ordered by `KINDS`. Its indices address every `parameter` axis.

    Attributes:
        specs: The parameters.
        names: Their names.
        is_log_scale: Whether each has the log transform, shape (parameter,).
        ranges: The ends of each one's range, shape (parameter, side).
        s_slice: The s of each network term.
        rule_slice: The parameters of transmission rules.
        coefficient_slice: The coefficients of all roles.
        sd_slice: The standard deviation of each random effect.
        networks: The network term of each s.
        coefficients: The parameters in `coefficient_slice`.
        has_baseline: Whether the table has `scale_index` and `shape_index`, which is false in OADA.
    """

    def __init__(self, specs: Iterable[ParameterSpec]) -> None:
        self.specs = tuple(specs)
        self.names = tuple(spec.name for spec in self.specs)
        self.is_log_scale = np.array([spec.transform is Transform.LOG for spec in self.specs], bool)
        self.ranges = np.array([(spec.lower, spec.upper) for spec in self.specs]).reshape(-1, 2)
        self.s_slice = self._find_slice([S_KIND])
        self.rule_slice = self._find_slice([RULE_KIND])
        self.coefficient_slice = self._find_slice(ROLES)
        self.sd_slice = self._find_slice([SD_KIND])
        self.networks = tuple(spec.term for spec in self.specs[self.s_slice])
        self.coefficients = self.specs[self.coefficient_slice]
        self.has_baseline = SCALE in self.names

    def __len__(self) -> int:
        return len(self.specs)

    def __iter__(self) -> Iterator[ParameterSpec]:
        return iter(self.specs)

    @property
    def scale_index(self) -> int:
        return self.get_index(SCALE)

    @property
    def shape_index(self) -> int:
        return self.get_index(SHAPE)

    def get_index(self, name: str) -> int:
        return self.names.index(name)

    def get_model_parameters(self, model: ModelTerms) -> list[ParameterSpec]:
        """Return the parameters that `model` has, either free or fixed."""
        return [spec for spec in self.specs if spec.is_in_model(model)]

    def _find_slice(self, kinds: Sequence[str]) -> slice:
        earlier_kinds = KINDS[: KINDS.index(kinds[0])]
        start = sum(spec.kind in earlier_kinds for spec in self.specs)
        return slice(start, start + sum(spec.kind in kinds for spec in self.specs))


def build_parameter_table(models: Sequence[ModelTerms], labels: Mapping[str, Iterable[str]]) -> ParameterTable:
    """Build the table of the parameters of all `models`, with the terms of each kind in order of first appearance.

    Args:
        models: Models with one method. A constant baseline also has a row for the shape, which is then 1.
        labels: The column labels of each covariate, such as `{"sex": ["sex[M]"], "rank": ["rank"]}`.
    """
    specs = [_build_spec(S_KIND, term, term) for term in _collect_terms(models, S_KIND)]
    transmissions = dict.fromkeys(model.transmission for model in models)
    specs.extend(dict.fromkeys(_build_rule_spec(item) for rule in transmissions for item in get_rule_parameters(rule)))
    for role in ROLES:
        for covariate in _collect_terms(models, role):
            specs.extend(_build_spec(role, covariate, label) for label in labels[covariate])
    if any(model.baseline for model in models):
        specs.extend([parse_parameter_name(SCALE), parse_parameter_name(SHAPE)])
    specs.extend(_build_spec(SD_KIND, term, term) for term in _collect_terms(models, SD_KIND))
    return ParameterTable(specs)


def format_parameter_name(kind: str, label: str) -> str:
    return f"{kind}{_KIND_SEPARATOR}{label}"


def format_s_name(term: str) -> str:
    return format_parameter_name(S_KIND, term)


def format_level_label(covariate: str, level: str) -> str:
    return f"{covariate}[{level}]"


@functools.lru_cache(maxsize=1024)
def parse_parameter_name(name: str) -> ParameterSpec:
    """Return the parameter that `name` denotes, without checking that any model has it.

    The `term` of a coefficient is its label without brackets. Use a table if a covariate's name can contain one.
    """
    kind, _, label = name.partition(_KIND_SEPARATOR)
    term = re.sub(_LEVEL_PATTERN, "", label) if kind in ROLES else label
    if kind in _LOG_SCALE_KINDS:
        return ParameterSpec(name=name, kind=kind, term=term, label=label, transform=Transform.LOG, lower=0.0)
    return ParameterSpec(name=name, kind=kind, term=term, label=label, transform=Transform.IDENTITY)


def is_s_parameter(name: str) -> bool:
    return name.startswith(format_s_name(""))


def is_model_parameter(model: ModelTerms, name: str) -> bool:
    """Return whether `model` has the term of the parameter `name`. The level of a covariate is not checked."""
    spec = parse_parameter_name(name)
    if not spec.is_coefficient:
        return spec.is_in_model(model)
    return any(is_label_of_term(spec.label, term) for term in _get_terms(model, spec.kind))


def is_label_of_term(label: str, term: str) -> bool:
    """Return whether `label` is a column of the covariate or interaction `term`, as sex[M]*age is of sex*age."""
    # Each part is a factor with the separator before it.
    parts = re.split(r"(?=[*|])", term)
    pattern = "".join(rf"{re.escape(part.rstrip())}(?:{_LEVEL_PATTERN})?\s*" for part in parts)
    return bool(re.fullmatch(pattern, label, re.DOTALL))


def split_shared_term(term: str) -> list[str]:
    """Return the terms or labels that share the coefficient of `term`, as in age|sex, with any spaces around them."""
    return re.split(_SHARING_PATTERN, term)


def join_shared_term(members: Iterable[str]) -> str:
    return _NETWORK_SEPARATOR.join(members)


def split_interaction(term: str) -> list[str]:
    """Return the covariates whose product is `term`, with any spaces around them."""
    return term.split(_FACTOR_SEPARATOR)


def join_interaction(factors: Iterable[str]) -> str:
    return _FACTOR_SEPARATOR.join(factors)


def split_network_term(term: str) -> list[str]:
    """Return the networks that share the s of `term`."""
    return split_weighted_term(term)[0].split(_NETWORK_SEPARATOR)


def format_weighted_term(term: str, weights: str) -> str:
    """Return the network term with a choice of transmission weights, such as a|b[weights=solves]."""
    return f"{term}{_WEIGHTS_PREFIX}{weights}]" if weights else term


def split_weighted_term(term: str) -> tuple[str, str]:
    """Invert `format_weighted_term`."""
    networks, _, weights = term.partition(_WEIGHTS_PREFIX)
    return networks, weights.removesuffix("]")


def join_network_term(networks: Iterable[str]) -> str:
    """Return the term in which `networks` share one s."""
    return _NETWORK_SEPARATOR.join(networks)


def _build_spec(kind: str, term: str, label: str) -> ParameterSpec:
    return replace(parse_parameter_name(format_parameter_name(kind, label)), term=term)


def _build_rule_spec(parameter: RuleParameter) -> ParameterSpec:
    transforms = {(0, math.inf): Transform.LOG, (-math.inf, math.inf): Transform.IDENTITY}
    transform = transforms.get((parameter.lower, parameter.upper), Transform.BOUNDED)
    return replace(
        _build_spec(RULE_KIND, parameter.label, parameter.label),
        transform=Transform.SOFTPLUS if parameter is LOCATION else transform,
        lower=parameter.lower,
        upper=parameter.upper,
    )


def _get_terms(model: ModelTerms, kind: str) -> tuple[str, ...]:
    if kind == S_KIND:
        return model.networks
    if kind == SD_KIND:
        return model.random
    if kind == RULE_KIND:
        return tuple(parameter.label for parameter in get_rule_parameters(model.transmission))
    return getattr(model, kind) if kind in ROLES else ()


def _collect_terms(models: Sequence[ModelTerms], kind: str) -> tuple[str, ...]:
    distinct_term_sets = dict.fromkeys(_get_terms(model, kind) for model in models)
    return tuple(dict.fromkeys(term for terms in distinct_term_sets for term in terms))
