"""The position of a maximum on a plateau of the likelihood."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.engine.constraints import build_problems
from jaxnbda.engine.estimates import compute_local_geometry, decompose_information
from jaxnbda.engine.parameterisation import Parameterisation
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.studies import build_study, make_two_network_study


@pytest.mark.parametrize("baseline", ["weibull", "gamma"])
@pytest.mark.parametrize("log_intercept", [0, 32])
def test_flat_direction_offset_does_not_depend_on_log_intercept(baseline, log_intercept):
    settings = {"method": "tada", "baseline": baseline, "networks": ["a"], "social": ["sex"]}
    study = build_study([make_two_network_study()], settings)
    models = [study.model()]
    parameterisation = Parameterisation(study, models)
    # The elements are the two routes, the coefficient and the log shape. The social rate of one sex has vanished.
    theta = np.array([[log_intercept, log_intercept - 16, -13, 3.0]])
    flat_direction = np.array([0, 1, 1, 0]) / np.sqrt(2)
    hessian = np.outer(flat_direction, flat_direction) - np.eye(4)
    coefficient = np.array([[[0, 0, 1.0, 0]]])
    maxima = SimpleNamespace(theta=theta, hessian=hessian[None])
    information = decompose_information(build_problems(parameterisation, models), maxima)
    geometry = compute_local_geometry(information, coefficient)
    assert geometry.flat_direction_offset.item() == pytest.approx((-16 - 13) / np.sqrt(2))


@pytest.mark.slow
def test_coefficient_is_infinite_under_gamma_baseline_with_large_shape():
    rng = np.random.default_rng(1)
    ids = [f"n{index:02}" for index in range(30)]
    tables = {
        "name": "group",
        "events": pd.DataFrame({"id": ids, "time": np.sort(rng.gamma(40, 10, len(ids)))}),
        "individuals": pd.DataFrame({"id": ids, "is_male": 1 - rng.permutation(np.arange(len(ids)) % 2)}),
        "networks": {},
    }
    model = {"method": "tada", "baseline": "gamma", "networks": ["homogeneous"], "social": ["is_male"]}
    fit = nb.fit(build_study([tables], model), limits=False, replicates=0)
    assert fit.estimates["social:is_male"] == -np.inf

    reference = ReferenceLikelihood([tables], model)
    assert reference(fit.estimates | {"social:is_male": -40}) == pytest.approx(fit.loglik)
    assert reference(fit.estimates | {"social:is_male": 0}) < fit.loglik - 0.1
