"""The reports of `sample`."""

from __future__ import annotations

from functools import partial

from jaxnbda.analyses.compare.support import LABEL_COLUMNS
from jaxnbda.analyses.sample import figures, findings, methods
from jaxnbda.analyses.sample.result import Sample, SampleComparison
from jaxnbda.engine.bayes.sampler import Status
from jaxnbda.report import build_page, model_description
from jaxnbda.report.formatting import join_sentences
from jaxnbda.report.page import Page, Plot, ReportTable, select_and_rename

_DIAGNOSTIC_HEADINGS = {"ess_bulk": "Bulk ESS", "ess_tail": "Tail ESS", "r_hat": "R-hat"}
_INTERVAL_HEADINGS = {"lower": "Lower", "upper": "Upper"}


@build_page.register
def build_sample_page(result: Sample) -> Page:
    has_converged = result.status == Status.CONVERGED
    paragraphs = [findings.describe_failure(result)]
    tables = [_build_posterior_table(result)]
    if has_converged:
        paragraphs = [
            findings.describe_evidence(result),
            findings.describe_sensitivity(result.sample.iloc[0]),
            join_sentences(findings.describe_s_estimates(result), *findings.describe_shares(result)),
        ]
        tables += _build_rate_ratio_tables(result)
    if has_converged and result.model.networks:
        paragraphs.append("" if result.run.settings["prior_only"] else findings.INTERVAL_CAVEAT)
        tables.append(_build_share_table(result))
    methods_text = methods.describe_sample(result)
    return Page(
        title="Bayesian fit",
        findings=[*paragraphs, model_description.describe_model(result.model)],
        warnings=[
            findings.warn_divergences(result.sample),
            findings.warn_unreliable_criteria(result.sample),
            model_description.warn_default_end_time(result.study, result.model),
        ],
        tables=[*tables, _build_prior_table(result)],
        plots=_list_plots(result),
        methods=methods_text,
        references=methods.list_references(result, methods_text),
    )


@build_page.register
def build_comparison_page(result: SampleComparison) -> Page:
    methods_text = methods.describe_comparison(result)
    plot = Plot(
        name="ranking",
        caption="Each model's difference from the best, with two standard errors to either side."
        + _describe_omission(len(result.models), figures.MAX_ROWS, "models"),
        draw=partial(figures.draw_ranking, result),
    )
    return Page(
        title="Bayesian comparison of models",
        findings=findings.describe_ranking(result),
        warnings=[
            findings.describe_failure(result),
            findings.warn_divergences(result.models),
            findings.warn_unreliable_criteria(result.models),
            model_description.warn_default_end_time(result.study, result.best_model),
        ],
        tables=[_build_model_table(result), _build_prior_table(result)],
        plots=[plot] if result.models["weight"].notna().any() else [],
        methods=methods_text,
        references=methods.list_references(result, methods_text),
    )


def _build_posterior_table(result: Sample) -> ReportTable:
    level = model_description.format_confidence_level(result.model)
    caption = "The diagnostics of each parameter."
    headings = {"parameter": "Parameter"}
    if result.status == Status.CONVERGED:
        caption = f"The median of each parameter, its {level} credible interval, and its effective sample sizes (ESS)."
        headings |= {"median": "Median", **_INTERVAL_HEADINGS}
    return ReportTable(
        caption=caption,
        frame=select_and_rename(result.posterior, headings | _DIAGNOSTIC_HEADINGS),
        csv_name="posterior.csv",
        significant_digits=3,
        decimal_columns=["R-hat"],
        in_terminal=True,
        paper_name="posterior",
    )


def _build_rate_ratio_tables(result: Sample) -> list[ReportTable]:
    rows = result.posterior.dropna(subset="rate_ratio_median")
    headings = {"parameter": "Parameter", "rate_ratio_median": "Rate ratio"}
    headings |= {f"rate_ratio_{side}": heading for side, heading in _INTERVAL_HEADINGS.items()}
    table = ReportTable(
        caption="The factor by which one unit of a covariate, or a level against the reference, multiplies the "
        f"learning rate: its median and {model_description.format_confidence_level(result.model)} credible interval.",
        frame=select_and_rename(rows, headings),
        significant_digits=3,
        paper_name="rate_ratios",
    )
    return [table] if len(rows) else []


def _build_share_table(result: Sample) -> ReportTable:
    level = model_description.format_confidence_level(result.model)
    headings = {"share": "%ST", **_INTERVAL_HEADINGS, "share_all_events": "Of all events"}
    return ReportTable(
        caption=f"The median proportion of events by social transmission (%ST), and its {level} credible interval.",
        frame=select_and_rename(result.social_share, {"parameter": "Parameter", **headings}),
        csv_name="social_share.csv",
        percent_columns=list(headings.values()),
        paper_name="social_share",
    )


def _build_prior_table(result: Sample | SampleComparison) -> ReportTable:
    return ReportTable(
        caption="The priors, each with the quantity on which it is defined.",
        frame=select_and_rename(result.priors, {"quantity": "Quantity", "prior": "Prior", "source": "Source"}),
        csv_name="priors.csv",
        in_terminal=isinstance(result, Sample),
    )


def _build_model_table(result: SampleComparison) -> ReportTable:
    models = result.models
    labels = {name: name.capitalize() for name in LABEL_COLUMNS if name in models and models[name].nunique() > 1}
    headings = {"model": "Model", **labels, "difference": "Difference", "difference_se": "SE", "weight": "Weight"}
    is_marginal = result.run.settings["criterion"] == "marginal"
    score = "log marginal likelihood" if is_marginal else "expected log predictive density (elpd)"
    return ReportTable(
        caption=f"Each model's {score}, less that of the best. A weight is proportional to exp(Difference).",
        frame=select_and_rename(models, headings),
        csv_name="models.csv",
        percent_columns=["Weight"],
        decimal_columns=["Difference", "SE"],
        in_terminal=True,
        paper_name="models",
    )


def _list_plots(result: Sample) -> list[Plot]:
    level = model_description.format_confidence_level(result.model)
    parameter_count = len(result.posterior)
    plots = []
    if result.status == Status.CONVERGED:
        caption = f"The median and the {level} credible interval of each parameter."
        caption += _describe_omission(parameter_count, figures.MAX_ROWS, "parameters")
        plots.append(Plot(name="forest", caption=caption, draw=partial(figures.draw_forest, result)))
    if result.predictive is not None:
        caption = (
            f"The observed diffusions, over the middle {level} of those simulated from the draws. Long runs outside "
            "the band show what the model does not reproduce."
        )
        caption += _describe_omission(len(figures.group_predictive_rows(result)), figures.MAX_PANELS, "panels")
        plots.append(Plot(name="predictive", caption=caption, draw=partial(figures.draw_predictive, result)))
    caption = "The chains of each parameter. Chains that have converged overlap, and have no trend."
    caption += _describe_omission(parameter_count, figures.MAX_PANELS, "parameters")
    return [*plots, Plot(name="trace", caption=caption, draw=partial(figures.draw_traces, result))]


def _describe_omission(count: int, max_count: int, items: str) -> str:
    return f" Only the first {max_count} {items} are drawn." if count > max_count else ""
