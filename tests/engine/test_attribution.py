"""Confidence limits of the social share (%ST), and the share within a network's own diffusions."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import jaxnbda as nb
from tests.support.reference_likelihood import ReferenceLikelihood, compute_loglik_threshold, is_positive
from tests.support.studies import build_study, make_two_network_study

TWO_NETWORKS = {"networks": ["a", "b"], "multiplicative": ["age"]}


def find_reference_limits(reference, fit):
    """Find the first network's limits with the reference likelihood and finite differences."""
    is_log_scale = np.array([is_positive(name) for name in reference.names])
    start = np.array([fit.estimates[name] for name in reference.names])
    start[is_log_scale] = np.log(start[is_log_scale])

    def compute_values(point):
        return reference.fixed | dict(zip(reference.names, np.where(is_log_scale, np.exp(point), point), strict=True))

    constraint = {
        "type": "ineq",
        "fun": lambda point: reference(compute_values(point)) - fit.loglik + compute_loglik_threshold(),
    }
    return [
        sign
        * optimize.minimize(
            lambda point, sign=sign: sign * reference.compute_shares(compute_values(point))[0][0],
            start - 0.5 * sign * np.eye(len(start))[0],
            method="SLSQP",
            constraints=constraint,
            bounds=[(value - 12, value + 3) for value in start],
            tol=1e-5,
        ).fun
        for sign in (1, -1)
    ]


@pytest.mark.parametrize(
    "model",
    [
        TWO_NETWORKS,
        TWO_NETWORKS | {"method": "tada", "baseline": "weibull", "fixed": {"baseline:scale": 100}},
    ],
)
def test_share_limits_are_the_extremes_of_the_confidence_region(model):
    fit = nb.fit(build_study([make_two_network_study()], model), replicates=0)
    row = fit.social_share.iloc[0]
    expected = find_reference_limits(ReferenceLikelihood([make_two_network_study()], model), fit)
    np.testing.assert_allclose([row["lower"], row["upper"]], expected, atol=1e-3)
    assert row["lower"] < row["share_at_lower_s"] < row["share_at_upper_s"] < row["upper"]


def test_share_limits_do_not_depend_on_the_reference_level():
    study = build_study([make_two_network_study()], {"networks": ["a", "b"], "asocial": ["sex"]})
    first, second = (nb.fit(study, reference={"sex": level}, replicates=0).social_share for level in "FM")
    np.testing.assert_allclose(first[["lower", "upper"]], second[["lower", "upper"]], atol=2e-4)
    assert abs(first["share_at_lower_s"] - second["share_at_lower_s"]).max() > 0.005


def test_share_limits_match_closed_form_at_infinite_and_zero_s():
    chain = np.eye(8, k=1) + np.eye(8, k=-1)
    infinite = nb.fit(nb.Diffusion([0, 1, 2, 3, 4], chain), replicates=0)
    zero = nb.fit(nb.Diffusion([0, 2, 4, 7, 1], chain), replicates=0)
    s = infinite.parameters["lower"].item()
    assert infinite.social_share[["lower", "upper"]].iloc[0].tolist() == [pytest.approx(s / (1 + s), abs=1e-4), 1]
    # Only the last of the four eligible learners was exposed, to two informed individuals.
    s = zero.parameters["upper"].item()
    assert zero.social_share[["lower", "upper"]].iloc[0].tolist() == [0, pytest.approx(s / (2 + 4 * s), abs=1e-4)]


@pytest.mark.parametrize("name", ["share_additive_female", "share_additive_male", "share_two_networks"])
def test_share_limits_match_the_reference_cases(shared_directory, name):
    case = shared_directory / "feature_cases" / name
    expected = pd.read_csv(case / "expected/social_share.csv")
    actual = nb.fit(case / "study.toml", replicates=0).social_share
    pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-4)


def test_share_own_diffusions_counts_only_diffusions_with_the_network():
    chain = np.eye(8, k=1) + np.eye(8, k=-1)
    diffusions = [
        nb.Diffusion([0, 1, 2, 6], {"wild": chain}, name="first"),
        nb.Diffusion([0, 1, 5, 6, 3, 4], {"captive": chain}, name="second"),
    ]
    fit = nb.fit(nb.Study(diffusions), networks=["wild", "captive"], replicates=0)
    # Two of the first diffusion's three eligible learners had one informed neighbour.
    s = fit.estimates["s:wild"]
    social_count = 2 * s / (1 + s)
    row = fit.social_share.set_index("parameter").loc["s:wild"]
    assert (row["share"], row["share_own_diffusions"]) == pytest.approx((social_count / 8, social_count / 3))
    assert f"have this network, %ST is {social_count / 3:.1%}" in " ".join(repr(fit).split())
