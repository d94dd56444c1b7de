"""The report of a cut-off sweep. Unless stated, each part is for the first number of learners."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from jaxnbda.analyses.sweep import figures, findings
from jaxnbda.analyses.sweep.findings import LEVEL, TARGET
from jaxnbda.analyses.sweep.methods import describe_methods, list_references
from jaxnbda.analyses.sweep.recommendation import Recommendation, get_power_column, recommend_cutoff
from jaxnbda.analyses.sweep.result import Sweep, select_learners
from jaxnbda.data.networks.records import CUTOFF_RULES
from jaxnbda.report import build_page
from jaxnbda.report.formatting import format_number, join_sentences
from jaxnbda.report.page import Page, Plot, ReportTable

RING_CAPTION = "The ring marks the recommendation."


@build_page.register
def build_sweep_page(result: Sweep) -> Page:
    recommendation = result.recommendation
    design = result.design
    suggests_shrunk_index = design.noise == "posterior" and design.index != "shrunk"
    return Page(
        title="How many sightings should an animal need?",
        findings=[
            findings.describe_recommendation(result),
            findings.describe_threshold(result),
            join_sentences(findings.describe_noise_assumption(result), findings.describe_record_assumption(result)),
            findings.describe_noise_check(result),
        ],
        warnings=[
            *findings.describe_unsafe_choices(recommendation, recommendation.misleading_rules, design.cutoffs),
            findings.warn_poor_coverage(recommendation, suggests_shrunk_index=suggests_shrunk_index),
            # Another s is no remedy if the sweep has tried them all.
            "" if result.chosen else findings.warn_uninformative_power(recommendation),
            findings.warn_unattainable_power(result),
            findings.warn_unsafe_under_noise_check(result),
            findings.warn_degenerate_prior(result),
        ],
        details=[
            join_sentences(
                findings.describe_close_choices(recommendation, design.cutoffs),
                findings.describe_borderline_choices(result),
                findings.describe_eligible_rules(result),
            ),
            *findings.describe_unsafe_choices(
                recommendation, set(CUTOFF_RULES) - recommendation.misleading_rules, design.cutoffs
            ),
            join_sentences(findings.describe_chosen_s(result), findings.describe_smallest_s(result)),
            findings.describe_calibration(result),
            findings.describe_choice_under_noise_check(result),
        ],
        tables=list(_build_tables(result)),
        plots=list(_build_plots(result)),
        methods=describe_methods(result),
        references=list_references(result),
    )


@build_page.register
def build_recommendation_page(recommendation: Recommendation) -> Page:
    warnings = [
        *findings.describe_unsafe_choices(recommendation, recommendation.misleading_rules),
        findings.warn_poor_coverage(recommendation),
        findings.warn_uninformative_power(recommendation),
    ]
    text = join_sentences(findings.describe_choice(recommendation), findings.describe_performance(recommendation))
    return Page(title="", findings=[text], warnings=warnings)


def _select_s(summary: pd.DataFrame, recommendation: Recommendation) -> float:
    """Return the s that the tables and figures by cut-off show."""
    return recommendation.s if recommendation.rule else summary["s"].max()


def _format_learners(result: Sweep) -> str:
    return f", with {result.design.learners:,} learners" if len(result.recommendations) > 1 else ""


def _build_tables(result: Sweep) -> Iterator[ReportTable]:
    summary = findings.get_main_summary(result)
    detectable = findings.get_main_detectable(result)
    recommendation = result.recommendation
    power_column = get_power_column(summary)
    s = _select_s(summary, recommendation)
    if len(result.recommendations) > 1 and s:
        yield _build_learners_table(result)
    if len(recommendation.best_by_s) > 1:
        frame = recommendation.best_by_s.set_axis(["s", "Rule", "Cut-off", "Power"], axis=1)
        caption = f"The safe choice with the most power at each s{_format_learners(result)}."
        yield ReportTable(caption, frame, percent_columns=["Power"], in_terminal=True)

    for rule, rows in summary.set_index("cutoff").groupby("rule"):
        null_rows = rows[rows["s"] == 0]
        social_rows = rows[rows["s"] == s]
        proportions = {"Power": social_rows[power_column]} if s else {}
        proportions |= {"False positives": null_rows[power_column], "Coverage": social_rows["coverage"]}
        frame = social_rows[["individuals", "events"]].round(1).set_axis(["Animals", "Events"], axis=1)
        frame = frame.assign(**proportions)
        caption = f"Rule {rule} at s = {format_number(s)}{_format_learners(result)}. Animals and events are means."
        if s:
            frame["Median estimate"] = social_rows["estimate_median"]
        if recommendation.calibrated:
            frame["Threshold"] = social_rows["critical_value"]
            caption += " Power and false positives are those at the calibrated threshold."
        if detectable is not None:
            frame["Smallest s"] = detectable.set_index(["rule", "cutoff"])["smallest_s"][rule]
            caption += f" The smallest s has {TARGET} power, and is inf if no s tried has (detectable.csv)."
        yield ReportTable(
            caption,
            frame.rename_axis("Cut-off").reset_index(),
            csv_name="summary.csv",
            percent_columns=proportions,
            significant_digits=3,
        )


def _build_learners_table(result: Sweep) -> ReportTable:
    rows = []
    for learner_count, recommendation in sorted(result.recommendations.items()):
        row = {
            "Learners": learner_count,
            "Choice": _abbreviate_choice(recommendation),
            "s": recommendation.s,
            "Power": recommendation.power,
            "False positives": recommendation.false_positives,
            "Coverage": recommendation.coverage,
        }
        if result.summary_published is not None:
            published = recommend_cutoff(select_learners(result.summary_published, learner_count))
            row["Published method"] = _abbreviate_choice(published)
        rows.append(row)
    caption = "The recommended rule and cut-off for each number of learners."
    return ReportTable(
        caption, pd.DataFrame(rows), percent_columns=["Power", "False positives", "Coverage"], in_terminal=True
    )


def _abbreviate_choice(recommendation: Recommendation) -> str:
    return f"{recommendation.rule} at {recommendation.cutoff}" if recommendation.rule else "none"


def _build_plots(result: Sweep) -> Iterator[Plot]:
    summary = findings.get_main_summary(result)
    detectable = findings.get_main_detectable(result)
    recommendation = result.recommendation
    learners = _format_learners(result)
    s = _select_s(summary, recommendation)
    ring_caption = RING_CAPTION if recommendation.rule else ""
    caption = join_sentences(
        f"How NBDA performs at each cut-off{learners}, when all rarely seen animals are excluded (drop) and when the "
        "learners among them stay (keep).",
        f"The upper panels have social transmission, and dotted lines at {TARGET} power and 95% coverage." if s else "",
        f"At s = 0, the dotted lines mark {LEVEL} false positives and 95% coverage.",
        "Bands are 95% Monte Carlo intervals.",
        "Solid lines use the calibrated thresholds, and dashed lines AICc." if recommendation.calibrated else "",
        ring_caption,
    )
    yield Plot("cutoffs", caption, partial(figures.draw_cutoffs, summary, recommendation, s))

    if summary["s"].nunique() > 2:
        caption = f"Power at each cut-off and each s that was run{learners}."
        if figures.has_inflated_power(recommendation, summary).any():
            caption += " Hatched cut-offs give too many false positives, which inflate their power."
        draw = partial(figures.draw_power_map, summary, recommendation)
        yield Plot("power_map", join_sentences(caption, ring_caption), draw)

    if detectable is not None:
        # Masked rather than dropped, so that no line is drawn across them.
        smallest_s = detectable["smallest_s"].mask(figures.has_inflated_power(recommendation, detectable))
        if np.isfinite(smallest_s).any():
            caption = (
                f"The smallest s that each cut-off detects with {TARGET} power{learners}, interpolated between the "
                "values tried. Lower is better. A cut-off has no point if it gives too many false positives, or never "
                "reaches that power."
            )
            yield Plot(
                "detectable", caption, partial(figures.draw_smallest_s, detectable.assign(smallest_s=smallest_s))
            )

    if len(result.recommendations) > 1 and any(item.rule for item in result.recommendations.values()):
        caption = (
            "The power of the best safe choice for each number of learners, which may be a different choice at each "
            f"point. The dotted line marks {TARGET}."
        )
        yield Plot("learners", caption, partial(figures.draw_learners, result.recommendations))

    if result.summary_published is not None and (check := result.noise_check):
        caption = join_sentences(
            f"The first figure under the published method of Wild & Hoppitt (2018){learners} (summary_published.csv).",
            "The ring marks that method's recommendation." if check.recommendation.rule else "",
        )
        published_s = _select_s(check.summary, check.recommendation)
        draw = partial(figures.draw_cutoffs, check.summary, check.recommendation, published_s)
        yield Plot("cutoffs_published", caption, draw)
