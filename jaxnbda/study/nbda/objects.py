"""Finding the nbdaData and dTADAData objects of R's NBDA package in files and in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from jaxnbda.errors import InputError
from jaxnbda.io.ids import as_id_list
from jaxnbda.io.r_files import convert_vector, to_floats
from jaxnbda.io.r_objects import RObject, iterate_objects, parse_r_file, translate_r_errors
from jaxnbda.io.reader import compute_checksum, read_bytes, split_member_name
from jaxnbda.specification.model import BASELINES
from jaxnbda.validation import require_known

_STUDY_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".graphml", ".toml")
NO_OBJECT_HINT = (
    "In R, save one with saveRDS(), and give only the paths of such files. "
    "A matrix or data frame needs no conversion: name its file in study.toml."
)
# For each role of a covariate, the slots with its names and its values.
COVARIATE_SLOTS = {
    "asocial": ("asoc_ilv", "asocILVdata"),
    "social": ("int_ilv", "intILVdata"),
    "multiplicative": ("multi_ilv", "multiILVdata"),
}


@dataclass(frozen=True, eq=False)
class NbdaObject:
    """An nbdaData or dTADAData object.

    Whatever changes is indexed by interval. In nbdaData, interval k runs from event k - 1 to event k and, if there
    are times, a last one runs to endTime. In dTADAData the intervals are the periods. Exposures and covariates are
    stored in long rows, one for each naive individual in each interval.
    """

    slots: Any
    location: str  # for messages; also the argument that selects the object
    fit_settings: dict[str, Any] = field(default_factory=dict)  # keys of [model], from a fit that contains it
    selection: str | None = None  # the argument that selected it explicitly, alone or in a list

    def get_floats(self, slot: str) -> np.ndarray:
        return to_floats(getattr(self.slots, slot))

    def get_covariate_names(self, role: str) -> list[str]:
        return [name for name in as_id_list(getattr(self.slots, COVARIATE_SLOTS[role][0])) if name != "ILVabsent"]

    @property
    def random_effect_names(self) -> list[str]:
        return [name for name in as_id_list(self.slots.random_effects) if name != "REabsent"]

    @property
    def label(self) -> str:
        return next(iter(as_id_list(np.asarray(self.slots.label)[:1])), "")

    @property
    def is_discrete(self) -> bool:
        return hasattr(self.slots, "dTimePeriods")

    @property
    def has_times(self) -> bool:
        return self.is_discrete or not np.isnan(self.get_floats("timeAcq")[:1]).all()

    @property
    def period_lengths(self) -> np.ndarray:
        """(row,) the length of each long row's period. NBDA leaves the slot dTimePeriods empty."""
        return self.get_floats("TADAtime2") - self.get_floats("TADAtime1")

    @property
    def network_count(self) -> int:
        return np.shape(self.slots.assMatrix)[2]

    @cached_property
    def ids(self) -> list[str]:
        return as_id_list(np.asarray(self.slots.idname))

    @cached_property
    def learner_indices(self) -> np.ndarray:
        order = self.get_floats("orderAcq").ravel()
        return np.empty(0, int) if np.isnan(order).any() else order.astype(int) - 1

    @cached_property
    def follows_tie(self) -> np.ndarray:
        """(event,) whether `ties` says that the learner cannot have learned from the previous one."""
        event_count = len(self.learner_indices)
        return np.zeros(event_count, bool) if self.is_discrete else self.get_floats("ties")[:event_count] == 1

    @cached_property
    def true_ties(self) -> list[np.ndarray]:
        """The event indices of each group whose order is unknown."""
        ties = getattr(self.slots, "trueTies", ())
        ties = ties.values() if isinstance(ties, Mapping) else ties
        return [np.asarray(tie, int) - 1 for tie in ties if tie is not None]

    @cached_property
    def row_indices(self) -> np.ndarray:
        """(individual, interval) the index of each long row, or -1 if there is none."""
        indices = np.full(np.shape(self.slots.statusMatrix), -1)
        if self.has_times or len(self.learner_indices):
            individuals = [int(name.rpartition("_")[2]) - 1 for name in np.asarray(self.slots.id)]
            indices[individuals, self.get_floats("time2").astype(int) - 1] = np.arange(len(individuals))
        return indices


class _Candidate(NamedTuple):
    """An nbdaData or dTADAData object in an R file, before conversion."""

    name: str  # the path to it through nested lists, separated by "/"
    r_object: RObject
    fit: RObject | None  # the fit or AIC table that contains it


def find_nbda_objects(source: Any, checksums: dict[str, str]) -> list[NbdaObject]:
    """Return the objects in a file, in what rdata has read, or in a list of these. Adds files to `checksums`."""
    if isinstance(source, str | os.PathLike):
        return _read_objects(source, checksums)
    if isinstance(source, SimpleNamespace):
        if hasattr(source, "assMatrix"):
            return [NbdaObject(source, "nbdaData", selection="nbdaData")]
        return find_nbda_objects(getattr(source, "nbdadata", None), checksums)
    if isinstance(source, Mapping | list | tuple):
        items = source.values() if isinstance(source, Mapping) else source
        return [nbda_object for item in items for nbda_object in find_nbda_objects(item, checksums)]
    return []


def _read_objects(source: str | os.PathLike[str], checksums: dict[str, str]) -> list[NbdaObject]:
    path, member_name = split_member_name(source)
    data = read_bytes(path)
    checksums[path.name] = compute_checksum(data)
    if path.suffix.lower() in _STUDY_FILE_SUFFIXES:
        raise InputError(
            f"{path.name} is not an R file. Tables need no conversion: name them in a study.toml, of which "
            "`jaxnbda init` writes an example. For STbayes tables, use --event-data and --networks "
            "(in Python, from_stbayes)."
        )
    with translate_r_errors(path.name):
        candidates = list(_iterate_candidates(parse_r_file(data)))
        if member_name:
            candidates = _select_candidates(candidates, member_name, path.name)
        # A workspace holds fits of its own objects, so those inside fits count only if there are no others.
        standalone = [candidate for candidate in candidates if candidate.fit is None]
        objects = [
            NbdaObject(_convert_slots(r_object), f"{path.name}#{name}".removesuffix("#"), _get_fit_settings(fit))
            for name, r_object, fit in standalone or candidates
        ]
    if not objects:
        raise InputError(f"There is no nbdaData object in {path.name}. {NO_OBJECT_HINT}")
    return [replace(nbda_object, selection=os.fspath(source)) for nbda_object in objects] if member_name else objects


def _select_candidates(candidates: list[_Candidate], member_name: str, file_name: str) -> list[_Candidate]:
    """Return the object called `member_name`, or the objects in the list of that name."""
    paths = [candidate.name.split("/") for candidate in candidates]
    known_names = {"/".join(keys[: depth + 1]) for keys in paths for depth in range(len(keys))}
    require_known([member_name], known_names, "nbdaData object", file_name)
    return [candidate for candidate in candidates if f"{candidate.name}/".startswith(f"{member_name}/")]


def _iterate_candidates(root: RObject) -> Iterator[_Candidate]:
    """Yield the objects under `root`, including those inside fits and AIC tables."""
    for name, r_object in iterate_objects(root):
        if "assMatrix" in r_object.attributes:
            yield _Candidate(name=name, r_object=r_object, fit=None)
        elif "nbdadata" in r_object.attributes:
            for inner_name, inner in iterate_objects(r_object.attributes["nbdadata"], name):
                if "assMatrix" in inner.attributes:
                    yield _Candidate(name=inner_name, r_object=inner, fit=r_object)


def _convert_slots(r_object: RObject) -> SimpleNamespace:
    return SimpleNamespace(**{name: _convert_slot(slot) for name, slot in r_object.attributes.items()})


def _convert_slot(slot: RObject) -> Any:
    if slot.is_vector:
        return convert_vector(slot) if "factor" in slot.classes else slot.to_array()
    return [_convert_slot(element) for _, element in slot.get_elements()] if slot.type == "VEC" else None


def _get_fit_settings(fit: RObject | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if fit is None:
        return settings
    if fit.classes[0].startswith("oada"):
        settings["method"] = "oada"
    if fit.get_attribute("type") == ["asocial"]:
        settings["networks"] = []
    baseline = next(iter(fit.get_attribute("baseline")), None)
    if baseline in BASELINES:
        settings["baseline"] = baseline
    return settings


def require_compatible_objects(objects: Sequence[NbdaObject]) -> None:
    """Raise InputError for objects that NBDA cannot fit together, or copies of a diffusion not selected as a list."""
    hint = "Name the object or list to convert, as in {}."
    for first, second in combinations(objects, 2):
        is_selected_together = first.selection is not None and first.selection == second.selection
        if not is_selected_together and _is_same_diffusion(first, second):
            raise InputError(
                f"{first.location} and {second.location} have the same label, networks and order of acquisition, "
                f"so their events would count twice. {hint.format(first.location)}"
            )
    first = objects[0]
    for other in objects[1:]:
        if _describe_structure(other) != _describe_structure(first):
            raise InputError(
                f"{first.location} ({_describe_structure(first)}) and {other.location} ({_describe_structure(other)}) "
                f"cannot be in one model. {hint.format(first.location)}"
            )


def _is_same_diffusion(first: NbdaObject, second: NbdaObject) -> bool:
    if first.label != second.label or not np.array_equal(first.learner_indices, second.learner_indices):
        return False
    slots = ["assMatrix", "timeAcq"] if first.has_times and second.has_times else ["assMatrix"]
    return all(np.array_equal(first.get_floats(slot), second.get_floats(slot), equal_nan=True) for slot in slots)


def _describe_structure(nbda_object: NbdaObject) -> str:
    counts = [f"{slots[0]}: {len(nbda_object.get_covariate_names(role))}" for role, slots in COVARIATE_SLOTS.items()]
    class_name = "dTADAData" if nbda_object.is_discrete else "nbdaData"
    return ", ".join([class_name, f"networks: {nbda_object.network_count}", *counts])
