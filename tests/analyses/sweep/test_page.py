"""The sweep's report. Each situation is made by editing the table of one real sweep."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.analyses.sweep.effect_size import ChosenS, tabulate_detectable_s
from jaxnbda.analyses.sweep.recommendation import recommend_cutoff
from jaxnbda.analyses.sweep.result import NoiseCheck, select_learners
from jaxnbda.report import build_page
from jaxnbda.report.formatting import format_number, format_percent, format_ranges

# For drop and then keep, at cut-offs 1, 2, 4 and 8.
NULL = [0.01, 0.01, 0.02, 0.02, 0.01, 0.1, 0.36, 0.2]
POWER = [0.6, 0.815, 0.82, 0.5, 0.6, 0.9, 0.93, 0.9]
CALIBRATED_WINS = [*[0.05] * 8, *[0.3] * 8, 0.7, 0.8, 0.88, 0.6, 0.7, 0.75, 0.7, 0.5]
BETA_DESIGN = {"noise": "beta", "index": "sri", "prior": (1, 1), "is_prior_estimated": False}
SETTINGS = {"learners": 20, "s": [2, 8], "cutoffs": [1, 2, 4, 8], "replicates": 200, "progress": False}


@pytest.fixture(scope="module")
def computed_sweep():
    return nb.sweep(nb.example_sightings(), **SETTINGS)


def edit_summary(computed_sweep, null=NULL, power=POWER, **columns):
    wins = np.concatenate([null, np.multiply(power, 0.5), power])
    return computed_sweep.summary.assign(**{"social_wins": wins, "replicates": 10_000, "coverage": 0.95} | columns)


def build_result(computed_sweep, summary=None, *, design=None, noise_check=None, **fields):
    """Return `computed_sweep` with another summary. `design` holds the fields of its design to replace."""
    summary = edit_summary(computed_sweep) if summary is None else summary
    design = replace(computed_sweep.design, **design or {})
    summaries = {count: select_learners(summary, count) for count in summary["learners"].unique().tolist()}
    recommendations = {count: recommend_cutoff(rows, design.eligible_rules) for count, rows in summaries.items()}
    has_power_curve = summary["s"].nunique() > 2
    result = replace(
        computed_sweep,
        summary=summary,
        design=design,
        recommendation=recommendations[design.learners],
        recommendations=recommendations,
        detectable=pd.concat(map(tabulate_detectable_s, summaries.values())) if has_power_curve else None,
        **{"summary_published": None} | fields,
    )
    if result.summary_published is None:
        vars(result)["noise_check"] = noise_check
    return result


def get_text(result):
    return " ".join(repr(result).split())


def get_details(result):
    return " ".join(build_page(result).details)


def test_printed_result_gives_choice_performance_assumptions_and_published_method(computed_sweep):
    published = edit_summary(computed_sweep, power=[0.6, 0.85, *POWER[2:]])
    result = build_result(
        computed_sweep, edit_summary(computed_sweep, individuals=41.0, events=14.8), summary_published=published
    )
    for text in (get_text(result), get_text(result.recommendation)):
        assert "Recommended: rule drop at cut-off 4. Include the animals seen at least 4 times." in text
        assert "power is 82.0%, false positives are 2.0%, and coverage of the 95% confidence interval is 95.0%" in text
        assert "false positives reach 36.0% (at cut-off 4)" in text
        assert text.count("Warning") == 1
    text = get_text(result)
    assert "Do not use rule keep at cut-offs 2 to 8:" in text
    assert "41 of 60 animals and 14.8 of 20 learning events" in text
    assert "the estimated prior Beta({:g}, {:g})".format(*computed_sweep.design.prior) in text
    assert "favours the shrunk index" in text
    assert "choose the cut-off with --detection P, or fit with --multiplicative log_sightings" in text
    assert "(Wild & Hoppitt 2018) recommends rule drop at cut-off 2, with 85.0% power at s = 8." in text
    assert max(map(len, repr(result).splitlines())) <= 100

    details = get_details(result)
    assert "within Monte Carlo error of it: drop at cut-off 2." in details
    assert "detects with 80% power is about 7.5" in details
    assert "has 82.0% power and 2.0% false positives, and is not among the best" in details
    assert "Monte Carlo" not in text
    assert "is about 7.5" in result._repr_html_()
    assert result.plot("cutoffs_published").axes[0].lines[2].get_xydata().tolist() == [[2, 0.85]]


def test_unsafe_choice_with_less_power_is_no_warning(computed_sweep):
    result = build_result(computed_sweep, edit_summary(computed_sweep, power=[*POWER[:5], 0.5, 0.5, 0.5]))
    assert "Warning" not in get_text(result)
    assert "Do not use rule keep" in get_details(result)


@pytest.mark.parametrize(
    ("edits", "get_output", "expected"),
    [
        ({"coverage": 0.4}, get_text, "Coverage is only 40.0%"),
        ({"power": [0.1] * 8}, get_text, "Try a larger s"),
        ({"power": [0.1] * 8}, get_details, "No s tried gives the recommended cut-off 80% power (at most 10.0%)"),
        ({"social_wins": np.repeat([0.01, 1, 1], 8)}, get_text, "Try a smaller s"),
        ({"social_wins": np.repeat([0.01, 1, 1], 8)}, get_details, "is 2 or less"),
        ({"replicates": 10}, get_text, "No cut-off can be recommended. None has a false-positive rate"),
        ({"replicates": 10}, get_text, "Run more replicates."),
        ({"null": [0.2] * 8}, get_text, "a larger --delta-aicc, or --calibrate"),
        ({"null": [0.01, 0.01, 0.05, *NULL[3:]]}, get_details, "without more replicates: drop at cut-off 4."),
    ],
)
def test_report_states_doubts(computed_sweep, edits, get_output, expected):
    assert expected in get_output(build_result(computed_sweep, edit_summary(computed_sweep, **edits)))


def test_detection_report_recommends_only_drop_and_names_both_remedies(computed_sweep):
    summary = edit_summary(computed_sweep, null=[0.2, 0.1, 0.02, *[0.01] * 5], power=[0.95, 0.9, *POWER[2:]])
    result = build_result(computed_sweep, summary, design={"detection": 0.5})
    text = get_text(result)
    assert "Recommended: rule drop at cut-off 4." in text
    assert "Warning: Do not use rule drop at cut-offs 1 and 2: false positives reach 20.0%" in text
    assert "each with probability 0.5." in text
    assert "use no cut-off and fit with --multiplicative log_sightings" in text
    assert "keep is never recommended" in get_details(result)
    assert "too near" not in get_details(result)

    text = get_text(
        build_result(
            computed_sweep, edit_summary(computed_sweep, null=[0.2] * 4 + [0.01] * 4), design={"detection": 0.5}
        )
    )
    assert "the lowest is 20.0%, from 200 replicates. Try higher cut-offs." in text
    assert "log_sightings" in text


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        ({}, "spread on the drawn network, and was fitted to the mean of that posterior"),
        ({}, "estimated from all pairs' counts"),
        ({"index": "hwi"}, "half-weight scale. The diffusion spread on the drawn network"),
        (BETA_DESIGN, "Beta(1, 1). For each diffusion"),
        (
            BETA_DESIGN,
            "spread on the observed simple ratio index (Cairns & Schwager 1987), and was fitted to the drawn",
        ),
        ({"noise": "resample", "index": "sri"}, "we observed every pair again"),
        ({"detection": 0.25}, "revealed the behaviour with probability 0.25"),
    ],
)
def test_methods_paragraph_describes_design(computed_sweep, design, expected):
    assert expected in build_page(build_result(computed_sweep, design=design)).methods


@pytest.mark.parametrize("is_prior_estimated", [True, False])
def test_degenerate_prior_estimate_is_a_warning(computed_sweep, is_prior_estimated):
    sightings = nb.Sightings(pd.DataFrame(np.kron(np.eye(2, dtype=int), np.ones((3, 2), int)), columns=list("abcd")))
    text = get_text(
        build_result(computed_sweep, design={"sightings": sightings, "is_prior_estimated": is_prior_estimated})
    )
    assert ("Warning: Every pair was together always or never" in text) == is_prior_estimated


def test_report_without_positive_s_shows_only_false_positives(computed_sweep):
    null_summary = computed_sweep.summary[computed_sweep.summary["s"] == 0]
    result = build_result(computed_sweep, null_summary, summary_published=null_summary)
    assert "Only s = 0 was run" in get_text(result)
    for name in ("cutoffs", "cutoffs_published"):
        titles = [axes.get_title("left") for axes in result.plot(name).axes]
        assert titles == ["a  False positives at s = 0", "b  Coverage at s = 0"]


@pytest.mark.parametrize(
    ("reached", "get_output", "expected"),
    [(True, get_details, "The sweep chose s = 8"), (False, get_text, "the most is 61.0%")],
)
def test_report_explains_chosen_s(computed_sweep, reached, get_output, expected):
    assert expected in get_output(
        build_result(computed_sweep, chosen=ChosenS(8, reached, 0.61, edit_summary(computed_sweep)))
    )


def test_calibration_report_compares_rules_and_limits_threshold(computed_sweep):
    summary = edit_summary(computed_sweep, calibrated_wins=CALIBRATED_WINS, critical_value=2.9)
    result = build_result(computed_sweep, summary)
    assert "88.0% under drop (cut-off 4) and 75.0% under keep (cut-off 2)" in get_details(result)
    assert "statistic above 2.9. That threshold applies only to OADA on this network" in get_text(result)
    assert "Never use it for a fit" in get_text(build_result(computed_sweep, summary, design=BETA_DESIGN))
    assert "We then calibrated" in result._repr_html_()
    assert "can exceed 5%" not in get_details(result)
    summary = summary.assign(calibrated_wins=[*[0.056] * 8, *CALIBRATED_WINS[8:]])
    assert "can exceed 5%" in get_details(build_result(computed_sweep, summary))


def test_noise_check_is_a_warning_only_if_it_finds_choice_unsafe(computed_sweep):
    summary = edit_summary(computed_sweep, power=[0.95, *POWER[1:]]).query("s != 2")
    cell = summary.query("rule == 'drop' and cutoff == 4")
    check = NoiseCheck("resample", summary, recommend_cutoff(summary), False, cell)
    result = build_result(computed_sweep, design=BETA_DESIGN, noise_check=check)
    assert "With --noise resample, the sweep recommends rule drop at cut-off 1, with 95.0% power" in get_text(result)
    assert "(--noise beta, as published)" in get_text(result)
    assert get_text(result).count("Warning") == 1
    assert "82.0% power and 2.0% false positives, and is not among" in get_details(result)
    result = build_result(computed_sweep, design=BETA_DESIGN, noise_check=replace(check, survives=True))
    assert "and is among the best" in get_details(result)
    check = replace(check, recommendation=replace(check.recommendation, unsafe=cell))
    assert "Warning: With --noise resample" in get_text(
        build_result(computed_sweep, design=BETA_DESIGN, noise_check=check)
    )


def test_several_learner_counts_add_table_and_figure_and_change_no_other(computed_sweep):
    fewer = edit_summary(computed_sweep, power=[0.4, *[0.2] * 7], learners=10)
    summary = pd.concat([edit_summary(computed_sweep), fewer], ignore_index=True)
    result = build_result(computed_sweep, summary, summary_published=summary)
    single = build_result(computed_sweep, summary_published=edit_summary(computed_sweep))
    learners_table, *tables = build_page(result).tables
    assert learners_table.format_rows(10) == [
        ["10", "drop at 1", "8", "40.0%", "1.0%", "95.0%", "drop at 1"],
        ["20", "drop at 4", "8", "82.0%", "2.0%", "95.0%", "drop at 4"],
    ]
    for table, expected in zip(tables, build_page(single).tables, strict=True):
        pd.testing.assert_frame_equal(table.frame, expected.frame)
    assert get_details(result) == get_details(single)
    for name in ("cutoffs", "power_map", "detectable", "cutoffs_published"):
        for line, expected in zip(result.plot(name).axes[0].lines, single.plot(name).axes[0].lines, strict=True):
            np.testing.assert_array_equal(line.get_xydata(), expected.get_xydata())
    lines = {line.get_label(): line.get_xydata().tolist() for line in result.plot("learners").axes[0].lines}
    assert (lines["s = 8"], lines["s = 2"]) == ([[10, 0.4], [20, 0.82]], [[10, 0.2], [20, 0.41]])
    assert "each of 10 and 20 learners" in build_page(result).methods


def test_main_figure_draws_summary_and_marks_recommendation(computed_sweep):
    power, _, null, _ = build_result(computed_sweep).plot().axes
    for axes, expected in ((power, POWER), (null, NULL)):
        lines = {line.get_label().split(":")[0]: line for line in axes.lines}
        assert [*lines["drop"].get_ydata(), *lines["keep"].get_ydata()] == expected
        assert lines["recommended"].get_xydata().tolist() == [[4, expected[2]]]
        assert len(axes.collections) == 2


def test_figures_mask_inflated_power(computed_sweep):
    result = build_result(computed_sweep)
    drop, keep, _ = result.plot("power_map").axes
    assert (len(drop.patches), len(keep.patches)) == (0, 1)
    drop, keep = (np.isfinite(line.get_ydata()).tolist() for line in result.plot("detectable").axes[0].lines)
    assert (drop, keep) == ([False, True, True, False], [False] * 4)


def test_no_line_crosses_unsafe_cutoffs(computed_sweep):
    result = build_result(computed_sweep, edit_summary(computed_sweep, null=[*NULL[:7], 0.01], power=[0.9] * 8))
    _, keep = result.plot("detectable").axes[0].lines
    assert np.isfinite(keep.get_ydata()).tolist() == [True, False, False, True]


def test_figures_accept_one_cutoff(computed_sweep):
    result = build_result(computed_sweep, edit_summary(computed_sweep).query("cutoff == 4"), design={"cutoffs": (4,)})
    assert result._repr_html_().count("<img") == 3


def test_number_formats():
    assert [format_percent(value) for value in (0, 1e-4, 0.5, 0.9999, 1)] == [
        "0.0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100.0%",
    ]
    assert [format_number(x) for x in (0.01234, 999.7, 12345.6, np.inf, np.nan)] == [
        "0.0123",
        "1,000",
        "12,346",
        "inf",
        "",
    ]
    assert format_ranges([1, 2, 5, 8, 20, 40], [1, 2, 3, 5, 8, 20, 30, 40]) == "1, 2, 5 to 20 and 40"
