"""The report of `uncertainty`."""

from __future__ import annotations

from functools import partial

from jaxnbda.analyses.uncertainty import figures, findings
from jaxnbda.analyses.uncertainty.result import Uncertainty, has_cutoffs
from jaxnbda.engine.statistics import ALPHA
from jaxnbda.report import build_page, model_description, references
from jaxnbda.report.formatting import (
    join_sentences,
)
from jaxnbda.report.page import Page, Plot, ReportTable, select_and_rename


@build_page.register
def build_uncertainty_page(result: Uncertainty) -> Page:
    citations = model_description.list_references(result.model)
    citations += model_description.list_index_references(result.study, result.model.networks)
    if result.run.settings["noise"] == "beta":
        citations.append(references.FARINE_2015)
    return Page(
        title="Does the answer depend on the sampling of the network?",
        findings=[
            findings.describe_evidence_across_draws(result),
            *findings.describe_s_estimates(result),
            findings.LIMITATIONS,
        ],
        warnings=[findings.warn_failed_fits(result), findings.warn_keep_rule(result)],
        tables=[_build_estimates_table(result), _build_tests_table(result)],
        plots=[_build_draws_plot(result)],
        methods=findings.describe_methods(result),
        references=citations,
    )


def _get_cutoff_heading(result: Uncertainty) -> dict[str, str]:
    return {"cutoff": "Cut-off"} if has_cutoffs(result) else {}


def _build_estimates_table(result: Uncertainty) -> ReportTable:
    headings = {
        **_get_cutoff_heading(result),
        "parameter": "Parameter",
        "observed_estimate": "Observed",
        "observed_lower": "Lower",
        "observed_upper": "Upper",
        "estimate_median": "Median",
        "estimate_low": "From",
        "estimate_high": "To",
        "lower_median": "Median lower",
        "upper_median": "Median upper",
    }
    level = model_description.format_confidence_level(result.model)
    return ReportTable(
        caption=(
            "Each estimate and its confidence interval on the observed network; then the median estimate across the "
            f"draws, the range of the middle {level} of them, and the medians of their confidence limits."
        ),
        frame=select_and_rename(result.summary, headings),
        csv_name="summary.csv",
        significant_digits=3,
        in_terminal=True,
        paper_name="estimates",
    )


def _build_tests_table(result: Uncertainty) -> ReportTable:
    headings = {
        **_get_cutoff_heading(result),
        "individuals": "Animals",
        "events": "Events",
        "observed_p_value": "Observed p",
        "draws": "Draws fitted",
        "significant": "Draws with evidence",
    }
    return ReportTable(
        caption=f"The likelihood-ratio test against asocial learning. Evidence is p < {ALPHA:g}.",
        frame=select_and_rename(result.summary.drop_duplicates("cutoff"), headings),
        csv_name="summary.csv",
        percent_columns=[headings["significant"]],
        significant_digits=3,
        paper_name="tests",
    )


def _build_draws_plot(result: Uncertainty) -> Plot:
    sentences = [
        "The fit to the observed network, beside the fits to the draws. An arrowhead at the edge stands for infinity."
    ]
    if result.summary["parameter"].nunique() > figures.MAX_PARAMETER_PANELS:
        sentences.append(f"Only the first {figures.MAX_PARAMETER_PANELS} parameters are drawn.")
    if len(result.run.settings["cutoffs"]) > findings.MAX_CUTOFFS:
        sentences.append(f"Only the first {findings.MAX_CUTOFFS} cut-offs are drawn.")
    return Plot(name="draws", caption=join_sentences(*sentences), draw=partial(figures.draw_estimates, result))
