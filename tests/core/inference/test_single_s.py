import numpy as np
import pandas as pd
import pytest

from jaxnbda import runtime
from jaxnbda.core.inference import single_s as curves
from tests.support import sweep_reference as reference

EVENT_COUNT = 39
FIT_COUNT = 120


@runtime.CompiledKernel
def fit_on_device(exposures, find_maximum=curves.find_maximum):
    curve = curves.build_likelihood(exposures[:, 0].T, exposures[:, 1].T)
    maximum = find_maximum(curve)
    lower, upper = curves.find_profile_limits(curve, maximum, reference.LOGLIK_THRESHOLD)
    error = curves.compute_standard_error(curve, maximum.u)
    return {
        "log_ratio": maximum.log_ratio,
        "estimate": curve.to_s(maximum.u),
        "se": error,
        "lower": lower,
        "upper": upper,
    }


def check_fits(learner, mean):
    """Assert that both of the kernel's searches match the reference on (fit, event) exposures, and return its fits."""
    expected = pd.DataFrame(map(reference.fit_single_s, learner, mean))
    exposures = runtime.pad_array(np.stack([learner, mean], axis=1), FIT_COUNT, 2, EVENT_COUNT)
    actual = fit_on_device(exposures)
    for name, values in fit_on_device(exposures, find_maximum=curves.maximise_in_two_passes).items():
        np.testing.assert_allclose(values, actual[name], rtol=1e-9, atol=1e-12, err_msg=name)
    np.testing.assert_allclose(actual.pop("log_ratio")[: len(learner)], expected["log_ratio"], rtol=0, atol=1e-9)
    for name, values in actual.items():
        np.testing.assert_allclose(values[: len(learner)], expected[name], rtol=1e-5, err_msg=name)
    return expected


def sample_learner_exposure(mean, rng, zero_probability=0.0):
    log_mean = rng.uniform(-0.5, 2, (len(mean), 1))
    log_sd = rng.uniform(0.2, 2, (len(mean), 1))
    return mean * np.exp(rng.normal(log_mean, log_sd, mean.shape)) * (rng.random(mean.shape) >= zero_probability)


@pytest.mark.parametrize("event_count", [1, 4, EVENT_COUNT])
def test_maximise_finds_interior_and_boundary_maxima(event_count):
    rng = np.random.default_rng(event_count)
    mean = np.exp(rng.uniform(-3, 0, (FIT_COUNT, event_count)))
    estimate = check_fits(sample_learner_exposure(mean, rng), mean)["estimate"]
    assert (estimate == 0).any()
    assert (estimate == np.inf).any()
    assert estimate.between(0, np.inf, inclusive="neither").any() == (event_count > 1)


def test_unexposed_learner_gives_finite_upper_limit():
    rng = np.random.default_rng(0)
    mean = np.exp(rng.uniform(-6, 0, (FIT_COUNT, EVENT_COUNT)))
    learner = sample_learner_exposure(mean, rng, zero_probability=0.2)
    learner[:, 0] = 0
    assert np.isfinite(check_fits(learner, mean)["upper"]).all()


@pytest.mark.parametrize("gap", [10, 30])
def test_maximise_selects_higher_of_two_distant_maxima(gap):
    """At the wider gap, derivatives of the unscaled products would overflow."""
    rng = np.random.default_rng(gap)
    mean = np.exp(
        -gap * (rng.random((FIT_COUNT, EVENT_COUNT)) < rng.random((FIT_COUNT, 1)))
        + rng.normal(0, 0.5, (FIT_COUNT, EVENT_COUNT))
    )
    assert (
        check_fits(sample_learner_exposure(mean, rng, zero_probability=0.1), mean)["local_maximum_count"] > 1
    ).sum() > 10


def test_profile_limits_include_second_maximum_near_threshold():
    """The lower maximum crosses the threshold in small steps, so in some fits no grid point near it is inside."""
    mean = np.tile(np.repeat([1, 1, 1e-5, 1e-5], [12, 3, 12, 3]), (FIT_COUNT, 1))
    learner = mean * np.repeat([3, 0.01, 1, 0], [12, 3, 12, 3])
    learner[:, 15:27] *= np.linspace(3.8, 4, FIT_COUNT)[:, None]
    includes_lower_maximum = check_fits(learner, mean)["lower"] < 100
    assert 0 < includes_lower_maximum.sum() < FIT_COUNT


def test_flat_likelihood_has_maximum_at_zero():
    same = np.array([[0.0, 0, 0], [0.1, 0.2, 0.7]])
    assert check_fits(same, same)[["estimate", "lower", "upper"]].to_numpy().tolist() == [[0, 0, np.inf]] * 2


def test_fit_is_independent_of_its_batch():
    rng = np.random.default_rng(1)
    mean = np.exp(rng.uniform(-1, 0, (FIT_COUNT, EVENT_COUNT)) * rng.uniform(1, 25, (FIT_COUNT, 1)))
    exposures = np.stack([sample_learner_exposure(mean, rng, zero_probability=0.1), mean], axis=1)
    batched = fit_on_device(exposures)
    for k in range(0, FIT_COUNT, 10):
        single = fit_on_device(exposures * (np.arange(FIT_COUNT) == k)[:, None, None])
        np.testing.assert_array_equal(*([fits[name][k] for name in fits] for fits in (single, batched)))
