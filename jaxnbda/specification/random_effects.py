"""The levels of random effects, and checks that their standard deviations can be estimated.

A *grouping* is a term of `random`: `id`, `diffusion` or a column of `individuals`. It divides the rows of all
diffusions' individuals into levels, each of which has one random intercept.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.individuals import get_levels
from jaxnbda.data.periods import UNIT_PERIODS
from jaxnbda.errors import InputError
from jaxnbda.io.table import as_texts
from jaxnbda.size_limits import require_within_limit
from jaxnbda.specification.covariate_checks import find_rows_at_risk
from jaxnbda.specification.covariates import describe_cells
from jaxnbda.specification.strata import group_by_stratum
from jaxnbda.validation import ErrorCollector, format_items, require_known

ID_GROUPING = "id"
DIFFUSION_GROUPING = "diffusion"


class Grouping(NamedTuple):
    name: str
    levels: list[str]
    level_index: list[np.ndarray]  # for each diffusion, the level of each row of its `individuals`


def encode_groupings(diffusions: Sequence[Diffusion], names: Sequence[str], location: str = "study") -> list[Grouping]:
    """Find the levels of each grouping, which are matched as text across diffusions."""
    groupings = []
    errors = ErrorCollector()
    for name in names:
        with errors.collect():
            groupings.append(_encode_grouping(diffusions, name, f"{location}, random"))
    errors.raise_if_any()
    return groupings


def stack_row_levels(groupings: Sequence[Grouping]) -> np.ndarray:
    """Return the index among all levels for each row of all `individuals` and one more, shape (grouping, row)."""
    offsets = np.cumsum([0, *(len(grouping.levels) for grouping in groupings)])
    rows = [np.concatenate([*grouping.level_index, [0]]) + offsets[index] for index, grouping in enumerate(groupings)]
    return np.array(rows, np.int32)


def require_estimable_sds(diffusions: Sequence[Diffusion], names: Sequence[str], method: str, location: str) -> None:
    """Raise InputError for each grouping in `names` that is invalid, or whose sd the likelihood cannot determine."""
    groupings = encode_groupings(diffusions, names, location)
    partitions = {grouping.name: _get_levels_at_risk(diffusions, grouping) for grouping in groupings}
    errors = ErrorCollector()
    for grouping in groupings:
        prefix = f"{location}, random: {grouping.name!r}"
        if len(np.unique(partitions[grouping.name])) < 2:
            errors.add(f"{prefix} has one level for all who can learn, so its sd cannot be estimated. Leave it out.")
        elif method == "oada" and not _has_mixed_risk_set(diffusions, grouping):
            errors.add(
                f"{prefix} has one level within every risk set, so its intercepts cancel in oada. Leave it out, or "
                'use method = "tada" if the events have times.'
            )
    errors.raise_if_any()
    for first, second in combinations(partitions, 2):
        if np.array_equal(pd.factorize(partitions[first])[0], pd.factorize(partitions[second])[0]):
            errors.add(
                f"{location}, random: {first!r} and {second!r} divide the individuals into the same levels, so their "
                "sds cannot be distinguished. Leave one out."
            )
    errors.raise_if_any()


def require_laplace_limits(diffusions: Sequence[Diffusion], groupings: Sequence[Grouping], method: str) -> None:
    """Raise InputError if the Hessian of the intercepts would take too much memory."""
    if not groupings or has_diagonal_hessian(diffusions, groupings, method):
        return
    level_count = sum(len(grouping.levels) for grouping in groupings)
    require_within_limit(level_count, "levels of random effects", "random")
    if method == "oada":
        event_count = sum(int(diffusion.is_event.sum()) for diffusion in diffusions)
        require_within_limit(event_count * level_count, "events times levels of random effects", "random")


def has_changing_period_levels(diffusions: Sequence[Diffusion], groupings: Sequence[Grouping], method: str) -> bool:
    """Return whether an individual can change its level within a period of discrete time."""
    return method == "discrete" and any(
        (np.diff(level_index) != 0)[_is_within_period(diffusion)[1:]].any()
        for grouping in groupings
        for diffusion, level_index in zip(diffusions, grouping.level_index, strict=True)
    )


def _is_within_period(diffusion: Diffusion) -> np.ndarray:
    """Return whether each row of the individuals starts to apply between the boundaries of a period."""
    after = diffusion.individuals.after.clip(0)
    return (diffusion.periods or UNIT_PERIODS).find_ends(after) > after


def has_diagonal_hessian(diffusions: Sequence[Diffusion], groupings: Sequence[Grouping], method: str) -> bool:
    """Return whether the likelihood is a product with one factor for each level."""
    return method != "oada" and len(groupings) == 1 and not has_changing_period_levels(diffusions, groupings, method)


def count_recurring_ids(diffusions: Sequence[Diffusion]) -> int:
    """Return the number of ids that occur in more than one diffusion."""
    counts = Counter(individual_id for diffusion in diffusions for individual_id in diffusion.ids)
    return sum(count > 1 for count in counts.values())


def has_single_observations(diffusions: Sequence[Diffusion], grouping: Grouping) -> bool:
    """Return whether every level has at most one individual at risk, in one diffusion."""
    members = [
        np.unique(
            np.stack([level_index, diffusion.individuals.individual_index])[:, find_rows_at_risk(diffusion)], axis=1
        )
        for diffusion, level_index in zip(diffusions, grouping.level_index, strict=True)
    ]
    return bool(np.bincount(np.hstack(members)[0]).max() == 1)


def _encode_grouping(diffusions: Sequence[Diffusion], name: str, location: str) -> Grouping:
    if name.casefold() == ID_GROUPING:
        texts = [np.array(diffusion.ids, object)[diffusion.individuals.individual_index] for diffusion in diffusions]
        levels = list(dict.fromkeys(individual_id for diffusion in diffusions for individual_id in diffusion.ids))
    elif name.casefold() == DIFFUSION_GROUPING:
        texts = [np.full(len(diffusion.individuals.after), diffusion.name, object) for diffusion in diffusions]
        levels = [diffusion.name for diffusion in diffusions]
    else:
        columns = _get_level_columns(diffusions, name, location)
        texts = [as_texts(column.to_numpy(dtype=object)) for column in columns]
        levels = get_levels(columns)
        message = f"has no level. Fill it in, or leave {name!r} out of random."
        if problems := describe_cells(diffusions, name, texts, {""}, lambda _: message):
            raise InputError(*problems)
    indices = {level: index for index, level in enumerate(levels)}
    level_index = [np.array([indices[text] for text in column], int) for column in texts]
    return Grouping(name=name, levels=levels, level_index=level_index)


def _get_level_columns(diffusions: Sequence[Diffusion], name: str, location: str) -> list[pd.Series]:
    columns = {diffusion.name: diffusion.individuals.get_covariate(name) for diffusion in diffusions}
    incomplete_names = [key for key, column in columns.items() if column is None]
    if len(incomplete_names) == len(columns):
        covariate_names = dict.fromkeys(key for diffusion in diffusions for key in diffusion.individuals.covariates)
        require_known([name], [ID_GROUPING, DIFFUSION_GROUPING, *covariate_names], "column", location)
    if incomplete_names:
        raise InputError(
            f"{location}: diffusion {format_items(incomplete_names)} has no column {name!r} of individuals. Add it."
        )
    return list(columns.values())


def _get_levels_at_risk(diffusions: Sequence[Diffusion], grouping: Grouping) -> np.ndarray:
    pairs = zip(diffusions, grouping.level_index, strict=True)
    return np.concatenate([level_index[find_rows_at_risk(diffusion)] for diffusion, level_index in pairs])


def _has_mixed_risk_set(diffusions: Sequence[Diffusion], grouping: Grouping) -> bool:
    """Return whether the risk set of any event of OADA has two levels. A planned stratum counts as one risk set."""
    for indices in group_by_stratum(diffusions):
        stratum = [diffusions[index] for index in indices]
        stratum_grouping = grouping._replace(level_index=[grouping.level_index[index] for index in indices])
        if len(np.unique(_get_levels_at_risk(stratum, stratum_grouping))) < 2:
            continue
        points = np.unique(np.concatenate([diffusion.acquisition_time[diffusion.is_event] for diffusion in stratum]))
        if not len(points):
            return True
        for point in points:
            pairs = zip(stratum, stratum_grouping.level_index, strict=True)
            if np.ptp(np.concatenate([levels[_find_risk_set_rows(diffusion, point)] for diffusion, levels in pairs])):
                return True
    return False


def _find_risk_set_rows(diffusion: Diffusion, point: float) -> np.ndarray:
    points = np.full(len(diffusion.ids), point)
    rows = diffusion.individuals.find_rows(points)
    is_present = diffusion.presence.is_present(np.arange(len(points)), points)
    return rows[is_present & diffusion.individuals.at_risk[rows] & (diffusion.acquisition_time >= point)]
