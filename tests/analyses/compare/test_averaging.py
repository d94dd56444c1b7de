"""Akaike weights, and model-averaged estimates and confidence limits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxnbda as nb
from jaxnbda.analyses.compare import averaging
from jaxnbda.engine import profiles
from jaxnbda.specification.parameters import parse_parameter_name
from tests.support.reference_likelihood import ReferenceLikelihood, compute_loglik_threshold
from tests.support.studies import build_study, make_two_network_study

SMALL_SET_ARGUMENTS = {"covariates": ["age"], "forms": ["multiplicative"], "progress": False}
EVENT_COUNT = 24
AGE = "multiplicative:age"


@pytest.fixture(scope="module")
def tables():
    return make_two_network_study(learners=EVENT_COUNT)


@pytest.fixture(scope="module")
def comparison(tables):
    return nb.compare(build_study([tables]), **SMALL_SET_ARGUMENTS)


def compute_unconditional_moments(models, name):
    """Compute the weighted mean of parameter `name` and its unconditional standard error, from a table of models."""
    values = models[name].fillna(0)
    standard_errors = models[f"se:{name}"].fillna(0)
    mean = models["weight"] @ values
    return mean, np.sqrt(models["weight"] @ (standard_errors**2 + (values - mean) ** 2))


def compute_reference_deviance(comparison, tables, model_index, name, value):
    """Compute the deviance of one model's reference profile at `name` = `value`."""
    row = comparison.models.iloc[model_index]
    reference = ReferenceLikelihood([tables], comparison.specifications[model_index].to_settings())
    start = {key: np.clip(row[key], 0.1, 10) if key.startswith("s:") else row[key] for key in reference.names}
    loglik, _ = reference.compute_profile(start, name, value)
    return 2 * (row["loglik"] - loglik)


def compute_averaged_signed_root(rows, name, value, deviances):
    """Compute the normal quantile of the weighted mean tail area at `name` = `value` of the models in `rows`."""
    signed_roots = np.sign(value - rows[name]) * np.sqrt(np.maximum(deviances, 0))
    return stats.norm.ppf(np.average(stats.norm.cdf(signed_roots), weights=rows["weight"]))


def test_weights_support_and_averages_match_their_formulae(comparison):
    models = comparison.models
    relative_likelihood = np.exp(-models["aicc"] / 2)
    weight = relative_likelihood / relative_likelihood.sum()
    np.testing.assert_allclose(models["weight"], weight)

    network_support = weight[models["networks"].str.contains("a")].sum()
    asocial_support = weight[models["networks"] == ""].sum()
    actual = comparison.support.set_index(["kind", "name"]).loc[("network", "a"), ["support", "ratio"]]
    np.testing.assert_allclose(actual, [network_support, network_support / asocial_support])

    actual = comparison.averaged.set_index("parameter").loc[AGE, ["estimate", "se"]]
    np.testing.assert_allclose(actual, compute_unconditional_moments(models, AGE))


@pytest.mark.parametrize(
    ("extreme_value", "expected_mean", "centre"),
    [(0.0, 1.25, 1.25), (np.inf, np.inf, 1.25 / 0.8)],
    ids=["boundary", "unbounded"],
)
def test_average_parameter_leaves_models_without_an_se_out_of_the_se(extreme_value, expected_mean, centre):
    actual = averaging.average_parameter(
        weight=np.array([0.4, 0.25, 0.2, 0.15, 0.0]),
        has_parameter=np.array([True, False, True, True, True]),
        value=np.array([2.0, np.nan, extreme_value, 3.0, np.inf]),
        standard_error=np.array([0.5, np.nan, np.nan, 1.0, np.nan]),
    )
    variance = (0.4 * (0.25 + (2 - centre) ** 2) + 0.25 * centre**2 + 0.15 * (1 + (3 - centre) ** 2)) / 0.8
    expected = {"support": 0.75, "estimate": expected_mean, "median": 2, "se": np.sqrt(variance), "se_weight": 0.8}
    assert actual._asdict() == pytest.approx(expected)


def test_se_weight_excludes_a_model_with_s_on_the_boundary():
    """No learner has an informed neighbour, so s is 0, and the AICc is the asocial one plus 2 * 4 / (4 - 2)."""
    ring = np.roll(np.eye(8), 1, axis=0) + np.roll(np.eye(8), -1, axis=0)
    comparison = nb.compare(nb.Diffusion([0, 4, 2, 6], ring), progress=False)
    assert comparison.averaged["se_weight"].item() == pytest.approx(1 / (1 + np.exp(-4 / 2)))
    assert np.isnan(comparison.averaged["se"].item())
    assert comparison.averaged[["inflated_lower", "inflated_upper"]].isna().all(axis=None)


@pytest.mark.parametrize("name", ["s:a", AGE])
def test_inflated_limits_are_at_the_inflated_threshold_of_the_best_model(comparison, tables, name):
    _, unconditional_se = compute_unconditional_moments(comparison.models, name)
    variance_ratio = (unconditional_se / comparison.models[f"se:{name}"][0]) ** 2
    assert abs(variance_ratio - 1) > 0.01
    lower, upper = comparison.averaged.set_index("parameter").loc[name, ["inflated_lower", "inflated_upper"]]
    assert lower < comparison.models[name][0] < upper
    deviances = [compute_reference_deviance(comparison, tables, 0, name, limit) for limit in (lower, upper)]
    np.testing.assert_allclose(deviances, stats.chi2.ppf(0.95, 1) * variance_ratio, atol=1e-3)


@pytest.mark.parametrize("name", ["s:a", AGE])
def test_conditional_limits_solve_the_tail_area_equation(comparison, tables, name):
    rows = comparison.models.dropna(subset=name)
    critical_value = stats.t.ppf(0.975, EVENT_COUNT - rows["parameters"].iloc[0] - 1)
    limits = comparison.averaged.set_index("parameter").loc[name, ["lower_if_included", "upper_if_included"]]
    for side, limit in zip([-1, 1], limits, strict=True):
        deviances = [compute_reference_deviance(comparison, tables, index, name, limit) for index in rows.index]
        signed_root = compute_averaged_signed_root(rows, name, limit, deviances)
        assert signed_root == pytest.approx(side * critical_value, abs=2e-3)


@pytest.mark.slow
def test_limits_beyond_200_models_solve_the_tail_area_equation_of_all_models(tables):
    """Each model fixes the coefficient at another value, so the profile of its s is its likelihood."""
    terms = {"networks": ["a"], "multiplicative": ["age"]}
    reference = ReferenceLikelihood([tables], terms)
    _, estimates = reference.maximise({"s:a": 1.0, AGE: 0.0})
    # On one side of the estimate, the tail area is smooth in the weight, so the sampling error is negligible.
    coefficients = estimates[AGE] + np.linspace(0, 0.4, 300)
    models = [terms | {"fixed": {AGE: coefficient}} for coefficient in coefficients.tolist()]
    comparison = nb.compare(build_study([tables]), models=models, progress=False)
    rows = comparison.models.dropna(subset="s:a")
    assert (rows["weight"] > averaging.NEGLIGIBLE_WEIGHT).sum() == 300

    critical_value = stats.t.ppf(0.975, EVENT_COUNT - 2)
    limits = comparison.averaged.set_index("parameter").loc["s:a", ["lower_if_included", "upper_if_included"]]
    for side, limit in zip([-1, 1], limits, strict=True):
        logliks = [reference({"s:a": limit, AGE: coefficient}) for coefficient in rows[AGE]]
        deviances = 2 * (rows["loglik"] - logliks)
        signed_root = compute_averaged_signed_root(rows, "s:a", limit, deviances)
        assert signed_root == pytest.approx(side * critical_value, abs=2e-3)
    np.testing.assert_array_equal(comparison.lower_limits["weight"], rows["weight"].head(200))


def test_subsample_models_keeps_the_best_100_and_samples_the_rest_by_weight():
    # The last 300 models hold 0.3 of the weight, so each draw stands for 0.003: 1 model of 0.003, or 6 of 0.0005.
    weight = np.concatenate([np.full(100, 0.007), np.full(60, 0.003), np.full(240, 0.0005)])
    permutation = np.random.default_rng(0).permutation(len(weight))
    indices, sample_weight = averaging.subsample_models(weight[permutation])
    assert len(set(indices)) == 200
    np.testing.assert_array_equal(weight[permutation][indices], np.repeat([0.007, 0.003, 0.0005], [100, 60, 40]))
    np.testing.assert_allclose(sample_weight, np.repeat([0.007, 0.003], 100))


@pytest.mark.parametrize(
    ("support", "level", "expected"),
    [
        (0.974, 0.95, [[0, 2], [-2, 0], [-1, 1]]),
        (0.976, 0.95, [[1, 2], [-2, -1], [-1, 1]]),
        (0.96, 0.9, [[1, 2], [-2, -1], [-1, 1]]),
    ],
)
def test_limits_extend_to_zero_when_support_is_low(support, level, expected):
    limits = np.array([[1.0, 2], [-2, -1], [-1, 1]])
    assert averaging.extend_to_zero(limits, np.full(3, support), level).tolist() == expected


def test_averaged_limits_match_the_grid_reference(shared_directory):
    averaged = nb.compare(shared_directory / "cases/compare_small_group/study.toml", progress=False).averaged
    limits = averaged.set_index("parameter").loc[["s:affiliative", "multiplicative:rank"], ["lower", "upper"]]
    np.testing.assert_allclose(limits, [[0, 1.3465], [-0.4766, 0.2939]], rtol=1e-3)


def test_averaged_limits_with_one_and_zero_degrees_of_freedom():
    tables = make_two_network_study(learners=3)
    models = [{"multiplicative": ["age"], "networks": []}, {"networks": ["a"], "multiplicative": ["age"]}]
    averaged = nb.compare(build_study([tables]), models=models, progress=False).averaged.set_index("parameter")
    assert averaged.loc["s:a", ["support", "lower", "upper"]].tolist() == [0, 0, np.inf]

    (name,) = averaged.index[averaged["support"] > 0]
    reference = ReferenceLikelihood([tables], {"networks": [], parse_parameter_name(name).kind: ["age"]})
    max_loglik, _ = reference.maximise({name: 0.0})
    deviances = [2 * (max_loglik - reference({name: limit})) for limit in averaged.loc[name, ["lower", "upper"]]]
    np.testing.assert_allclose(np.sqrt(deviances), stats.t.ppf(0.975, 1), rtol=1e-4)


def test_limits_do_not_depend_on_the_batch_size(comparison, monkeypatch):
    expected_averaged = comparison.averaged
    expected_lower_limits = comparison.lower_limits
    monkeypatch.setattr(profiles, "MAX_MATRIX_ELEMENTS", 50)
    actual = nb.compare(comparison.study, **SMALL_SET_ARGUMENTS)
    pd.testing.assert_frame_equal(actual.averaged, expected_averaged, rtol=1e-9)
    pd.testing.assert_frame_equal(actual.lower_limits, expected_lower_limits, rtol=1e-9)


def test_lower_limits_match_the_reference_profile(comparison, tables):
    rows = comparison.lower_limits.query("parameter == 's:a' and networks == 'a' and multiplicative == ''")
    at_estimate = {"s:a": rows["estimate"].item()}
    at_limit = {"s:a": rows["lower"].item()}
    reference = ReferenceLikelihood([tables], {"networks": ["a"]})
    assert reference(at_estimate) - reference(at_limit) == pytest.approx(compute_loglik_threshold(), abs=1e-4)
    assert rows["share_lower"].item() == pytest.approx(reference.compute_shares(at_limit)[0].item(), abs=1e-4)


def test_averaged_is_computed_after_unpickling(comparison):
    unpickled = pickle.loads(pickle.dumps(comparison))
    vars(unpickled).pop("averaged", None)
    pd.testing.assert_frame_equal(unpickled.averaged, comparison.averaged)
