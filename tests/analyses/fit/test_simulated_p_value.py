"""The simulated p-value that a fit adds when its chi-squared p-value is borderline."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.analyses.fit import simulated_p_value
from jaxnbda.engine import simulated_test
from tests.support.report_text import get_report_text
from tests.support.studies import build_study, make_sightings, make_two_network_study

INDIVIDUAL_COUNT = 8
LEARNERS = [0, 1, 2, 3, 6]
RING = np.roll(np.eye(INDIVIDUAL_COUNT), 1, axis=0) + np.roll(np.eye(INDIVIDUAL_COUNT), -1, axis=0)


def make_ring_study(learners=LEARNERS):
    return nb.Study(nb.Diffusion(learners, RING))


def compute_statistics(orders):
    """Compute the likelihood-ratio statistic of each order of learning on RING, on a grid of s."""
    learner = np.eye(INDIVIDUAL_COUNT)[orders]
    informed = learner.cumsum(axis=1) - learner
    exposure = informed @ RING
    learner_exposure = (exposure * learner).sum(axis=2)
    naive_exposure = (exposure * (1 - informed)).sum(axis=2) / (1 - informed).sum(axis=2)
    s = np.append(0, np.geomspace(1e-2, 1e6, 200))[:, None, None]
    return 2 * (np.log1p(s * learner_exposure) - np.log1p(s * naive_exposure)).sum(axis=2).max(axis=0)


def test_borderline_fit_matches_the_exact_permutation_p_value():
    orders = np.array(list(itertools.permutations(range(INDIVIDUAL_COUNT), len(LEARNERS))))
    expected = np.mean(compute_statistics(orders) >= compute_statistics(np.array([LEARNERS])) - 1e-9)
    result = nb.fit(make_ring_study(), progress=False)
    row = result.fit.iloc[0]
    assert 0.01 < row["p_value"] < 0.25
    assert row["simulations"] == 2000
    assert row["simulated_p_value"] == pytest.approx(expected, abs=4 * np.sqrt(expected * (1 - expected) / 2000))
    assert result.run.seed == 0
    assert "from 2,000 simulated asocial diffusions" in get_report_text(result)
    assert "rule keep" not in get_report_text(result)


def test_seed_and_replicates_determine_the_simulated_p_value():
    first, repeated, reseeded = (nb.fit(make_ring_study(), replicates=1500, seed=seed).fit for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, repeated)
    assert first["simulations"].item() == 1500
    assert first["simulated_p_value"].item() != reseeded["simulated_p_value"].item()


def test_fit_does_not_simulate_outside_the_range_or_with_zero_replicates(monkeypatch):
    monkeypatch.delattr(simulated_p_value, "simulate_null_statistics")
    significant = nb.fit(make_ring_study([0, 1, 2, 3, 4, 5, 6, 7]))
    non_significant = nb.fit(make_ring_study([0, 4, 2, 6]))
    assert significant.p_value < 0.01
    assert non_significant.p_value > 0.25
    for result in (significant, non_significant, nb.fit(make_ring_study(), replicates=0)):
        assert "simulated_p_value" not in result.fit
        assert result.run.seed is None


def test_replicate_count_falls_as_refits_get_costlier():
    study = build_study([make_two_network_study()], {"networks": ["a"]})
    models = [{}, {"asocial": ["age"]}, {"asocial": ["age", "sex"], "social": ["age", "sex"]}]
    fits = [nb.fit(study, limits=False, replicates=0, **model) for model in models]
    counts = [simulated_test.choose_replicate_count(fit._optimiser, fit._inference.problems) for fit in fits]
    assert 2000 == counts[0] > counts[1] > counts[2] == 119


def test_replicate_count_allows_for_ties():
    tables = make_two_network_study()
    tied = tables | {"events": tables["events"].assign(time=np.arange(24) // 3 + 1)}
    fit = nb.fit(build_study([tied], {"networks": ["a"]}), limits=False, replicates=0)
    assert 0 < simulated_test.choose_replicate_count(fit._optimiser, fit._inference.problems) < 999


def test_costly_fit_simulates_only_on_request(monkeypatch):
    monkeypatch.setattr(simulated_test, "TARGET_COST", 1)
    monkeypatch.setattr(simulated_test, "MAX_COST", 1)
    result = nb.fit(make_ring_study())
    assert "simulated_p_value" not in result.fit
    assert "To simulate anyway, give replicates" in get_report_text(result)
    assert nb.fit(make_ring_study(), replicates=999).fit["simulations"].item() == 999


def test_fit_succeeds_when_simulation_is_impossible():
    """Only an animal that the cut-off excludes has the age "chick", so the fit has no coefficient to simulate it."""
    table = make_sightings()
    individuals = pd.DataFrame({"id": table.columns, "age": np.resize(["adult", "juvenile"], table.shape[1])})
    individuals.loc[individuals["id"] == table.sum().idxmin(), "age"] = "chick"
    network = {"sightings": table, "cutoff": 8, "rule": "keep"}
    learners = table.sum().nlargest(10).index.tolist()
    result = nb.fit(nb.Diffusion(learners, {"social": network}, individuals=individuals), multiplicative=["age"])
    assert np.isfinite(result.loglik)
    assert "simulated_p_value" not in result.fit
    assert "There is no simulated p-value: multiplicative:age[chick] applies only" in get_report_text(result)
    assert "Do not rely on the chi-squared p-value" in get_report_text(result)


def test_bootstrap_shares_its_replicates_with_its_fit(monkeypatch):
    monkeypatch.delattr(simulated_p_value, "simulate_null_statistics")
    result = nb.bootstrap(make_ring_study(), replicates=500, coverage=False, progress=False)
    assert result.fit.fit["simulated_p_value"].item() == result.p_value
