"""The findings and warnings of a comparison. Each function returns a paragraph, which is empty if it does not apply."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from jaxnbda.analyses.compare.ranking import RankedModels
from jaxnbda.analyses.compare.result import Comparison
from jaxnbda.analyses.compare.support import ASOCIAL_HYPOTHESIS, HYPOTHESIS_KIND, format_terms
from jaxnbda.report import model_description
from jaxnbda.report.formatting import describe_number, format_percent, join_sentences, join_with_and
from jaxnbda.specification.parameters import parse_parameter_name
from jaxnbda.study.inclusion import is_inclusion_outcome_dependent
from jaxnbda.validation import as_list, format_count

MAX_LISTED_SHARES = 5
# A standard error with a lower `se_weight` gets a warning.
MIN_SE_WEIGHT = 0.95


def explain_missing_weights(result: RankedModels) -> str:
    """Explain why no model has an Akaike weight."""
    models = format_count(len(result.models), "model")
    if result.failed == len(result.models):
        return f"None of the {models} could be fitted. Try fewer covariates, or more starts (--starts)."
    events = format_count(result.run.settings["events"], "event")
    return (
        f"The {models} cannot be compared: with {events} no AICc is finite, since it needs at least two more events "
        "than parameters. So there are no weights, support or averages. Pool several diffusions, or test one small "
        "model with bootstrap."
    )


def describe_best_hypothesis(result: RankedModels) -> str:
    asocial, social = _split_hypotheses(result)
    if social.empty:
        return "All of the models are asocial, so they say nothing about social transmission."
    best = social.iloc[0]
    best_support = format_percent(best["support"])
    if asocial is not None:
        ratio = f"{describe_number(best['ratio'])} times that of" if asocial["support"] else "against none for"
        best_support += f", {ratio} asocial learning"
    if asocial is None:
        sentences = [f"Among the social models alone, {best.name!r} has the most support: {best_support}."]
    elif asocial["support"] >= best["support"]:
        sentences = [
            f"Asocial learning has the most support: {format_percent(asocial['support'])}.",
            f"Next is {best.name!r}: {best_support}.",
        ]
    else:
        sentences = [f"Social transmission along {best.name!r} has the most support: {best_support}."]
    if len(social) > 1:
        second = social.iloc[1]
        sentences.append(
            f"The runner-up among the networks is {second.name!r}, with {format_percent(second['support'])}."
        )
        if second["support"] > 0:
            sentences.append(f"{best.name!r} has {describe_number(best['support'] / second['support'])} times that.")
    return join_sentences(*sentences)


def describe_best_rule(result: RankedModels) -> str:
    rows = result.support[result.support["kind"] == "transmission"]
    if len(rows) < 2:
        return ""
    supports = [f"{format_percent(row.support)} for {row.name}" for row in rows.itertuples()]
    return (
        f"The support for the transmission rules is {join_with_and(supports)}. The unit of s differs between rules, so "
        "neither s nor their parameters are averaged. For those, take the subset of one rule."
    )


def explain_support_ratio(result: RankedModels) -> str:
    asocial, social = _split_hypotheses(result)
    if social.empty or asocial is None:
        return ""
    best = social.iloc[0]
    sentences = ["As a guide, p = 0.05 for one parameter corresponds to a support ratio of about 2.5."]
    if best["models"] != asocial["models"]:
        sentences.append(
            f"A ratio favours the hypothesis with more models: {best.name!r} has {best['models']:,} and asocial "
            f"learning {asocial['models']:,}. Model for model, the ratio is {describe_number(best['ratio_per_model'])}."
        )
    return join_sentences(*sentences)


def _split_hypotheses(result: RankedModels) -> tuple[pd.Series | None, pd.DataFrame]:
    """Return the support row of asocial learning, if any, and those of the other hypotheses, indexed by name."""
    rows = result.support[result.support["kind"] == HYPOTHESIS_KIND].set_index("name")
    if ASOCIAL_HYPOTHESIS not in rows.index:
        return None, rows
    return rows.loc[ASOCIAL_HYPOTHESIS], rows.drop(ASOCIAL_HYPOTHESIS)


def describe_subset(result: RankedModels) -> str:
    """Say which of the fitted models a subset has."""
    settings = result.run.settings
    if "subsets" not in settings:
        return ""
    conditions = [
        "no asocial models" if key == "asocial" else f"{key} {_format_selection(value)}"
        for criteria in settings["subsets"]
        for key, value in criteria.items()
        if key != "asocial" or not value
    ]
    selection = f" ({'; '.join(conditions)})" if conditions else ""
    return (
        f"Weights, support and averages are conditional on {len(result.models):,} of the "
        f"{format_count(settings['fitted_models'], 'fitted model')}{selection}. Together they have "
        f"{format_percent(result.total_weight)} of the Akaike weight of all fitted models."
    )


def _format_selection(value: Any) -> str:
    names = [item if isinstance(item, str) else format_terms(item) for item in as_list("subset", value)]
    return " or ".join(name or ASOCIAL_HYPOTHESIS for name in names)


def describe_model_set(result: RankedModels) -> str:
    models = result.models
    events = format_count(result.run.settings["events"], "event")
    degenerate_count = (models["status"] == "degenerate").sum()
    return (
        f"{format_count(len(models), 'model was', 'models were')} fitted to {events} ({result.failed:,} failed, "
        f"{degenerate_count:,} degenerate). The best has {format_percent(models['weight'].iloc[0])} of the Akaike "
        f"weight: {model_description.describe_terms(result._best_model)}."
    )


def describe_social_shares(result: RankedModels) -> str:
    if result.social_share is None:
        return ""
    rows = result.social_share.sort_values("share", ascending=False, kind="stable")
    if rows.empty or rows["share"].isna().any():
        return ""
    shares = [
        f"{format_percent(row.share)} through {parse_parameter_name(row.parameter).term!r}"
        for row in rows.head(MAX_LISTED_SHARES).itertuples()
    ]
    return f"Averaged over all models, %ST (the proportion of events that were social) is {join_with_and(shares)}."


def warn_failed_models(result: RankedModels) -> str:
    """Warn that some models failed. If all did, `explain_missing_weights` says so instead."""
    if result.failed in (0, len(result.models)):
        return ""
    return (
        f"{format_count(result.failed, 'model')} could not be fitted. Failed models get no weight, so the support for "
        "what they contain may be too low. They are at the end of models.csv. Try more starts (--starts)."
    )


def warn_degenerate_models(result: RankedModels) -> str:
    weights = result.models.loc[result.models["status"] == "degenerate", "weight"]
    if weights.empty:
        return ""
    return (
        f"{format_count(len(weights), 'model is', 'models are')} degenerate, with {format_percent(weights.sum())} of "
        "the weight. In these a coefficient is so large that it singles out a few animals, rather than describing a "
        "trend. If that weight matters, look for outliers, and try fewer covariates or the multiplicative form."
    )


def warn_infinite_aicc(result: RankedModels) -> str:
    model_count = np.isinf(result.models["aicc"]).sum()
    if model_count == 0:
        return ""
    return (
        f"{format_count(model_count, 'model has', 'models have')} an infinite AICc and so no weight: a model needs at "
        "least two more events than parameters. Low support for what such models contain is no evidence against it, "
        "and a parameter that only they contain has an unbounded confidence interval."
    )


def warn_infinite_means(result: RankedModels) -> str:
    rows = result._averaged_rows[~np.isfinite(result._averaged_rows["estimate"])]
    if rows.empty:
        return ""
    sentences = [
        f"The mean of {join_with_and(rows['parameter'].tolist())} is infinite or undefined, since the estimate is "
        "infinite in at least one model, however low its weight. That is common. The median is the value to read."
    ]
    if np.isinf(rows["median"]).any():
        sentences.append("Where the median too is infinite, report the finite confidence limit.")
    return join_sentences(*sentences)


def warn_low_se_weight(result: RankedModels) -> str:
    names = result.averaged.loc[result.averaged["se_weight"] < MIN_SE_WEIGHT, "parameter"].tolist()
    if not names:
        return ""
    return (
        f"The standard error of {join_with_and(names)} rests on only part of the weight (SE weight), since a model "
        "whose estimate is infinite, or an s of 0, has none. Prefer the confidence interval."
    )


def warn_missing_limits(result: RankedModels) -> str:
    if not result._has_limits:
        return ""
    is_missing = result._averaged_rows[["lower", "upper"]].isna().any(axis=1)
    names = result._averaged_rows.loc[is_missing, "parameter"].tolist()
    if not names:
        return ""
    return (
        f"An averaged confidence limit of {join_with_and(names)} is missing: either some models fix the parameter, or "
        "the search failed. The interval may still be bounded."
    )


def warn_keep_rule(result: Comparison) -> str:
    if not is_inclusion_outcome_dependent(result.study):
        return ""
    return (
        f"{model_description.KEEP_RULE_WARNING} AICc does not allow for that. Confirm the result with the simulated "
        "p-value of fit, or use rule drop."
    )
