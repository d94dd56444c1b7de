"""Fits to draws of the network."""

import numpy as np
import pytest

import jaxnbda as nb
from tests.support.sightings_study import make_sightings_study
from tests.support.studies import build_study, make_random_network, make_two_network_study


@pytest.fixture(scope="module")
def study():
    return build_study([make_two_network_study()], {"networks": ["a"]})


def test_uncertainty_with_user_draws_agrees_with_fit_batch(study):
    rng = np.random.default_rng(0)
    observed_network = make_two_network_study()["networks"]["a"][0]["file"]
    draws = {"a": [observed_network + make_random_network(rng, observed_network.index, 0.1) for _ in range(5)]}
    result = nb.uncertainty(study, networks=draws, progress=False)
    fits = nb.fit_batch(study, networks=draws)
    np.testing.assert_allclose(result.draws["estimate"], fits["estimate"])
    assert result.summary["estimate_median"].item() == pytest.approx(fits["estimate"].median())
    assert result.summary["observed_estimate"].item() == pytest.approx(nb.fit(study).estimates["s:a"], rel=1e-4)


@pytest.mark.slow
def test_uncertainty_reports_observed_fit_at_each_cutoff():
    result = nb.uncertainty(make_sightings_study(), draws=40, cutoffs=[1, 9], progress=False)
    for row in result.summary.itertuples():
        fit = nb.fit(make_sightings_study(cutoff=row.cutoff), replicates=0)
        assert row.events == fit.fit["events"][0]
        assert row.observed_lower == pytest.approx(fit.parameters["lower"][0], rel=1e-4)
        assert result.draws.query("cutoff == @row.cutoff")["loglik"].nunique() > 30


@pytest.mark.slow
def test_cutoff_without_events_does_not_affect_other_cutoffs():
    result = nb.uncertainty(make_sightings_study(["n0", "n1", "n3"]), draws=5, cutoffs=[1, 12], progress=False)
    assert result.summary[["events", "draws"]].to_numpy().tolist() == [[3, 5], [0, 0]]


def test_uncertainty_prior_applies_only_to_draws():
    study = make_sightings_study(prior=[0.5, 3])
    result = nb.uncertainty(study, draws=5, cutoffs=[1], prior=[1, 1], progress=False)
    assert result.run.settings["priors"] == {"diffusion/social": (1, 1)}
    assert result.summary["observed_p_value"].item() == pytest.approx(nb.fit(study).fit["p_value"].item(), rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "comes from sightings"), ({"networks": {"a": np.ones((2, 30, 30))}, "cutoffs": 3}, "needs sightings")],
)
def test_uncertainty_rejects_arguments_that_need_sightings(study, arguments, message):
    with pytest.raises(nb.InputError, match=message):
        nb.uncertainty(study, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"), [({"draws": 0}, "draws must be"), ({"rule": np.ones(2)}, "rule must be")]
)
def test_uncertainty_names_invalid_argument(arguments, message):
    with pytest.raises(nb.InputError, match=message):
        nb.uncertainty(make_sightings_study(), **arguments)
