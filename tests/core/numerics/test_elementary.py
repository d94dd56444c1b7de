import jax
import numpy as np
import pytest

from jaxnbda import runtime
from jaxnbda.core.numerics.elementary import compute_exponential_cdf, compute_log, compute_series_log


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_series_log_has_the_precision_of_its_dtype(dtype):
    float_info = np.finfo(dtype)
    near_one = 1 - np.geomspace(float_info.eps, 0.5, 500)
    x = np.concatenate([np.geomspace(2 * float(float_info.tiny), float(float_info.max) / 2, 2000), near_one])
    x = x.astype(dtype)
    actual = runtime.CompiledKernel(compute_series_log)(x)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, np.log(x.astype(float)), rtol=4 * float_info.eps)


def test_exponential_cdf_is_accurate_from_zero_to_infinity():
    x = np.array([0, *np.geomspace(1e-20, 1e20, 5000), np.inf], np.float32)
    actual = runtime.CompiledKernel(compute_exponential_cdf)(x)
    np.testing.assert_allclose(actual, -np.expm1(-x.astype(float)), rtol=2e-6)
    assert actual.max() == 1


def test_log_has_the_special_values_and_the_derivative_of_a_log():
    x = np.array([0, 1e-300, 0.3, 1, 1e300, np.inf, np.nan])
    values, derivatives = runtime.CompiledKernel(jax.vmap(jax.value_and_grad(compute_log)))(x)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(values, np.log(x), rtol=1e-15)
        np.testing.assert_allclose(derivatives, 1 / x, rtol=1e-15)
