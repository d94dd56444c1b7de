"""Descriptions of transmission rules. A function that returns sentences returns "" if they do not apply."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from jaxnbda.report import references
from jaxnbda.report.formatting import describe_number, join_sentences, join_with_and
from jaxnbda.specification import transmission as rules

if TYPE_CHECKING:
    from jaxnbda.specification.model import Model
    from jaxnbda.study.study import Study

# Bounds on the sharpness times the largest exposure. Below, the rule never saturates. Above, it is nearly a step.
MIN_SCALED_SHARPNESS = 3
MAX_SCALED_SHARPNESS = 200

_FORMULAE = {
    rules.PROPORTIONAL: "I / (I + U)",
    rules.FREQUENCY: "I^f / (I^f + U^f), which is conformist for f above 1 (Firth et al. 2020)",
    rules.SIGMOID: "1/2 + (I - U) / (4c min(I, U) + 2 |I - U|) with c = (1 + k) / (1 - k), which is conformist for k "
    "below 0",
    rules.THRESHOLD: "expit(h (I - a)) (1 - exp(-h I)), with location a and sharpness h (Firth et al. 2020)",
}
_RATIO_RULES = (rules.PROPORTIONAL, rules.FREQUENCY, rules.SIGMOID)


def list_nonlinear_rules(models: Iterable[Model]) -> list[rules.Transmission]:
    return list(dict.fromkeys(model.transmission for model in models if model.transmission != rules.SIMPLE))


def list_references(models: Iterable[Model]) -> list[str]:
    is_cited = any(model.transmission in (rules.FREQUENCY, rules.THRESHOLD) for model in models)
    return [references.FIRTH_2020] if is_cited else []


def describe_s(model: Model) -> str:
    """Return a noun phrase for the meaning of s."""
    if model.transmission == rules.SIMPLE:
        return "the rate of social learning for each unit of connection to informed animals"
    if isinstance(model.transmission, str):
        return "the maximum rate of social learning through a network"
    return f"the rate of social learning for each unit of the {model.transmission} rule's value"


def describe_rules(models: Sequence[Model]) -> str:
    """Define the rules of `models` other than simple, for a methods paragraph."""
    transmissions = list_nonlinear_rules(models)
    if not transmissions:
        return ""
    sentences = [
        "In each network, let I be an animal's summed connection to transmitting animals, and U its summed connection "
        "to the other animals present."
    ]
    for transmission in transmissions:
        formula = _FORMULAE.get(str(transmission), "our own function of I and U")
        sentences.append(f"Under the {transmission} rule, the rate of social learning was proportional to {formula}.")
    if values := _list_sharpness_values(models):
        sentences.append(f"We fixed h at {join_with_and([describe_number(value) for value in values])}.")
    return join_sentences(*sentences)


def warn_weight_units(study: Study, models: Iterable[Model]) -> str:
    """Warn that a rule which compares I with U depends on the units of the transmission weights."""
    names = [str(rule) for rule in list_nonlinear_rules(models) if rule in _RATIO_RULES or not isinstance(rule, str)]
    if not names or all((diffusion.individuals.weight == 1).all() for diffusion in study.diffusions):
        return ""
    return (
        f"The units of the transmission weights matter under transmission {join_with_and(names)}: they multiply the "
        "connections to informed animals (I), but not those to uninformed ones (U). An informed animal with a weight "
        "of 2 outweighs two uninformed animals. Divide the weights by their mean among informed animals, unless that "
        "is intended."
    )


def warn_sharpness(models: Iterable[Model], max_exposure: float) -> str:
    """Warn that a threshold's sharpness does not suit the scale of the largest exposure, `max_exposure`."""
    for sharpness in _list_sharpness_values(models):
        scaled_sharpness = sharpness * max_exposure
        if max_exposure > 0 and not MIN_SCALED_SHARPNESS <= scaled_sharpness <= MAX_SCALED_SHARPNESS:
            problem = "nearly a step, so the likelihood has many local maxima and the search can miss the highest"
            if scaled_sharpness < MIN_SCALED_SHARPNESS:
                problem = "nearly a straight line, so the location says little about a threshold"
            suggestion = float(f"{10 * MIN_SCALED_SHARPNESS / max_exposure:.1g}")
            return (
                f"With {rules.SHARPNESS} = {sharpness:g} and exposures up to {describe_number(max_exposure)}, the "
                f"threshold rule is {problem}. Fix the sharpness to suit the edge weights, as in "
                f"--fixed {rules.SHARPNESS}={suggestion:g}."
            )
    return ""


def _list_sharpness_values(models: Iterable[Model]) -> list[float]:
    return sorted({rules.get_sharpness(model.fixed) for model in models if model.transmission == rules.THRESHOLD})
