"""Degenerate studies from experiments/maxima.py, whose maxima are hard to reach."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import jaxnbda as nb
from jaxnbda.engine import multistart, regularity
from tests.support.reference_likelihood import compute_loglik_threshold


@pytest.fixture(autouse=True)
def add_experiments_to_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")


@pytest.mark.parametrize(
    ("seed", "max_loglik"),
    # The first three are the best of 300 independent starts. In the last, the covariates predict every event exactly.
    [([11, 634], -15.855), ([31, 237], -89.756), ([51, 120], -54.906), ([11, 647], 0)],
)
def test_fit_reaches_a_maximum_at_extreme_coefficients(seed, max_loglik):
    _, study = importlib.import_module("maxima").draw_study(np.random.default_rng(seed))
    assert nb.fit(study, limits=False, replicates=0).loglik == pytest.approx(max_loglik, abs=1e-3)


def test_models_of_a_large_set_inherit_the_maxima_of_its_roots(monkeypatch):
    study = importlib.import_module("invented").make_study(
        np.random.default_rng(11), 30, 12, network_count=2, covariate_count=2, form="unconstrained", density=0.1
    )
    settings = {"covariates": ["x0", "x1"], "forms": ["unconstrained"], "limits": False, "progress": False}
    expected = nb.compare(study, **settings).models
    monkeypatch.setattr(multistart, "MAX_FULL_SEARCH_COUNT", 9)
    actual = nb.compare(study, **settings).models
    np.testing.assert_allclose(actual["loglik"], expected["loglik"], atol=1e-4)


def test_limit_moves_to_another_local_maximum_that_is_only_slightly_higher():
    study = importlib.import_module("invented").make_study(
        np.random.default_rng(2), 20, 14, covariate_count=2, density=0.2
    )
    replicates = nb.simulate(study, {"s:n0": 3}, replicates=15)
    row = nb.fit_batch(replicates, limits=True, progress=False).iloc[-1]
    # The local maximum that the profile follows from the estimate crosses the threshold at 1.443.
    assert row["upper"] > 1.45
    profile = nb.fit_batch(replicates, fixed={row["parameter"]: row["upper"]}, progress=False).iloc[-1]
    assert row["loglik"] - profile["loglik"] == pytest.approx(compute_loglik_threshold(), abs=1e-4)


def test_small_replicates_with_social_coefficients_reach_the_maxima_of_the_full_search(monkeypatch):
    study = importlib.import_module("invented").make_study(
        np.random.default_rng(1), 30, 20, covariate_count=2, form="unconstrained", density=0.2
    )
    replicates = nb.simulate(study, {"s:n0": 3}, replicates=256)
    actual = nb.fit_batch(replicates, progress=False)
    monkeypatch.setattr(regularity, "is_screened", lambda _, problems: np.zeros(problems.size, bool))
    expected = nb.fit_batch(replicates, progress=False)
    np.testing.assert_allclose(actual["loglik"], expected["loglik"], atol=1e-4)
