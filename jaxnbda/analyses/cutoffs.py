"""The `cutoffs` argument of `sweep` and `uncertainty`."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.size_limits import require_within_limit
from jaxnbda.validation import as_list, validate_integer


def validate_cutoffs(cutoffs: int | Iterable[int] | None, sighting_counts: np.ndarray) -> tuple[int, ...]:
    """Return the distinct cut-offs in increasing order.

    Args:
        cutoffs: The user's argument. None selects the distinct positive sighting counts except the two largest.
        sighting_counts: The number of sightings of each individual, shape (individual,).
    """
    if cutoffs is None:
        distinct_counts = np.unique(sighting_counts[sighting_counts > 0]).tolist()
        values = distinct_counts[:-2] or distinct_counts[:1]
    else:
        values = sorted({validate_integer("A cut-off", cutoff) for cutoff in as_list("cutoffs", cutoffs)})
    max_count = sighting_counts.max()
    if values[-1] > max_count:
        raise InputError(
            f"A cut-off of {values[-1]} excludes every animal: none has more than {max_count} sightings. "
            f"Set cutoffs to at most {max_count}."
        )
    require_within_limit(len(values), "cut-offs")
    return tuple(values)
