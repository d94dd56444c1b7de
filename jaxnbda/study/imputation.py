"""Multiple imputation of missing covariates, by chained equations with predictive mean matching.

An imputed value is always that of a *donor*, a row in which it was observed. So the state of a chain is, for each
covariate, the donor of every row. Rows are those of all diffusions' individuals, concatenated.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.individuals import get_levels
from jaxnbda.errors import InputError
from jaxnbda.io.table import as_texts
from jaxnbda.specification.builtin_covariates import get_covariate_columns
from jaxnbda.specification.covariates import encode_covariates
from jaxnbda.study.study import Study

# The number of nearest observed values from which a donor is drawn.
DONOR_COUNT = 5
# The number of passes over the covariates, if more than one has missing values.
ITERATION_COUNT = 10
# The ridge penalty on standardised predictors, in observations. It allows collinear predictors.
_RIDGE = 1.0

# For each incomplete covariate, the donor of each row, shape (row,).
Donors = dict[str, np.ndarray]


class IncompleteCovariate(NamedTuple):
    """A covariate with missing values. A *unit* is a set of rows that have one value, such as those of one animal.

    Attributes:
        values: Numbers or text, shape (row,).
        is_missing: Shape (row,).
        unit_index: The unit of each row, shape (row,).
        unit_donor: A row of each unit in which the value was observed, or -1, shape (unit,).
    """

    values: np.ndarray
    is_missing: np.ndarray
    unit_index: np.ndarray
    unit_donor: np.ndarray


def list_rows(diffusions: Sequence[Diffusion]) -> pd.DataFrame:
    """Return the `diffusion`, `id` and `after` of each row."""
    frames = [
        pd.DataFrame(
            {
                "diffusion": diffusion.name,
                "id": np.array(diffusion.ids, object)[diffusion.individuals.individual_index],
                "after": np.where(diffusion.individuals.is_first_row, np.nan, diffusion.individuals.after),
            }
        )
        for diffusion in diffusions
    ]
    return pd.concat(frames, ignore_index=True)


def find_incomplete_covariates(diffusions: Sequence[Diffusion], names: Iterable[str]) -> dict[str, IncompleteCovariate]:
    """Return those of the covariates in `names` that have missing values."""
    rows = list_rows(diffusions)
    covariates = {}
    for name in names:
        columns: list[Any] = get_covariate_columns(diffusions, name)
        if any(column is None for column in columns):
            continue  # The validation of the model reports an absent column.
        texts = np.concatenate([as_texts(column.to_numpy(dtype=object)) for column in columns])
        is_missing = texts == ""
        if is_missing.all():
            raise InputError(f"{name!r} has no value for any individual, so it cannot be imputed. Leave it out.")
        if is_missing.any():
            unit_index = _find_units(rows.assign(value=texts), is_missing)
            unit_donor = np.full(unit_index.max() + 1, -1)
            unit_donor[unit_index[~is_missing]] = np.flatnonzero(~is_missing)
            is_numeric = all(column.dtype == np.float64 for column in columns)
            covariates[name] = IncompleteCovariate(
                values=np.concatenate(columns) if is_numeric else texts,
                is_missing=is_missing,
                unit_index=unit_index,
                unit_donor=unit_donor,
            )
    return covariates


def draw_initial_donors(covariates: Mapping[str, IncompleteCovariate], generator: np.random.Generator) -> Donors:
    """Draw donors uniformly from the observed units."""
    donors = {}
    for name, covariate in covariates.items():
        is_observed = covariate.unit_donor >= 0
        random_donor = generator.choice(covariate.unit_donor[is_observed], len(is_observed))
        donors[name] = np.where(is_observed, covariate.unit_donor, random_donor)[covariate.unit_index]
    return donors


def fill_study(study: Study, covariates: Mapping[str, IncompleteCovariate], donors: Donors) -> Study:
    """Return `study` with the values of the `donors` in place of the missing ones."""
    frames = [diffusion.individuals.covariates.copy() for diffusion in study.diffusions]
    row_stops = np.cumsum([len(frame) for frame in frames])
    for name, covariate in covariates.items():
        columns: list[Any] = get_covariate_columns(study.diffusions, name)
        levels = get_levels(columns) if any(column.dtype == "category" for column in columns) else None
        parts = np.split(covariate.values[donors[name]], row_stops[:-1])
        for frame, column, values in zip(frames, columns, parts, strict=True):
            frame[column.name] = values if levels is None else pd.Categorical(values, levels)
    return study.replace(
        diffusion.replace(individuals=replace(diffusion.individuals, covariates=frame))
        for diffusion, frame in zip(study.diffusions, frames, strict=True)
    )


class ChainedEquations:
    """The imputation model, which predicts each covariate from the others and from the outcome.

    Args:
        diffusions: The diffusions, with any valid values in place of the missing ones.
        covariates: The incomplete covariates.
        names: All covariates of the imputation model.
        reference: The model's reference levels, which make covariates categorical.
    """

    def __init__(
        self,
        diffusions: Sequence[Diffusion],
        covariates: Mapping[str, IncompleteCovariate],
        names: Iterable[str],
        reference: Any,
    ) -> None:
        self._covariates = covariates
        self._columns = {
            name: np.column_stack([np.concatenate(arrays) for arrays in columns.values()])
            for name, columns in encode_covariates(diffusions, names, reference).items()
        }
        self._outcomes = np.vstack([_compute_outcomes(diffusion) for diffusion in diffusions])

    def draw_donors(self, generator: np.random.Generator) -> Donors:
        """Run one independent chain, and return its last state."""
        donors = draw_initial_donors(self._covariates, generator)
        for _ in range(ITERATION_COUNT if len(donors) > 1 else 1):
            for name in self._covariates:
                donors[name] = self._update_donors(name, donors, generator)
        return donors

    def _update_donors(self, name: str, donors: Donors, generator: np.random.Generator) -> np.ndarray:
        covariate = self._covariates[name]
        is_observed = covariate.unit_donor >= 0
        if is_observed.all():
            return donors[name]
        others = [columns[donors.get(other, slice(None))] for other, columns in self._columns.items() if other != name]
        predictors = pd.DataFrame(np.hstack([self._outcomes, *others])).groupby(covariate.unit_index).mean().to_numpy()
        observed_rows = covariate.unit_donor[is_observed]
        # Bayesian bootstrap weights carry the uncertainty of the regression and of the distribution of donors.
        weights = generator.standard_exponential(len(observed_rows))
        predictions = _predict_responses(predictors, is_observed, self._columns[name][observed_rows], weights)
        unit_donor = covariate.unit_donor.copy()
        matches = _match_predictions(predictions[is_observed], predictions[~is_observed], weights, generator)
        unit_donor[~is_observed] = observed_rows[matches]
        return unit_donor[covariate.unit_index]


def _find_units(rows: pd.DataFrame, is_missing: np.ndarray) -> np.ndarray:
    """Group the rows by id, or else by diffusion and id, if the observed values are constant in those groups."""
    observed = rows[~is_missing]
    # Different groups can reuse ids, so an id is one animal only if some id has the same value in two diffusions.
    has_recurring_ids = observed.groupby("id")["diffusion"].nunique().max() > 1
    for keys in (["id"], ["diffusion", "id"])[0 if has_recurring_ids else 1 :]:
        if observed.groupby(keys)["value"].nunique().max() == 1:
            return rows.groupby(keys).ngroup().to_numpy()
    return np.arange(len(rows))


def _compute_outcomes(diffusion: Diffusion) -> np.ndarray:
    """Return the event indicator and the Nelson-Aalen cumulative hazard (White & Royston 2009), shape (row, 3).

    The last column marks the demonstrators, who have no outcome.
    """
    time = diffusion.acquisition_time
    is_event = diffusion.is_event
    event_times = np.sort(time[is_event])
    risk_set_size = len(time) - np.searchsorted(np.sort(time), event_times)
    cumulative_hazard = np.append(0, np.cumsum(1 / risk_set_size))[np.searchsorted(event_times, time, side="right")]
    return np.column_stack([is_event, cumulative_hazard, time == -np.inf])[diffusion.individuals.individual_index]


def _predict_responses(
    predictors: np.ndarray, is_observed: np.ndarray, responses: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Fit a weighted ridge regression to the observed units, and predict all, up to a constant."""
    scale = predictors.std(axis=0)
    design = (predictors - np.average(predictors[is_observed], 0, weights)) / np.where(scale > 0, scale, 1)
    weighted_design = design[is_observed].T * weights
    gram = weighted_design @ design[is_observed] + _RIDGE * np.eye(len(scale))
    return design @ np.linalg.solve(gram, weighted_design @ responses)


def _match_predictions(
    candidates: np.ndarray, targets: np.ndarray, weights: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """For each target, draw one of the DONOR_COUNT nearest candidates and any that tie with them, by `weights`."""
    points, point_index, counts = np.unique(candidates, axis=0, return_inverse=True, return_counts=True)
    _, neighbours = KDTree(points).query(targets, np.arange(min(DONOR_COUNT, len(points))) + 1)
    is_needed = counts[neighbours].cumsum(axis=1) - counts[neighbours] < DONOR_COUNT
    point_weights = np.bincount(point_index.ravel(), weights)
    # The exponential race draws a point in proportion to its weight.
    scores = point_weights[neighbours] * is_needed / generator.standard_exponential(neighbours.shape)
    chosen = neighbours[np.arange(len(targets)), scores.argmax(axis=1)]
    order = np.argsort(point_index.ravel(), kind="stable")
    position = point_weights.cumsum()[chosen] - generator.random(len(targets)) * point_weights[chosen]
    return order[np.minimum(np.searchsorted(weights[order].cumsum(), position), len(order) - 1)]
