"""The paragraphs of a sweep's report. Each function returns one, which is empty if it does not apply."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxnbda.analyses.power_curves import TARGET_POWER
from jaxnbda.analyses.sweep.design import UNIFORM_PRIOR
from jaxnbda.analyses.sweep.recommendation import Recommendation, get_power_column, match_choices
from jaxnbda.analyses.sweep.result import select_learners
from jaxnbda.engine.statistics import ALPHA
from jaxnbda.report.formatting import format_number, format_percent, format_ranges, join_sentences
from jaxnbda.report.model_description import describe_cutoff

if TYPE_CHECKING:
    from jaxnbda.analyses.sweep.result import Sweep

TARGET = f"{TARGET_POWER:.0%}"
LEVEL = f"{ALPHA:.0%}"
INDEX_NAMES = {"shrunk": "shrunk index", "sri": "simple ratio index", "hwi": "half-weight index"}
_USE_COVARIATE = "fit with --multiplicative log_sightings"


def get_main_summary(result: Sweep) -> pd.DataFrame:
    """Return the summary for the first number of learners, which is that of `result.recommendation`."""
    return select_learners(result.summary, result.design.learners)


def get_main_detectable(result: Sweep) -> pd.DataFrame | None:
    return None if result.detectable is None else select_learners(result.detectable, result.design.learners)


def describe_choice(recommendation: Recommendation) -> str:
    if recommendation.cutoff is None or recommendation.rule is None:
        return "No cut-off can be recommended."
    meaning = describe_cutoff(recommendation.cutoff, recommendation.rule)
    return f"Recommended: {_format_choice(recommendation)}. Include {meaning}."


def describe_performance(recommendation: Recommendation) -> str:
    if recommendation.rule is None:
        return ""
    return (
        f"At s = {format_number(recommendation.s)}, {'calibrated ' if recommendation.calibrated else ''}power is "
        f"{format_percent(recommendation.power)}, false positives are "
        f"{format_percent(recommendation.false_positives)}, and "
        f"coverage of the 95% confidence interval is {format_percent(recommendation.coverage)}."
    )


def describe_recommendation(result: Sweep) -> str:
    recommendation = result.recommendation
    design = result.design
    summary = get_main_summary(result)
    choice_text = describe_choice(recommendation)
    if not summary["s"].any():
        return f"{choice_text} Only s = 0 was run, which shows false positives but not power. Add an s above 0."
    if recommendation.rule is not None:
        row = _get_row(summary[summary["s"] == recommendation.s], recommendation)
        return (
            f"{choice_text} On average that leaves {format_number(row['individuals'])} of "
            f"{len(design.individuals):,} animals and "
            f"{format_number(row['events'])} of {design.learners:,} learning "
            f"events.\n{describe_performance(recommendation)}"
        )
    null_rows = summary[(summary["s"] == 0) & summary["rule"].isin(design.eligible_rules)]
    if not match_choices(null_rows, recommendation.unsafe).all():
        advice = "Run more replicates."
    elif design.detection is None:
        advice = "Try other cut-offs, a larger --delta-aicc, or --calibrate."
    else:
        advice = "Try higher cut-offs."
    return (
        f"{choice_text} None has a false-positive rate that is credibly at most {LEVEL}: the lowest is "
        f"{format_percent(null_rows['social_wins'].min())}, from "
        f"{result.run.settings['replicates']:,} replicates. {advice}"
    )


def describe_noise_assumption(result: Sweep) -> str:
    design = result.design
    index_name = INDEX_NAMES[design.index]
    if design.noise == "resample":
        return (
            f"This takes the observed {index_name} for the true network, and fits pairs observed again "
            "(--noise resample), so a pair never seen together has no connection."
        )
    prior = f"the {'estimated ' if design.is_prior_estimated else ''}prior {format_prior(result)}"
    if design.noise == "posterior":
        return (
            f"This fits the {index_name}, and assumes that true edge weights follow {prior} (--noise posterior). "
            "That assumption favours the shrunk index."
        )
    is_published = design.prior == UNIFORM_PRIOR and design.index != "shrunk"
    return (
        f"This takes the observed {index_name} for the true network, and fits random draws with {prior} "
        f"(--noise beta{', as published' if is_published else ''})."
    )


def format_prior(result: Sweep) -> str:
    a, b = result.design.prior
    return f"Beta({a:g}, {b:g})"


def describe_record_assumption(result: Sweep) -> str:
    detection = result.design.detection
    if detection is None:
        return (
            "It also assumes that every acquisition is recorded when it occurs. If you see the behaviour only at "
            f"sightings, choose the cut-off with --detection P, or {_USE_COVARIATE}."
        )
    return (
        f"It also assumes that the behaviour is recorded only at sightings, each with probability {detection:g}. "
        f"If that probability is unknown, use no cut-off and {_USE_COVARIATE}. If every acquisition is recorded, run "
        "without --detection."
    )


def describe_noise_check(result: Sweep) -> str:
    check = result.noise_check
    if check is None or not check.summary["s"].any():
        return ""
    alternative = check.recommendation
    if result.summary_published is not None:
        subject = "The published method (Wild & Hoppitt 2018)"
        if result.design.detection is not None:
            subject += ", which assumes complete records,"
    else:
        subject = f"With --noise {check.noise}, the sweep"
    if alternative.rule is None:
        return f"{subject} recommends no cut-off."
    return (
        f"{subject} recommends {_format_choice(alternative)}, with {format_percent(alternative.power)} power at "
        f"s = {format_number(alternative.s)}."
    )


def describe_choice_under_noise_check(result: Sweep) -> str:
    check = result.noise_check
    recommendation = result.recommendation
    if check is None or recommendation.rule is None:
        return ""
    rates = check.cell.set_index("s")[get_power_column(check.cell)]
    name = f"--noise {check.noise}" if result.summary_published is None else "the published method"
    return (
        f"Under {name} ({check.cell['replicates'].iloc[0]:,} replicates), {_format_choice(recommendation)} has "
        f"{format_percent(rates[recommendation.s])} power and {format_percent(rates[0])} false positives, and is "
        f"{'' if check.survives else 'not '}among the best choices."
    )


def describe_close_choices(recommendation: Recommendation, cutoffs: tuple[int, ...] = ()) -> str:
    if recommendation.rule is None:
        return ""
    error = f"The Monte Carlo error of the recommendation's power is {format_percent(recommendation.power_se)}."
    if not recommendation.close:
        return f"{error} No other safe choice is within Monte Carlo error of it."
    return (
        f"{error} These choices are within Monte Carlo error of it: {_format_choices(recommendation.close, cutoffs)}."
    )


def describe_borderline_choices(result: Sweep) -> str:
    recommendation = result.recommendation
    if recommendation.rule is None or recommendation.calibrated:
        return ""
    summary = get_main_summary(result)
    has_more_power = (summary["s"] == recommendation.s) & (summary["social_wins"] > recommendation.power)
    is_eligible = summary["rule"].isin(result.design.eligible_rules)
    rows = summary[has_more_power & is_eligible & ~match_choices(summary, recommendation.unsafe)]
    if rows.empty:
        return ""
    choices = _format_choices(zip(rows["rule"], rows["cutoff"], strict=True), result.design.cutoffs)
    return (
        f"These choices have more power, but their false positives are too near {LEVEL} to be called safe without "
        f"more replicates: {choices}."
    )


def describe_eligible_rules(result: Sweep) -> str:
    if "keep" in result.design.eligible_rules:
        return ""
    return (
        "With --detection, rule keep is never recommended. A fit under keep simulates its p-value from complete "
        "records, so it would not have the false-positive rate shown here."
    )


def describe_chosen_s(result: Sweep) -> str:
    chosen = result.chosen
    if chosen is None or not chosen.reached or result.recommendation.rule is None:
        return ""
    return (
        f"The sweep chose s = {format_number(chosen.s)}, at which the best safe cut-off "
        f"under drop has about {TARGET} power."
    )


def describe_smallest_s(result: Sweep) -> str:
    detectable = get_main_detectable(result)
    if detectable is None or result.recommendation.rule is None:
        return ""
    row = _get_row(detectable, result.recommendation)
    if np.isinf(row["smallest_s"]):
        return (
            f"No s tried gives the recommended cut-off {TARGET} power (at most {format_percent(row['highest_power'])})."
        )
    s_values = (result.chosen.pilot_summary if result.chosen else result.summary)["s"]
    value = format_number(row["smallest_s"], significant_digits=2)
    is_lowest = row["smallest_s"] == s_values[s_values > 0].min()
    estimate = f"{value} or less (no lower s was tried)" if is_lowest else f"about {value}"
    return f"The smallest s that the recommended cut-off detects with {TARGET} power is {estimate}."


def describe_threshold(result: Sweep) -> str:
    recommendation = result.recommendation
    if not recommendation.calibrated or recommendation.rule is None:
        return ""
    threshold = _get_row(get_main_summary(result), recommendation)["critical_value"]
    if result.design.noise == "posterior":
        scope = "That threshold applies only to OADA on this network, with this many learners and no covariates."
    else:
        scope = "That threshold applies only to the simulated noisy networks. Never use it for a fit to your own data."
    return f"The calibrated test requires a likelihood-ratio statistic above {format_number(threshold)}. {scope}"


def describe_calibration(result: Sweep) -> str:
    recommendation = result.recommendation
    if not recommendation.calibrated or recommendation.rule is None:
        return ""
    summary = get_main_summary(result)
    rows = summary[summary["s"] == recommendation.s]
    peaks = rows.loc[rows.groupby("rule")["calibrated_wins"].idxmax()].itertuples()
    by_rule = " and ".join(
        f"{format_percent(row.calibrated_wins)} under {row.rule} (cut-off {row.cutoff})" for row in peaks
    )
    text = f"With every cut-off calibrated to {LEVEL} false positives, the highest power is {by_rule}."
    if recommendation.false_positives > ALPHA:
        text += f" False positives were counted on other diffusions, so they can exceed {LEVEL} by Monte Carlo error."
    return text


def describe_unsafe_choices(
    recommendation: Recommendation, rules: Collection[str], cutoffs: tuple[int, ...] = ()
) -> list[str]:
    """Return a paragraph for each of `rules` that has too many false positives at some cut-off."""
    paragraphs = []
    for rule, rows in recommendation.unsafe[recommendation.unsafe["rule"].isin(rules)].groupby("rule"):
        worst = rows.loc[rows["false_positives"].idxmax()]
        paragraphs.append(
            f"Do not use rule {rule} at {_format_cutoffs(rows['cutoff'].tolist(), cutoffs)}"
            f"{' without calibration' if recommendation.calibrated else ''}: false positives reach "
            f"{format_percent(worst['false_positives'])} (at cut-off {worst['cutoff']})."
        )
    return paragraphs


def warn_unattainable_power(result: Sweep) -> str:
    chosen = result.chosen
    if chosen is None or chosen.reached or result.recommendation.rule is None:
        return ""
    return (
        f"With {result.design.learners:,} learners, no s gives a safe cut-off under drop {TARGET} power: the most is "
        f"{format_percent(chosen.highest_power)}. Finding no social transmission would be "
        "weak evidence that there is none."
    )


def warn_unsafe_under_noise_check(result: Sweep) -> str:
    check = result.noise_check
    if check is None or result.recommendation.calibrated:
        return ""
    # The user fits the observed index, so false positives on the published method's random draws do not apply.
    if result.design.noise == "posterior" or not match_choices(check.cell, check.recommendation.unsafe).any():
        return ""
    return (
        f"With --noise {check.noise}, the recommended cut-off gives more than {LEVEL} false positives. Prefer one "
        "that is safe under both noise models."
    )


def warn_degenerate_prior(result: Sweep) -> str:
    design = result.design
    if not design.is_prior_estimated or design.noise == "resample":
        return ""
    note = design.sightings.prior_estimate.note
    # A study lists the note among those on its input.
    return f"{note[0].upper()}{note[1:]}." if note and note not in result.run.description else ""


def warn_poor_coverage(recommendation: Recommendation, *, suggests_shrunk_index: bool = False) -> str:
    if not recommendation.poor_coverage:
        return ""
    return join_sentences(
        f"Coverage is only {format_percent(recommendation.coverage)}, so the fit can show "
        "that there is social transmission, "
        "but not how strong it is.",
        "Try --index shrunk." if suggests_shrunk_index else "",
    )


def warn_uninformative_power(recommendation: Recommendation) -> str:
    if recommendation.power_too is None:
        return ""
    is_low = recommendation.power_too == "low"
    return (
        f"At s = {format_number(recommendation.s)} power is too "
        f"{'low at every safe' if is_low else 'near 100% at the best'} "
        f"cut-off to choose one by. Try a {'larger' if is_low else 'smaller'} s, or omit s to have it chosen."
    )


def _get_row(table: pd.DataFrame, recommendation: Recommendation) -> pd.Series:
    return table[(table["rule"] == recommendation.rule) & (table["cutoff"] == recommendation.cutoff)].iloc[0]


def _format_choice(recommendation: Recommendation) -> str:
    return f"rule {recommendation.rule} at cut-off {recommendation.cutoff}"


def _format_cutoffs(cutoffs: list[int], all_cutoffs: tuple[int, ...]) -> str:
    """Abbreviate runs of neighbours in `all_cutoffs` or, if that is empty, of consecutive integers."""
    return (
        f"{'cut-offs' if len(cutoffs) > 1 else 'cut-off'} "
        f"{format_ranges(cutoffs, all_cutoffs or range(max(cutoffs) + 1))}"
    )


def _format_choices(choices: Iterable[tuple[str, int]], all_cutoffs: tuple[int, ...]) -> str:
    cutoffs_by_rule: dict[str, list[int]] = {}
    for rule, cutoff in choices:
        cutoffs_by_rule.setdefault(rule, []).append(cutoff)
    return "; ".join(f"{rule} at {_format_cutoffs(cutoffs, all_cutoffs)}" for rule, cutoffs in cutoffs_by_rule.items())
