"""Sampling every model of a set, and ranking them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnbda import runtime
from jaxnbda.analyses.compare.support import build_label_columns
from jaxnbda.analyses.sample import tables
from jaxnbda.analyses.sample.result import SampleComparison
from jaxnbda.analyses.sample.scores import FORWARD_STREAM, Scores
from jaxnbda.engine.bayes.evidence import CrossValidation, Estimate, sum_pointwise, validate_forward
from jaxnbda.engine.bayes.posterior import PosteriorBuilder
from jaxnbda.engine.bayes.sampler import SamplerSettings, Status, sample_posterior
from jaxnbda.report.run import Run
from jaxnbda.specification.model import Model
from jaxnbda.study.study import Study

# The column of `SampleComparison.models` for each criterion.
CRITERION_COLUMNS = {"marginal": "log_marginal_likelihood", "loo": "elpd_loo", "lfo": "elpd_lfo"}


class _ModelResult(NamedTuple):
    """What is kept of a model's chains."""

    model: Model
    row: dict[str, Any]
    posterior: pd.DataFrame
    terms: pd.DataFrame
    marginal_likelihood: Estimate
    pointwise: np.ndarray  # of the criterion, unless it is the marginal likelihood


def compare_models(
    run: Run, study: Study, builders: Mapping[Model, PosteriorBuilder], settings: SamplerSettings
) -> SampleComparison:
    """Sample each key of `builders`, and rank them by the criterion in `run`."""
    criterion = run.settings["criterion"]
    results: dict[Model, _ModelResult] = {}
    quiet_settings = replace(settings, show_progress=False)
    with runtime.ProgressBar(len(builders), "models", label="Sampling", show=settings.show_progress) as bar:
        # The asocial models come first, since the Bayes factors of the others need them.
        for index, model in enumerate(sorted(builders, key=lambda model: bool(model.networks))):
            asocial = _find_asocial_marginal_likelihood(model, list(results.values()))
            results[model] = _sample_model(builders[model], model, asocial, criterion, quiet_settings, index)
            bar.update()

    column = CRITERION_COLUMNS[criterion]
    ranked = sorted(results.values(), key=lambda result: -np.nan_to_num(result.row[column], nan=-np.inf))
    return SampleComparison(
        run=run,
        study=study,
        models=_build_model_table(ranked, criterion),
        posterior=_stack_tables(result.posterior for result in ranked),
        pointwise=_stack_tables(result.terms for result in ranked),
        priors=tables.build_prior_table(builder.build_posterior(model) for model, builder in builders.items()),
        best_model=ranked[0].model,
    )


def _stack_tables(ranked_tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate a table of each model, after a column with the model's number."""
    numbered = {number: table for number, table in enumerate(ranked_tables, start=1) if len(table)}
    return pd.concat(numbered, names=["model"]).reset_index("model").reset_index(drop=True)


def _find_asocial_marginal_likelihood(model: Model, results: Sequence[_ModelResult]) -> Estimate:
    """Return that of the model without its networks, in which multiplicative and asocial covariates are alike."""
    if not model.networks:
        return Estimate()
    asocial = model.to_asocial(merge_multiplicative=True)
    for result in results:
        candidate = result.model.to_asocial(merge_multiplicative=True)
        is_equal = (
            set(candidate.asocial) == set(asocial.asocial) and replace(candidate, asocial=asocial.asocial) == asocial
        )
        if is_equal and not result.model.networks:
            return result.marginal_likelihood
    return Estimate()


def _sample_model(
    builder: PosteriorBuilder, model: Model, asocial: Estimate, criterion: str, settings: SamplerSettings, index: int
) -> _ModelResult:
    chains = sample_posterior(builder.build_posterior(model), settings, (index,))
    scores = Scores(chains, settings, (index,))
    row: dict[str, Any] = {"status": chains.status.value, "divergences": chains.divergence_count}
    row |= scores.tabulate_criteria(asocial)
    validation = scores.loo
    if criterion == "marginal":
        row |= scores.tabulate_sensitivity(builder, asocial)
    elif criterion == "lfo":
        outcome: CrossValidation | Status = chains.status
        if chains.status is Status.CONVERGED:
            outcome = validate_forward(chains.posterior, settings.for_auxiliary_run(), (index, FORWARD_STREAM))
        if isinstance(outcome, Status):
            row["status"] = outcome.value
        validation = CrossValidation.build_missing() if isinstance(outcome, Status) else outcome
        row |= {"elpd_lfo": validation.elpd.value, "elpd_lfo_se": validation.elpd.se}
    return _ModelResult(
        model=model,
        row=row,
        posterior=tables.build_posterior_table(chains),
        terms=scores.tabulate_terms(),
        marginal_likelihood=scores.marginal_likelihood,
        pointwise=validation.pointwise,
    )


def _build_model_table(ranked: Sequence[_ModelResult], criterion: str) -> pd.DataFrame:
    scores = pd.DataFrame([result.row for result in ranked])
    values = scores[CRITERION_COLUMNS[criterion]]
    difference = values - values[0]
    if criterion == "marginal":
        errors = scores["log_marginal_likelihood_se"]
        difference_se = np.hypot(errors, errors[0]) * (scores.index > 0)
    else:
        difference_se = [sum_pointwise(result.pointwise - ranked[0].pointwise).se for result in ranked]
    weight = difference.apply(np.exp)
    labels = {"model": scores.index + 1, **build_label_columns([result.model for result in ranked])}
    ranking = {"difference": difference, "difference_se": difference_se, "weight": weight / weight.sum()}
    return pd.DataFrame(labels | ranking).join(scores)
