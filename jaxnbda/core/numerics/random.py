"""Counter-based random numbers, and the samplers that use them.

Keys are derived with SplitMix64 (Steele, Lea & Flood 2014). On a CPU it fuses into its consumer at a tenth of the
run time and compile time of jax.random's Threefry. A draw is a pure function of its key and counter, so no result
depends on batches or devices.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Float32, UInt32, UInt64

from jaxnbda.core.numerics.elementary import compute_exponential_cdf, compute_series_log, evaluate_polynomial
from jaxnbda.core.numerics.fusion import prevent_fusion

# The normal deviate of the most extreme float32 uniform draw, rounded up.
MAX_NORMAL_DEVIATE = 5.4
GAMMA_QUANTILE_DEGREES = 13, 5
# This offset minimises the error of that polynomial. The divisor scales its argument to about [-1, 1].
LOGIT_OFFSET = 12.0
LOGIT_DIVISOR = 4.0
# The remaining binomial probability at which `sample_binomial` stops, since rounding can leave the draw unmatched.
MIN_BINOMIAL_PROBABILITY = 1e-20


def fold_in(key: ArrayLike, counter: ArrayLike) -> Array:
    """Return the 64 bits at position `counter` of the stream `key`, which can serve as another key."""
    bits = key + (jnp.asarray(counter).astype(jnp.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def draw_bits(keys: UInt64[Array, "row"], column_count: int) -> UInt32[Array, "row column"]:
    """Return 32 random bits for each key and column.

    AVX2 has no 64-bit multiplication, so bulk draws use a 32-bit xorshift-multiply hash of the column index
    (Wellons' hash prospector), with one half of the key added before each round.
    """
    low_words = keys.astype(jnp.uint32)[:, None]
    high_words = (keys >> 32).astype(jnp.uint32)[:, None]
    bits = jnp.arange(column_count, dtype=jnp.uint32)[None] * np.uint32(0x9E3779B9) + low_words
    bits = (bits ^ (bits >> 16)) * np.uint32(0x21F0AAAD)
    bits = ((bits ^ (bits >> 15)) + high_words) * np.uint32(0x735A2D97)
    return bits ^ (bits >> 15)


def to_uniform(bits: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """Convert the highest bits to a uniform draw in the open interval (0, 1)."""
    precision = jnp.finfo(dtype).nmant
    mantissa = bits >> (jnp.iinfo(bits.dtype).bits - precision)
    return (mantissa.astype(jnp.int32 if precision < 32 else jnp.int64).astype(dtype) + 0.5) * 2.0**-precision


def sample_beta_one(bits: Array, b: Array) -> Array:
    """Sample Beta(1, b) by inversion. An infinite `b` gives 0."""
    return compute_exponential_cdf(prevent_fusion(-compute_series_log(prevent_fusion(to_uniform(bits))) / b))


def _compress_logit(logit: Any) -> Any:
    """Return a smooth function of a logit that grows like the normal deviate, and is cheaper. It accepts NumPy too."""
    sqrt = logit.__array_namespace__().sqrt
    return logit / (LOGIT_DIVISOR * sqrt(sqrt(logit * logit + LOGIT_OFFSET)))


@functools.cache
def _fit_gamma_quantile() -> np.ndarray:
    """Fit log(quantile / shape) / r as a polynomial in (`_compress_logit`, r), where r = shape ** -0.5."""
    from scipy.special import gammaincinv, logit, ndtr

    z, r = np.meshgrid(np.linspace(-MAX_NORMAL_DEVIATE, MAX_NORMAL_DEVIATE, 61), np.linspace(0.01, 1, 21))
    target = np.log(gammaincinv(r**-2, ndtr(z)) * r**2) / r
    weight = np.exp(-(z**2) / 4)
    basis = np.polynomial.polynomial.polyvander2d(_compress_logit(logit(ndtr(z))), r, GAMMA_QUANTILE_DEGREES)
    weighted_basis = (basis * weight[..., None]).reshape(z.size, -1)
    coefficients = np.linalg.lstsq(weighted_basis, (target * weight).ravel())[0]
    return coefficients.reshape(np.add(GAMMA_QUANTILE_DEGREES, 1))


def compute_log_gamma_quantile(probability: Array, shape: Array) -> Array:
    """Return log(quantile / shape) of Gamma(shape), for shape >= 1.

    This is numerical inversion (Hoermann, Leydold & Derflinger 2004), with an error below 1e-5 in the distribution
    function. Unlike a rejection sampler it has no loop, so it vectorises and never synchronises with the host.
    """
    logit = prevent_fusion(compute_series_log(probability / (1 - probability)))
    scaled_deviate = prevent_fusion(_compress_logit(logit))
    r = lax.rsqrt(shape)
    return r * evaluate_polynomial(
        [evaluate_polynomial(row, r) for row in _fit_gamma_quantile().tolist()], scaled_deviate
    )


def sample_beta(
    keys: UInt64[Array, "row"], shapes: Float32[Array, "row 2 column"], *, has_small_shapes: bool
) -> Float32[Array, "row column"]:
    """Sample Beta(a, b) as a ratio of gamma draws.

    Args:
        keys: The key of each row.
        shapes: a, then b.
        has_small_shapes: Whether any shape is below 1.
    """

    def draw_uniforms(keys: Array) -> Array:
        return prevent_fusion(to_uniform(draw_bits(keys, shapes[0].size))).ravel()

    gamma_shapes = shapes + has_small_shapes
    log_ratios = compute_log_gamma_quantile(draw_uniforms(keys), gamma_shapes.ravel())
    if has_small_shapes:
        # Gamma(k) is Gamma(k + 1) * U^(1/k), which underflows for small k unless it is kept as a logarithm.
        log_ratios += jnp.log(draw_uniforms(~keys)) / shapes.ravel()
    log_factors = prevent_fusion(log_ratios).reshape(shapes.shape)
    odds_against = gamma_shapes[:, 1] / gamma_shapes[:, 0] * jnp.exp(log_factors[:, 1] - log_factors[:, 0])
    return 1 / (1 + odds_against)


class _BinomialSearch(NamedTuple):
    distance: Array  # of the next two outcomes from the mode
    remainder: Array  # the uniform draw minus the probabilities of the outcomes tried
    upper_probability: Array
    lower_probability: Array
    offset: Array  # of the selected outcome from the mode


def sample_binomial(bits: Array, successes: Array, failures: Array, mode_probability: Array) -> Array:
    """Sample Binomial(n, successes / n), where n = successes + failures.

    The inversion searches outwards from the mode, `successes`, whose probability is `mode_probability`. Its cost
    therefore grows with the standard deviation and not with n.
    """

    def try_next_outcomes(search: _BinomialSearch) -> _BinomialSearch:
        k = search.distance
        upper = search.upper_probability * (failures - k + 1) * successes / ((successes + k) * jnp.maximum(failures, 1))
        lower = search.lower_probability * (successes - k + 1) * failures / ((failures + k) * jnp.maximum(successes, 1))
        return _BinomialSearch(
            distance=k + 1,
            remainder=jnp.where(upper + lower > MIN_BINOMIAL_PROBABILITY, search.remainder - upper - lower, 0),
            upper_probability=upper,
            lower_probability=lower,
            offset=jnp.where(search.remainder > 0, jnp.where(search.remainder > upper, -k, k), search.offset),
        )

    search = _BinomialSearch(
        distance=jnp.float64(1),
        remainder=to_uniform(bits, jnp.float64) - mode_probability,
        upper_probability=mode_probability,
        lower_probability=mode_probability,
        offset=jnp.zeros_like(mode_probability),
    )
    return successes + lax.while_loop(lambda search: search.remainder.max() > 0, try_next_outcomes, search).offset
