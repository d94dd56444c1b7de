"""Reading the settings of a diffusion's networks, and the tables that they name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnbda.data.networks.edge_draws import DRAW_COLUMNS, EdgeDraws, read_edge_draws
from jaxnbda.data.networks.edges import EDGE_COLUMN_KEYS, Edges
from jaxnbda.data.networks.files import read_edges
from jaxnbda.data.networks.records import CUTOFF_RULES
from jaxnbda.data.sightings.edge_prior import Prior
from jaxnbda.data.sightings.member_lists import parse_separators
from jaxnbda.data.sightings.memberships import list_column_names
from jaxnbda.data.sightings.sightings import ASSOCIATION_INDICES, DEFAULT_INDEX, Sightings
from jaxnbda.data.time_axis import TimeAxis
from jaxnbda.errors import InputError
from jaxnbda.io.ids import as_id_list
from jaxnbda.io.table import as_text
from jaxnbda.io.table_cache import ReadContext
from jaxnbda.validation import ErrorCollector, format_items, get_bool, get_choice, get_integer, require_known

_DEFAULT_NETWORK_NAME = "social"
# These combine the names of networks in a model.
_RESERVED_CHARACTERS = frozenset("|+")
_FILE_KEYS = ("file", "after", "directed", "missing", "others", *EDGE_COLUMN_KEYS)
_TABLE_KEYS = ("id", "group", "period", "id_separator", "exclude", "transpose")
_SIGHTINGS_KEYS = (
    "sightings",
    "apart",
    "after",
    "index",
    "prior",
    "cutoff",
    "rule",
    "unseen",
    "uncertain",
    *_TABLE_KEYS,
)
_DRAWS_KEYS = ("draws", "directed", "others")


@dataclass(frozen=True, kw_only=True)
class NetworkPart:
    """One of the files or objects that make up a network, with its settings.

    Attributes:
        edges: The edges. For sightings it has only the name and the ids.
        after: The time after which the part applies.
        sightings: The sightings from which the edge weights are computed, if there are any.
        index: Their association index.
        prior: The prior of the shrunk index.
        cutoff: The minimum number of sightings.
        rule: One of CUTOFF_RULES.
        allows_missing: Whether the part may lack any of the diffusion's individuals.
        allows_others: Whether an edge list may have ids that are not among those individuals.
        unseen_ids: The ids that the user confirms were never seen.
        is_uncertain: Whether a Bayesian fit samples the edge weights of the sightings.
        draws: The draws of which `edges` is the mean, if there are any.
    """

    edges: Edges
    after: float
    sightings: Sightings | None = None
    index: str = DEFAULT_INDEX
    prior: Prior | None = None
    cutoff: int | None = None
    rule: str = "drop"
    allows_missing: bool = False
    allows_others: bool = False
    unseen_ids: frozenset[str] = frozenset()
    is_uncertain: bool = False
    draws: EdgeDraws | None = None


def as_named_networks(networks: Any, error_location: str) -> dict[str, Any]:
    """Return the `networks` argument of `Diffusion` as a dict by name."""
    if networks is None:
        return {}
    if _is_single_network(networks):
        return {_DEFAULT_NETWORK_NAME: networks}
    for name in networks:
        if not isinstance(name, str) or not name or name != name.strip() or _RESERVED_CHARACTERS.intersection(name):
            raise InputError(f"{error_location}: {name!r} cannot name a network. Use text without | or +.")
    return dict(networks)


def _is_single_network(networks: Any) -> bool:
    """Return whether `networks` is one network, rather than a mapping from names to networks."""
    if not isinstance(networks, Mapping):
        return True
    keys = set(networks)
    # Without another key of its settings, "sightings" is the name of a network.
    is_sightings_settings = {"sightings"} < keys <= set(_SIGHTINGS_KEYS)
    return "file" in keys or {"from", "to"} <= keys or is_sightings_settings


def read_network_parts(
    source: Any, name: str, context: ReadContext, time_axis: TimeAxis, ids: Sequence[str] | None
) -> list[NetworkPart]:
    """Read each file or object of one network.

    Args:
        source: The network's data, its settings, or a list of settings for a network that changes.
        name: The name of the network.
        context: The state shared by the diffusion's tables.
        time_axis: Converts the values of "after".
        ids: The labels of the rows of an unlabelled array, if there are any.
    """
    input_name = f"network {name!r}"
    error_location = f"{context.location}, {input_name}"
    is_list = isinstance(source, list | tuple)
    if is_list and not (source and all(isinstance(item, Mapping) for item in source)):
        raise InputError(
            f'{error_location}: write a network that changes as [{{ file = "a" }}, {{ file = "b", after = 15 }}].'
        )
    parts = []
    errors = ErrorCollector()
    for item in source if is_list else [source]:
        settings = _as_settings(item)
        with errors.collect():
            known_keys = _DRAWS_KEYS if "draws" in settings else _FILE_KEYS
            require_known(settings, _SIGHTINGS_KEYS if "sightings" in settings else known_keys, "key", error_location)
            after = time_axis.parse_time(settings.get("after", -np.inf), f"{error_location}, after")
            if "sightings" in settings:
                part = _read_sightings_part(settings, after, context, error_location)
            elif "draws" in settings:
                part = _read_draws_part(settings, input_name, context, error_location)
            elif "file" in settings:
                missing = get_choice(settings, "missing", ("error", "unconnected"), error_location)
                others = get_choice(settings, "others", ("error", "ignore"), error_location)
                part = NetworkPart(
                    edges=read_edges(settings, input_name, context, time_axis, ids),
                    after=after,
                    allows_missing=missing == "unconnected",
                    allows_others=others == "ignore",
                )
            else:
                raise InputError(f'{error_location} names no table. Give file = "..." or sightings = "...".')
            parts.append(part)
    errors.raise_if_any()
    if len(parts) > 1 and any(part.is_uncertain or part.draws for part in parts):
        raise InputError(f"{error_location}: a network that changes cannot have uncertain or draws. Give one part.")
    return parts


def _as_settings(source: Any) -> dict[str, Any]:
    """Return a part's settings without None values. Data without settings become "file" or "sightings"."""
    # A mapping can also be the columns of an edge list.
    is_settings = isinstance(source, Mapping) and ("file" in source or not {"from", "to"} <= set(source))
    settings = dict(source) if is_settings else {"file": source}
    if isinstance(settings.get("file"), Sightings):
        settings["sightings"] = settings.pop("file")
    return {key: value for key, value in settings.items() if value is not None}


def _read_draws_part(
    settings: Mapping[str, Any], input_name: str, context: ReadContext, error_location: str
) -> NetworkPart:
    is_directed = bool(get_bool(settings, "directed", error_location))
    others = get_choice(settings, "others", ("error", "ignore"), error_location)
    table = context.read_table(settings["draws"], input_name, DRAW_COLUMNS)
    # Diffusions that read the same rows share one object, and so one set of sampled edges.
    draws = context.cache.get_or_compute(
        (table, EdgeDraws, is_directed), lambda: read_edge_draws(table, is_directed=is_directed)
    )
    return NetworkPart(edges=draws.build_mean_edges(), after=-np.inf, allows_others=others == "ignore", draws=draws)


def _read_sightings_part(
    settings: Mapping[str, Any], after: float, context: ReadContext, error_location: str
) -> NetworkPart:
    index = get_choice(settings, "index", ASSOCIATION_INDICES, error_location)
    rule = get_choice(settings, "rule", CUTOFF_RULES, error_location)
    cutoff = get_integer(settings, "cutoff", error_location)
    if isinstance(settings.get("unseen"), list | tuple):
        unseen_ids = frozenset(as_id_list(settings["unseen"]))
        allows_missing = False
    else:
        unseen_ids = frozenset()
        allows_missing = bool(get_bool(settings, "unseen", error_location))
    sightings = _read_sightings(settings, context, error_location)
    context.notes += sightings.notes
    context.checksums |= sightings.checksums

    prior = None
    if index == "shrunk":
        requested_prior = settings.get("prior", "estimate")
        prior = sightings.resolve_prior(requested_prior, error_location)
        if isinstance(requested_prior, str) and sightings.prior_estimate.note:
            context.notes.append(f"{sightings.name}: {sightings.prior_estimate.note}.")
    elif "prior" in settings:
        raise InputError(
            f'{error_location}: prior applies to index = "shrunk", not to {index!r}. Remove prior or index.'
        )

    is_uncertain = bool(get_bool(settings, "uncertain", error_location))
    if is_uncertain and index != "shrunk":
        raise InputError(
            f'{error_location}: uncertain applies to index = "shrunk", not to {index!r}. Remove uncertain or index.'
        )

    no_indices = np.empty(0, np.intp)
    return NetworkPart(
        edges=Edges(
            name=sightings.name,
            ids=sightings.ids,
            learner_index=no_indices,
            source_index=no_indices,
            weight=np.empty(0),
        ),
        after=after,
        sightings=sightings,
        index=index,
        prior=prior,
        cutoff=cutoff,
        rule=rule,
        allows_missing=allows_missing,
        unseen_ids=unseen_ids,
        is_uncertain=is_uncertain,
    )


def _read_sightings(settings: Mapping[str, Any], context: ReadContext, error_location: str) -> Sightings:
    """Return the sightings that `settings` name. Diffusions that read a table alike share one object."""
    source = settings["sightings"]
    exclude = tuple(as_id_list(settings.get("exclude")))
    reader_keys = [key for key in ("apart", *_TABLE_KEYS) if key in settings]
    if isinstance(source, Sightings):
        if reader_keys:
            raise InputError(
                f"{error_location}: the sightings are already read. Give {format_items(reader_keys)} when reading them."
            )
        return source
    if "apart" in settings:
        require_known(reader_keys, ("apart", "exclude"), "key for counts called", error_location)
        together = context.read_table(source, "sightings", ())
        apart = context.read_table(settings["apart"], "apart", ())
        return context.cache.get_or_compute(
            (together, apart, exclude), lambda: Sightings.from_counts(together, apart, exclude=exclude)
        )

    # The values are hashable, since they are part of the cache key.
    options: dict[str, Any] = {
        "id": as_text(settings.get("id")),
        "group": tuple(as_id_list(settings.get("group"))),
        "period": tuple(as_id_list(settings.get("period"))),
        "id_separator": tuple(parse_separators(settings.get("id_separator"))),
        "exclude": exclude,
        "transpose": bool(get_bool(settings, "transpose", error_location)),
    }
    if hasattr(source, "tocsc"):
        return Sightings(source, **options)
    column_names = list_column_names(options["id"], options["group"], options["period"])
    table = context.read_table(source, "sightings", column_names, allow_unnamed=bool(options["id"]))
    if "diffusion" in table and "diffusion" not in map(str.casefold, column_names):
        table = table.drop_columns([table.get_column_index("diffusion")])
    return context.cache.get_or_compute((table, *options.items()), lambda: Sightings(table, **options))
