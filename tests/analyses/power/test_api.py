"""Power by simulation."""

import numpy as np
import pytest

import jaxnbda as nb
from tests.support.studies import (
    build_study,
    make_population,
    make_two_network_study,
)


@pytest.fixture(scope="module")
def study():
    return build_study([make_two_network_study()], {"networks": ["a"]})


def test_power_agrees_with_simulate_and_fit_batch():
    study = build_study([make_population(3, 30)], {"networks": ["a"]})
    result = nb.power(study, s=[1, 8], learners=[8, 24], replicates=2000, progress=False)
    summary = result.summary.set_index(["learners", "size"])
    fits = nb.fit_batch(nb.simulate(study, {"s:a": 8}, learners=24, replicates=2000), progress=False)
    assert summary["power"][24, 8] == (fits["p_value"] < 0.05).mean()
    assert summary["power"][24, 8] > max(summary["power"][8, 8], summary["power"][24, 1])
    np.testing.assert_allclose(summary["calibrated_power"][:, 0], 0.05, atol=0.025)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"s": 1, "sizes": 2}, "not both"),
        ({"s": 1, "effect": "baseline:shape", "method": "tada", "baseline": "weibull"}, "is not an s"),
        ({"networks": []}, "no test of s"),
        ({"parameters": [1]}, "by name"),
        ({"effect": "s:c"}, "effect must be"),
    ],
)
def test_power_rejects_invalid_arguments(study, arguments, message):
    with pytest.raises(nb.InputError, match=message):
        nb.power(study, **arguments)
