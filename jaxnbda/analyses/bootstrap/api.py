"""The parametric bootstrap of a fit: its p-value, its coverage and its goodness of fit."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.analyses.bootstrap.diagnostics import create_empty_diagnostics, simulate_diagnostics
from jaxnbda.analyses.bootstrap.result import Bootstrap
from jaxnbda.analyses.fit.api import fit
from jaxnbda.analyses.fit.result import Fit
from jaxnbda.analyses.fit.simulated_p_value import add_simulated_p_value, needs_simulated_test
from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.saving import create_checkpoint, save_to_out
from jaxnbda.analyses.sources import as_study
from jaxnbda.engine.fitter import has_asocial_test
from jaxnbda.engine.replicated import (
    compute_simulated_p_value,
    simulate_null_statistics,
)
from jaxnbda.engine.statistics import ALPHA, compute_chi_squared_p_value, compute_proportion_se, compute_quantiles
from jaxnbda.errors import InputError
from jaxnbda.study.study import Study
from jaxnbda.validation import validate_flags, validate_integer, validate_replicate_count


def _as_fit_or_study(source: Any) -> Fit | Study:
    return source if isinstance(source, Fit) else as_study(source)


@save_to_out(Bootstrap, read_source=_as_fit_or_study)
def bootstrap(
    study: Fit | Study | str | Path,
    *,
    replicates: int = 1_000,
    coverage: bool = True,
    seed: int = 0,
    out: str | Path | None = None,
    progress: bool = True,
    **model: Any,
) -> Bootstrap:
    """Simulate from the fitted asocial model and from the fitted model, and refit every replicate.

    Args:
        study: A fit, or a study to fit first.
        replicates: Diffusions simulated from each of the two models.
        coverage: Whether to simulate from the fitted model too, which takes most of the time.
        seed: The same seed gives the same tables.
        out: The output directory.
        progress: Show a progress bar on standard error.
        **model: Keys of [model], which override the study's.
    """
    validate_flags(coverage=coverage, progress=progress)
    replicate_count = validate_replicate_count(replicates)
    seed = validate_integer("seed", seed)
    if isinstance(study, Fit) and model:
        raise InputError(
            f"study is a Fit, whose model cannot be changed. To set {', '.join(model)}, pass the fit's study instead."
        )
    observed_fit = study if isinstance(study, Fit) else fit(study, limits=coverage, replicates=0, **model)
    if np.isnan(observed_fit._inference.statistic[0]):
        raise InputError("The fit failed, so there is no model to simulate from.")
    has_test = has_asocial_test(observed_fit.model)
    if not (coverage or has_test):
        raise InputError(
            "coverage=False leaves nothing to compute: the model has no network, or a fixed s, so it has no test. "
            "Set coverage=True."
        )

    inference = observed_fit._inference
    checkpoint = create_checkpoint(out, (str(seed), inference.estimates.theta, inference.null_estimates.theta))
    test = None
    null_statistics = np.zeros(0)
    if has_test:
        null_statistics = simulate_null_statistics(
            observed_fit.study,
            observed_fit.model,
            observed_fit._optimiser.parameterisation,
            inference,
            replicates=replicate_count,
            seed=seed,
            progress=progress,
            checkpoint=checkpoint,
        )
        test = _tabulate_test(observed_fit, null_statistics)
        # A fit made here skipped its own simulated test (replicates=0), since null_statistics serve for it.
        if observed_fit is not study and needs_simulated_test(observed_fit):
            observed_fit = add_simulated_p_value(observed_fit, null_statistics, seed)

    if coverage:
        diagnostics = simulate_diagnostics(
            observed_fit, replicate_count=replicate_count, seed=seed, progress=progress, checkpoint=checkpoint
        )
    else:
        diagnostics = create_empty_diagnostics()
    settings = observed_fit.model.to_settings() | {"replicates": replicate_count, "coverage": coverage}
    return Bootstrap(
        run=build_run("bootstrap", observed_fit.study, seed=seed, **settings),
        test=test,
        coverage=diagnostics.coverage,
        checks=diagnostics.checks,
        curves=diagnostics.curves,
        null_statistics=null_statistics,
        fit=observed_fit,
    )


def _tabulate_test(observed_fit: Fit, null_statistics: np.ndarray) -> pd.DataFrame:
    """Build the one-row table `test`. Replicates whose statistic is not finite count as failed."""
    inference = observed_fit._inference
    valid_statistics = null_statistics[np.isfinite(null_statistics)]
    denominator = max(len(valid_statistics), 1)
    p_value = compute_simulated_p_value(null_statistics, inference)
    false_positive_count = np.count_nonzero(compute_chi_squared_p_value(valid_statistics, inference.df) < ALPHA)
    return pd.DataFrame(
        {
            "statistic": inference.statistic,
            "df": inference.df,
            "p_value": observed_fit._chi_squared_p_value,
            "bootstrap_p_value": p_value,
            "bootstrap_p_value_se": compute_proportion_se(p_value, denominator),
            "critical_value": compute_quantiles(valid_statistics, [1 - ALPHA]),
            "chi_squared_false_positives": false_positive_count / denominator,
            "replicates": len(valid_statistics),
            "failed": len(null_statistics) - len(valid_statistics),
        }
    )
