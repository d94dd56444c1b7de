"""Keys for the random generator in `core`."""

from __future__ import annotations

import numpy as np

from jaxnbda.validation import validate_integer


def derive_random_key(seed: int, *stream: int) -> np.uint64:
    """Return the generator key for `seed`. Different `stream` indices give independent keys."""
    return np.random.SeedSequence(validate_integer("seed", seed), spawn_key=stream).generate_state(1, np.uint64)[0]
