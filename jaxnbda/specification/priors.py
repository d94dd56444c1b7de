"""The [priors] of a study: their syntax, and their assignment to the parameters of a model."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import KINDS, SCALE, ParameterSpec, format_parameter_name, parse_parameter_name
from jaxnbda.specification.varying_terms import CORRELATION_KIND
from jaxnbda.validation import ErrorCollector, require_known

# A prior on one of these replaces that on the scale, or on an s.
BASELINE_RATE = "baseline:rate"
SOCIAL_RATE_KIND = "social_rate"
RATE_BASELINES = ("constant", "weibull")
WILDCARD = "*"

ARGUMENT_NAMES = {
    "normal": ("mean", "sd"),
    "student_t": ("df", "mean", "scale"),
    "lognormal": ("log_mean", "log_sd"),
    "halfnormal": ("sd",),
    "exponential": ("rate",),
    "gamma": ("shape", "rate"),
    "uniform": ("lower", "upper"),
    "loguniform": ("lower", "upper"),
    "logitnormal": ("mean", "sd"),
    "lkj": ("eta",),
}
_POSITIVE_ARGUMENTS = ("sd", "log_sd", "scale", "df", "rate", "shape", "eta")
_POSITIVE_FAMILIES = ("lognormal", "halfnormal", "exponential", "gamma")
_PRIOR_KINDS = (*KINDS, SOCIAL_RATE_KIND, CORRELATION_KIND)
_CALL_PATTERN = re.compile(r"\s*(\w+)\s*\(([^()]*)\)\s*")

Range = tuple[float, float]


@dataclass(frozen=True)
class Prior:
    """A density in the user's units, such as normal(0, 1)."""

    family: str
    arguments: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{value:.6g}' for value in self.arguments)})"

    def get_support(self, parameter_range: Range) -> Range:
        if self.family in ("uniform", "loguniform"):
            return self.arguments[0], self.arguments[1]
        if self.family == "logitnormal":
            return parameter_range
        if self.family == "lkj":
            return -1, 1
        return (0 if self.family in _POSITIVE_FAMILIES else -math.inf), math.inf


class AssignedPrior(NamedTuple):
    """The user's prior for one parameter."""

    quantity: str  # the name of the parameter, or of the rate whose prior replaces its own
    prior: Prior


def parse_priors(settings: Mapping[str, Any], location: str) -> dict[str, Prior]:
    """Parse the values of [priors], and raise InputError with every invalid one."""
    priors = {}
    errors = ErrorCollector()
    for key, text in settings.items():
        with errors.collect():
            priors[key] = _parse_prior(text, f"{location}: {key!r} = {text!r}")
    errors.raise_if_any()
    return priors


def check_prior_names(
    priors: Mapping[str, Prior], free_parameters: Mapping[Model, Sequence[ParameterSpec]], location: str
) -> None:
    """Raise InputError for each key that is neither a wildcard nor a quantity of one of the models."""
    free_names: dict[str, None] = {}
    fixed_names: set[str] = set()
    for model, specs in free_parameters.items():
        free_names |= {name: None for spec in specs for name in _list_quantities(spec, model)}
        fixed_specs = [parse_parameter_name(name) for name, _ in model.fixed]
        fixed_names |= {name for spec in fixed_specs for name in _list_quantities(spec, model)}
    errors = ErrorCollector()
    for key in priors:
        spec = parse_parameter_name(key)
        with errors.collect():
            if spec.label == WILDCARD:
                require_known([spec.kind], _PRIOR_KINDS, "class of parameters", location)
            elif key in free_names:
                continue
            elif key in fixed_names:
                errors.add(f"{location}: {key!r} is fixed in [model]. Remove either its prior or its fixed value.")
            elif _is_rate(key) and not any(model.baseline in RATE_BASELINES for model in free_parameters):
                errors.add(
                    f"{location}: {key!r} needs a constant or weibull baseline, which the model does not have. "
                    "Remove that prior, or give one for s or for 'baseline:scale'."
                )
            else:
                require_known([key], free_names, "free parameter", location)
    errors.raise_if_any()


def assign_prior(
    priors: Mapping[str, Prior], spec: ParameterSpec, parameter_range: Range, model: Model, location: str
) -> AssignedPrior | None:
    """Return the user's prior for a free parameter of `model`, or None if it has the default."""
    quantities = _list_quantities(spec, model)
    # The wildcard of the baseline stands for its parameters, the scale and the shape.
    wildcards = {_to_wildcard(name): name for name in quantities if name != BASELINE_RATE}
    candidates = [{name: name for name in quantities}, wildcards]
    if spec.kind == "asocial" and not model.networks:
        # The asocial models of a comparison call every multiplicative coefficient asocial.
        alias = format_parameter_name("multiplicative", spec.label)
        candidates = [candidates[0], {alias: spec.name}, wildcards, {_to_wildcard(alias): spec.name}]
    for quantity_by_key in candidates:
        keys = [key for key in quantity_by_key if key in priors]
        if len(keys) > 1:
            raise InputError(f"{location}: {keys[0]!r} and {keys[1]!r} both give the prior of {spec.name!r}. Keep one.")
        for key in keys:
            _check_support(priors[key], spec, parameter_range, f"{location}: {key!r} = '{priors[key]}'")
            return AssignedPrior(quantity=quantity_by_key[key], prior=priors[key])
    return None


def _is_rate(name: str) -> bool:
    return name == BASELINE_RATE or parse_parameter_name(name).kind == SOCIAL_RATE_KIND


def _to_wildcard(name: str) -> str:
    return format_parameter_name(parse_parameter_name(name).kind, WILDCARD)


def _list_quantities(spec: ParameterSpec, model: Model) -> Collection[str]:
    """List the keys that can give the prior of a parameter."""
    if model.baseline in RATE_BASELINES and spec.is_s:
        return spec.name, format_parameter_name(SOCIAL_RATE_KIND, spec.label)
    if model.baseline in RATE_BASELINES and spec.name == SCALE:
        return spec.name, BASELINE_RATE
    return (spec.name,)


def _parse_prior(text: Any, location: str) -> Prior:
    if isinstance(text, Mapping):
        raise InputError(f"{location} is a table. Put the whole name of the parameter in quotation marks.")
    match = _CALL_PATTERN.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise InputError(f'{location} is not a distribution. Write it as text, such as "normal(0, 1)".')
    family = match[1]
    require_known([family], ARGUMENT_NAMES, "distribution", location)
    names = ARGUMENT_NAMES[family]
    try:
        values = dict(zip(names, map(float, match[2].split(",")), strict=True))
    except ValueError:
        raise InputError(
            f"{location} has invalid arguments. Write {family}({', '.join(names)}) with numbers."
        ) from None
    for name, value in values.items():
        if not math.isfinite(value):
            raise InputError(f"{location} has {name} = {value}. Give a finite number.")
        if value <= 0 and (name in _POSITIVE_ARGUMENTS or family == "loguniform"):
            raise InputError(f"{location} has {name} = {value:g}. Give a number above 0.")
    if "lower" in values and values["lower"] >= values["upper"]:
        raise InputError(f"{location} has no values between its bounds. Give a lower that is below upper.")
    return Prior(family=family, arguments=tuple(values.values()))


def _check_support(prior: Prior, spec: ParameterSpec, parameter_range: Range, location: str) -> None:
    minimum, maximum = parameter_range
    range_text = f"{spec.name!r} ranges from {minimum:g} to {maximum:g}"
    is_bounded = math.isfinite(maximum - minimum)
    examples = (
        "uniform or logitnormal" if is_bounded else "lognormal or uniform" if minimum == 0 else "normal or uniform"
    )
    if prior.family == "lkj" and spec.kind != CORRELATION_KIND:
        raise InputError(f"{location} applies only to a correlation. Use another distribution, such as {examples}.")
    if prior.family == "logitnormal" and not is_bounded:
        raise InputError(f"{location} needs a finite range, but {range_text}. Use {examples}.")
    lower, upper = prior.get_support(parameter_range)
    if lower < minimum or upper > maximum:
        raise InputError(
            f"{location} has values from {lower:g} to {upper:g}, but {range_text}. Use {examples} within that range."
        )
