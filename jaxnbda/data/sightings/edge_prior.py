"""The Beta prior on an edge weight, estimated from the counts of all pairs (empirical Bayes)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.validation import is_finite_number

# The shapes (a, b) of a Beta distribution.
Prior = tuple[float, float]

# Edge weights are sampled in float32, and shapes in this range stay well within it.
_MIN_SHAPE = 1e-4
_MAX_SHAPE = 1e6
# Shapes of this many times the largest count together change no edge weight by more than about 10%.
_MAX_SHAPE_RATIO = 10
# Half the 0.95 quantile of chi-squared on one degree of freedom.
_PROFILE_THRESHOLD = 1.920729
_MIN_FALLBACK_CONCENTRATION = 1.0
_FALLBACK_GRID_SIZE = 600
_INITIAL_LOG_SHAPES = (-1, 1)
_OPTIMISER_OPTIONS = {"xatol": 1e-6, "fatol": 1e-10}


class PriorEstimate(NamedTuple):
    """An estimated prior, with a note if the maximum likelihood estimate is degenerate."""

    shapes: Prior
    note: str | None = None


def validate_prior(prior: Any, error_location: str = "") -> Prior:
    """Return `prior` as two shapes within the supported range. `error_location` prefixes the error message."""
    shapes = list(prior) if isinstance(prior, Iterable) and not isinstance(prior, str) else []
    if len(shapes) == 2 and all(is_finite_number(shape) and _MIN_SHAPE <= shape <= _MAX_SHAPE for shape in shapes):
        return float(shapes[0]), float(shapes[1])
    prefix = f"{error_location}: " if error_location else ""
    raise InputError(
        f'{prefix}prior must be two numbers from {_MIN_SHAPE:g} to {_MAX_SHAPE:g}, or "estimate", not {prior!r}.'
        + suggest_closest(str(prior), ["estimate"])
    )


def fit_prior(together: np.ndarray, apart: np.ndarray) -> PriorEstimate:
    """Maximise the beta-binomial likelihood of the pairs' counts.

    If the counts vary no more than binomial sampling explains, the maximum is at a + b = infinity, where all edge
    weights are equal. The result is then the lower 95% confidence limit of a + b, at the pooled mean.

    Args:
        together: Occasions on which each pair was together, shape (pair,).
        apart: Occasions on which one was seen without the other, shape (pair,).

    Returns:
        The shapes, to three significant digits.
    """
    if not together.any():
        return PriorEstimate(shapes=(_MIN_SHAPE, _MAX_SHAPE))

    from scipy.optimize import minimize

    compute_log_likelihood = _build_log_likelihood(together, apart)
    optimum = minimize(
        lambda log_shapes: -compute_log_likelihood(*np.exp(log_shapes)) / len(together),
        _INITIAL_LOG_SHAPES,
        method="Nelder-Mead",
        bounds=[np.log((_MIN_SHAPE, _MAX_SHAPE))] * 2,
        options=_OPTIMISER_OPTIONS,
    )
    shapes = _round_shapes(np.exp(optimum.x)) if apart.any() else (_MIN_SHAPE, _MIN_SHAPE)
    if ((together == 0) | (apart == 0)).all() and min(shapes) <= _MIN_SHAPE:
        return PriorEstimate(
            shapes=shapes,
            note="every pair was together always or never, so the shrunk index equals the simple ratio index",
        )
    if max(shapes) < _MAX_SHAPE and min(shapes) < _MAX_SHAPE_RATIO * int(together.max()):
        return PriorEstimate(shapes=shapes)

    pooled_mean = together.sum() / (together.sum() + apart.sum())
    a, b = _find_weakest_prior(compute_log_likelihood, pooled_mean, max_concentration=sum(shapes))
    return PriorEstimate(
        shapes=(a, b),
        note="the pairs' counts differ no more than chance explains, so the sightings say little about the network. "
        f"The shrunk index uses the weakest prior that they support, Beta({a:g}, {b:g})",
    )


def _build_log_likelihood(together: np.ndarray, apart: np.ndarray) -> Callable[[float, float], float]:
    """Return the beta-binomial log-likelihood as a function of the shapes, up to a constant."""
    from scipy.special import gammaln

    # There are far fewer distinct counts than pairs.
    together_histogram = np.unique(together, return_counts=True)
    apart_histogram = np.unique(apart, return_counts=True)
    total_histogram = np.unique(together + apart.astype(int), return_counts=True)

    def sum_log_rising_factorials(shape: float, histogram: tuple[np.ndarray, np.ndarray]) -> float:
        counts, frequencies = histogram
        return float(frequencies @ (gammaln(shape + counts) - gammaln(shape)))

    def compute_log_likelihood(a: float, b: float) -> float:
        return (
            sum_log_rising_factorials(a, together_histogram)
            + sum_log_rising_factorials(b, apart_histogram)
            - sum_log_rising_factorials(a + b, total_histogram)
        )

    return compute_log_likelihood


def _find_weakest_prior(
    compute_log_likelihood: Callable[[float, float], float], mean: float, max_concentration: float
) -> Prior:
    """Search a grid for the smallest concentration a + b within the 95% profile interval, at a fixed mean."""
    concentrations = np.geomspace(_MIN_FALLBACK_CONCENTRATION, max_concentration, _FALLBACK_GRID_SIZE)
    candidates = np.outer(concentrations, [mean, 1 - mean]).clip(_MIN_SHAPE, _MAX_SHAPE)
    log_likelihoods = np.array([compute_log_likelihood(a, b) for a, b in candidates])
    is_in_interval = log_likelihoods >= log_likelihoods.max() - _PROFILE_THRESHOLD
    return _round_shapes(candidates[np.argmax(is_in_interval)])


def _round_shapes(shapes: np.ndarray) -> Prior:
    a, b = (float(f"{shape:.3g}") for shape in shapes)
    return a, b
