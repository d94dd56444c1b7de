"""Synthetic sightings that resemble field data."""

from __future__ import annotations

import numpy as np
import pandas as pd

from jaxnbda.errors import InputError
from jaxnbda.size_limits import require_within_limit

_MEAN_UNIT_SIZE = 6
_LOG_DETECTABILITY_SD = 1.2
# The mean number of members of its own unit that are seen with an individual.
_MEAN_COMPANION_COUNT = 1.0
# The probability that a group includes a member of a neighbouring unit.
_VISITOR_PROBABILITY = 0.1


def example_sightings(animals: int = 60, groups: int = 350, seed: int = 1) -> pd.DataFrame:
    """Simulate a group-by-individual matrix of 0 and 1, in which every animal is seen at least once.

    Animals live in social units on a ring, and occasionally visit a neighbouring unit. Detectability is log-normal,
    so that many are seen only once or twice.

    Args:
        animals: The number of columns.
        groups: The number of rows.
        seed: The seed of the random number generator.
    """
    if animals < 2 or groups < 1:
        raise InputError(f"Example sightings need 2 animals and 1 group or more, not {animals} and {groups}.")
    require_within_limit(animals, "animals")
    require_within_limit(groups, "groups")
    rng = np.random.default_rng(seed)
    units = np.array_split(rng.permutation(animals), max(1, animals // _MEAN_UNIT_SIZE))
    detectability = rng.lognormal(0, _LOG_DETECTABILITY_SD, animals)
    unit_detectability = np.array([detectability[members].sum() for members in units])
    group_unit = rng.choice(len(units), groups, p=unit_detectability / unit_detectability.sum())

    matrix = np.zeros((groups, animals), np.int8)
    for unit_index, members in enumerate(units):
        unit_groups = np.flatnonzero(group_unit == unit_index)
        unit_cells = np.ix_(unit_groups, members)
        matrix[unit_cells] = _sample_members(rng, detectability[members], len(unit_groups))

        visited_groups = unit_groups[rng.random(len(unit_groups)) < _VISITOR_PROBABILITY]
        neighbours = np.concatenate([units[unit_index - 1], units[(unit_index + 1) % len(units)]])
        neighbour_probabilities = detectability[neighbours] / detectability[neighbours].sum()
        visitors = rng.choice(neighbours, len(visited_groups), p=neighbour_probabilities)
        matrix[visited_groups, visitors] = 1

        for unseen_member in members[~matrix[unit_cells].any(axis=0)]:
            group_index = rng.choice(unit_groups) if len(unit_groups) else rng.integers(groups)
            matrix[group_index, unseen_member] = 1

    digit_count = len(str(animals))
    ids = [f"A{serial:0{digit_count}}" for serial in range(1, animals + 1)]
    return pd.DataFrame(matrix, index=pd.RangeIndex(1, groups + 1, name="group"), columns=ids, copy=False)


def _sample_members(rng: np.random.Generator, detectability: np.ndarray, group_count: int) -> np.ndarray:
    """Return whether each member of one unit is in each of its groups, shape (group, member)."""
    # Sorting by these keys samples members without replacement, in proportion to detectability.
    keys = rng.exponential(size=(group_count, len(detectability))) / detectability
    rank = keys.argsort(axis=1).argsort(axis=1)
    return rank <= rng.poisson(_MEAN_COMPANION_COUNT, (group_count, 1))
