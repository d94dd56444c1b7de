"""The parametric bootstrap."""

import pickle

import numpy as np
import pytest
from scipy import stats

import jaxnbda as nb
from tests.support.studies import (
    build_study,
    make_two_network_study,
)


@pytest.fixture(scope="module")
def study():
    return build_study([make_two_network_study()], {"networks": ["a"]})


@pytest.mark.slow
def test_bootstrap_agrees_with_simulate_and_fit_batch(study):
    def simulate_and_fit(s):
        return nb.fit_batch(nb.simulate(study, {"s:a": s}, replicates=2000, seed=9), limits=True, progress=False)

    result = pickle.loads(pickle.dumps(nb.bootstrap(study, replicates=2000, progress=False)))

    null_fits = simulate_and_fit(0)
    expected_statistics = np.maximum(2 * (null_fits["loglik"] - null_fits["asocial_loglik"]), 0)
    assert stats.ks_2samp(result.null_statistics.round(5), expected_statistics.round(5), method="asymp").pvalue > 1e-3
    assert result.p_value == ((result.null_statistics >= result.test["statistic"].item()).sum() + 1) / 2001

    estimate = result.fit.estimates["s:a"]
    fits = simulate_and_fit(estimate)
    expected_coverage = ((fits["lower"] <= estimate) & (estimate <= fits["upper"])).mean()
    assert result.coverage["coverage"].item() == pytest.approx(expected_coverage, abs=0.025)
    assert result.checks["p_value"].min() > 0.01
    assert result.curves["event"].tolist() == list(range(1, 25))


def test_bootstrap_rejects_zero_replicates(study):
    with pytest.raises(nb.InputError, match="1 or more"):
        nb.bootstrap(study, replicates=0)
