"""The likelihood-ratio test between two fits of nested models to the same data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.engine.fitter import compute_lr_statistic
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.statistics import compute_chi_squared_p_value
from jaxnbda.errors import InputError
from jaxnbda.report.page import ReportTable, select_and_rename
from jaxnbda.specification.covariates import encode_covariates
from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import ParameterSpec, split_network_term
from jaxnbda.specification.random_effects import encode_groupings
from jaxnbda.specification.submodels import find_unnested_parameters
from jaxnbda.validation import format_items

# The settings that define the likelihood itself.
_LIKELIHOOD_KEYS = ("method", "ties", "tied_by")
# The solver's error. A larger model whose maximum is further below that of its submodel is at a local maximum.
_LOGLIK_TOLERANCE = 1e-4
_PREFIX = "Cannot test one model against the other"


class FittedModel(NamedTuple):
    """What the test needs of a fit."""

    model: Model
    parameterisation: Parameterisation
    parameter_count: int
    loglik: float  # NaN if the fit failed
    aicc: float


@dataclass(frozen=True)
class LikelihoodRatioTest:
    """The chi-squared test of a model against a smaller one that is nested in it.

    Attributes:
        statistic: Twice the difference in their log-likelihoods.
        df: The difference in their numbers of free parameters.
        p_value: The upper tail probability of `statistic`.
        delta_aicc: The AICc of the smaller model minus that of the larger.
        evidence_ratio: The Akaike weight of the larger model over that of the smaller.
    """

    statistic: float
    df: int
    p_value: float
    delta_aicc: float
    evidence_ratio: float


def compute_likelihood_ratio_test(larger: FittedModel, smaller: FittedModel) -> LikelihoodRatioTest:
    """Test `larger` against `smaller`, or raise InputError if the test is invalid."""
    for key in _LIKELIHOOD_KEYS:
        values = [getattr(result.model, key) for result in (larger, smaller)]
        if values[0] != values[1]:
            raise InputError(f"{_PREFIX}: {key} is {values[0]!r} in one and {values[1]!r} in the other. Use the same.")
    _require_same_data(larger, smaller)
    df = larger.parameter_count - smaller.parameter_count
    if names := _find_unnested_parameters(smaller, larger):
        if df < 0 and not _find_unnested_parameters(larger, smaller):
            raise InputError(f"{_PREFIX}: the second is the larger one. Exchange them: larger.test_against(smaller).")
        raise InputError(
            f"{_PREFIX}: they are not nested, because of {format_items(names)}. "
            "The smaller must be a special case of the larger. Otherwise compare their AICc."
        )
    if df <= 0:
        raise InputError(f"{_PREFIX}: they are the same model. Remove a term from the smaller, or fix a parameter.")
    if not larger.loglik >= smaller.loglik - _LOGLIK_TOLERANCE:
        raise InputError(
            f"{_PREFIX}: a fit did not reach its maximum, as the log-likelihood is {larger.loglik:g} for the larger "
            f"and {smaller.loglik:g} for the smaller. Fit them again with more starts."
        )
    statistic = float(compute_lr_statistic(np.array(larger.loglik), np.array(smaller.loglik)))
    delta_aicc = smaller.aicc - larger.aicc
    with np.errstate(over="ignore"):
        evidence_ratio = float(np.exp(delta_aicc / 2))
    return LikelihoodRatioTest(
        statistic=statistic,
        df=df,
        p_value=float(compute_chi_squared_p_value(statistic, df)),
        delta_aicc=delta_aicc,
        evidence_ratio=evidence_ratio,
    )


def tabulate_tests(tests: pd.DataFrame) -> ReportTable:
    """Return the report's version of `Fit.tests`."""
    headings = {"against": "Smaller model", "statistic": "Chi-squared", "df": "df", "p_value": "p"}
    return ReportTable(
        caption="Likelihood-ratio tests against nested models. A small p-value favours the fitted model, as does a "
        "positive AICc difference.",
        frame=select_and_rename(tests, headings | {"delta_aicc": "AICc difference"}),
        significant_digits=3,
        in_terminal=True,
        paper_name="tests",
    )


def _find_unnested_parameters(smaller: FittedModel, larger: FittedModel) -> list[str]:
    return find_unnested_parameters(smaller.model, _list_parameters(smaller), larger.model, _list_parameters(larger))


def _list_parameters(result: FittedModel) -> list[ParameterSpec]:
    return result.parameterisation.table.get_model_parameters(result.model)


def _require_same_data(first: FittedModel, second: FittedModel) -> None:
    """Raise InputError unless the fits agree in every input that both of their likelihoods use."""
    networks = _get_network_names(first.model) & _get_network_names(second.model)
    covariates = [name for name in first.model.covariates if name in second.model.covariates]
    groupings = [name for name in first.model.random if name in second.model.random]
    first_inputs, second_inputs = (
        _collect_inputs(result, networks, covariates, groupings) for result in (first, second)
    )
    for (description, first_values), (_, second_values) in zip(first_inputs, second_inputs, strict=True):
        if len(first_values) != len(second_values) or not all(map(np.array_equal, first_values, second_values)):
            raise InputError(f"{_PREFIX}: they differ in {description}. Fit both to the same data.")


def _get_network_names(model: Model) -> set[str]:
    return {name for term in model.networks for name in split_network_term(term)}


def _collect_inputs(
    result: FittedModel, networks: set[str], covariates: Sequence[str], groupings: Sequence[str]
) -> Iterator[tuple[str, list[Any]]]:
    """Yield the description and the arrays of each input. Equal earlier inputs imply the same later descriptions."""
    model = result.model
    diffusions = result.parameterisation.study.diffusions
    yield "their animals", [diffusion.ids for diffusion in diffusions]
    for diffusion in diffusions:
        location = f"diffusion {diffusion.name!r}"
        individuals = diffusion.individuals
        yield f"the events of {location}", [diffusion.acquisition_time, diffusion.tie_order, diffusion.transmits_after]
        yield f"the presence of {location}", list(vars(diffusion.presence).values())
        yield f"the individuals of {location}", [individuals.individual_index, individuals.after, individuals.at_risk]
        if model.method == "oada":
            yield f"the stratum of {location}", [diffusion.stratum]
        else:
            yield f"the end_time of {location}", [diffusion.end_time]
            yield f"the periods of {location}", list(diffusion.get_periods(model.method) or ())
        if networks:
            yield f"the transmission weights of {location}", [individuals.weight]
        for name in sorted(networks):
            snapshots = [(after, matrix.sorted_indices()) for after, matrix in diffusion.networks.get(name, ())]
            arrays = [(after, matrix.indptr, matrix.indices, matrix.data) for after, matrix in snapshots]
            yield f"the network {name!r} of {location}", [array for snapshot in arrays for array in snapshot]
    for name, columns in encode_covariates(diffusions, covariates, model.reference).items():
        yield f"the values or the reference of {name!r}", [list(columns), *map(np.concatenate, columns.values())]
    for grouping in encode_groupings(diffusions, groupings):
        yield f"the levels of {grouping.name!r}", grouping.level_index
