"""The report of a comparison: its paragraphs, tables, figures and methods."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from jaxnbda.analyses.compare import figures, findings
from jaxnbda.analyses.compare.averaging import MAX_PROFILED_MODELS
from jaxnbda.analyses.compare.ranking import RankedModels
from jaxnbda.analyses.compare.result import Comparison
from jaxnbda.analyses.compare.support import HYPOTHESIS_KIND, KIND_LABELS, LABEL_COLUMNS, is_asocial_hypothesis
from jaxnbda.analyses.rate_ratios import tabulate_rate_ratios
from jaxnbda.analyses.rule_warnings import list_rule_warnings
from jaxnbda.report import build_page, model_description, references, rule_description
from jaxnbda.report.formatting import join_sentences, join_with_and
from jaxnbda.report.page import Page, Plot, ReportTable, select_and_rename
from jaxnbda.report.random_effects import describe_random_effects, warn_single_observations
from jaxnbda.specification.parameters import parse_parameter_name
from jaxnbda.specification.transmission import SIMPLE
from jaxnbda.specification.weights import EQUAL_WEIGHTS
from jaxnbda.validation import format_count

TITLE = "Which models do the data support?"
MAX_MODEL_ROWS = 10
MAX_LOWER_LIMIT_ROWS = 5  # for each s
_AVERAGE_HEADINGS = {"support": "Support", "estimate": "Mean", "median": "Median", "se": "SE", "se_weight": "SE weight"}


@build_page.register
def build_compare_page(result: RankedModels) -> Page:
    model = result._best_model
    citations = [*model_description.list_references(model), references.BURNHAM_2002, references.KULAHCI_2016]
    citations = list(dict.fromkeys(citations + rule_description.list_references(result.specifications)))
    if isinstance(result, Comparison):
        citations += model_description.list_index_references(result.study, _list_names(result.support, "network"))
    if not result.models["weight"].any():
        return Page(
            title=TITLE,
            findings=[findings.explain_missing_weights(result)],
            warnings=[findings.warn_failed_models(result)],
            tables=[_tabulate_best_models(result)],
            methods=_describe_methods(result),
            references=citations,
        )
    return Page(
        title=TITLE,
        findings=[
            findings.describe_best_hypothesis(result),
            findings.describe_best_rule(result),
            findings.describe_subset(result),
            findings.explain_support_ratio(result),
            findings.describe_model_set(result),
            findings.describe_social_shares(result),
        ],
        warnings=[
            findings.warn_failed_models(result),
            findings.warn_degenerate_models(result),
            findings.warn_infinite_aicc(result),
            findings.warn_infinite_means(result),
            findings.warn_low_se_weight(result),
            findings.warn_missing_limits(result),
            *_list_study_warnings(result),
        ],
        tables=list(_build_tables(result)),
        plots=list(_build_plots(result)),
        methods=_describe_methods(result),
        references=citations,
    )


def _list_study_warnings(result: RankedModels) -> list[str]:
    if not isinstance(result, Comparison):
        return [
            "The saved tables do not give averaged confidence intervals: for those, run compare with these networks, "
            "forms or baselines. Warnings about the study are in the report of the full comparison."
        ]
    return [
        model_description.warn_uncentred_covariates(result.study, result.specifications),
        findings.warn_keep_rule(result),
        *list_rule_warnings(result._optimiser, result.specifications),
        warn_single_observations(result.study, result._best_model),
        model_description.warn_default_end_time(result.study, result._best_model),
    ]


def _describe_study(result: RankedModels) -> str:
    if not isinstance(result, Comparison):
        return ""
    # Weights that the models choose are described with the terms of the set.
    weights = EQUAL_WEIGHTS if _list_names(result.support, "weights") else ""
    model = replace(result._best_model, weights=weights, asocial=tuple(_list_names(result.support, "covariate")))
    return join_sentences(
        model_description.describe_data(result.study, model),
        *model_description.describe_rate_weights(result.study, _list_names(result.support, "weights")),
        model_description.describe_networks(result.study, _list_names(result.support, "network")),
        describe_random_effects(result.study, result._best_model),
    )


def _format_level(result: RankedModels) -> str:
    return model_description.format_confidence_level(result._best_model)


def _format_support_threshold(result: RankedModels) -> str:
    """Return the support below which a confidence interval is extended to 0, as a percentage."""
    return f"{50 * (1 + result._best_model.level):g}%"


def _get_term_headings(rows: pd.DataFrame) -> dict[str, str]:
    """Return the headings of the columns of terms that are not empty, or the default rule, in every row."""
    labels = rows.filter(LABEL_COLUMNS).replace({"transmission": {SIMPLE: ""}})
    return {str(column): str(column).capitalize() for column in labels if labels[column].any()}


def _build_tables(result: RankedModels) -> Iterator[ReportTable]:
    yield _tabulate_best_models(result)
    yield _tabulate_support(result.support)
    if not result._averaged_rows.empty:
        yield _tabulate_averages(result)
        yield from tabulate_rate_ratios(result._averaged_rows, _format_level(result) if result._has_limits else None)
        if result._has_limits:
            yield _tabulate_other_limits(result)
    if result.averaged_networks is not None:
        yield _tabulate_network_averages(result.averaged_networks)
    if result.social_share is not None and not result.social_share.empty:
        yield _tabulate_social_shares(result.social_share)
    if result.lower_limits is not None:
        yield _tabulate_lower_limits(result.lower_limits, _format_level(result))


def _tabulate_best_models(result: RankedModels) -> ReportTable:
    rows = result.models.head(MAX_MODEL_ROWS)
    rows = rows.assign(networks=rows["networks"].replace("", "(asocial)"))
    score_headings = {"loglik": "Log-likelihood", "aicc": "AICc", "delta_aicc": "Delta AICc"}
    headings = {**_get_term_headings(rows), "parameters": "K", **score_headings, "weight": "Weight", "status": "Status"}
    is_truncated = len(rows) < len(result.models)
    caption = join_sentences(
        f"The best {MAX_MODEL_ROWS} models. All are saved in models.csv." if is_truncated else "The models.",
        "K counts parameters. In a boundary model an s is 0, and in an unbounded one an estimate is infinite.",
    )
    return ReportTable(
        caption=caption,
        frame=select_and_rename(rows, headings),
        percent_columns=["Weight"],
        decimal_columns=list(score_headings.values()),
        in_terminal=True,
        paper_name="models",
    )


def _tabulate_support(support: pd.DataFrame) -> ReportTable:
    # A ratio to asocial learning is meaningful only for networks.
    is_network = support["kind"].isin([HYPOTHESIS_KIND, "network"])
    rows = support.assign(
        kind=support["kind"].map(KIND_LABELS),
        ratio=support["ratio"].where(is_network),
        ratio_per_model=support["ratio_per_model"].where(is_network),
    )
    headings = {
        "kind": "Kind",
        "name": "Name",
        "models": "Models",
        "support": "Support",
        "ratio": "Ratio",
        "ratio_per_model": "Ratio per model",
    }
    if "evidence_ratio" in support:  # Version 0.1 did not save it.
        headings["evidence_ratio"] = "Evidence ratio"
    caption = (
        "Support is the summed weight of models: for a hypothesis those with just these networks, and otherwise all "
        "that include the term. Ratios are to the asocial models. The evidence ratio is the support of the best "
        "row of a kind over that of this row."
    )
    return ReportTable(
        caption=caption,
        frame=select_and_rename(rows, headings),
        csv_name="support.csv",
        percent_columns=["Support"],
        significant_digits=3,
        in_terminal=True,
        paper_name="support",
    )


def _tabulate_averages(result: RankedModels) -> ReportTable:
    headings = {"parameter": "Parameter", **_AVERAGE_HEADINGS}
    sentences = ["Model-averaged estimates. A model without the parameter counts as 0."]
    if any(parse_parameter_name(name).is_rule for name in result._averaged_rows["parameter"]):
        sentences.append("The parameter of a rule is instead averaged over only the models that estimate it.")
    if result._has_limits:
        headings |= {"lower": "Lower", "upper": "Upper"}
        sentences.append(
            f"Lower and Upper are the {_format_level(result)} confidence interval: that of the models with the "
            f"parameter, extended to 0 if its support is below {_format_support_threshold(result)}."
        )
    return ReportTable(
        caption=join_sentences(*sentences),
        frame=select_and_rename(result._averaged_rows, headings),
        csv_name="averaged.csv",
        percent_columns=["Support", "SE weight"],
        significant_digits=3,
        in_terminal=True,
        paper_name="averaged",
    )


def _tabulate_network_averages(averages: pd.DataFrame) -> ReportTable:
    return ReportTable(
        caption="The model-averaged s of each network, whether a model gives it its own s or a shared one.",
        frame=select_and_rename(averages, {"network": "Network", **_AVERAGE_HEADINGS}),
        percent_columns=["Support", "SE weight"],
        significant_digits=3,
        paper_name="averaged_networks",
    )


def _tabulate_other_limits(result: RankedModels) -> ReportTable:
    headings = {
        "parameter": "Parameter",
        "lower_if_included": "Lower if included",
        "upper_if_included": "Upper if included",
        "inflated_lower": "Inflated lower",
        "inflated_upper": "Inflated upper",
    }
    caption = (
        f"Other {_format_level(result)} confidence intervals. The first assumes that the parameter belongs in the "
        "model, so it gives the size of an effect and is no evidence that there is one. The inflated interval is the "
        "best model's, widened for model uncertainty, and exists only where that has an SE."
    )
    return ReportTable(
        caption=caption,
        frame=select_and_rename(result._averaged_rows, headings),
        significant_digits=3,
        paper_name="averaged_limits",
    )


def _tabulate_social_shares(social_share: pd.DataFrame) -> ReportTable:
    headings = {"share": "All models", "share_if_included": "Models with it"}
    if "lower_if_included" in social_share:
        headings["lower_if_included"] = "At their lower limits"
    caption = (
        "%ST: the proportion of events that came through each network, of those at which some animal was already "
        "informed. It is averaged over all models, and over only those with that s."
    )
    return ReportTable(
        caption=caption,
        frame=select_and_rename(social_share, {"parameter": "Parameter", **headings}),
        percent_columns=list(headings.values()),
        paper_name="shares",
    )


def _tabulate_lower_limits(lower_limits: pd.DataFrame, level: str) -> ReportTable:
    rows = lower_limits.groupby("parameter").head(MAX_LOWER_LIMIT_ROWS)
    headings = {
        "parameter": "Parameter",
        **_get_term_headings(rows),
        "weight": "Weight",
        "estimate": "Estimate",
        "lower": "Lower",
        "share_lower": "%ST at lower",
    }
    caption = (
        f"The lower {level} confidence limit of each s in the best models that have it; more are saved in "
        "lower_limits.csv. If it is above 0 in all with a high Akaike weight, the finding does not depend on the model."
    )
    return ReportTable(
        caption=caption,
        frame=select_and_rename(rows, headings),
        csv_name="lower_limits.csv",
        percent_columns=["Weight", "%ST at lower"],
        significant_digits=3,
        paper_name="lower_limits",
    )


def _build_plots(result: RankedModels) -> Iterator[Plot]:
    yield _build_support_plot(result.support)
    if not result._averaged_rows.empty:
        yield _build_averaged_plot(result)


def _build_support_plot(support: pd.DataFrame) -> Plot:
    sentences = [
        "Support: the summed Akaike weight of the models behind each bar. That of the hypotheses adds up to 100%."
    ]
    if support["kind"].value_counts().max() > figures.MAX_BARS_PER_KIND:
        sentences.append(f"Only the best {figures.MAX_BARS_PER_KIND} of a kind are drawn.")
    return Plot(name="support", caption=join_sentences(*sentences), draw=partial(figures.draw_support, support))


def _build_averaged_plot(result: RankedModels) -> Plot:
    sentences = ["Model-averaged medians, each on its own scale, with the support for the parameter in brackets."]
    if result._has_limits:
        sentences.append(f"Lines are {_format_level(result)} confidence intervals.")
    sentences.append("An arrowhead at the edge stands for infinity.")
    if len(result._averaged_rows) > figures.MAX_PARAMETER_PANELS:
        sentences.append(f"Only the {figures.MAX_PARAMETER_PANELS} with most support are drawn.")
    draw = partial(figures.draw_averaged_estimates, result._averaged_rows)
    return Plot(name="averaged", caption=join_sentences(*sentences), draw=draw)


def _describe_methods(result: RankedModels) -> str:
    model = result._best_model
    sentences = [
        f"We compared {format_count(len(result.models), 'model')} of network-based diffusion analysis (NBDA) in "
        f"jaxnbda {result.run.version}, following Kulahci et al. (2016). Each was "
        f"{model_description.METHOD_DESCRIPTIONS[model.method]}, fitted by maximum likelihood from multiple starting "
        "values.",
        _describe_study(result),
        _describe_terms(result.support),
        rule_description.describe_rules(result.specifications),
        findings.describe_subset(result),
        _describe_fixed_parameters(result),
        model_description.describe_reference_levels(model),
        "We ranked the models by AICc (Burnham & Anderson 2002), with the number of events as the sample size.",
    ]
    if result.failed:
        sentences.append(f"We left out {format_count(result.failed, 'model')} that could not be fitted.")
    sentences.append(
        "Support is the sum of Akaike weights, and a support ratio divides it by that of the asocial models. We "
        "averaged each parameter over all models, counting it as 0 where absent, and give its weighted mean, weighted "
        "median and unconditional standard error."
    )
    if not result._is_averaged.all():
        sentences.append("We excepted s and the parameters of the rules, whose units differ between rules.")
    if result._has_limits and not result._averaged_rows.empty:
        sentences.append(
            f"A parameter's {_format_level(result)} confidence interval averages the profile-likelihood tail areas "
            "of the models "
            f"that contain it (at most {MAX_PROFILED_MODELS}), with their weights rescaled to sum to 1. The critical "
            "value was from the t distribution on n - K - 1 degrees of freedom, for n events and the K parameters of "
            "the best such model. We extended the interval to 0 where support was below "
            f"{_format_support_threshold(result)}. An inflated interval is the best model's profile-likelihood "
            "interval, with the chi-squared threshold multiplied by the ratio of the unconditional variance to that "
            "model's own."
        )
    return join_sentences(*sentences)


def _list_names(support: pd.DataFrame, kind: str) -> list[str]:
    return sorted(support.loc[support["kind"] == kind, "name"])


def _describe_terms(support: pd.DataFrame) -> str:
    """Name the networks, covariates, forms and baselines of the model set."""
    phrases = []
    for kind in KIND_LABELS:
        names = _list_names(support, kind)
        if kind == "baseline":
            names = [model_description.format_baseline(name) for name in names]
        if names and kind == "weights":
            phrases.append(f"the transmission weights ({join_with_and(names)})")
        elif names and kind != HYPOTHESIS_KIND:
            noun = KIND_LABELS[kind] if len(names) == 1 else f"{KIND_LABELS[kind]}s"
            phrases.append(f"the {noun} {join_with_and(names)}")
    if not phrases:
        return ""
    subject = "Besides asocial learning, the set" if is_asocial_hypothesis(support).any() else "The set"
    return f"{subject} covered {'; '.join(phrases)}."


def _describe_fixed_parameters(result: RankedModels) -> str:
    fixed_values = sorted({pair for model in result.specifications for pair in model.fixed})
    if not fixed_values:
        return ""
    assignments = [model_description.format_parameter_values({name: value}) for name, value in fixed_values]
    return f"Models that fixed a parameter held {join_with_and(assignments)}."
