import numpy as np
import pytest

from jaxnbda import runtime
from jaxnbda.core.sweep.edge_sums import MAX_WHOLE_ROW_RATIO, sum_directed_edges, sum_symmetric_edges

INFORMED_COUNT = 5
LEVEL_COUNT = 4


@pytest.mark.parametrize(
    ("is_symmetric", "size"),
    [(True, INFORMED_COUNT), (True, MAX_WHOLE_ROW_RATIO * INFORMED_COUNT + 1), (False, 8)],
)
def test_edge_sums_equal_products_with_inclusion_masks(is_symmetric, size):
    rng = np.random.default_rng(size)
    weights = np.float32(rng.integers(2**20, size=(size, size)) * (1 - np.eye(size)) / 2**20)
    if is_symmetric:
        weights = np.maximum(weights, weights.T)
    individuals = np.int32([rng.permutation(size)[:INFORMED_COUNT] for _ in range(3)])
    levels = rng.integers(-1, LEVEL_COUNT, individuals.shape, np.int32)
    kernel = runtime.CompiledKernel(sum_symmetric_edges if is_symmetric else sum_directed_edges)
    actual = kernel(weights if is_symmetric else weights[individuals], individuals, levels, level_count=LEVEL_COUNT)
    for index, order in enumerate(individuals):
        to_later = np.triu(weights[np.ix_(order, order)].astype(float))
        is_included = levels[index, :, None] >= np.arange(LEVEL_COUNT)
        np.testing.assert_array_equal(actual.incoming[:, index], to_later.T @ is_included)
        np.testing.assert_array_equal(actual.outgoing[:, index], to_later @ is_included)
