"""Construction of the set of models that [compare] specifies, as a grid or as a list."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any, NamedTuple

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.size_limits import require_within_limit
from jaxnbda.specification.covariates import require_consistent_terms, require_covariates
from jaxnbda.specification.model import BASELINES, HOMOGENEOUS, TERM_KEYS, Model, parse_model, parse_network_terms
from jaxnbda.specification.model_checks import check_models
from jaxnbda.specification.parameters import ROLES, format_s_name, split_network_term
from jaxnbda.specification.transmission import SIMPLE, TRANSMISSIONS, Transmission, parse_transmission
from jaxnbda.specification.weights import label_weighted_terms, require_valid_weights
from jaxnbda.validation import ErrorCollector, as_list, require_known, validate_mapping, validate_names

FORMS = ("additive", "multiplicative", "unconstrained")
GRID_KEYS = ("networks", "covariates", "forms", "baselines", "transmissions", "weights")
COMPARE_KEYS = (*GRID_KEYS, "model")

_DEFAULT_FORMS = ("additive", "multiplicative")
# Likelihoods or intervals are comparable only between models that agree in these keys.
_COMMON_KEYS = ("method", "ties", "tied_by", "level", "random")

Names = tuple[str, ...]
# The first spelling of each network term, such as "a|b" for the networks a and b.
_Spellings = dict[frozenset[str], str]


class _Grid(NamedTuple):
    """The validated GRID_KEYS. `hypotheses` is None for all non-empty subsets of the networks."""

    hypotheses: list[Names] | None
    covariates: Names
    forms: Names
    baselines: Names
    transmissions: tuple[Transmission, ...]
    weights: Names


def build_model_set(
    diffusions: Sequence[Diffusion],
    network_names: Sequence[str],
    study_name: str,
    model_settings: Mapping[str, Any],
    compare_settings: Mapping[str, Any],
) -> tuple[Model, ...]:
    """Build the distinct models of a comparison, with the asocial models first, and check them against the data.

    Args:
        diffusions: The diffusions, with their cut-offs applied.
        network_names: The study's networks.
        study_name: The name of the study in error messages.
        model_settings: The keys of [model]. Every model inherits all of them but TERM_KEYS.
        compare_settings: The keys of [compare].
    """
    model_location = f"{study_name}, [model]"
    location = f"{study_name}, [compare]"
    # The terms of [model] are not checked against the data, so that a typo there hides no problem of [compare].
    terms: dict[str, Any] = {
        key: validate_names(f"{model_location}: {key}", model_settings[key])
        for key in TERM_KEYS
        if key in model_settings
    }
    shared_settings = {key: value for key, value in model_settings.items() if key not in TERM_KEYS}
    # The base model must be social, or it would lose its rule and weights.
    base_settings = {"networks": network_names or [HOMOGENEOUS], **shared_settings}
    base_model = replace(parse_model(base_settings, network_names, model_location), **terms)
    if "model" not in compare_settings:
        grid = _parse_grid(compare_settings, diffusions, network_names, base_model, location)
        return label_weighted_terms(_expand_grid(grid, diffusions, network_names, base_model, location), location)
    if any(key in compare_settings for key in GRID_KEYS):
        raise InputError(f"{location}: give either a list of models or {', '.join(GRID_KEYS)}, not both.")
    models = _parse_model_list(compare_settings["model"], shared_settings, network_names, location)
    models = _unify_settings(models, location)
    check_models(diffusions, models, _get_unused_fixed_names(base_model), location)
    require_consistent_terms(diffusions, (term for model in models for term in model.covariates), location)
    asocial_models = [model.to_asocial(merge_multiplicative=True) for model in models]
    social_models = [model for model in models if model.networks]
    return label_weighted_terms(_drop_equivalent_models(asocial_models + social_models), location)


def _get_unused_fixed_names(model: Model) -> list[str]:
    """Return the parameters that the model fixes but does not have."""
    return [name for name, _ in model.fixed if not model.has_parameter(name)]


def _unify_spellings(terms: Names, spellings: _Spellings) -> Names:
    """Replace each term by its first spelling, recording any new one, so that one parameter has one name."""
    return tuple(spellings.setdefault(frozenset(split_network_term(term)), term) for term in terms)


def _parse_grid(
    settings: Mapping[str, Any],
    diffusions: Sequence[Diffusion],
    network_names: Sequence[str],
    base_model: Model,
    location: str,
) -> _Grid:
    errors = ErrorCollector()
    hypotheses = None
    if "networks" in settings:
        with errors.collect():
            hypotheses = _parse_hypotheses(settings["networks"], network_names, location)
    with errors.collect():
        covariates = validate_names(f"{location}: covariates", settings.get("covariates", ()))
        require_covariates(diffusions, covariates, location)
    with errors.collect():
        forms = _parse_choices(settings.get("forms", _DEFAULT_FORMS), "form", FORMS, location)
    with errors.collect():
        default_baseline = base_model.baseline or "constant"
        baselines = _parse_choices(settings.get("baselines", default_baseline), "baseline", BASELINES, location)
    with errors.collect():
        transmissions = _parse_transmissions(settings.get("transmissions", base_model.transmission), location)
    with errors.collect():
        name = f"{location}: weights"
        weights = validate_names(name, as_list(name, settings.get("weights", base_model.weights)))
        require_valid_weights(diffusions, weights, location)
    errors.raise_if_any()
    if base_model.method == "oada":
        baselines = ("",)
    return _Grid(
        hypotheses=hypotheses,
        covariates=covariates,
        forms=forms,
        baselines=baselines,
        transmissions=transmissions,
        weights=weights,
    )


def _parse_transmissions(value: Any, location: str) -> tuple[Transmission, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if not items:
        raise InputError(f"{location}: transmissions is empty. Name one or more of {', '.join(TRANSMISSIONS)}.")
    return tuple(dict.fromkeys(parse_transmission(item, location) for item in items))


def _parse_choices(value: Any, kind: str, choices: Sequence[str], location: str) -> Names:
    names = validate_names(f"{location}: {kind}s", value)
    require_known(names, choices, kind, location)
    if not names:
        raise InputError(f"{location}: {kind}s is empty. Name one or more of {', '.join(choices)}.")
    return names


def _parse_hypotheses(value: Any, network_names: Sequence[str], location: str) -> list[Names]:
    """Return the distinct, non-empty sets of network terms."""
    if not isinstance(value, list | tuple) or any(isinstance(item, str) for item in value):
        raise InputError(f'{location}: networks is a list of hypotheses. Write it as [["a"], ["b"], ["a", "b"]].')
    spellings: _Spellings = {}
    hypotheses: dict[frozenset[str], Names] = {}
    for item in value:
        terms = _unify_spellings(parse_network_terms(item, network_names, location), spellings)
        if terms:
            hypotheses.setdefault(frozenset(terms), terms)
    return list(hypotheses.values())


def _count_models(grid: _Grid, network_count: int) -> int:
    """Return the size of the set without enumerating it."""
    subset_count = 2 ** len(grid.covariates)
    if "unconstrained" in grid.forms:
        assignment_count = subset_count**2
    elif "additive" in grid.forms:
        assignment_count = subset_count
    else:
        assignment_count = 1
    if "multiplicative" in grid.forms:
        assignment_count += subset_count - 1
    hypothesis_count = 2**network_count - 1 if grid.hypotheses is None else len(grid.hypotheses)
    social_count = hypothesis_count * len(grid.transmissions) * len(grid.weights) * assignment_count
    return (social_count + subset_count) * len(grid.baselines)


def _expand_grid(
    grid: _Grid, diffusions: Sequence[Diffusion], network_names: Sequence[str], base_model: Model, location: str
) -> tuple[Model, ...]:
    require_within_limit(_count_models(grid, len(network_names)), "models", location)
    hypotheses = _list_subsets(network_names)[1:] if grid.hypotheses is None else grid.hypotheses

    def build_models(network_sets: Sequence[Names], subsets: Sequence[Names], forms: Collection[str]) -> list[Model]:
        models = []
        transmissions = grid.transmissions if any(network_sets) else (SIMPLE,)
        combined = product(grid.baselines, transmissions, network_sets, _assign_roles(subsets, forms))
        for baseline, transmission, networks, assignment in combined:
            asocial, social, multiplicative = assignment
            model = replace(
                base_model,
                baseline=baseline,
                transmission=transmission,
                networks=networks,
                asocial=asocial,
                social=social,
                multiplicative=multiplicative,
            )
            models.append(model.drop_unused_fixed())
        return models

    # A parameter that is estimable in the largest models is estimable in those nested in them.
    largest_models = build_models(hypotheses or [()], [grid.covariates], grid.forms if hypotheses else ["additive"])
    check_models(diffusions, largest_models, _get_unused_fixed_names(base_model), location)

    subsets = _list_subsets(grid.covariates)
    asocial_forms = {"additive" if form == "unconstrained" else form for form in grid.forms}
    asocial_models = dict.fromkeys(
        model.to_asocial(merge_multiplicative=True) for model in build_models([()], subsets, asocial_forms)
    )
    social_models = build_models(hypotheses, subsets, grid.forms) if hypotheses else []
    return (*asocial_models, *(replace(model, weights=name) for name in grid.weights for model in social_models))


def _list_subsets(items: Sequence[str]) -> list[Names]:
    """Return all subsets in order of size, starting with the empty one."""
    return [subset for size in range(len(items) + 1) for subset in combinations(items, size)]


def _assign_roles(subsets: Sequence[Names], forms: Collection[str]) -> list[tuple[Names, Names, Names]]:
    """Return the distinct (asocial, social, multiplicative) covariates that `forms` make of `subsets`."""
    empty: list[Names] = [()]
    options = {
        "additive": (subsets, empty, empty),
        "multiplicative": (empty, empty, subsets),
        "unconstrained": (subsets, subsets, empty),
    }
    return list(dict.fromkeys(assignment for form in FORMS if form in forms for assignment in product(*options[form])))


def _parse_model_list(
    blocks: Any, shared_settings: Mapping[str, Any], network_names: Sequence[str], location: str
) -> list[Model]:
    if not isinstance(blocks, list | tuple) or not blocks:
        raise InputError(
            f"{location}: write each model as a [[compare.model]] block, or in Python as a dict in a list."
        )
    require_within_limit(len(blocks), "models", location)
    models = []
    errors = ErrorCollector()
    for model_number, block in enumerate(blocks, start=1):
        block_location = f"{location}, model {model_number}"
        with errors.collect():
            settings = validate_mapping(f"{block_location}: model", block)
            model = parse_model({**shared_settings, **settings}, network_names, block_location)
            # Only a value that is inherited from [model] may apply to no term.
            unused_names = _get_unused_fixed_names(model) if "fixed" in settings else []
            if unused_names:
                errors.add(f"{block_location}: {unused_names[0]!r} is fixed, but the model has no such term. Add it.")
            models.append(model.drop_unused_fixed())
    errors.raise_if_any()
    return models


def _unify_settings(models: list[Model], location: str) -> list[Model]:
    """Give every model the reference levels of all, or raise InputError if the models are not comparable."""
    errors = ErrorCollector()
    for key in _COMMON_KEYS:
        if len({getattr(model, key) for model in models}) > 1:
            errors.add(f"{location}: the models differ in {key}, and so cannot be compared. Set it once, in [model].")
    reference = tuple(sorted({pair for model in models for pair in model.reference}))
    if len(dict(reference)) < len(reference):
        errors.add(f"{location}: the models differ in reference, and so cannot be averaged. Set it once, in [model].")
    errors.raise_if_any()
    return [replace(model, reference=reference) for model in models]


def _drop_equivalent_models(models: Iterable[Model]) -> tuple[Model, ...]:
    """Keep the first of the models that differ only in the order of their terms, or of the networks in a term."""
    spellings: _Spellings = {}
    distinct_models: dict[object, Model] = {}
    for model in models:
        networks = _unify_spellings(model.networks, spellings)
        new_names = dict(zip(map(format_s_name, model.networks), map(format_s_name, networks), strict=True))
        fixed = tuple(sorted((new_names.get(name, name), value) for name, value in model.fixed))
        roles = (frozenset(getattr(model, role)) for role in ROLES)
        key = (model.baseline, model.transmission, model.weights, fixed, frozenset(networks), *roles)
        distinct_models.setdefault(key, replace(model, networks=networks, fixed=fixed))
    return tuple(distinct_models.values())
