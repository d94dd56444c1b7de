"""The sentences of the reports of `sample`. A function returns an empty string if its sentences do not apply."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from jaxnbda.analyses.sample.result import Sample, SampleComparison
from jaxnbda.engine.bayes import sampler
from jaxnbda.engine.bayes.evidence import MAX_PARETO_K
from jaxnbda.engine.bayes.sampler import Status
from jaxnbda.report import model_description
from jaxnbda.report.formatting import format_number, format_percent, join_sentences
from jaxnbda.specification.parameters import is_s_parameter
from jaxnbda.validation import format_count, format_items

# The lowest Bayes factor of each grade of evidence (Kass & Raftery 1995).
EVIDENCE_GRADES = ((150, "very strong"), (20, "strong"), (3, "positive"))
# The log of the largest Bayes factor that is printed as a number.
MAX_PRINTED_LOG_BAYES_FACTOR = 700
# A larger standard error of a log marginal likelihood can change the grade of the evidence.
MAX_MARGINAL_LIKELIHOOD_SE = 0.2
CRITERION_NAMES = {
    "marginal": "marginal likelihood",
    "loo": "leave-one-out cross-validation",
    "lfo": "leave-future-out cross-validation",
}
INTERVAL_CAVEAT = (
    "The interval of an s or of %ST always excludes 0, because its prior does, so it is no evidence of social "
    "transmission. The Bayes factor measures that evidence."
)


def describe_failure(result: Sample | SampleComparison) -> str:
    """Name the checks that failed, and their remedy."""
    if isinstance(result, SampleComparison):
        failed = result.models.loc[result.models["status"] != Status.CONVERGED, "model"]
        if failed.empty:
            return ""
        return (
            f"The chains of {format_count(len(failed), 'model')} failed the convergence checks, so the ranking and "
            f"the weights leave out model {format_items(failed, quoted=False)}. Raise warmup and draws, or give "
            "narrower priors."
        )
    chains = result._chains
    names = np.array(chains.posterior.free_names)
    if chains.status is Status.DIVERGENT:
        return (
            f"{chains.divergence_count:,} of {chains.draws.is_divergent.size:,} draws diverged, even at a target "
            f"acceptance of {chains.target_acceptance}, so no summary is given. Give narrower priors for "
            f"{format_items(names)}, raise warmup, or remove terms from the model."
        )
    if chains.status is Status.NOT_CONVERGED:
        return (
            f"The chains did not converge in {chains.parameters.shape[1]:,} draws each, so no summary is given. "
            f"R-hat is above {sampler.MAX_R_HAT} or an effective sample size is below {sampler.MIN_ESS} for "
            f"{format_items(names[~chains.diagnostics.has_converged])}. Raise warmup and draws, or give narrower "
            "priors."
        )
    return ""


def describe_evidence(result: Sample) -> str:
    if result.run.settings["prior_only"]:
        return "These are draws of the priors, without the likelihood. Check that what they predict is plausible."
    row = result.sample.iloc[0]
    if not result.model.networks:
        return "The model has no network, so it is not compared with asocial learning."
    if math.isnan(row["log_bayes_factor"]):
        return "There is no Bayes factor, because the asocial model's chains did not converge. Raise warmup and draws."
    return _grade_bayes_factor(row["log_bayes_factor"])


def describe_s_estimates(result: Sample) -> str:
    kind = "prior" if result.run.settings["prior_only"] else "posterior"
    level = model_description.format_confidence_level(result.model)
    sentences = [
        f"The {kind} median of {row.parameter} is {format_number(row.median)} ({level} credible interval "
        f"{format_number(row.lower)} to {format_number(row.upper)})."
        for row in result.posterior.itertuples()
        if is_s_parameter(row.parameter)
    ]
    return join_sentences(*sentences)


def describe_shares(result: Sample) -> list[str]:
    kind = "prior" if result.run.settings["prior_only"] else "posterior"
    level = model_description.format_confidence_level(result.model)
    return [
        f"The {kind} median of %ST along {network!r} is {format_percent(row.share)} of the events that could have "
        f"been social ({level} credible interval {format_percent(row.lower)} to {format_percent(row.upper)})."
        for network, row in zip(result.model.networks, result.social_share.itertuples(), strict=True)
        if not math.isnan(row.share)
    ]


def describe_ranking(result: SampleComparison) -> list[str]:
    best = result.models.iloc[0]
    if math.isnan(best["weight"]):
        return []
    criterion = result.run.settings["criterion"]
    sentences = [
        f"By {CRITERION_NAMES[criterion]}, the best of {format_count(len(result.models), 'model')} has "
        f"{model_description.describe_terms(result.best_model)}. Its weight is {format_percent(best['weight'])}."
    ]
    if criterion == "marginal" and not math.isnan(best["log_bayes_factor"]):
        sentences.append(join_sentences(_grade_bayes_factor(best["log_bayes_factor"]), describe_sensitivity(best)))
    if criterion != "marginal":
        sentences.append("A difference in elpd of less than about two standard errors does not distinguish two models.")
    return sentences


def warn_divergences(table: pd.DataFrame) -> str:
    """Warn of divergences that are too few to fail a run. `table` has a row for each model."""
    count = table.loc[table["status"] == Status.CONVERGED, "divergences"].sum()
    if not count:
        return ""
    return (
        f"{format_count(count, 'draw')} diverged. That is at most {sampler.MAX_DIVERGENT_PROPORTION:.1%} of a model's "
        "draws, but the tails of its posterior may be inaccurate."
    )


def warn_unreliable_criteria(table: pd.DataFrame) -> str:
    """Warn of criteria with large Monte Carlo errors. `table` has a row for each model."""
    sentences = []
    if "max_pareto_k" in table and table["max_pareto_k"].max() > MAX_PARETO_K:
        sentences.append(
            f"The largest Pareto k is {table['max_pareto_k'].max():.2f}, above {MAX_PARETO_K}, so elpd_loo is "
            "unreliable. To compare models, use the criterion marginal or lfo."
        )
    errors = table.get("log_marginal_likelihood_se")
    if errors is not None and errors.max() > MAX_MARGINAL_LIKELIHOOD_SE:
        sentences.append(
            f"A log marginal likelihood has a standard error of {errors.max():.2f}, so the Bayes factor is imprecise. "
            "Raise draws."
        )
    return join_sentences(*sentences)


def _format_bayes_factor(log_bayes_factor: float) -> str:
    if abs(log_bayes_factor) > MAX_PRINTED_LOG_BAYES_FACTOR:
        return f"exp({log_bayes_factor:.0f})"
    return f"{math.exp(log_bayes_factor):.3g}"


def _grade_bayes_factor(log_bayes_factor: float) -> str:
    grades = [grade for minimum, grade in EVIDENCE_GRADES if abs(log_bayes_factor) >= math.log(minimum)]
    conclusion = "The data do not decide between social transmission and asocial learning alone"
    if grades:
        conclusion = f"There is {grades[0]} evidence {'for' if log_bayes_factor > 0 else 'against'} social transmission"
    bayes_factor = _format_bayes_factor(log_bayes_factor)
    return f"{conclusion}. The Bayes factor of the social over the asocial model is {bayes_factor}."


def describe_sensitivity(row: pd.Series) -> str:
    narrow = row.get("log_bayes_factor_narrow", math.nan)
    wide = row.get("log_bayes_factor_wide", math.nan)
    if math.isnan(narrow + wide):
        return ""
    return (
        f"The Bayes factor is {_format_bayes_factor(narrow)} if the prior sd of log s is halved, and "
        f"{_format_bayes_factor(wide)} if it is doubled."
    )
