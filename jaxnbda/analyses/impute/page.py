"""The report of `impute`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jaxnbda.analyses.impute.result import PooledFit
from jaxnbda.analyses.rate_ratios import tabulate_rate_ratios
from jaxnbda.engine.statistics import ALPHA
from jaxnbda.report import build_page, model_description
from jaxnbda.report.formatting import describe_number, format_p_value, format_percent, join_sentences, join_with_and
from jaxnbda.report.page import Page, ReportTable, select_and_rename
from jaxnbda.specification.parameters import parse_parameter_name
from jaxnbda.study.inclusion import is_inclusion_outcome_dependent
from jaxnbda.validation import format_count, format_items

_REFERENCES = (
    "Heinze G, Ploner M, Beyea J (2013) Confidence intervals after multiple imputation: combining profile likelihood "
    "information from logistic regressions. Statistics in Medicine 32:5062-5076.",
    "Li KH, Meng XL, Raghunathan TE, Rubin DB (1991) Significance levels from repeated p-values with multiply-imputed "
    "data. Statistica Sinica 1:65-92.",
    "Rubin DB (1987) Multiple imputation for nonresponse in surveys. Wiley, New York.",
    "White IR, Royston P (2009) Imputing missing covariate values for the Cox model. Statistics in Medicine "
    "28:1982-1998.",
)


@build_page.register
def build_pooled_page(result: PooledFit) -> Page:
    model = result.model
    level = model_description.format_confidence_level(model) if result.run.settings["limits"] else None
    return Page(
        title="A fit with imputed covariates",
        findings=[
            _describe_test(result),
            f"The model is of {model_description.describe_terms(model)} (method {model.method}).",
            *_describe_networks(result),
            f"The results are pooled over {result.fit['imputations'].item():,} imputations of "
            f"{_describe_missing_values(result)}. They assume that whether a value is missing does not depend on that "
            "value, given the other data.",
        ],
        warnings=list(_list_warnings(result)),
        tables=[_tabulate_estimates(result, level), *tabulate_rate_ratios(result.parameters, level)],
        methods=_describe_methods(result, level),
        references=[
            *model_description.list_references(model),
            *model_description.list_index_references(result.study, model.networks),
            *_REFERENCES,
        ],
    )


def _describe_test(result: PooledFit) -> str:
    if np.isnan(result.p_value):
        return ""
    evidence = "There is evidence" if result.p_value < ALPHA else "There is no clear evidence"
    return f"{evidence} of social transmission (pooled likelihood-ratio test, {format_p_value(result.p_value)})."


def _describe_networks(result: PooledFit) -> Iterator[str]:
    for row in result.parameters.merge(result.social_share).to_dict("records"):
        interval = model_description.format_interval(row["lower"], row["upper"], result.model)
        yield join_sentences(
            f"Along {parse_parameter_name(row['parameter']).term!r}, the median estimate of s is "
            f"{describe_number(row['median'])}{interval}.",
            "" if np.isnan(row["share"]) else f"The mean %ST is {format_percent(row['share'])}.",
        )


def _describe_missing_values(result: PooledFit) -> str:
    counts = result.imputed_values.query("imputation == 1").groupby("covariate", sort=False).size()
    return join_with_and([f"{format_count(count, 'missing value')} of {name}" for name, count in counts.items()])


def _list_warnings(result: PooledFit) -> Iterator[str]:
    if failed_count := result.fit["failed"].item():
        yield f"The fit failed in {format_count(failed_count, 'imputation')}, which the results leave out."
    irregular_names = result.parameters.query("status != 'interior'")["parameter"]
    if len(irregular_names):
        yield (
            f"In some imputations, {format_items(irregular_names)} had no ordinary estimate. Report the median and "
            "the confidence interval, not the mean and SE."
        )
    if is_inclusion_outcome_dependent(result.study):
        yield f"{model_description.KEEP_RULE_WARNING} The pooled p-value is not corrected for that."
    yield model_description.warn_default_end_time(result.study, result.model)


def _tabulate_estimates(result: PooledFit, level: str | None) -> ReportTable:
    headings = {"parameter": "Parameter", "estimate": "Mean", "median": "Median", "se": "SE"}
    if level:
        headings |= {"lower": "Lower", "upper": "Upper"}
    return ReportTable(
        caption=join_sentences(
            f"Pooled estimates, with {level} confidence intervals." if level else "Pooled estimates.",
            "The last column is the part of the variance that is due to the missing values.",
        ),
        frame=select_and_rename(result.parameters, headings | {"missing_information": "Missing information"}),
        percent_columns=["Missing information"],
        significant_digits=3,
        in_terminal=True,
        paper_name="estimates",
    )


def _describe_methods(result: PooledFit, level: str | None) -> str:
    model = result.model
    settings = result.run.settings
    predictors = join_with_and(["the other covariates of the model", *settings["auxiliary"]])
    sentences = [
        f"We ran a network-based diffusion analysis (NBDA) in jaxnbda {result.run.version}.",
        model_description.describe_data(result.study, model),
        model_description.describe_networks(result.study, model.networks),
        model_description.describe_model(model),
        f"We imputed {_describe_missing_values(result)} {settings['imputations']:,} times, by chained equations with "
        f"predictive mean matching. The predictors were {predictors}, with the event indicator and the Nelson-Aalen "
        "cumulative hazard (White & Royston 2009).",
        "We pooled the maximum-likelihood estimates and their standard errors by Rubin's (1987) rules.",
    ]
    if level:
        sentences.append(f"The {level} confidence intervals combine the profile likelihoods (Heinze et al. 2013).")
    if level and model.baseline:
        sentences.append("That of the baseline's scale follows Rubin's rules on the log scale.")
    if not np.isnan(result.p_value):
        sentences.append("We pooled the likelihood-ratio tests against asocial learning by D2 (Li et al. 1991).")
    return join_sentences(*sentences)
