"""Rejection of edge-list ids that are another spelling of an id, and would otherwise split one individual in two."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jaxnbda.data.networks.parts import NetworkPart
from jaxnbda.errors import InputError
from jaxnbda.io.ids import group_near_duplicates
from jaxnbda.io.table import Table
from jaxnbda.validation import MAX_LISTED_ITEMS


def require_consistent_spellings(
    parts: Sequence[NetworkPart], tables: Mapping[str, Table], demonstrator_ids: Sequence[str]
) -> None:
    """Raise InputError for an id that occurs only in edge lists and is a near duplicate of another id.

    Args:
        parts: The parts of all networks.
        tables: Those of "events", "individuals" and "presence" that the diffusion has.
        demonstrator_ids: The ids of the demonstrators.
    """
    has_individuals = "individuals" in tables
    # With a table of individuals, `align_network` rejects every unknown id unless the part allows others.
    edge_lists = [
        part.edges for part in parts if part.edges.is_edge_list and (part.allows_others or not has_individuals)
    ]
    if not edge_lists:
        return
    declared_ids = {name for table in tables.values() for name in table.get_text("id")}
    declared_ids.update(demonstrator_ids, *(part.edges.ids for part in parts if not part.edges.is_edge_list))
    locations: dict[str, str] = {}
    for edges in edge_lists:
        assert edges.first_row_numbers is not None
        for name, row_number in zip(edges.ids, edges.first_row_numbers, strict=True):
            if name not in declared_ids:
                locations.setdefault(name, f"{edges.name}, row {row_number}")

    remedy = "remove the rows of the one that is not in the study" if has_individuals else "list all ids in individuals"
    messages = []
    for group in group_near_duplicates(declared_ids.union(locations)):
        reference, *others = sorted(group, key=lambda name: name not in declared_ids)
        if has_individuals and reference not in declared_ids:
            continue
        messages += [
            f"{locations[name]}: {name!r} appears to be another spelling of {reference!r}. Spell them alike or, if "
            f"they are two animals, {remedy}."
            for name in others
            if name in locations
        ]
    if messages:
        raise InputError(*sorted(messages)[:MAX_LISTED_ITEMS])
