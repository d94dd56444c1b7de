"""`log_likelihood` and its derivatives, against the reference likelihood and against stored values from R."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

import jaxnbda as nb
from jaxnbda import runtime
from jaxnbda.io.reader import read_table
from tests.support import R_INPUT_DIRECTORY
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.studies import build_study, draw_parameters, make_random_study, make_two_network_study

# The parameters of likelihoods.R and flocks.R, in the order of `LogLikelihood.names`.
R_PARAMETERS = [1.5, 0.7, 0.3, -0.4, 0.2, 20, 1.4]


def evaluate_unoptimised(loglik, parameters):
    """Evaluate without XLA's optimisations, which take ten times as long as the rest of a test."""
    with runtime.enable_float64():
        return float(jax.jit(loglik, compiler_options={"xla_backend_optimization_level": 0})(parameters))


def evaluate_at_r_parameters(study, **model):
    loglik = nb.log_likelihood(study, **model)
    return evaluate_unoptimised(loglik, np.array(R_PARAMETERS[: len(loglik.names)]))


def build_likelihoods(model):
    diffusions = [make_two_network_study()]
    return nb.log_likelihood(build_study(diffusions, model)), ReferenceLikelihood(diffusions, model)


# With seed 307, an individual is at risk for part of the period in which it learns while not at risk.
@pytest.mark.parametrize("seed", [*range(40), 307])
def test_log_likelihood_matches_reference_for_random_features(seed):
    diffusions, model = make_random_study(seed)
    reference = ReferenceLikelihood(diffusions, model)
    loglik = nb.log_likelihood(build_study(diffusions, model))
    assert list(loglik.names) == reference.names
    values = draw_parameters(np.random.default_rng(seed), reference.names)
    assert evaluate_unoptimised(loglik, values) == pytest.approx(reference(values), abs=1e-8)


@pytest.mark.parametrize(
    ("method", "baseline"),
    [
        ("oada", "constant"),
        ("tada", "constant"),
        ("tada", "weibull"),
        ("tada", "gamma"),
        ("discrete", "constant"),
        ("discrete", "weibull"),
        ("discrete", "gamma"),
    ],
)
def test_log_likelihood_matches_nbda_for_each_method_and_baseline(method, baseline):
    path = R_INPUT_DIRECTORY / "likelihoods.RData"
    table = read_table(f"{path}#expected", "expected")
    is_selected = (table.get_text("method") == method) & (table.get_text("baseline") == baseline)
    expected = table.get_cells("loglik")[is_selected].item()
    study = nb.from_nbda(f"{path}#discrete" if method == "discrete" else f"{path}#continuous")
    assert evaluate_at_r_parameters(study, method=method, baseline=baseline) == pytest.approx(expected, rel=1e-10)


def test_log_likelihood_matches_nbda_with_ties_filters_and_absences():
    path = R_INPUT_DIRECTORY / "flocks.RData"
    expected = read_table(f"{path}#expected", "expected").get_cells("negative_loglik")
    objects = ["ordered/1", "ordered/2", "ordered/3", "timed/1", "timed/2"]
    actual = [-evaluate_at_r_parameters(nb.from_nbda(f"{path}#{name}")) for name in objects]
    assert actual == pytest.approx(list(expected), rel=1e-10)


@pytest.mark.parametrize("is_x64", [False, True])
def test_log_likelihood_supports_jax_transformations(is_x64):
    loglik, reference = build_likelihoods(
        {"method": "tada", "baseline": "weibull", "networks": ["a"], "asocial": ["age"]}
    )
    values = dict(zip(loglik.names, [4.0, 0.25, 64.0, 1.25], strict=True))
    asocial_values = values | {"s:a": 0.0}
    expected_gradient = [
        (reference(values | {name: value + 1e-5}) - reference(values | {name: value - 1e-5})) / 2e-5
        for name, value in values.items()
    ]
    expected_derivative_at_zero = (reference(values | {"s:a": 1e-7}) - reference(asocial_values)) / 1e-7
    expected_hessian = -np.linalg.inv(reference.compute_covariance(values))

    with runtime.enable_float64() if is_x64 else contextlib.nullcontext():
        vector = jnp.array(list(values.values()))
        logliks = jax.jit(jax.vmap(loglik))(jnp.stack([vector, vector.at[0].set(0)]))
        assert logliks.dtype == (np.float64 if is_x64 else np.float32)
        expected_logliks = [reference(values), reference(asocial_values)]
        np.testing.assert_allclose(logliks, expected_logliks, rtol=1e-12 if is_x64 else 1e-6)
        gradient = jax.grad(loglik)(values)
        np.testing.assert_allclose([gradient[name] for name in values], expected_gradient, rtol=1e-5)
        np.testing.assert_allclose(jax.hessian(loglik)(vector), expected_hessian, rtol=1e-4)
        assert float(jax.grad(loglik)(asocial_values)["s:a"]) == pytest.approx(expected_derivative_at_zero, rel=1e-4)


def test_log_likelihood_keeps_float64_in_direct_calls():
    loglik, reference = build_likelihoods({"networks": ["a"]})
    assert -loglik([1.1]) == pytest.approx(-reference({"s:a": 1.1}), rel=1e-13)
    assert loglik({"s:a": 1.1}) == loglik(np.array([1.1]))
    assert jax.jit(lambda offset: offset + loglik([1.1]))(0.0) == pytest.approx(loglik([1.1]), rel=1e-6)

    expected = scipy.optimize.minimize_scalar(lambda s: -reference({"s:a": s}), bounds=(0, 1000))
    actual = scipy.optimize.minimize(lambda vector: -loglik(vector), [1.0], bounds=[(0, None)])
    assert actual.x[0] == pytest.approx(expected.x, rel=1e-3)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"s:a": 1}, "must have the keys s:a, s:b, not s:a"),
        ([1, 2, 3], "one value for each of s:a, s:b"),
        ({"s:a": 1, "s:b": "high"}, "a number for each of s:a, s:b"),
    ],
)
def test_log_likelihood_rejects_invalid_parameters(parameters, message):
    loglik = nb.log_likelihood(build_study([make_two_network_study()]))
    with pytest.raises(nb.InputError, match=message):
        loglik(parameters)
