import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.engine.constraints import build_problems, project_to_feasible
from jaxnbda.engine.nesting import build_nesting_matrix
from jaxnbda.engine.parameter_values import build_theta
from jaxnbda.engine.parameterisation import Parameterisation

VALUES = {"s:a": 3.0, "s:b": 0.5, "asocial:age": -0.4, "social:age": 0.2, "baseline:scale": 7.0, "baseline:shape": 1.6}
SETTINGS = {"method": "tada", "asocial": ["age"], "social": ["age"]}


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    ids = list("uvwxyz")
    events = pd.DataFrame({"id": ids[:4], "time": [1.0, 2.5, 3.0, 4.5]})
    networks = {name: pd.DataFrame(rng.random((6, 6)), ids, ids) for name in "ab"}
    individuals = pd.DataFrame({"id": ids, "age": rng.normal(3, 2, 6)})
    return nb.Study([nb.Diffusion(events, networks, individuals=individuals, end_time=6)])


def compute_natural_values(parameterisation, theta, is_gamma):
    unconstrained = parameterisation.compute_unconstrained(theta, np.array([is_gamma]))
    return dict(zip(parameterisation.names, parameterisation.to_natural_scale(unconstrained)[0], strict=True))


@pytest.mark.parametrize("baseline", ["weibull", "gamma"])
def test_compute_unconstrained_inverts_build_theta(study, baseline):
    model = study.model(baseline=baseline, **SETTINGS)
    parameterisation = Parameterisation(study, [model])
    theta = build_theta(parameterisation, model, VALUES)
    assert compute_natural_values(parameterisation, theta[None], baseline == "gamma") == pytest.approx(VALUES)


@pytest.mark.parametrize("baseline", ["weibull", "gamma"])
def test_compute_jacobian_matches_central_differences(study, baseline):
    model = study.model(baseline=baseline, **SETTINGS)
    parameterisation = Parameterisation(study, [model])
    theta = build_theta(parameterisation, model, VALUES)
    is_gamma = np.array([baseline == "gamma"])
    step = 1e-6
    offsets = step * np.eye(len(theta))
    upper = parameterisation.compute_unconstrained(theta + offsets, is_gamma)
    lower = parameterisation.compute_unconstrained(theta - offsets, is_gamma)
    jacobian = parameterisation.compute_jacobian(theta[None], is_gamma)[0]
    np.testing.assert_allclose(jacobian, (upper - lower).T / (2 * step), atol=1e-7)


@pytest.mark.parametrize("baseline", ["weibull", "gamma"])
def test_project_to_feasible_imposes_fixed_values(study, baseline):
    fixed = {name: VALUES[name] for name in ("s:b", "social:age", "baseline:scale")}
    model = study.model(baseline=baseline, fixed=fixed, **SETTINGS)
    parameterisation = Parameterisation(study, [model])
    start = np.random.default_rng(0).normal(size=(1, parameterisation.theta_size))
    theta = project_to_feasible(parameterisation, build_problems(parameterisation, [model]), start)
    values = compute_natural_values(parameterisation, theta, baseline == "gamma")
    assert {name: values[name] for name in fixed} == pytest.approx(fixed)


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        ({"networks": ["a"]}, {"networks": ["a", "b"]}, True),
        ({"networks": ["a|b"]}, {"networks": ["a", "b"]}, True),
        ({"networks": ["a"]}, {"networks": ["a|b"]}, False),
        ({"multiplicative": ["age"]}, {"asocial": ["age"], "social": ["age"]}, True),
        ({"multiplicative": ["age"]}, {"asocial": ["age"]}, False),
        ({"fixed": {"s:a": 2}}, {}, True),
        ({}, {"fixed": {"s:a": 2}}, False),
    ],
)
def test_nesting_matrix_identifies_submodels(study, inner, outer, expected):
    models = [study.model(**inner), study.model(**outer)]
    inner_features, outer_features = build_nesting_matrix(Parameterisation(study, models), models)
    assert (inner_features <= outer_features).all() == expected
