"""Studies from the nbdaData and dTADAData objects of R's NBDA package."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.specification.covariates import encode_covariates
from jaxnbda.specification.model import TERM_KEYS
from jaxnbda.study.nbda.diffusion import WEIGHT_COLUMN, convert_object, count_equal_times
from jaxnbda.study.nbda.objects import (
    COVARIATE_SLOTS,
    NO_OBJECT_HINT,
    NbdaObject,
    find_nbda_objects,
    require_compatible_objects,
)
from jaxnbda.study.nbda.periods import apply_period_lengths
from jaxnbda.study.nbda.random_effects import add_random_terms, encode_levels, label_levels, list_random_aliases
from jaxnbda.study.study import Study
from jaxnbda.validation import ErrorCollector, format_items, validate_names

_RESERVED_COLUMNS = ("id", "after", "at_risk", "diffusion", WEIGHT_COLUMN)


def from_nbda(source: Any, *, networks: Sequence[str] | None = None) -> Study:
    """Return a study with one diffusion for each nbdaData or dTADAData object, and the model that they describe.

    Args:
        source: An .rds or .RData file of objects, fits or AIC tables (file.RData#name selects one object or list),
            an object that the rdata package has read, or a list of these.
        networks: Names for the networks, which the objects only number.

    Raises:
        InputError: If the study would not reproduce the exposures, covariates and risk sets that an object stores.
    """
    checksums: dict[str, str] = {}
    objects = find_nbda_objects(source, checksums)
    if not objects:
        raise InputError(f"There is no nbdaData object to convert. {NO_OBJECT_HINT}")
    require_compatible_objects(objects)
    network_names = _get_network_names(objects[0], networks)
    # NBDA matches covariates by position, so each is identified by its names in all the objects.
    aliases = {
        role: list(zip(*(nbda_object.get_covariate_names(role) for nbda_object in objects), strict=True))
        for role in COVARIATE_SLOTS
    }
    random_aliases = list_random_aliases(objects)
    column_names = _name_columns(chain(*aliases.values(), random_aliases))
    terms = {role: [column_names[alias] for alias in aliases[role]] for role in aliases if aliases[role]}
    # A variable that is also a covariate keeps its numbers, which then are its levels.
    effects = {
        column_names[alias]: encode_levels(objects, position)
        for position, alias in enumerate(random_aliases)
        if alias not in chain(*aliases.values())
    }

    label_counts = Counter(nbda_object.label for nbda_object in objects)
    diffusions = []
    errors = ErrorCollector()
    for ordinal, nbda_object in enumerate(objects, start=1):
        name = nbda_object.label if label_counts[nbda_object.label] == 1 else f"{nbda_object.label}_{ordinal}"
        codes = {column_name: effect.codes[ordinal - 1] for column_name, effect in effects.items()}
        with errors.collect():
            columns = _get_covariates(nbda_object, terms) | codes
            diffusions.append(convert_object(nbda_object, name, network_names, columns))
    errors.raise_if_any()
    if objects[0].is_discrete:
        diffusions = apply_period_lengths(diffusions, objects)

    notes = [
        f"covariates are matched by position, as in NBDA: {name!r} stands for {format_items(dict.fromkeys(alias))}."
        for alias, name in column_names.items()
        if set(alias) != {name}
    ]
    settings, settings_notes = _infer_model_settings(objects)
    study, term_notes = _drop_redundant_terms(Study(diffusions, settings | terms, checksums=checksums))
    random_names = [column_names[alias] for alias in random_aliases]
    study, random_notes = add_random_terms(label_levels(study, effects), objects, random_names)
    notes += settings_notes + term_notes + random_notes
    first, *others = study.diffusions
    return study.replace([first.replace(notes=(*notes, *first.notes)), *others])


def _get_network_names(nbda_object: NbdaObject, networks: Sequence[str] | None) -> Sequence[str]:
    count = nbda_object.network_count
    if networks is None:
        return ["social"] if count == 1 else [f"network{ordinal}" for ordinal in range(1, count + 1)]
    network_names = validate_names(f"{nbda_object.location}: networks", networks)
    if len(network_names) != count:
        raise InputError(
            f"{nbda_object.location}: networks has {len(network_names)} names, not {count}. Give one for each."
        )
    return network_names


def _name_columns(aliases: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Return a distinct column name for each covariate: the stem that its names share, or else the first name."""
    column_names: dict[tuple[str, ...], str] = {}
    used_names = set(_RESERVED_COLUMNS)
    for alias in dict.fromkeys(aliases):
        name = _find_common_stem(alias)
        if name.casefold() in used_names:
            name = alias[0]
        while name.casefold() in used_names:
            name += "_"
        used_names.add(name.casefold())
        column_names[alias] = name
    return column_names


def _find_common_stem(alias: Sequence[str]) -> str:
    """Return age for age_north and age_south, or for age1 and age2."""
    if len(set(alias)) == 1:
        return alias[0]
    for separator in reversed(list(re.finditer(r"(?<=.)[_.]", alias[0]))):
        if all(name.startswith(alias[0][: separator.end()]) for name in alias):
            return alias[0][: separator.start()]
    stems = {name.rstrip("0123456789") for name in alias}
    return stems.pop() if len(stems) == 1 else alias[0]


def _get_covariates(nbda_object: NbdaObject, terms: dict[str, list[str]]) -> dict[str, np.ndarray]:
    covariates: dict[str, np.ndarray] = {}
    for role, column_names in terms.items():
        values = nbda_object.get_floats(COVARIATE_SLOTS[role][1]).reshape(-1, len(column_names))
        covariates |= dict(zip(column_names, values.T, strict=True))
    return covariates


def _infer_model_settings(objects: Sequence[NbdaObject]) -> tuple[dict[str, Any], list[str]]:
    """Return the keys of [model] other than the covariates, and notes that explain them."""
    notes = []
    settings: dict[str, Any] = {"method": "tada" if all(item.has_times for item in objects) else "oada"}
    if objects[0].is_discrete:
        settings["method"] = "discrete"
    if any(not item.follows_tie[tie[1:]].all() for item in objects for tie in item.true_ties):
        settings["ties"] = "unordered"
    if any(item.has_times and item.true_ties for item in objects):
        settings["tied_by"] = "order"
        notes.append('trueTies share an order, and tied_by = "order" makes them ties in oada although they have times.')
    if equal_time_count := sum(map(count_equal_times, objects)):
        settings["tied_by"] = "order"
        notes.append(
            f'{equal_time_count:,} events share their time with another. With tied_by = "order", each can transmit to '
            "the later ones in tada, as in NBDA, unless it is in ties or trueTies. If their order is not known, "
            "use --tied-by time, which changes the estimates."
        )
    if all(item.fit_settings == objects[0].fit_settings for item in objects):
        settings |= objects[0].fit_settings
    return settings, notes


def _drop_redundant_terms(study: Study) -> tuple[Study, list[str]]:
    """Return the study without the terms that earlier terms make unidentifiable, and a note on each.

    An object is often built with every term that some model of a constraints matrix uses.
    """
    settings = {"networks": list(study.network_names)} | study.model_settings
    kept_terms: dict[str, list[str]] = {key: [] for key in TERM_KEYS if key in settings}
    if _is_estimable(study, settings):
        return study, []
    try:
        study.model(**kept_terms)
        encode_covariates(study.diffusions, study.covariate_names)
    except InputError:
        return study, []  # Leaving out a term would hide a problem in the data, which study.model() reports.
    notes = []
    for key, terms in kept_terms.items():
        for term in settings[key]:
            if _is_estimable(study, kept_terms | {key: [*terms, term]}):
                terms.append(term)
            else:
                notes.append(
                    f"{term!r} was left out of {key} in [model]: it is constant or a combination of the other "
                    "terms, so the data cannot identify its effect."
                )
    return study.with_model(settings | kept_terms), notes


def _is_estimable(study: Study, settings: dict[str, Any]) -> bool:
    try:
        study.model(**settings)
    except InputError:
        return False
    return True
