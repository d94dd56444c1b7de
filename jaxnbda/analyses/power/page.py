"""The report of `power`."""

from __future__ import annotations

from functools import partial

from jaxnbda.analyses.power import figures, findings
from jaxnbda.analyses.power.result import Power, select_effect_rows
from jaxnbda.analyses.power_curves import TARGET_POWER
from jaxnbda.report import build_page, model_description, references
from jaxnbda.report.formatting import (
    join_sentences,
)
from jaxnbda.report.page import Page, Plot, ReportTable, select_and_rename


@build_page.register
def build_power_page(result: Power) -> Page:
    return Page(
        title="How large an effect would the study detect?",
        findings=[
            findings.describe_detectable_sizes(result),
            findings.describe_false_positives(result),
            findings.ASSUMPTIONS,
        ],
        warnings=[findings.warn_inflated_power(result), findings.warn_failed_replicates(result)],
        tables=[_build_summary_table(result)],
        plots=[] if select_effect_rows(result).empty else [_build_power_plot(result)],
        methods=findings.describe_methods(result),
        references=[
            *model_description.list_references(result.model),
            *model_description.list_index_references(result.study, result.model.networks),
            references.BURNHAM_2002,
        ],
    )


def _build_summary_table(result: Power) -> ReportTable:
    percent_headings = {"power": "Power", "power_se": "Error", "calibrated_power": "Calibrated", "aicc_wins": "By AICc"}
    headings = {"events": "Mean events", "size": "Size", **percent_headings, "estimate_median": "Median estimate"}
    if result.summary["learners"].notna().any():
        headings = {"learners": "Learners", **headings}
    return ReportTable(
        caption=(
            f"Power at each size of {result.effect}: by the chi-squared test (with its Monte Carlo error), by a "
            f"calibrated test, and by a difference of {result.run.settings['delta_aicc']:g} in AICc."
        ),
        frame=select_and_rename(result.summary, headings),
        csv_name="summary.csv",
        percent_columns=list(percent_headings.values()),
        significant_digits=3,
        in_terminal=True,
        paper_name="power",
    )


def _build_power_plot(result: Power) -> Plot:
    sentences = [
        "How often the chi-squared test finds the effect, with 95% Monte Carlo bands.",
        f"The dotted line marks {TARGET_POWER:.0%}.",
    ]
    if len(result.detectable) > findings.MAX_CURVES:
        sentences.append(f"Only {findings.MAX_CURVES} of the numbers of learners are drawn.")
    return Plot(name="power", caption=join_sentences(*sentences), draw=partial(figures.draw_power, result))
