"""The support for each hypothesis and term: the summed Akaike weight of the models that have it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from jaxnbda.specification.model import TERM_KEYS, Model
from jaxnbda.specification.parameters import split_network_term, split_weighted_term
from jaxnbda.specification.transmission import SIMPLE

# A hypothesis is an exact set of network terms. The empty set is asocial learning.
HYPOTHESIS_KIND = "networks"
ASOCIAL_HYPOTHESIS = "asocial"
# The values of the column `kind`, in the order of the table, with their labels in reports.
KIND_LABELS = {
    HYPOTHESIS_KIND: "hypothesis",
    "network": "network",
    "covariate": "covariate",
    "form": "form",
    "baseline": "baseline",
    "transmission": "transmission rule",
    "weights": "weights",
}
# The columns of `Comparison.models` that say which model a row is, and that of the parameters which it fixes.
LABEL_COLUMNS = (*TERM_KEYS, "baseline", "transmission")
FIXED_COLUMN = "fixed"
_TERM_SEPARATOR = "+"
# A model can contribute to several rows of these kinds, so the rows are not alternatives.
_OVERLAPPING_KINDS = ("network", "covariate")


def build_label_columns(models: Sequence[Model]) -> dict[str, list[str]]:
    """Build LABEL_COLUMNS and, if any model fixes a parameter, FIXED_COLUMN."""
    columns = {key: [format_terms(getattr(model, key)) for model in models] for key in TERM_KEYS}
    columns["baseline"] = [model.baseline for model in models]
    columns["transmission"] = [get_rule_name(model) for model in models]
    if any(model.fixed for model in models):
        columns[FIXED_COLUMN] = [format_terms(name for name, _ in model.fixed) for model in models]
    return columns


def build_support_table(models: Sequence[Model], weight: np.ndarray) -> pd.DataFrame:
    """Build `Comparison.support`.

    Args:
        models: The model set. The ratios are NaN if it has no asocial model.
        weight: The Akaike weights, NaN for a failed fit, shape (model,).
    """
    model_indices = defaultdict(list)
    has_rules = any(model.transmission != SIMPLE for model in models)
    for model_index, model in enumerate(models):
        if has_rules and model.networks:
            model_indices["transmission", get_rule_name(model)].append(model_index)
        for key in _list_support_keys(model):
            model_indices[key].append(model_index)
    total_weight = np.nansum(weight) or np.nan
    rows = [
        (kind, name, len(indices), np.nansum(weight[indices]) / total_weight)
        for (kind, name), indices in model_indices.items()
    ]
    table = pd.DataFrame(rows, columns=["kind", "name", "models", "support"])
    asocial = table.loc[is_asocial_hypothesis(table), ["support", "models"]].sum(min_count=1)
    table["ratio"] = table["support"] / asocial["support"]
    table["ratio_per_model"] = table["ratio"] * asocial["models"] / table["models"]
    best_support = table.groupby("kind")["support"].transform("max")
    table["evidence_ratio"] = (best_support / table["support"]).mask(table["kind"].isin(_OVERLAPPING_KINDS))
    kind_rank = table["kind"].map(list(KIND_LABELS).index)
    return table.iloc[np.lexsort((-table["support"], kind_rank))].reset_index(drop=True)


def is_asocial_hypothesis(support: pd.DataFrame) -> pd.Series:
    """Return whether each row of a support table is that of asocial learning."""
    return (support["kind"] == HYPOTHESIS_KIND) & (support["name"] == ASOCIAL_HYPOTHESIS)


def format_terms(terms: Iterable[str]) -> str:
    """Return the label of a set of networks or covariates, such as "a+b"."""
    return _TERM_SEPARATOR.join(sorted(terms))


def split_terms(label: str, known_terms: Collection[str]) -> tuple[str, ...]:
    """Invert `format_terms`. `known_terms` resolves the names that contain the separator."""
    terms: list[str] = []
    parts = label.split(_TERM_SEPARATOR) if label else []
    while parts:
        candidates = [_TERM_SEPARATOR.join(parts[:count]) for count in range(len(parts), 0, -1)]
        terms.append(next(term for term in candidates if term in known_terms))
        parts = parts[terms[-1].count(_TERM_SEPARATOR) + 1 :]
    return tuple(terms)


def _list_support_keys(model: Model) -> Iterator[tuple[str, str]]:
    """Yield the kind and name of each row of the support table to which `model` contributes."""
    yield HYPOTHESIS_KIND, format_terms(get_hypothesis(model)) or ASOCIAL_HYPOTHESIS
    for term in model.networks:
        for name in dict.fromkeys([term, split_weighted_term(term)[0], *split_network_term(term)]):
            yield "network", name
    for name in model.covariates:
        yield "covariate", name
    if form := classify_form(model):
        yield "form", form
    if model.baseline:
        yield "baseline", model.baseline
    if model.weights:
        yield "weights", model.weights


def get_rule_name(model: Model) -> str:
    """Return the name of the model's transmission rule, or "" if it is asocial."""
    return str(model.transmission) if model.networks else ""


def get_hypothesis(model: Model) -> tuple[str, ...]:
    """Return the network terms of `model`, without their weights."""
    return tuple(split_weighted_term(term)[0] for term in model.networks)


def classify_form(model: Model) -> str:
    """Return the form of `model`, or "" without a network or a covariate, where all forms are the same model."""
    if not (model.networks and model.covariates):
        return ""
    if model.social or (model.asocial and model.multiplicative):
        return "unconstrained"
    return "additive" if model.asocial else "multiplicative"
