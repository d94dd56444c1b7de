"""Checks that the coefficients of a set of models are identifiable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.specification.covariates import Columns
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import ROLES, format_parameter_name, parse_parameter_name
from jaxnbda.specification.strata import group_by_stratum
from jaxnbda.validation import ErrorCollector, format_items

# The residual norm of a unit column, regressed on others, below which it is collinear. It allows for rounded input.
_COLLINEARITY_TOLERANCE = 1e-7


class _Predictor(NamedTuple):
    """A linear predictor, whose intercept is absorbed by s or by the baseline.

    Attributes:
        coefficient_names: Its free coefficients.
        is_stratified: Whether a separate intercept for each stratum cancels from the likelihood, as in OADA.
    """

    coefficient_names: tuple[str, ...]
    is_stratified: bool


def require_estimable_coefficients(
    diffusions: Sequence[Diffusion], models: Sequence[Model], encoded: dict[str, Columns], location: str
) -> None:
    """Raise InputError for each free coefficient whose column is constant, or collinear within its linear predictor.

    Args:
        diffusions: The diffusions, with their cut-offs applied.
        models: The models to check.
        encoded: The result of `encode_covariates` for all their covariates.
        location: The prefix of error messages.
    """
    columns = {label: arrays for covariate in encoded.values() for label, arrays in covariate.items()}
    predictors = dict.fromkeys(predictor for model in models for predictor in _list_predictors(model, encoded))
    errors = ErrorCollector()
    for predictor in predictors:
        if predictor.coefficient_names:
            with errors.collect():
                _require_full_rank(diffusions, predictor, columns, location)
    errors.raise_if_any()


def require_two_roles_at_most(models: Sequence[Model], location: str) -> None:
    """Raise InputError for a covariate that has all three roles in a model, unless one of them is fixed."""
    errors = ErrorCollector()
    for model in models:
        redundant_names = [
            name
            for name in model.social
            if name in model.asocial and name in model.multiplicative and not _has_fixed_coefficient(model, name)
        ]
        if redundant_names:
            errors.add(
                f"{location}: {format_items(redundant_names)} is asocial, social and multiplicative, but the last is "
                "the same as the other two together. Leave it out of one."
            )
    errors.raise_if_any()


def _has_fixed_coefficient(model: Model, covariate: str) -> bool:
    specs = [parse_parameter_name(name) for name, _ in model.fixed]
    return any(spec.is_coefficient and covariate in (spec.term, spec.label) for spec in specs)


def _list_predictors(model: Model, encoded: dict[str, Columns]) -> list[_Predictor]:
    asocial, social, multiplicative = (_get_free_coefficients(model, role, encoded) for role in ROLES)
    is_oada = model.method == "oada"
    if not model.networks:
        return [_Predictor(asocial + multiplicative, is_stratified=is_oada)]
    return [
        _Predictor(asocial, is_stratified=False),
        _Predictor(social, is_stratified=False),
        _Predictor(multiplicative, is_stratified=is_oada),
    ]


def _get_free_coefficients(model: Model, role: str, encoded: dict[str, Columns]) -> tuple[str, ...]:
    fixed = dict(model.fixed)
    names = (format_parameter_name(role, label) for covariate in getattr(model, role) for label in encoded[covariate])
    return tuple(name for name in names if name not in fixed)


def _require_full_rank(diffusions: Sequence[Diffusion], predictor: _Predictor, columns: Columns, location: str) -> None:
    names = predictor.coefficient_names
    labels = [parse_parameter_name(name).label for name in names]
    groups = group_by_stratum(diffusions) if predictor.is_stratified else [tuple(range(len(diffusions)))]
    design = _build_centred_design(diffusions, [columns[label] for label in labels], groups)
    norms = np.linalg.norm(design, axis=0)
    scope = "within each diffusion or stratum" if len(groups) > 1 else "for all who can learn"
    independent_indices: list[int] = []
    errors = ErrorCollector()
    for index, name in enumerate(names):
        if not norms[index]:
            errors.add(
                f"{location}: {labels[index]!r} is the same {scope}, so {name} cannot be estimated. Leave it out."
            )
            continue
        column = design[:, index] / norms[index]
        basis = design[:, independent_indices] / norms[independent_indices]
        loadings = np.linalg.lstsq(basis, column)[0]
        if np.linalg.norm(column - basis @ loadings) > _COLLINEARITY_TOLERANCE:
            independent_indices.append(index)
            continue
        collinear_indices = np.compress(np.abs(loadings) > _COLLINEARITY_TOLERANCE, independent_indices)
        errors.add(
            f"{location}: {name!r} is collinear with {format_items([names[other] for other in collinear_indices])}, "
            "so their effects cannot be distinguished. Leave one out."
        )
    errors.raise_if_any()


def _build_centred_design(
    diffusions: Sequence[Diffusion], columns: list[list[np.ndarray]], groups: list[tuple[int, ...]]
) -> np.ndarray:
    """Return the rows that can be at risk, relative to the first of their group of diffusions, shape (row, column)."""
    designs = [
        np.column_stack([arrays[index] for arrays in columns])[find_rows_at_risk(diffusion)]
        for index, diffusion in enumerate(diffusions)
    ]
    group_designs = [np.vstack([designs[index] for index in group]) for group in groups]
    # Subtracting a row, and not the mean, leaves a constant column exactly 0.
    return np.vstack([design - design[:1] for design in group_designs])


def find_rows_at_risk(diffusion: Diffusion) -> np.ndarray:
    """Return a mask of the rows of `individuals`. Rows after acquisition count, since a simulation may reach them."""
    is_initially_naive = diffusion.acquisition_time > -np.inf
    return diffusion.individuals.at_risk & is_initially_naive[diffusion.individuals.individual_index]
