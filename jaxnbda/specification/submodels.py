"""The exact test of whether one model is nested in another.

A model is an affine subspace of *effects*: the s of each single network, the coefficient of each covariate column on
each of the two rates, and each remaining parameter. It is nested in every model whose subspace contains its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from jaxnbda.specification import transmission as rules
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import (
    SHAPE,
    ParameterSpec,
    parse_parameter_name,
    split_network_term,
    split_shared_term,
)

# Fixed values that differ by less than this, relative to the largest, are equal.
_RELATIVE_TOLERANCE = 1e-9

# The nonzero effects of a point or a direction, by kind and label.
_Effects = Mapping[tuple[str, str], float]


class _Subspace(NamedTuple):
    offset: _Effects
    directions: dict[str, _Effects]  # by the name of the free parameter


def find_unnested_parameters(
    smaller: Model,
    smaller_parameters: Iterable[ParameterSpec],
    larger: Model,
    larger_parameters: Iterable[ParameterSpec],
) -> list[str]:
    """Return the parameters that keep `smaller` from being a special case of `larger`, or none if it is one.

    These are its free parameters that `larger` cannot vary or, failing those, the fixed parameters of both.
    """
    smaller_parameters = list(smaller_parameters)
    fixed = dict(smaller.fixed)
    # Without social transmission, every value of a social coefficient gives the same model.
    is_social = any(spec.is_s and fixed.get(spec.name) != 0 for spec in smaller_parameters)
    rates = ("asocial", "social") if is_social else ("asocial",)
    if is_social and not is_rule_nested(smaller, larger):
        return ["transmission"]
    inner = _build_subspace(smaller, [spec for spec in smaller_parameters if not spec.is_rule], rates)
    outer = _build_subspace(larger, [spec for spec in larger_parameters if not spec.is_rule], rates)
    names = [name for name, direction in inner.directions.items() if not _is_spanned(direction, outer)]
    difference = {key: inner.offset.get(key, 0) - outer.offset.get(key, 0) for key in {*inner.offset, *outer.offset}}
    if names or _is_spanned(difference, outer):
        return names
    return sorted({name for name, _ in {*smaller.fixed} ^ {*larger.fixed}})


def is_rule_nested(smaller: Model, larger: Model) -> bool:
    """Return whether the transmission rule of `smaller` is a special case of that of `larger`."""
    inner, outer = (
        {name: value for name, value in model.fixed if parse_parameter_name(name).is_rule and name != rules.SHARPNESS}
        for model in (smaller, larger)
    )
    if smaller.transmission == larger.transmission:
        has_same_sharpness = rules.get_sharpness(smaller.fixed) == rules.get_sharpness(larger.fixed)
        return has_same_sharpness and outer.items() <= inner.items()
    can_be_proportional = larger.transmission in (rules.FREQUENCY, rules.SIGMOID)
    can_be_proportional &= outer.items() <= rules.PROPORTIONAL_VALUES.items()
    return smaller.transmission == rules.PROPORTIONAL and can_be_proportional


def _build_subspace(model: Model, parameters: Iterable[ParameterSpec], rates: tuple[str, ...]) -> _Subspace:
    fixed = dict(model.fixed)
    offset: dict[tuple[str, str], float] = defaultdict(float)
    directions: dict[str, _Effects] = {}
    for spec in parameters:
        keys = _list_effect_keys(model, spec, rates)
        if spec.name not in fixed:
            directions[spec.name] = dict.fromkeys(keys, 1.0)
            continue
        for key in keys:
            # A constant baseline has no shape, which is equivalent to a shape of 1 in either family.
            offset[key] += fixed[spec.name] - 1 if spec.name == SHAPE else fixed[spec.name]
    return _Subspace(offset=dict(offset), directions=directions)


def _list_effect_keys(model: Model, spec: ParameterSpec, rates: tuple[str, ...]) -> list[tuple[str, str]]:
    if spec.is_s:
        return [(spec.kind, network) for network in split_network_term(spec.term)]
    if spec.is_coefficient:
        labels = [label.strip() for label in split_shared_term(spec.label)]
        return [(rate, label) for rate in rates if spec.kind in (rate, "multiplicative") for label in labels]
    return [(model.baseline if spec.name == SHAPE else spec.kind, spec.label)]


def _is_spanned(vector: _Effects, subspace: _Subspace) -> bool:
    columns = [vector, *subspace.directions.values()]
    keys = sorted({key for column in columns for key in column})
    matrix = np.array([[column.get(key, 0.0) for column in columns] for key in keys]).reshape(len(keys), len(columns))
    target = matrix[:, 0]
    basis = matrix[:, 1:]
    residual = target - basis @ np.linalg.lstsq(basis, target)[0]
    return bool(np.linalg.norm(residual) <= _RELATIVE_TOLERANCE * np.linalg.norm(target))
