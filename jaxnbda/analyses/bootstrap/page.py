"""The report of `bootstrap`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from jaxnbda.analyses.bootstrap import figures, findings
from jaxnbda.analyses.bootstrap.result import Bootstrap
from jaxnbda.report import build_page, model_description
from jaxnbda.report.page import Page, Plot, ReportTable, select_and_rename


@build_page.register
def build_bootstrap_page(result: Bootstrap) -> Page:
    tables = []
    if not result.coverage.empty:
        tables.append(_build_coverage_table(result.coverage))
    if not result.checks.empty:
        tables.append(_build_checks_table(result.checks))
    return Page(
        title="Does simulation confirm the fit?",
        findings=[
            findings.describe_test(result),
            findings.describe_chi_squared_calibration(result),
            findings.describe_coverage(result),
            findings.describe_agreement(result),
        ],
        warnings=[
            findings.warn_borderline_p_value(result),
            findings.warn_poor_coverage(result),
            findings.warn_boundary_estimates(result),
            findings.warn_misfit(result),
            findings.warn_failed_replicates(result),
            model_description.warn_default_end_time(result.fit.study, result.fit.model),
        ],
        tables=tables,
        plots=list(_build_plots(result)),
        methods=findings.describe_methods(result),
        references=[
            *model_description.list_references(result.fit.model),
            *model_description.list_index_references(result.fit.study, result.fit.model.networks),
        ],
    )


def _build_coverage_table(coverage: pd.DataFrame) -> ReportTable:
    percent_headings = {
        "coverage": "Coverage",
        "coverage_se": "Error",
        "overestimate": "Too high",
        "underestimate": "Too low",
    }
    headings = {
        "parameter": "Parameter",
        "simulated_value": "True value",
        "estimate_median": "Median estimate",
        **percent_headings,
        "replicates": "Replicates",
    }
    return ReportTable(
        caption="How often the confidence interval contained the true value, its Monte Carlo error, and the misses.",
        frame=select_and_rename(coverage, headings),
        csv_name="coverage.csv",
        percent_columns=list(percent_headings.values()),
        significant_digits=3,
        paper_name="coverage",
    )


def _build_checks_table(checks: pd.DataFrame) -> ReportTable:
    headings = {
        "statistic": "Summary",
        "observed": "Observed",
        "low": "2.5%",
        "median": "Median",
        "high": "97.5%",
        "p_value": "p",
    }
    return ReportTable(
        caption=(
            "The observed diffusion beside those simulated from the fit. A learner's exposure lead is 0 if it was as "
            "exposed as the mean naive animal, -1 if it was not exposed, and near 1 if it was far more."
        ),
        frame=select_and_rename(
            checks.assign(statistic=checks["statistic"].map(findings.describe_statistic)), headings
        ),
        csv_name="checks.csv",
        significant_digits=3,
        in_terminal=True,
        paper_name="checks",
    )


def _build_plots(result: Bootstrap) -> Iterator[Plot]:
    if result.test is not None and result.test["replicates"].item() > 0:
        yield Plot(
            name="null_distribution",
            caption=(
                "The likelihood-ratio statistics of diffusions simulated without social transmission. "
                "The p-value is about the proportion at or beyond the observed one."
            ),
            draw=partial(figures.draw_null_distribution, result.test, result.null_statistics),
        )
    if not result.curves.empty:
        yield Plot(
            name="curves",
            caption=(
                "The observed diffusion, event by event, beside those simulated from the fit. A line that stays far "
                "outside the band shows where the model is wrong."
            ),
            draw=partial(figures.draw_curves, result.curves),
        )
