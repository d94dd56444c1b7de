"""The `impute` function: one model, fitted to several imputations of its missing covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.analyses.impute.result import PooledFit
from jaxnbda.analyses.rate_ratios import add_rate_ratios
from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.saving import save_to_out
from jaxnbda.analyses.sources import as_study, require_events
from jaxnbda.engine.attribution import compute_social_shares
from jaxnbda.engine.estimates import compute_natural_estimates, format_status
from jaxnbda.engine.fitter import Inference, fit_with_null, has_asocial_test
from jaxnbda.engine.imputed import apply_rubins_rules, build_imputed_optimiser, find_pooled_limits, pool_lr_statistics
from jaxnbda.engine.multistart import DEFAULT_RANDOM_START_COUNT
from jaxnbda.engine.optimiser import BatchOptimiser
from jaxnbda.errors import InputError
from jaxnbda.specification.covariates import list_source_covariates, require_covariates
from jaxnbda.specification.model import Model, parse_model
from jaxnbda.study import imputation
from jaxnbda.study.study import Study
from jaxnbda.validation import format_items, validate_flags, validate_integer, validate_names, validate_number

DEFAULT_IMPUTATION_COUNT = 40
# The variance between imputations needs two.
MIN_IMPUTATION_COUNT = 2
MAX_IMPUTATION_COUNT = 1_000


@save_to_out(PooledFit)
def impute(
    study: Study | str | Path,
    *,
    imputations: int = DEFAULT_IMPUTATION_COUNT,
    auxiliary: Sequence[str] = (),
    limits: bool = True,
    starts: int = DEFAULT_RANDOM_START_COUNT,
    seed: int = 0,
    out: str | Path | None = None,
    **model: Any,
) -> PooledFit:
    """Fit a model whose covariates have missing values, by multiple imputation.

    Args:
        study: A study, a diffusion or the path of a study file.
        imputations: The number of completed tables, which are fitted as one batch.
        auxiliary: Columns of the individuals that are not in the model, but help to predict the missing values.
        limits: Whether to find the pooled confidence interval of every parameter.
        starts: As for `fit`.
        seed: The seed of the imputations.
        out: The output directory.
        **model: Keys of [model], which override the study's.

    Returns:
        The pooled estimates and test, and the imputed values.
    """
    validate_flags(limits=limits)
    study = require_events(as_study(study))
    count = validate_integer("imputations", imputations, minimum=MIN_IMPUTATION_COUNT)
    validate_number("imputations", count, maximum=MAX_IMPUTATION_COUNT)
    auxiliary = validate_names("auxiliary", auxiliary)
    starts = validate_integer("starts", starts)
    seed = validate_integer("seed", seed)

    included = study.included()
    names = _list_covariates(included, model, auxiliary)
    covariates = imputation.find_incomplete_covariates(included.diffusions, names)
    generator = np.random.default_rng(seed)
    # The model is validated on a study with arbitrary observed values in place of the missing ones.
    filled = imputation.fill_study(included, covariates, imputation.draw_initial_donors(covariates, generator))
    specification = filled.model(**model)
    if not set(covariates) & set(_list_covariates(included, model, ())):
        found = f"has no missing value in {format_items(specification.covariates)}"
        raise InputError(
            f"{study.name}: the model {found if specification.covariates else 'has no covariate'}, so there is "
            "nothing to impute. Use fit."
        )
    equations = imputation.ChainedEquations(filled.diffusions, covariates, names, specification.reference)
    donors = [equations.draw_donors(chain_generator) for chain_generator in generator.spawn(count)]

    studies = [imputation.fill_study(included, covariates, chain_donors) for chain_donors in donors]
    optimiser = build_imputed_optimiser(studies, specification)
    inference = fit_with_null(optimiser, [specification, specification.to_asocial()], starts=starts, limits=False)
    rows = np.flatnonzero(np.isfinite(inference.statistic))
    if len(rows) < MIN_IMPUTATION_COUNT:
        raise InputError(f"Only {len(rows)} of the {count} fits converged. Give more starts, or a simpler model.")
    settings = {"imputations": count, "auxiliary": list(auxiliary), "limits": bool(limits), "starts": starts}
    return PooledFit(
        run=build_run("impute", study, seed=seed, **specification.to_settings(), **settings),
        fit=_build_test_table(optimiser, inference, rows, specification),
        parameters=_build_pooled_table(optimiser, inference, rows, specification, limits=limits),
        social_share=_build_share_table(optimiser, inference, rows),
        imputations=_build_imputation_table(optimiser, inference),
        imputed_values=_build_value_table(included, covariates, donors),
        study=study,
        model=specification,
    )


def _list_covariates(study: Study, overrides: Mapping[str, Any], auxiliary: Sequence[str]) -> list[str]:
    """Return the covariates on which the model's terms and `auxiliary` depend."""
    location = f"{study.name}, [model]"
    settings = study.model_settings | {key: value for key, value in overrides.items() if value is not None}
    terms = parse_model(settings, study.network_names, location).covariates
    require_covariates(study.diffusions, terms, location)
    require_covariates(study.diffusions, auxiliary, "auxiliary")
    return list_source_covariates(study.diffusions, [*terms, *auxiliary])


def _build_test_table(optimiser: BatchOptimiser, inference: Inference, rows: np.ndarray, model: Model) -> pd.DataFrame:
    statistic, denominator_df, p_value = np.full(3, np.nan)
    if has_asocial_test(model):
        statistic, denominator_df, p_value = pool_lr_statistics(inference.statistic[rows], inference.df)
    row = {
        "imputations": len(rows),
        "failed": inference.problems.size - len(rows),
        "events": int(optimiser.statistics.event_count[0]),
        "statistic": statistic,
        "df": inference.df,
        "denominator_df": denominator_df,
        "p_value": p_value,
    }
    return pd.DataFrame([row])


def _build_pooled_table(
    optimiser: BatchOptimiser, inference: Inference, rows: np.ndarray, model: Model, *, limits: bool
) -> pd.DataFrame:
    values, standard_errors = compute_natural_estimates(optimiser, inference.estimates)
    pooled = apply_rubins_rules(values[rows], standard_errors[rows])
    lower, upper = find_pooled_limits(optimiser, inference, rows, model).T if limits else (np.nan, np.nan)
    table = pd.DataFrame(
        {
            "parameter": optimiser.parameterisation.table.names,
            "estimate": pooled.mean,
            "median": pd.DataFrame(values[rows]).quantile(0.5, interpolation="lower"),
            "se": pooled.standard_error,
            "lower": lower,
            "upper": upper,
            "missing_information": pooled.between_proportion,
            "status": format_status(inference.estimates.parameter_status[rows].max(axis=0)),
        }
    )
    return add_rate_ratios(table[inference.problems.is_free[0]].reset_index(drop=True))


def _build_share_table(optimiser: BatchOptimiser, inference: Inference, rows: np.ndarray) -> pd.DataFrame:
    table = optimiser.parameterisation.table
    shares = compute_social_shares(optimiser, inference.problems.take_rows(rows), inference.estimates.theta[rows])
    # The share of an unidentified s depends on where the optimiser stopped.
    shares[:, np.isnan(inference.estimates.unconstrained[rows, table.s_slice]) & (shares[1] != 0)] = np.nan
    share, share_all_events = shares.mean(axis=1)
    return pd.DataFrame({"parameter": table.names[table.s_slice], "share": share, "share_all_events": share_all_events})


def _build_imputation_table(optimiser: BatchOptimiser, inference: Inference) -> pd.DataFrame:
    values, standard_errors = compute_natural_estimates(optimiser, inference.estimates)
    is_free = inference.problems.is_free
    row_index, parameter_index = np.nonzero(is_free)
    return pd.DataFrame(
        {
            "imputation": row_index + 1,
            "parameter": np.array(optimiser.parameterisation.table.names, object)[parameter_index],
            "estimate": values[is_free],
            "se": standard_errors[is_free],
            "status": format_status(inference.estimates.parameter_status[is_free]),
            "loglik": inference.estimates.loglik[row_index],
            "asocial_loglik": inference.null_estimates.loglik[row_index],
        }
    )


def _build_value_table(
    study: Study, covariates: Mapping[str, imputation.IncompleteCovariate], donors: Sequence[imputation.Donors]
) -> pd.DataFrame:
    rows = imputation.list_rows(study.diffusions)
    frames = [
        rows.assign(imputation=number, covariate=name, value=covariate.values[chain_donors[name]])[covariate.is_missing]
        for number, chain_donors in enumerate(donors, start=1)
        for name, covariate in covariates.items()
    ]
    return pd.concat(frames, ignore_index=True)[["imputation", *rows.columns, "covariate", "value"]]
