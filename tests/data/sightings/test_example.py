"""The synthetic sightings."""

import numpy as np

from jaxnbda import Sightings, example_sightings


def test_example_sightings_are_seeded_and_uneven():
    counts = Sightings(example_sightings()).counts
    assert counts.min() >= 1
    assert counts.max() > 3 * np.median(counts)
    assert example_sightings().equals(example_sightings())
    assert not example_sightings().equals(example_sightings(seed=2))
