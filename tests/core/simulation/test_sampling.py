"""The distributions of the edge weights, the simulated orders and the records."""

import functools
import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jaxnbda as nb
from jaxnbda import runtime
from jaxnbda.analyses.sweep.arrays import build_population
from jaxnbda.core.numerics import random
from jaxnbda.core.simulation.network_noise import (
    EDGE_WEIGHT_RESOLUTION,
    FACTOR_POOL_SIZE,
    FACTOR_TABLE_SIZE,
    sample_edge_weights,
)
from jaxnbda.core.sweep.replicates import simulate_records
from jaxnbda.engine.network_noise import build_edge_distribution
from tests.support import sweep_reference as reference

DRAW_COUNT = 20_000
REFERENCE_DRAW_COUNT = 400_000
PADDED_SIZE = 32
MIN_P_VALUE = 1e-4
# Times together and apart of the first animal with each other one. There are enough to fill more than one tile.
PAIR_COUNTS = [(0, 0), (0, 1), (0, 7), (0, 50_000), (1, 0), (1, 1), (2, 9), (40, 0), (3, 90_000), (500, 700)]
PAIR_COUNTS += [(40_000, 60_000), (900_000, 900), *[(1, 3)] * 14]
REPLICATE_INDICES = np.arange(DRAW_COUNT)
# So few groups that the posterior of each edge weight is wide.
GROUPS = [[1, 0, 1, 0, 0], [0, 1, 1, 0, 0], [0, 1, 0, 1, 0], [0, 1, 1, 1, 0], [0, 1, 0, 0, 1], [0, 1, 0, 0, 0]]
DEMONSTRATOR = 2
POSSIBLE_ORDERS = [(DEMONSTRATOR, *order) for order in itertools.permutations([0, 1, 3, 4], 3)]


@runtime.CompiledKernel
def sample_first_two_rows(distribution, indices):
    keys = random.fold_in(np.uint64(1), indices)
    rows = sample_edge_weights(distribution, keys.repeat(2), np.tile(np.int32([0, 1]), len(keys)))
    return rows.reshape(len(keys), 2, -1)


@runtime.CompiledKernel
def sample_records(population, s, indices):
    return simulate_records(population, s, random.fold_in(np.uint64(2), indices))


def label_matrix(matrix):
    ids = [f"A{index:03}" for index in range(len(matrix))]
    return pd.DataFrame(matrix, ids, ids)


def build_distribution(index, noise, prior):
    size = len(PAIR_COUNTS) + 1
    counts = np.zeros((2, size, size), int)
    counts[:, 0, 1:] = np.transpose(PAIR_COUNTS)
    sightings = nb.Sightings.from_counts(*(label_matrix(m + m.T + 10**6 * np.eye(size, dtype=int)) for m in counts))
    return build_edge_distribution(sightings, np.arange(size), index=index, noise=noise, prior=prior)


@functools.cache
def sample_weights(index, noise, prior):
    return sample_first_two_rows(build_distribution(index, noise, prior), REPLICATE_INDICES).astype(float)


def count_records(s, **overrides):
    """Return the design of five animals, one a demonstrator, and the frequency of each recorded order."""
    design = reference.build_design(
        nb.Sightings(pd.DataFrame(GROUPS, columns=list("abcde"))), learners=3, cutoffs=1, **overrides
    )
    design = replace(design, demonstrators=np.array([DEMONSTRATOR]))
    records = sample_records(build_population(design), np.float64(s), REPLICATE_INDICES)
    return design, Counter(tuple(row[is_recorded].tolist()) for row, is_recorded in zip(*records, strict=True))


def compute_order_p_value(frequencies, networks, s):
    """Test the frequencies against the OADA probabilities, averaged over (network, individual, individual) weights."""

    def compute_probability(order):
        rates = 1 + s * networks[:, list(order)].cumsum(axis=1)
        steps = [rates[:, k - 1, order[k]] / np.delete(rates[:, k - 1], order[:k], 1).sum(axis=1) for k in (1, 2, 3)]
        return np.prod(steps, axis=0).mean()

    assert set(frequencies) <= set(POSSIBLE_ORDERS)
    expected = [DRAW_COUNT * compute_probability(order) for order in POSSIBLE_ORDERS]
    return stats.chisquare([frequencies[order] for order in POSSIBLE_ORDERS], expected).pvalue


@pytest.mark.parametrize(
    ("index", "prior"),
    [("sri", (1, 1)), ("hwi", (1, 1)), ("sri", (0.05, 0.7)), ("sri", (0.8, 4)), ("sri", (2.5, 3))],
)
def test_edge_weights_follow_beta_distribution(index, prior):
    """With a <= 1, most pairs that were never together are unlisted. With a > 1, all are listed."""
    rows = sample_weights(index, "beta", prior)[:, 0]
    assert not rows[:, [0, *range(len(PAIR_COUNTS) + 1, PADDED_SIZE)]].any()
    for weights, (x, y) in zip(rows[:, 1:].T, PAIR_COUNTS, strict=False):
        beta = stats.beta(prior[0] + x, prior[1] + y)
        edges = beta.ppf([0, 0.001, *np.arange(1, 20) / 20, 0.999, 1])
        # float32 does not resolve weights that are nearer than this to 0 or 1.
        edges = np.array([0, *edges[(edges > 1000 * EDGE_WEIGHT_RESOLUTION) & (edges < 1 - 1e-4)], 1])
        observed = np.histogram(weights / (2 - weights) if index == "hwi" else weights, edges)[0]
        assert stats.chisquare(observed, DRAW_COUNT * np.diff(beta.cdf(edges))).pvalue > MIN_P_VALUE, (x, y)


@pytest.mark.parametrize("a", [1e-4, 0.003, 0.05, 0.3, 0.5, 0.8, 0.999, 1])
def test_unlisted_pair_distribution_function_is_within_one_table_interval(a):
    """The weight is a factor from the table times Beta(1, shape), so its distribution function is a finite sum."""
    distribution = build_distribution("sri", "posterior", (a, 1.5))
    factors, counts = np.unique(distribution.factor_pool[:FACTOR_POOL_SIZE].astype(float), return_counts=True)
    weights = np.geomspace(EDGE_WEIGHT_RESOLUTION, 1, 200)[:, None]
    for column, (_, y) in enumerate(PAIR_COUNTS[:4], start=1):
        with np.errstate(divide="ignore"):
            ratio = np.minimum(weights / factors, 1)
        actual = (1 - (1 - ratio) ** float(distribution.unlisted_shape[0, column])) @ counts / FACTOR_POOL_SIZE
        error = abs(actual - special.betainc(a, 1.5 + y, weights[:, 0])).max()
        assert error < 1 / FACTOR_TABLE_SIZE, y


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_gamma_quantile_inverts_scipy_distribution_function(dtype):
    tail = np.geomspace(2.0**-24, 0.01, 40)
    grid = np.meshgrid(np.r_[tail, np.linspace(0.01, 0.99, 160), 1 - tail], np.geomspace(1, 1e6, 120))
    arguments = np.stack([values.ravel() for values in grid], axis=1).astype(dtype)
    log_ratio = runtime.CompiledKernel(lambda rows: random.compute_log_gamma_quantile(rows[:, 0], rows[:, 1]))(
        arguments
    )
    assert log_ratio.dtype == dtype
    probability, shape = arguments.astype(float).T
    error = abs(special.gammainc(shape, shape * np.exp(log_ratio.astype(float))) - probability).max()
    assert error < 1e-5 + 4 * np.finfo(dtype).eps


def test_resampled_weights_follow_binomial_distribution():
    for weights, (x, y) in zip(sample_weights("sri", "resample", None)[:, 0, 1:].T, PAIR_COUNTS, strict=False):
        if not (x and y):
            assert (weights == (x > 0)).all()
            continue
        binomial = stats.binom(x + y, x / (x + y))
        edges = np.unique([-1, *binomial.ppf([0.001, *np.arange(1, 20) / 20, 0.999]), x + y]) + 0.5
        observed = np.histogram(weights * (x + y), edges)[0]
        assert stats.chisquare(observed, DRAW_COUNT * np.diff(binomial.cdf(edges))).pvalue > MIN_P_VALUE, (x, y)


@pytest.mark.parametrize(("noise", "prior"), [("beta", (1, 1)), ("resample", None), ("beta", (0.05, 0.7))])
def test_draws_are_independent_across_pairs_and_replicates(noise, prior):
    weights = sample_weights("sri", noise, prior).reshape(DRAW_COUNT, -1)
    ranks = stats.rankdata(weights[:, weights.std(axis=0) > 0], axis=0)
    correlation = np.corrcoef(np.hstack([ranks[:-1], ranks[1:]]).T)
    assert abs(correlation - np.eye(len(correlation))).max() < 5 / np.sqrt(DRAW_COUNT)


@pytest.mark.parametrize("s", [0, 3, 40])
def test_beta_noise_orders_follow_oada_on_observed_index(s):
    design, frequencies = count_records(s, noise="beta")
    assert compute_order_p_value(frequencies, design.sightings.compute_association("sri")[None], s) > MIN_P_VALUE


@pytest.mark.parametrize("s", [8, 200])
def test_posterior_orders_follow_marginal_distribution(s):
    design, frequencies = count_records(s, prior=(0.3, 2))
    shapes = 0.3 + design.sightings.together, 2.0 + design.sightings.apart
    draws = np.triu(np.random.default_rng(0).beta(*shapes, (REFERENCE_DRAW_COUNT // 4, 5, 5)), 1)
    networks = draws + draws.swapaxes(1, 2)
    assert compute_order_p_value(frequencies, networks, s) > MIN_P_VALUE
    if s > 100:
        # The test can distinguish the marginal distribution from the one at the posterior mean.
        assert compute_order_p_value(frequencies, networks.mean(axis=0, keepdims=True), s) < MIN_P_VALUE


@pytest.mark.parametrize(("s", "detection"), [(0, 0.5), (40, 0.15)])
def test_recorded_orders_follow_exponential_delays(s, detection):
    """The reference is the Gillespie algorithm, followed by delays of mean end_time / (detection * sightings)."""
    design, frequencies = count_records(s, noise="beta", detection=detection)
    rng = np.random.default_rng(1)
    network = design.sightings.compute_association("sri")
    learning_times = np.full((REFERENCE_DRAW_COUNT, 5), np.inf)
    learning_times[:, DEMONSTRATOR] = 0
    end_time = np.zeros((REFERENCE_DRAW_COUNT, 1))
    for _ in range(3):
        is_informed = np.isfinite(learning_times)
        waiting_times = np.where(is_informed, np.inf, rng.exponential(1 / (1 + s * is_informed @ network)))
        end_time += waiting_times.min(axis=1, keepdims=True)
        np.put_along_axis(learning_times, waiting_times.argmin(axis=1, keepdims=True), end_time, axis=1)
    record_times = learning_times + rng.exponential(end_time / (detection * design.sightings.counts[None]))
    record_times[:, DEMONSTRATOR] = 0
    orders = np.where(np.sort(record_times) <= end_time, np.argsort(record_times), -1)
    expected = Counter(tuple(index for index in order if index >= 0) for order in orders.tolist())

    assert set(frequencies) <= set(expected)
    assert {len(order) for order in frequencies} == {1, 2, 3}
    table = [[frequencies[order], count] for order, count in expected.items()]
    assert stats.chi2_contingency(table).pvalue > MIN_P_VALUE


def test_estimate_prior_recovers_shapes():
    rng = np.random.default_rng(0)
    totals = np.triu(rng.integers(5, 60, (200, 200)), 1)
    together = rng.binomial(totals, rng.beta(0.3, 6, totals.shape))
    x, y = (label_matrix(m + m.T + 60 * np.eye(200, dtype=int)) for m in (together, totals - together))
    assert nb.Sightings.from_counts(x, y).prior_estimate.shapes == pytest.approx((0.3, 6), rel=0.05)
