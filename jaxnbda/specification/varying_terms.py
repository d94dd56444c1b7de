"""The random effects of only one rate, which the keys `random_asocial` and `random_social` of [model] list.

The Laplace approximation is unreliable for them, since their conditional density can have several modes. Only a
Bayesian fit has them, so they are not part of a `Model`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import SD_KIND, ParameterSpec, format_parameter_name, parse_parameter_name
from jaxnbda.specification.random_effects import require_estimable_sds
from jaxnbda.validation import validate_names

VARYING_KEYS = ("random_asocial", "random_social")
CORRELATION_KIND = "correlation"


class VaryingTerms(NamedTuple):
    """The groupings by which each rate varies."""

    asocial: tuple[str, ...] = ()
    social: tuple[str, ...] = ()

    def to_settings(self) -> dict[str, tuple[str, ...]]:
        return dict(zip(VARYING_KEYS, self, strict=True))

    def add_to_random(self, model: Model) -> Model:
        """Return `model` with every grouping in `random`, which makes its arrays distinguish their levels."""
        return replace(model, random=tuple(dict.fromkeys(model.random + self.asocial + self.social)))

    def select_for(self, model: Model) -> VaryingTerms:
        """Return the terms of the rates that `model` has."""
        return self if model.networks else self._replace(social=())

    def list_parameters(self) -> list[ParameterSpec]:
        sds = [format_sd_name(term, rate) for rate, terms in self._asdict().items() for term in terms]
        correlations = [format_correlation_name(term) for term in self.asocial if term in self.social]
        return [
            *map(parse_parameter_name, sds),
            *(replace(parse_parameter_name(name), lower=-1.0, upper=1.0) for name in correlations),
        ]


def format_sd_name(term: str, rate: str = "") -> str:
    """Return the name of the sd of a grouping's intercepts on `rate`, or on both rates if that is empty."""
    return format_parameter_name(SD_KIND, format_parameter_name(rate, term) if rate else term)


def format_correlation_name(term: str) -> str:
    return format_parameter_name(CORRELATION_KIND, term)


def parse_varying_terms(settings: Mapping[str, Any], diffusions: Sequence[Diffusion], location: str) -> VaryingTerms:
    """Validate the VARYING_KEYS of `settings` against the tables."""
    terms = VaryingTerms(*(validate_names(f"{location}: {key}", settings.get(key, ())) for key in VARYING_KEYS))
    for key, names in terms.to_settings().items():
        try:
            # The intercept of one rate does not cancel in OADA, even if it is constant within each risk set.
            require_estimable_sds(diffusions, names, "tada", location)
        except InputError as error:
            raise InputError(*(problem.replace(", random", f", {key}", 1) for problem in error.problems)) from None
    return terms


def reject_varying_terms(settings: Mapping[str, Any], location: str) -> dict[str, Any]:
    """Return `settings` without VARYING_KEYS, or raise InputError if one of them lists a term."""
    for key in VARYING_KEYS:
        if terms := validate_names(f"{location}: {key}", settings.get(key, ())):
            raise InputError(
                f"{location}: {key} = {list(terms)} applies only to a Bayesian fit. Use sample, or move the terms to "
                "random, which varies both rates together."
            )
    return {key: value for key, value in settings.items() if key not in VARYING_KEYS}
