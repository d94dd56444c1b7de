"""The noise models: from counts of sightings to the distribution of every edge weight."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from jaxnbda.core.simulation.network_noise import FACTOR_POOL_SIZE, FACTOR_TABLE_SIZE, TILE, EdgeDistribution
from jaxnbda.data.sightings.edge_prior import Prior
from jaxnbda.runtime import pad_array

if TYPE_CHECKING:
    from jaxnbda.data.sightings.sightings import Sightings


def round_up_to_tile(count: int) -> int:
    return -(-count // TILE) * TILE


def build_edge_distribution(
    sightings: Sightings, individuals: np.ndarray, *, index: str, noise: str, prior: Prior
) -> EdgeDistribution:
    """Build the distribution of the edge weights among some individuals, padded to a multiple of TILE.

    Args:
        sightings: The counts x together and y apart.
        individuals: Indices into `sightings.ids`.
        index: With "hwi", each draw is converted to the half-weight scale.
        noise: "resample" observes each pair again. Any other model draws from Beta(a + x, b + y).
        prior: The shapes (a, b), which "resample" ignores.
    """
    pairs = np.ix_(individuals, individuals)
    together = sightings.together[pairs]
    apart = sightings.apart[pairs]
    size = round_up_to_tile(len(individuals))
    is_resampled = noise == "resample"
    a, b = (0.0, 0.0) if is_resampled else prior

    unlisted_shape = np.add(apart, np.inf if is_resampled else a + b - 1, dtype=np.float32)
    is_listed = (together > 0) | (unlisted_shape <= 0) | (a > 1)
    np.fill_diagonal(is_listed, False)
    unlisted_shape[is_listed] = np.inf
    np.fill_diagonal(unlisted_shape, np.inf)

    row, column = np.nonzero(is_listed)
    partner_counts = np.bincount(row, minlength=size)
    first_tile = np.concatenate([[0], np.maximum(-(-partner_counts // TILE), 1).cumsum()]).astype(np.int32)
    rank_in_row = np.arange(len(row)) - (partner_counts.cumsum() - partner_counts)[row]
    tile, slot = np.divmod(first_tile[row] * TILE + rank_in_row, TILE)
    partners = np.full((first_tile[-1], TILE), size, np.int32)
    partners[tile, slot] = column
    shapes = np.ones((first_tile[-1], 2, TILE), np.float32)
    shapes[tile, 0, slot] = together[row, column] + a
    shapes[tile, 1, slot] = apart[row, column] + b
    mode_probability = np.ones((first_tile[-1], TILE))
    if is_resampled:
        mode_probability[tile, slot] = _compute_mode_probability(together[row, column], apart[row, column])

    half_weight_ratio = None
    if index == "hwi":
        ratio = np.divide(
            sightings.half_weighted_apart[pairs], apart, out=np.full_like(unlisted_shape, 0.5), where=apart > 0
        )
        half_weight_ratio = pad_array(ratio, size, size, value=0.5)
    return EdgeDistribution(
        unlisted_shape=pad_array(unlisted_shape, size, size, value=np.inf),
        factor_pool=np.resize(_build_factor_pool(a), FACTOR_POOL_SIZE + size),
        offset_mask=np.uint64(FACTOR_POOL_SIZE - 1 if 0 < a < 1 else 0),
        first_tile=first_tile,
        partners=partners,
        shapes=shapes,
        mode_probability=mode_probability,
        is_resampled=np.bool_(is_resampled),
        half_weight_ratio=half_weight_ratio,
        has_small_shapes=not is_resampled and bool(shapes.min() < 1),
    )


def _build_factor_pool(a: float) -> np.ndarray:
    """Return copies of the factor table in a fixed random order."""
    if not 0 < a < 1:
        return np.ones(FACTOR_POOL_SIZE, np.float32)
    pool = np.resize(_build_factor_table(a).astype(np.float32), FACTOR_POOL_SIZE)
    # Unlike Generator, RandomState gives the same permutation in every release of NumPy.
    return np.random.RandomState(0).permutation(pool)


def _build_factor_table(a: float) -> np.ndarray:
    """Return the mean of Beta(a, 1 - a) within each of its equally probable intervals."""
    from scipy.special import betainc, betaincinv

    if a > 0.5:
        # float64 resolves quantiles near 0, but not near 1.
        return 1 - _build_factor_table(1 - a)[::-1]
    quantiles = betaincinv(a, 1 - a, np.linspace(0, 1, FACTOR_TABLE_SIZE + 1))
    return FACTOR_TABLE_SIZE * a * np.diff(betainc(a + 1, 1 - a, quantiles))


def _compute_mode_probability(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the probability of x under Binomial(x + y, x / (x + y))."""
    counts, inverse = np.unique([x, y, x + y], return_inverse=True)
    log_terms = np.array([k * math.log(max(k, 1)) - math.lgamma(k + 1) for k in counts.tolist()])
    x_term, y_term, total_term = log_terms[inverse.reshape(3, -1)]
    return np.exp(x_term + y_term - total_term)
