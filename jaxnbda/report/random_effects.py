"""Descriptions of a model's random effects, for the reports of all commands that fit or simulate it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxnbda.report.formatting import join_with_and
from jaxnbda.specification.random_effects import (
    ID_GROUPING,
    count_recurring_ids,
    encode_groupings,
    has_single_observations,
)
from jaxnbda.validation import format_count

if TYPE_CHECKING:
    from jaxnbda.specification.model import Model
    from jaxnbda.study.study import Study


def describe_random_effects(study: Study, model: Model) -> str:
    """Describe the random effects of a fitted model, for a methods paragraph."""
    if not model.random:
        return ""
    groupings = encode_groupings(study.included().diffusions, model.random)
    terms = [f"{grouping.name} ({format_count(len(grouping.levels), 'level')})" for grouping in groupings]
    return (
        f"The intercepts of {join_with_and(terms)} were normally distributed, added to the log rates of both asocial "
        "and social learning, and were integrated out of the likelihood by the Laplace approximation."
    )


def describe_recurring_ids(study: Study, model: Model) -> str:
    """State how many ids share an intercept across diffusions, so that ids that were reused by mistake are noticed."""
    if len(study.diffusions) == 1 or ID_GROUPING not in map(str.casefold, model.random):
        return ""
    included = study.included()
    return (
        f"Animals were matched across diffusions by their ids, and {count_recurring_ids(included.diffusions):,} of the "
        f"{included.individual_count:,} ids occurred in more than one."
    )


def warn_single_observations(study: Study, model: Model) -> str:
    """Warn about each random effect that has no replication within its levels."""
    diffusions = study.included().diffusions
    groupings = encode_groupings(diffusions, model.random)
    names = [grouping.name for grouping in groupings if has_single_observations(diffusions, grouping)]
    if not names:
        return ""
    return (
        f"Every level of {join_with_and(names)} has one animal in one diffusion, so the data say little about its sd, "
        "which tends to be underestimated. If the same animals were in several diffusions, give them the same ids in "
        "each. Otherwise leave it out of random."
    )
