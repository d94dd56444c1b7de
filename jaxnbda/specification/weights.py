"""The transmission weights that a model chooses, in place of those of its diffusions.

The unit of s depends on the weights. So if the models of a set differ in them, each network term is labelled with its
weights, as in a[weights=solves], and has an s of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import format_s_name, format_weighted_term
from jaxnbda.specification.performance_rates import compute_performance_rates, get_count_column, require_valid_counts
from jaxnbda.specification.transmission import SIMPLE
from jaxnbda.validation import MAX_LISTED_ITEMS, format_items, require_known

EQUAL_WEIGHTS = "none"


def get_weights(diffusion: Diffusion, weights: str) -> np.ndarray:
    """Return the weight in each row of the individuals, for a value of `Model.weights`."""
    individuals = diffusion.individuals
    if not weights:
        return individuals.weight
    if weights == EQUAL_WEIGHTS:
        return np.ones_like(individuals.weight)
    if count_column := get_count_column(diffusion, weights):
        return compute_performance_rates(diffusion, count_column)
    return np.asarray(individuals.get_covariate(weights), float)


def apply_weights(diffusions: Iterable[Diffusion], weights: str) -> list[Diffusion]:
    """Return the diffusions with `weights` as their own."""
    return [
        diffusion.replace(individuals=replace(diffusion.individuals, weight=get_weights(diffusion, weights)))
        for diffusion in diffusions
    ]


def store_rate_weights(diffusion: Diffusion, weights: str, location: str) -> Diffusion:
    """If `weights` is rate(COLUMN), store its values in a column of that title, which other events cannot change."""
    if not get_count_column(diffusion, weights):
        return diffusion
    require_valid_weights([diffusion], [weights], location)
    covariates = diffusion.individuals.covariates.assign(**{weights: get_weights(diffusion, weights)})
    return diffusion.replace(individuals=replace(diffusion.individuals, covariates=covariates))


def get_common_weights(models: Iterable[Model]) -> str:
    """Return the `weights` of all social models, or "" if they differ."""
    choices = {model.weights for model in models if model.networks}
    return choices.pop() if len(choices) == 1 else ""


def require_valid_weights(diffusions: Sequence[Diffusion], choices: Iterable[str], location: str) -> None:
    """Raise InputError unless each of `choices` gives every individual a finite weight that is 0 or more."""
    for name in sorted(set(choices) - {"", EQUAL_WEIGHTS}):
        for diffusion in diffusions:
            count_column = get_count_column(diffusion, name)
            _require_valid_column(diffusion, count_column or name, location, is_count=bool(count_column))
            if count_column:
                require_valid_counts(diffusion, count_column, location)


def _require_valid_column(diffusion: Diffusion, name: str, location: str, *, is_count: bool) -> None:
    individuals = diffusion.individuals
    column = individuals.get_covariate(name)
    if column is None:
        known_names = [*individuals.covariates, *([] if is_count else [EQUAL_WEIGHTS])]
        require_known([name], known_names, "column", f"{location}, weights of diffusion {diffusion.name!r}")
        return
    if column.dtype != np.float64:
        raise InputError(f"{location}: weights = {name!r} has text. Give a column of numbers.")
    is_valid = (np.isfinite(column) & (column >= 0)).to_numpy()
    if is_count:
        is_non_learner = (diffusion.acquisition_time == np.inf)[individuals.individual_index]
        is_valid = is_valid | (column.isna().to_numpy() & is_non_learner)
    if not is_valid.all():
        raise InputError(
            *(
                f"{individuals.table_name}, row {row}, column {name!r}: the {'count' if is_count else 'weight'} is "
                "missing, infinite or negative. Give a number that is 0 or more."
                for row in np.sort(individuals.row_numbers[~is_valid])[:MAX_LISTED_ITEMS]
            )
        )


def label_weighted_terms(models: Sequence[Model], location: str) -> tuple[Model, ...]:
    """Return the models, with their weights in the names of their network terms if the models differ in them."""
    choices = sorted({model.weights for model in models if model.networks})
    if len(choices) < 2:
        return tuple(models)
    if any(model.transmission != SIMPLE for model in models):
        raise InputError(
            f"{location}: several weights ({format_items(choices)}) can be compared only under simple transmission. "
            "Run one comparison for each choice of weights, and compare their AICc."
        )
    return tuple(map(_label_terms, models))


def _label_terms(model: Model) -> Model:
    networks = tuple(format_weighted_term(term, model.weights) for term in model.networks)
    new_names = dict(zip(map(format_s_name, model.networks), map(format_s_name, networks), strict=True))
    fixed = tuple(sorted((new_names.get(name, name), value) for name, value in model.fixed))
    return replace(model, networks=networks, fixed=fixed)
