"""The report of a fit. Outcomes that are rare in real fits are written into the tables of an ordinary one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.report import build_page
from tests.support.report_text import get_report_text


@pytest.fixture(scope="module")
def example_fit(study):
    return nb.fit(study)


def edit_result(result, row=0, fit=None, model=None, **cells):
    """Return `result` with `cells` in `row` of its parameters, and other values in its `fit` and `model`."""
    parameters = result.parameters.copy()
    parameters.loc[row, list(cells)] = list(cells.values())
    model = replace(result.model, **model or {})
    return replace(result, parameters=parameters, fit=result.fit.assign(**fit or {}), model=model)


def test_report_of_an_interior_fit_has_estimates_and_no_warning(example_fit):
    s = example_fit.parameters.iloc[0]
    share = example_fit.social_share.iloc[0]
    text = get_report_text(example_fit)
    assert f"There is evidence of social transmission along 'association' (p = {example_fit.p_value:.2g}," in text
    assert f"s is {s['estimate']:.3g} (95% confidence interval {s['lower']:.3g} to {s['upper']:.3g})" in text
    assert f"{share['share']:.1%} ({share['lower']:.1%} to {share['upper']:.1%})" in text
    assert "Warning" not in text


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"estimate": 0, "status": "boundary"}, "Report 0 with its upper confidence limit"),
        ({"estimate": np.nan, "status": "not identified"}, "s:association is not identified"),
        ({"upper": np.inf}, "There is no upper confidence limit for s:association"),
        ({"upper": np.nan, "upper_status": "failed"}, "The search for a confidence limit of s:association failed"),
        (
            {"row": 1, "estimate": -np.inf, "status": "unbounded"},
            "animals with another value than sex[M] always come first",
        ),
        ({"row": 1, "estimate": 25, "status": "degenerate"}, "multiplicative:sex[M] is so large (25)"),
        ({"fit": {"aicc": np.inf, "events": 3}}, "there are 3 events for 2 parameters"),
        ({"fit": {"p_value": 0.0504}}, "no clear evidence of social transmission along 'association' (p = 0.0504"),
        ({"lower": 0, "model": {"social": ("age",)}}, "the social effect of age grows to make up for it"),
        ({"lower": 0, "model": {"networks": ("association", "grooming")}}, "another stands in for it"),
    ],
)
def test_report_explains_each_irregular_outcome(example_fit, changes, expected_text):
    assert expected_text in get_report_text(edit_result(example_fit, **changes))


def test_report_omits_the_zero_limit_warning_if_the_test_is_not_significant(example_fit):
    assert "Warning" not in get_report_text(
        edit_result(example_fit, lower=0, fit={"p_value": 0.2}, model={"social": ("age",)})
    )


def test_report_of_a_failed_fit_omits_estimates(example_fit):
    failed = edit_result(example_fit, estimate=np.nan, fit={"status": "failed", "p_value": np.nan})
    assert "The fit failed" in get_report_text(failed)
    assert "Estimates" not in get_report_text(failed)
    with pytest.raises(nb.InputError, match="no figure 'profiles'"):
        failed.plot("profiles")


def test_report_concludes_from_the_simulated_p_value(example_fit):
    text = get_report_text(edit_result(example_fit, fit={"simulated_p_value": 0.31, "simulations": 2000}))
    assert "no clear evidence of social transmission along 'association' (p = 0.31, from 2,000 simulated" in text
    assert "The simulated p-value is the one to read" in text
    assert "Monte Carlo" not in text
    assert "(SE 0.022), so another seed" in get_report_text(
        edit_result(example_fit, fit={"simulated_p_value": 0.06, "simulations": 119})
    )


def test_report_under_keep_explains_the_rule(example_fit, study):
    keep_study = study.replace([diffusion.replace(cutoff=1000, rule="keep") for diffusion in study.diffusions])
    result = edit_result(replace(example_fit, study=keep_study), fit={"simulated_p_value": 0.31, "simulations": 2000})
    assert "thresholds of a calibrated sweep do not apply" in get_report_text(result)


@pytest.mark.parametrize(
    ("settings", "expected_index", "other_name"),
    [
        ({"prior": [0.5, 3]}, "prior Beta(0.5, 3).", "simple ratio index"),
        ({}, "estimated from all pairs.", "simple ratio index"),
        (
            {"index": "hwi"},
            "the half-weight index of association (Cairns & Schwager 1987).",
            "shrunk association index",
        ),
    ],
)
def test_report_names_the_index_and_refits_under_the_other(settings, expected_index, other_name):
    rng = np.random.default_rng(0)
    is_member = np.arange(12) // 4 == rng.integers(3, size=(60, 1))
    table = pd.DataFrame(rng.random(is_member.shape) < 0.05 + 0.4 * is_member, columns=[*"abcdefghijkl"]).astype(int)
    learners = [*"abiecjdfk"]
    study = nb.Study(nb.Diffusion(learners, {"social": {"sightings": table, **settings}}))
    together = table.T @ table
    total = np.add.outer(np.diag(together), np.diag(together)) - together
    prior = (0, 0)
    if other_name == "shrunk association index":
        prior = study.diffusions[0].sightings["social"][0].prior_estimate.shapes
    expected = nb.fit(nb.Diffusion(learners, (together + prior[0]) / (total + sum(prior))), replicates=0)
    s = expected.estimates["s:social"]
    assert 0 < s < np.inf

    result = nb.fit(study, replicates=0)
    share = expected.social_share["share"].item()
    assert f"{expected_index} With the {other_name} instead, s = {s:.3g} and %ST = {share:.1%}" in get_report_text(
        result
    )
    assert expected_index in build_page(result).methods
    assert expected_index in build_page(nb.compare(study, limits=False, progress=False)).methods


def test_report_names_no_index_for_a_given_network(study):
    assert "index" not in get_report_text(nb.fit(study, networks=["grooming"], replicates=0))


def test_report_warns_of_a_default_end_time_except_in_oada(example_fit, study):
    (diffusion,) = study.diffusions
    open_ended = replace(example_fit, study=study.replace(diffusion.replace(end_time=None)))
    last_event_time = diffusion.acquisition_time[diffusion.is_event].max()
    assert f"to stop with the last event, at {last_event_time:g}." in get_report_text(
        edit_result(open_ended, model={"method": "tada"})
    )
    assert "Warning" not in get_report_text(open_ended)


def test_report_warns_of_uncentred_covariates_that_affect_s(example_fit, make_chain_study):
    uncentred = replace(example_fit, study=make_chain_study([1, 2, 3]))
    assert "mass runs from 900 to 1010" in get_report_text(
        edit_result(uncentred, model={"asocial": ("mass",), "multiplicative": ()})
    )
    assert "Warning" not in get_report_text(edit_result(uncentred, model={"multiplicative": ("mass",)}))
    assert "Warning" not in get_report_text(edit_result(example_fit, model={"asocial": ("age",)}))


def test_profile_figure_draws_the_profile(example_fit):
    profile = example_fit.profile("s:association")
    curve, threshold, estimate = profile.plot().axes[0].lines
    np.testing.assert_allclose(curve.get_ydata(), profile.table["loglik"] - example_fit.loglik)
    assert threshold.get_ydata()[0] == pytest.approx(-1.9207, abs=1e-4)
    assert estimate.get_xdata() == [profile.estimate]


def test_exposure_figure_draws_the_exposures(example_fit):
    events = example_fit.event_shares.sort_values("at")
    learners, naive = example_fit.plot("exposure").axes[0].lines
    np.testing.assert_array_equal(learners.get_ydata(), events["exposure:association"])
    np.testing.assert_array_equal(naive.get_ydata(), events["naive_exposure:association"])


def test_saved_report_shows_infinite_s_and_escapes_names(make_chain_study, tmp_path):
    result = nb.fit(make_chain_study([1, 2, 3, 4, 5], copies=5), out=tmp_path)
    assert "is infinite: the model fits best" in get_report_text(result)
    html = (tmp_path / "report.html").read_text()
    assert "&lt;i&gt;" in html
    assert "<i>" not in html
    assert "the 4 of 5 diffusions with most events" in html
    assert "25 learning events among 12 animals (distinct ids) in 5 diffusions of 12 animals each" in html
    paper_row = pd.read_csv(tmp_path / "paper_estimates.csv", dtype=str).iloc[0]
    assert (paper_row["Estimate"], paper_row["Lower"]) == ("inf", f"{result.parameters['lower'][0]:.3g}")


def test_model_without_parameters_saves_only_the_diffusion_figure(study, tmp_path):
    result = nb.fit(study, networks=[], multiplicative=[], out=tmp_path)
    assert f"no social transmission to test (log-likelihood {result.loglik:.2f}" in get_report_text(result)
    assert [path.name for path in tmp_path.glob("*.png")] == ["diffusion.png"]
