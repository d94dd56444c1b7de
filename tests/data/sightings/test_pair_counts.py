"""Counts of pairs together and apart."""

import numpy as np
import pandas as pd

from jaxnbda import Sightings, example_sightings
from jaxnbda.data.sightings import pair_counts


def test_from_counts_reproduces_sightings():
    sightings = Sightings(example_sightings(12, 40))
    together, apart = (
        pd.DataFrame(values, sightings.ids, sightings.ids)
        for values in (sightings.together + np.diag(sightings.counts), sightings.apart)
    )
    actual = Sightings.from_counts(together, apart.iloc[::-1, ::-1])
    assert actual.counts.tolist() == sightings.counts.tolist()
    np.testing.assert_array_equal(actual.compute_association("hwi"), sightings.compute_association("hwi"))


def test_sparse_and_dense_counting_agree(monkeypatch):
    dense = Sightings(example_sightings())
    monkeypatch.setattr(pair_counts, "_MAX_DENSE_MULTIPLICATIONS", 0)
    np.testing.assert_array_equal(
        Sightings(example_sightings()).compute_association("sri"), dense.compute_association("sri")
    )
