"""The nesting of models, and the embedding of a submodel's fit in a model that contains it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from jaxnbda.engine.constraints import ConstrainedProblems
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import (
    ROLES,
    format_s_name,
    is_model_parameter,
    parse_parameter_name,
    split_network_term,
    split_weighted_term,
)
from jaxnbda.specification.submodels import is_rule_nested

# A route whose log weight is this far below that of another has no effect in float64.
_NEGLIGIBLE_LOG_RATIO = 60


def build_nesting_matrix(parameterisation: Parameterisation, models: Sequence[Model]) -> np.ndarray:
    """Build a 0/1 matrix of shape (model, feature). A model is nested in each model that has all of its features."""
    fixed_pairs = {pair for model in models for pair in model.fixed if not parse_parameter_name(pair[0]).is_rule}
    rule_examples = {_get_rule_key(model): model for model in models if model.networks}
    nested_rules = {
        key: [("rule", other_key) for other_key, other in rule_examples.items() if is_rule_nested(other, model)]
        for key, model in rule_examples.items()
    }
    feature_indices: dict[Hashable, int] = {}
    model_columns = []
    for model in models:
        features = [*_iterate_term_features(parameterisation, model), *_iterate_fixed_features(model, fixed_pairs)]
        features += nested_rules[_get_rule_key(model)] if model.networks else []
        model_columns.append([feature_indices.setdefault(feature, len(feature_indices)) for feature in features])
    matrix = np.zeros((len(models), len(feature_indices)), np.float32)
    for row, columns in zip(matrix, model_columns, strict=True):
        row[columns] = 1
    return matrix


def _get_rule_key(model: Model) -> Hashable:
    """Return what determines the models in whose transmission rule that of `model` is nested."""
    return model.transmission, tuple(pair for pair in model.fixed if parse_parameter_name(pair[0]).is_rule)


def _get_weighted_networks(term: str) -> set[tuple[str, str]]:
    """Return each network of `term` with its weights, since other weights give another exposure."""
    _, weights = split_weighted_term(term)
    return {(network, weights) for network in split_network_term(term)}


def _iterate_term_features(parameterisation: Parameterisation, model: Model) -> Iterator[Hashable]:
    """Yield the baseline, network terms and covariate effects that `model` can represent."""
    if model.baseline not in ("", "constant"):
        yield "baseline", model.baseline
    fixed = dict(model.fixed)
    free_terms = [_get_weighted_networks(term) for term in model.networks if format_s_name(term) not in fixed]
    for term in parameterisation.networks:
        networks = _get_weighted_networks(term)
        if networks == set().union(*(free_term for free_term in free_terms if free_term <= networks)):
            yield "network term", term
    for covariate in model.covariates:
        roles = {role for role in ROLES if covariate in getattr(model, role)}
        if roles != {"social"}:
            yield "effect on the asocial rate", covariate
        if model.networks:
            # Any two roles span the third.
            for role in roles if len(roles) == 1 else ROLES:
                yield role, covariate


def _iterate_fixed_features(model: Model, fixed_pairs: set[tuple[str, float]]) -> Iterator[Hashable]:
    """For each (name, value) that any model fixes, yield whether `model` can vary it, take that value, or omit it."""
    fixed = dict(model.fixed)
    for name, value in fixed_pairs:
        is_free = is_model_parameter(model, name) and name not in fixed
        if is_free:
            yield "free", name
        if is_free or fixed.get(name) == value:
            yield "equal to", name, value
        if name not in fixed:
            yield "omitted", name


def embed_submodel_parameters(
    parameterisation: Parameterisation,
    submodels: ConstrainedProblems,
    submodel_theta: np.ndarray,
    supermodels: ConstrainedProblems,
) -> np.ndarray:
    """Return the points of `supermodels` that have the same likelihood as `submodel_theta` has in `submodels`.

    Each row of `submodels` must be nested in the same row of `supermodels`.
    """
    theta = submodel_theta.copy()
    theta[:, parameterisation.theta_coefficients] = _reassign_coefficients(
        parameterisation, submodel_theta[:, parameterisation.theta_coefficients], supermodels
    )

    # A route that the submodel lacks must be negligible for every individual.
    max_covariates = abs(parameterisation.covariates[: parameterisation.zero_covariate_row]).max(axis=0, initial=0)
    max_effect = abs(theta[:, parameterisation.theta_coefficients]) @ max_covariates
    log_weights = submodel_theta[:, parameterisation.theta_routes]
    min_log_weight = np.where(submodels.is_route_active, log_weights, np.inf).min(axis=1)
    negligible_log_weight = min_log_weight - 2 * max_effect - _NEGLIGIBLE_LOG_RATIO
    theta[:, parameterisation.theta_social_routes] = negligible_log_weight[:, None]

    # A term whose networks share an s in the submodel takes that s.
    units = parameterisation.exposure_units
    first_route = parameterisation.theta_social_routes.start
    route_networks = {
        route: _get_weighted_networks(term) for route, term in enumerate(parameterisation.networks, first_route)
    }
    for route, networks in route_networks.items():
        for source_route, source_networks in route_networks.items():
            if networks <= source_networks:
                rows = submodels.is_route_active[:, source_route]
                theta[rows, route] = log_weights[rows, source_route] + np.log(units[route] / units[source_route])
    return theta


def _reassign_coefficients(
    parameterisation: Parameterisation, coefficients: np.ndarray, supermodels: ConstrainedProblems
) -> np.ndarray:
    """Express each covariate's effects on the asocial and social rates in the roles that `supermodels` have."""
    labels = np.array([spec.label for spec in parameterisation.table.coefficients], str)
    has_coefficient = supermodels.has_parameter[:, parameterisation.table.coefficient_slice]
    reassigned = coefficients.copy()
    for label in set(labels):
        # A role has one column for the label, or none.
        columns = {
            role: np.flatnonzero((labels == label) & (parameterisation.coefficient_roles == role)) for role in ROLES
        }
        values = {role: coefficients[:, columns[role]].sum(axis=1) for role in ROLES}
        has_role = {role: has_coefficient[:, columns[role]].any(axis=1) for role in ROLES}
        asocial_effect = values["asocial"] + values["multiplicative"]
        social_effect = values["social"] + values["multiplicative"]
        shared_effect = has_role["multiplicative"] * np.where(has_role["asocial"], social_effect, asocial_effect)
        reassigned[:, columns["asocial"]] = (asocial_effect - shared_effect)[:, None]
        reassigned[:, columns["social"]] = (social_effect - shared_effect)[:, None]
        reassigned[:, columns["multiplicative"]] = shared_effect[:, None]
    return reassigned
