"""The report of a comparison."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxnbda as nb
from jaxnbda.report.plotting.intervals import Interval, draw_intervals
from tests.support.report_text import get_report_text


@pytest.fixture(scope="module")
def comparison(study):
    return nb.compare(study, progress=False)


def test_report_gives_both_ratios_of_the_best_hypothesis(comparison):
    best = comparison.support.iloc[0]
    text = get_report_text(comparison)
    assert f"'association' has the most support: {best['support']:.1%}, {best['ratio']:.3g} times" in text
    assert f"has 7 and asocial learning 4. Model for model, the ratio is {best['ratio_per_model']:.3g}." in text
    assert "32 models were fitted to 25 events (0 failed, 0 degenerate)" in text


def test_report_recommends_the_median_if_the_mean_is_infinite(comparison):
    (name,) = comparison.averaged["parameter"][np.isinf(comparison.averaged["estimate"])]
    assert f"The mean of {name} is infinite" in get_report_text(comparison)
    assert "The median is the value to read" in get_report_text(comparison)


def test_report_counts_failed_degenerate_and_infinite_aicc_models(comparison):
    models = comparison.models.copy()
    models.loc[:1, "status"] = "degenerate"
    models.loc[31, "status"] = "failed"
    models.loc[28:30, "aicc"] = np.inf
    text = get_report_text(replace(comparison, models=models))
    assert "Warning: 1 model could not be fitted" in text
    assert f"Warning: 2 models are degenerate, with {models['weight'][:2].sum():.1%} of the weight" in text
    assert "Warning: 3 models have an infinite AICc" in text


def test_paper_tables_equal_the_rounded_results(comparison, tmp_path):
    comparison.save(tmp_path)
    paper_models = pd.read_csv(tmp_path / "paper_models.csv", dtype=str)
    best = comparison.models.head(10)
    assert paper_models["AICc"].tolist() == [f"{aicc:.2f}" for aicc in best["aicc"]]
    assert paper_models["Weight"].tolist() == [f"{weight:.1%}" for weight in best["weight"]]
    averaged = pd.read_csv(tmp_path / "paper_averaged.csv", thousands=",")
    np.testing.assert_allclose(averaged["Upper"], comparison.averaged["upper"], rtol=5e-3)
    conditional = pd.read_csv(tmp_path / "paper_averaged_limits.csv", thousands=",")
    np.testing.assert_allclose(conditional["Lower if included"], comparison.averaged["lower_if_included"], rtol=5e-3)
    assert "Kulahci IG" in (tmp_path / "report.html").read_text()


def test_support_figure_draws_the_support(comparison):
    (axes,) = comparison.plot().axes
    assert [bar.get_width() for bar in axes.patches] == comparison.support["support"].tolist()
    assert [name.get_text() for name in axes.get_yticklabels()] == comparison.support["name"].tolist()


def test_saved_report_explains_that_no_aicc_is_finite(make_chain_study, tmp_path):
    result = nb.compare(make_chain_study([1]), progress=False, out=tmp_path)
    assert "The 2 models cannot be compared: with 1 event no AICc is finite" in get_report_text(result)
    assert "most support" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("values", [(0, 2, np.inf), (-np.inf, -1e12, 3), (0, np.inf, np.inf), (0.5, 2, 1e250)])
def test_draw_intervals_keeps_markers_within_the_axes(values):
    axes = Figure().add_subplot()
    draw_intervals(axes, [Interval(0, *values, "red", "o", "estimate")])
    x_min, x_max = axes.get_xlim()
    markers = axes.lines[-3:]
    assert all(x_min <= marker.get_xdata()[0] <= x_max for marker in markers)
    assert sum(marker.get_marker() in "<>" for marker in markers) == np.isinf(values).sum()
