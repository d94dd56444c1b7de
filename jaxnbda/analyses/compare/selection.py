"""The selection of part of a model set."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jaxnbda.analyses.compare.support import classify_form, format_terms, get_hypothesis, get_rule_name
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.model_set import FORMS
from jaxnbda.specification.parameters import join_network_term, split_network_term
from jaxnbda.validation import as_list, require_known, validate_bool, validate_names

_LOCATION = "subset"


def select_models(models: Sequence[Model], criteria: Mapping[str, Any]) -> np.ndarray:
    """Return the indices of the models that meet all `criteria`, which are the keywords given to `subset`."""
    is_social = np.array([bool(model.networks) for model in models])
    is_selected = is_social | validate_bool(f"{_LOCATION}: asocial", criteria["asocial"])
    if "networks" in criteria:
        is_selected &= ~is_social | _match_hypotheses(models, criteria["networks"])
    if "forms" in criteria:
        is_selected &= _match_forms(models, criteria["forms"])
    if "baselines" in criteria:
        is_selected &= _match_labels([model.baseline for model in models], criteria["baselines"], "baseline")
    if "transmissions" in criteria:
        is_selected &= _match_labels(list(map(get_rule_name, models)), criteria["transmissions"], "transmission")
    if "weights" in criteria:
        choices = {model.weights for model in models} - {""}
        names = _parse_names(criteria["weights"], sorted(choices), "weight")
        is_selected &= ~is_social | np.array([model.weights in names for model in models])
    if not is_selected.any():
        settings = ", ".join(f"{key} = {value!r}" for key, value in criteria.items())
        raise InputError(f"{_LOCATION}: no model of the comparison has {settings}. Remove one of these conditions.")
    return np.flatnonzero(is_selected)


def _match_labels(labels: Sequence[str], value: Any, kind: str) -> np.ndarray:
    """Return whether each model's label is among the names in `value`. An empty label matches any name."""
    names = _parse_names(value, sorted(set(labels) - {""}), kind)
    return np.array([not label or label in names for label in labels])


def _parse_names(value: Any, choices: Collection[str], kind: str) -> tuple[str, ...]:
    if not choices:
        raise InputError(f"{_LOCATION}: {kind}s = {value!r}, but no model of the comparison has a {kind}. Omit it.")
    names = validate_names(f"{_LOCATION}: {kind}s", as_list(f"{_LOCATION}: {kind}s", value))
    require_known(names, choices, kind, _LOCATION)
    return names


def _match_forms(models: Sequence[Model], value: Any) -> np.ndarray:
    """Return whether each model is in the set that [compare] builds for the forms in `value`."""
    labels = [classify_form(model) for model in models]
    forms = set(_parse_names(value, [form for form in FORMS if form in labels], "form"))
    if "unconstrained" in forms:
        forms.add("additive")
    return np.array([not label or label in forms for label in labels])


def _match_hypotheses(models: Sequence[Model], value: Any) -> np.ndarray:
    """Return whether each model has one of the hypotheses in `value`: lists of terms, or labels such as "a+b"."""
    hypotheses = set(map(get_hypothesis, models))
    labels = {_sort_networks(terms): format_terms(terms) for terms in hypotheses if terms}
    names = []
    for item in as_list(f"{_LOCATION}: networks", value):
        terms = validate_names(f"{_LOCATION}: networks", item)
        if terms:
            names.append(labels.get(_sort_networks(terms), format_terms(terms)))
    require_known(names, sorted(labels.values()), "hypothesis", f"{_LOCATION}, networks")
    return np.array([format_terms(get_hypothesis(model)) in names for model in models])


def _sort_networks(terms: Sequence[str]) -> str:
    """Return a label that does not depend on the order of the terms, or of the networks in a term."""
    return format_terms(join_network_term(sorted(map(str.strip, split_network_term(term)))) for term in terms)
