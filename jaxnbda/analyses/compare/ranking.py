"""What a comparison derives from its table of models alone: weights, support, averages and subsets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxnbda.analyses.compare import averaging
from jaxnbda.analyses.compare.selection import select_models
from jaxnbda.analyses.compare.shared_s import average_networks
from jaxnbda.analyses.compare.support import build_support_table
from jaxnbda.analyses.result import Result
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import ParameterTable
from jaxnbda.specification.transmission import SHARPNESS
from jaxnbda.validation import as_list

BEST_MODEL_INDEX = 0
SE_COLUMN = "se:{}"
AVERAGED_COLUMNS = (
    *("parameter", *averaging.AveragedEstimate._fields, "lower", "upper"),
    *("inflated_lower", "inflated_upper", "lower_if_included", "upper_if_included"),
)
SHARE_COLUMNS = ("share", "share_all_events", "share_own_diffusions")
# The command in the run.json of a subset, which therefore cannot replace the saved result of `compare`.
SUBSET_COMMAND = "subset"


@dataclass(frozen=True, eq=False, repr=False)
class RankedModels(Result):
    """A set of fitted models. `Comparison` has their likelihoods, and `SavedComparison` only their saved tables.

    Attributes:
        models: A row for each model, in order of increasing AICc.
        support: The summed Akaike weight of each hypothesis, network, covariate, form and baseline.
        specifications: The model of each row of `models`.
    """

    TABLES = ("models", "support", "averaged", "averaged_networks", "social_share", "model_shares", "lower_limits")
    FIGURES = ("support", "averaged")
    PAPER_TABLES = (
        "models",
        "support",
        "averaged",
        "averaged_networks",
        "rate_ratios",
        "averaged_limits",
        "shares",
        "lower_limits",
    )

    models: pd.DataFrame
    support: pd.DataFrame
    specifications: tuple[Model, ...]
    _parameter_table: ParameterTable

    @property
    def failed(self) -> int:
        """The number of models that could not be fitted. They have no weight."""
        return int((self.models["status"] == "failed").sum())

    @property
    def total_weight(self) -> float:
        """The summed Akaike weight that these models have in the fitted set. Only for a subset is it below 1."""
        return float(self.run.settings.get("total_weight", 1))

    @cached_property
    def averaged_networks(self) -> pd.DataFrame | None:
        """Each network's s, averaged whether a model gives it its own s or a shared one. None if no s is shared."""
        is_used = self._has_parameter.any(axis=0) & self._is_averaged
        values_by_term = {
            spec.term: self._get_model_values(index)
            for index, spec in enumerate(self._parameter_table)
            if spec.is_s and is_used[index]
        }
        return average_networks(self._weight, values_by_term)

    @cached_property
    def averaged(self) -> pd.DataFrame:
        """The model-averaged estimate and confidence intervals of each s and coefficient that some model estimates."""
        raise NotImplementedError

    @cached_property
    def lower_limits(self) -> pd.DataFrame | None:
        """The lower limit of each s, and the share there, in each of the 200 best models that estimate it."""
        raise NotImplementedError

    @cached_property
    def model_shares(self) -> pd.DataFrame | None:
        """The share through each s in each fitted model that has it. `model` is the row number in `models`, from 1."""
        raise NotImplementedError

    @cached_property
    def social_share(self) -> pd.DataFrame | None:
        """The share through each s: averaged over all models, over those that have it, and at their lower limits."""
        rows = self.model_shares
        if rows is None:
            return None
        s_slice = self._parameter_table.s_slice
        is_used = self._has_parameter[:, s_slice].any(axis=0)
        names = np.array(self._parameter_table.names[s_slice], object)[is_used]
        weight = self._weight[rows["model"] - 1]
        weighted_shares = rows[list(SHARE_COLUMNS)].mul(weight / (self._weight.sum() or np.nan), axis=0)
        # A share that is undefined in any model with weight is undefined on average.
        totals: list[pd.Series | dict[str, float]] = [
            weighted_shares[(rows["parameter"] == name) & (weight > 0)].sum(skipna=False) if weight.any() else {}
            for name in names
        ]
        table = pd.DataFrame(totals, columns=list(SHARE_COLUMNS), dtype=float)
        table.insert(0, "parameter", names)
        table["share_if_included"] = table["share"] / (self._weight @ self._has_parameter[:, s_slice])[is_used]
        if self.lower_limits is not None:
            table["lower_if_included"] = table["parameter"].map(_average_lower_shares(self.lower_limits))
        return table

    def subset(
        self,
        *,
        networks: Any = None,
        forms: Any = None,
        baselines: Any = None,
        transmissions: Any = None,
        weights: Any = None,
        asocial: bool = True,
    ) -> Self:
        """Return the comparison of only some of the models, with weights that sum to 1. No model is fitted again.

        Args:
            networks: The hypotheses to keep, such as [["a"], ["a", "b"]], or their names, such as ["a", "a+b"].
            forms: The forms to keep. A model without a network or without a covariate belongs to every form, and an
                additive model also to the unconstrained form.
            baselines: The baselines to keep.
            transmissions: The transmission rules to keep. With one, its parameters and s are averaged.
            weights: The choices of transmission weights to keep.
            asocial: Whether to keep the asocial models.
        """
        arguments = {"networks": networks, "forms": forms, "baselines": baselines, "weights": weights}
        if transmissions is not None:
            arguments["transmissions"] = [str(rule) for rule in as_list("subset: transmissions", transmissions)]
        criteria = {key: value for key, value in arguments.items() if value is not None} | {"asocial": asocial}
        indices = select_models(self.specifications, criteria)
        specifications = tuple(self.specifications[index] for index in indices)
        unused_names = np.array(self._parameter_table.names, object)[~self._has_parameter[indices].any(axis=0)]
        unused_columns = [*unused_names, *map(SE_COLUMN.format, unused_names)]
        models = self.models.iloc[indices].drop(columns=unused_columns, errors="ignore").reset_index(drop=True)
        models = models.assign(**averaging.build_weight_columns(models["aicc"].to_numpy()))
        settings = {
            "fitted_models": len(self.models),
            **self.run.settings,
            "models": len(models),
            "total_weight": self.total_weight * float(self._weight[indices].sum()),
            "subsets": [*self.run.settings.get("subsets", ()), criteria],
        }
        return replace(
            self,
            run=replace(self.run, command=SUBSET_COMMAND, settings=settings),
            models=models,
            support=build_support_table(specifications, models["weight"].to_numpy()),
            specifications=specifications,
            **self._take_fits(indices),
        )

    def _take_fits(self, indices: np.ndarray) -> dict[str, Any]:
        """Return the fields of a subclass that depend on the models, for the models at `indices`."""
        raise NotImplementedError

    @property
    def _best_model(self) -> Model:
        """The model with the lowest AICc. Its method, level, tie handling and reference levels are those of all."""
        return self.specifications[BEST_MODEL_INDEX]

    @property
    def _has_limits(self) -> bool:
        """Whether `averaged` has confidence intervals."""
        return False

    @cached_property
    def _weight(self) -> np.ndarray:
        """The Akaike weights, 0 for a failed fit, shape (model,)."""
        return self.models["weight"].fillna(0).to_numpy()

    @cached_property
    def _has_parameter(self) -> np.ndarray:
        """Whether each model has each parameter, either free or fixed, shape (model, parameter)."""
        return np.array(
            [[spec.is_in_model(model) for spec in self._parameter_table] for model in self.specifications], bool
        )

    @cached_property
    def _is_free(self) -> np.ndarray:
        is_free = self._has_parameter.copy()
        for row, model in zip(is_free, self.specifications, strict=True):
            row[[self._parameter_table.get_index(name) for name, _ in model.fixed if name != SHARPNESS]] = False
        return is_free

    @cached_property
    def _is_averaged(self) -> np.ndarray:
        """Whether each parameter has one unit in all models. With several rules, no s or rule parameter has."""
        rule_count = len({model.transmission for model in self.specifications if model.networks})
        return np.array([rule_count == 1 or not (spec.is_s or spec.is_rule) for spec in self._parameter_table], bool)

    @property
    def _averaged_rows(self) -> pd.DataFrame:
        """The rows of `averaged` that have more than their support."""
        names = np.array(self._parameter_table.names, object)[self._is_averaged]
        return self.averaged[self.averaged["parameter"].isin(names)]

    def _get_model_values(self, parameter_index: int) -> averaging.ModelValues:
        name = self._parameter_table.names[parameter_index]
        return averaging.ModelValues(
            has_parameter=self._has_parameter[:, parameter_index],
            value=self.models[name].to_numpy(),
            standard_error=np.where(self._is_free[:, parameter_index], self.models[SE_COLUMN.format(name)], 0),
        )

    def _average_estimates(self) -> pd.DataFrame:
        """Build `averaged`, with NaN for its confidence limits. The index is that of the parameter table."""
        rows = {}
        for index, spec in enumerate(self._parameter_table):
            if self._is_free[:, index].any() and not spec.is_baseline:
                average = averaging.average_where_estimated if spec.is_rule else averaging.average_parameter
                row = average(self._weight, *self._get_model_values(index))
                rows[index] = row if self._is_averaged[index] else averaging.AveragedEstimate(support=row.support)
        table = pd.DataFrame(
            list(rows.values()), np.array(list(rows), int), list(averaging.AveragedEstimate._fields), dtype=float
        )
        table.insert(0, "parameter", [self._parameter_table.names[index] for index in rows])
        return table.reindex(columns=AVERAGED_COLUMNS)


def _average_lower_shares(lower_limits: pd.DataFrame) -> pd.Series:
    """Return the weighted mean of `share_lower`, indexed by parameter."""
    rows = lower_limits.assign(weighted_share=lower_limits["weight"] * lower_limits["share_lower"])
    totals = rows.groupby("parameter")[["weighted_share", "weight"]].sum()
    return totals["weighted_share"] / totals["weight"]
