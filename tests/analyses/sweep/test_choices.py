"""The recommendation, choosing s, and calibration."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from jaxnbda.analyses.power_curves import interpolate_crossing
from jaxnbda.analyses.sweep.effect_size import choose_s
from jaxnbda.analyses.sweep.recommendation import recommend_cutoff
from jaxnbda.analyses.sweep.result import select_learners
from tests.support import sweep_reference as reference

CELLS = [("drop", 1), ("drop", 2), ("drop", 3), ("keep", 3)]
SAFE = [0.02] * 4


def build_summary(wins, replicates=10_000, **columns):
    """`wins` maps each s to the proportion of social wins in CELLS."""
    rows = [
        (s, *cell, proportion)
        for s, proportions in wins.items()
        for cell, proportion in zip(CELLS, proportions, strict=True)
    ]
    summary = pd.DataFrame(rows, columns=["s", "rule", "cutoff", "social_wins"])
    return summary.assign(**{"replicates": replicates, "coverage": 0.95} | columns)


def test_recommend_selects_most_powerful_safe_choice():
    best = recommend_cutoff(build_summary({0: [0.02, 0.02, 0.02, 0.3], 8: [0.7, 0.815, 0.82, 0.93]}))
    assert (best.rule, best.cutoff, best.power, best.false_positives) == ("drop", 3, 0.82, 0.02)
    assert best.close == (("drop", 2),)
    assert best.unsafe.to_numpy().tolist() == [["keep", 3, 0.3]]
    assert best.misleading_rules == {"keep"}
    assert not best.poor_coverage
    assert best.power_too is None


def test_rate_near_five_percent_is_neither_safe_nor_unsafe():
    best = recommend_cutoff(build_summary({0: [0.02, 0.02, 0.049, 0.051], 8: [0.7, 0.75, 0.8, 0.9]}))
    assert best.cutoff == 2
    assert best.unsafe.empty


@pytest.mark.parametrize("summary", [build_summary({0: SAFE}), build_summary({0: SAFE, 8: [0.8] * 4}, replicates=50)])
def test_recommend_needs_positive_s_and_enough_replicates(summary):
    assert recommend_cutoff(summary).rule is None


def test_recommend_compares_at_s_nearest_target_power():
    best = recommend_cutoff(
        build_summary({0: SAFE, 1: [0.3, 0.2, 0.1, 0.1], 8: [0.7, 0.8, 0.7, 0.7], 99: [0.9, 0.9, 1, 0.9]})
    )
    assert (best.s, best.cutoff) == (8, 2)
    assert best.best_by_s["cutoff"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(("power", "expected"), [(0.05, "low"), (1, "high")])
def test_recommend_flags_uninformative_power_and_poor_coverage(power, expected):
    best = recommend_cutoff(build_summary({0: SAFE, 8: [power] * 4}, coverage=0.4))
    assert (best.power_too, best.poor_coverage, best.cutoff, len(best.close)) == (expected, True, 1, 3)


def test_calibration_makes_unsafe_choice_eligible():
    wins = {0: [0.02, 0.02, 0.02, 0.3], 8: [0.7, 0.8, 0.8, 0.95]}
    best = recommend_cutoff(build_summary(wins, calibrated_wins=[0.05] * 4 + [0.8, 0.85, 0.85, 0.9]))
    assert (best.rule, best.calibrated, best.power, best.false_positives) == ("keep", True, 0.9, 0.05)


@pytest.mark.parametrize(("target", "s"), [(0.1, 1), (0.4, 2), (0.6, 4), (0.95, np.inf)])
def test_crossing_interpolates_in_log_s(target, s):
    assert interpolate_crossing(pd.Series([0.2, 0.6, 0.9], [1, 4, 16]), target) == pytest.approx(s)


def test_chosen_s_gives_eighty_percent_power():
    result = reference.run_sweep(s=None, replicates=3_000, noise="resample")
    assert result.chosen.reached
    assert set(result.summary["s"]) == {0, result.chosen.s}
    assert result.summary.query("rule == 'drop'")["social_wins"].max() == pytest.approx(0.8, abs=0.03)
    smallest = result.detectable.query("rule == 'drop'")["smallest_s"]
    assert smallest.min() == pytest.approx(result.chosen.s, rel=0.2)
    assert smallest.iloc[-1] == np.inf


def test_unattainable_power_is_reported():
    result = reference.run_sweep(s=None, replicates=2_000, noise="beta", prior=(50, 50))
    assert not result.chosen.reached
    assert result.chosen.highest_power < 0.8
    power = result.summary.query("rule == 'drop'")["social_wins"].max()
    assert power == pytest.approx(result.chosen.highest_power, abs=0.05)


def test_calibration_gives_five_percent_false_positives():
    null = reference.run_sweep(replicates=10_000, noise="beta", calibrate=True).summary.query("s == 0")
    assert null["social_wins"].max() > 0.1
    assert null["calibrated_wins"].max() < 0.057
    assert null.query("critical_value > 0")["calibrated_wins"].min() > 0.042


def test_noise_check_equals_sweep_under_other_model():
    result = reference.run_sweep(noise="beta")
    other = reference.run_sweep(noise="resample")
    check = result.noise_check
    first = result.recommendation
    second = other.recommendation
    pd.testing.assert_frame_equal(check.summary, other.summary)
    assert check.survives == ((first.rule, first.cutoff) in [(second.rule, second.cutoff), *second.close])
    assert other.noise_check.noise == "beta"


def test_recommend_selects_only_among_given_rules():
    summary = build_summary({0: [0.2, 0.02, 0.02, 0.02], 8: [0.9, 0.6, 0.5, 0.8]})
    assert recommend_cutoff(summary).rule == "keep"
    best = recommend_cutoff(summary, ["drop"])
    assert (best.rule, best.cutoff, best.close, best.misleading_rules) == ("drop", 2, (), {"drop"})


def test_posterior_calibration_gives_five_percent_false_positives():
    null = reference.run_sweep(s=0, replicates=10_000, calibrate=True).summary
    assert null["calibrated_wins"].max() < 0.057
    assert null.query("critical_value > 0")["calibrated_wins"].min() > 0.042


def test_detection_loses_events_and_recommends_safe_drop():
    result = reference.run_sweep(s=None, detection=0.5, replicates=4_000, index="sri")
    null = result.summary.query("s == 0 and rule == 'drop'")
    assert (null["events"] < reference.SETTINGS["learners"] - 1).all()
    assert result.design.eligible_rules == ("drop",)
    assert set(result.recommendation.best_by_s["rule"]) == {"drop"}
    assert result.recommendation.false_positives < 0.05


@pytest.mark.parametrize("overrides", [{}, {"detection": 0.5, "prior": (0.2, 3), "calibrate": True}])
def test_summary_published_equals_beta_noise_run(overrides):
    result = reference.run_sweep(**overrides)
    published = reference.run_sweep(noise="beta")
    pd.testing.assert_frame_equal(result.summary_published, published.summary, check_exact=True)
    assert published.summary_published is None
    assert result.noise_check.recommendation.power == published.recommendation.power


def test_several_learner_counts_equal_separate_runs():
    result = reference.run_sweep(learners=[12, 5], s=[2, 8])
    assert result.recommendation is result.recommendations[12]
    for learner_count in (12, 5):
        separate = reference.run_sweep(learners=learner_count, s=[2, 8])
        assert result.recommendations[learner_count].power == separate.recommendation.power
        assert list(separate.tables()) == ["summary", "summary_published", "detectable"]
        for name, expected in separate.tables().items():
            actual = select_learners(result.tables()[name], learner_count).reset_index(drop=True)
            pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize(("false_positives", "expected"), [(0.02, 4), (0.3, 16)])
def test_choose_s_ignores_unsafe_cutoffs(false_positives, expected):
    """Cut-off 1 has 80% power at s = 4, and the others at s = 16."""

    def compute_summary(s_values, replicate_count, **_):
        wins = {s: [s / (s + 1), *[s / (s + 4)] * 3] if s else [false_positives, *SAFE[1:]] for s in s_values}
        return build_summary(wins, replicate_count)

    design = reference.build_design(reference.get_sightings(), cutoffs=[1, 2, 3])
    runner = SimpleNamespace(design=design, compute_summary=compute_summary, compute_mean_strength=lambda: 1)
    assert choose_s(runner, 10_000, None).s == expected
