"""The `compare` function: a set of models, fitted to the observed diffusions and ranked by AICc."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnbda import runtime
from jaxnbda.analyses.compare import averaging, support
from jaxnbda.analyses.compare.ranking import SE_COLUMN
from jaxnbda.analyses.compare.result import Comparison
from jaxnbda.analyses.result import build_run
from jaxnbda.analyses.saving import get_checkpoint_directory, save_to_out
from jaxnbda.analyses.sources import as_study, require_events
from jaxnbda.core.numerics.criteria import compute_aicc
from jaxnbda.engine.constraints import build_free_matrix
from jaxnbda.engine.estimates import Estimates, compute_natural_estimates, format_status
from jaxnbda.engine.multistart import ModelSetSearch
from jaxnbda.engine.optimiser import BatchOptimiser, validate_solver
from jaxnbda.engine.parameterisation import Parameterisation
from jaxnbda.engine.risk_sets import build_observed_risk_sets
from jaxnbda.engine.static_statistics import build_observed_static_statistics
from jaxnbda.runtime import take_rows
from jaxnbda.specification.model import Model
from jaxnbda.specification.transmission import SHARPNESS, TransmissionRule
from jaxnbda.specification.weights import get_common_weights
from jaxnbda.study.study import Study
from jaxnbda.validation import validate_flags, validate_integer

# Fewer than for a single fit, since each model also starts from the maxima of those nested in it.
DEFAULT_START_COUNT = 16
# Models whose AICc are equal to this many decimals are ordered by their number of parameters.
AICC_DECIMALS = 6


@save_to_out(Comparison)
def compare(
    study: Study | str | Path,
    *,
    limits: bool = True,
    solver: str = "newton",
    starts: int = DEFAULT_START_COUNT,
    out: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Fit a set of models, with the asocial ones always among them, and weigh them by AICc.

    Args:
        study: A study, a diffusion or the path of a study file.
        limits: Whether `.averaged` and `.lower_limits`, on first access, compute confidence limits.
        solver, starts: As for `fit`.
        out: The output directory. If the run is killed, the same call resumes from its last checkpoint.
        progress: Whether to show the number of models and a progress bar on standard error.
        **settings: Keys of [compare] (networks, covariates, forms, baselines, transmissions, weights), or `models`, a
            list of dicts with the keys of [model]; and the keys of [model] that all share. They override the study's.

    Returns:
        The ranked models, the support for each of their terms, and the model-averaged estimates.
    """
    validate_flags(limits=limits, progress=progress)
    study = require_events(as_study(study))
    models = study.models(**settings)
    solver = validate_solver(solver)
    starts = validate_integer("starts", starts)
    checkpoint_directory = get_checkpoint_directory(out)

    parameterisation = Parameterisation(study.included(), models)
    if progress and runtime.is_leader():
        print(f"Fitting {len(models):,} models.", file=sys.stderr)
    optimiser = BatchOptimiser(
        parameterisation,
        build_observed_risk_sets(parameterisation),
        solver,
        build_observed_static_statistics(parameterisation),
    )
    estimates = _fit_models(optimiser, models, starts, checkpoint_directory, progress)

    event_count = int(optimiser.statistics.event_count[0])
    parameter_count = build_free_matrix(parameterisation, models).sum(axis=1)
    aicc = np.where(np.isnan(estimates.loglik), np.nan, compute_aicc(estimates.loglik, parameter_count, event_count))
    order = np.lexsort((parameter_count, aicc.round(AICC_DECIMALS)))
    ranked_models = tuple(models[index] for index in order)
    estimates = take_rows(estimates, order)
    model_table = _build_model_table(optimiser, ranked_models, estimates, parameter_count[order], aicc[order])

    best_model = ranked_models[0]
    run = build_run(
        "compare",
        study,
        models=len(models),
        events=event_count,
        method=best_model.method,
        ties=best_model.ties,
        tied_by=best_model.tied_by,
        random=best_model.random,
        level=best_model.level,
        reference=dict(best_model.reference),
        weights=get_common_weights(models),
        user_rules=_list_user_rules(models),
        limits=limits,
        solver=solver,
        starts=starts,
    )
    return Comparison(
        run=run,
        models=model_table,
        support=support.build_support_table(ranked_models, model_table["weight"].to_numpy()),
        study=study,
        specifications=ranked_models,
        _parameter_table=parameterisation.table,
        _optimiser=optimiser,
        _estimates=estimates,
    )


def _list_user_rules(models: Sequence[Model]) -> dict[str, list[str]]:
    """Return the parameter labels of each `TransmissionRule` by its name, which `read_comparison` needs."""
    rules = (model.transmission for model in models if isinstance(model.transmission, TransmissionRule))
    return {rule.name: [parameter.label for parameter in rule.parameters] for rule in rules}


def _fit_models(
    optimiser: BatchOptimiser, models: Sequence[Model], starts: int, checkpoint_directory: Path | None, progress: bool
) -> Estimates:
    with runtime.ProgressBar(len(models), "models", label="Fitting models", show=progress) as bar:

        def update_progress(model_count: float) -> None:
            bar.update(min(model_count, bar.total - bar.n))

        search = ModelSetSearch(
            optimiser,
            models,
            random_starts=starts,
            checkpoint_directory=checkpoint_directory,
            report_progress=update_progress,
        )
        return search.fit_models()


def _build_model_table(
    optimiser: BatchOptimiser,
    models: Sequence[Model],
    estimates: Estimates,
    parameter_count: np.ndarray,
    aicc: np.ndarray,
) -> pd.DataFrame:
    """Build `Comparison.models`. Every argument but `optimiser` has a row for each model, in the same order."""
    values, standard_errors = compute_natural_estimates(optimiser, estimates)
    names = optimiser.parameterisation.table.names
    sharpness = [dict(model.fixed).get(SHARPNESS, np.nan) for model in models]
    return pd.DataFrame(
        {
            **support.build_label_columns(models),
            "parameters": parameter_count,
            "loglik": estimates.loglik,
            "aicc": aicc,
            **averaging.build_weight_columns(aicc),
            "status": format_status(estimates.status),
            **{name: values[:, index] for index, name in enumerate(names)},
            **({} if np.isnan(sharpness).all() else {SHARPNESS: sharpness}),
            **{SE_COLUMN.format(name): standard_errors[:, index] for index, name in enumerate(names)},
        }
    )
