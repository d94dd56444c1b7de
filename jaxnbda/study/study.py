"""Diffusions that are analysed together, with the settings of their models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from jaxnbda.data.diffusion import DEFAULT_DIFFUSION_NAME, Diffusion
from jaxnbda.data.frozen import Frozen
from jaxnbda.data.notes import format_notes
from jaxnbda.errors import InputError
from jaxnbda.specification.covariates import describe_similar_levels
from jaxnbda.specification.model import MODEL_KEYS, TERM_KEYS, Model, parse_model
from jaxnbda.specification.model_checks import check_models
from jaxnbda.specification.model_set import COMPARE_KEYS, GRID_KEYS, build_model_set
from jaxnbda.specification.strata import group_by_stratum
from jaxnbda.specification.varying_terms import VARYING_KEYS, VaryingTerms, parse_varying_terms, reject_varying_terms
from jaxnbda.specification.weights import store_rate_weights
from jaxnbda.study.network_names import find_misspelt_networks
from jaxnbda.validation import (
    MAX_LISTED_ITEMS,
    ErrorCollector,
    find_duplicates,
    format_count,
    format_items,
    is_collection,
    require_known,
    validate_mapping,
)

_SHARED_KEYS = tuple(key for key in MODEL_KEYS if key not in TERM_KEYS)


class Study(Frozen):
    """One diffusion or several, with the settings of the models to fit to them. It is immutable.

    Args:
        diffusions: A diffusion, or several with distinct names. Unnamed ones are numbered.
        model: The keys of a study file's [model].
        compare: The keys of a study file's [compare].
        priors: The keys of a study file's [priors], which only `sample` uses.
        name: The name of the study in messages.
        checksums: The SHA-256 of each source file that the diffusions do not record themselves, by file name.
    """

    diffusions: tuple[Diffusion, ...]
    name: str
    model_settings: dict[str, Any]
    compare_settings: dict[str, Any]
    # The default serves the studies that version 0.1 pickled.
    prior_settings: Mapping[str, Any] = MappingProxyType({})
    _source_checksums: dict[str, str]

    def __init__(
        self,
        diffusions: Diffusion | Iterable[Diffusion],
        model: Mapping[str, Any] | None = None,
        compare: Mapping[str, Any] | None = None,
        *,
        priors: Mapping[str, str] | None = None,
        name: str = "study",
        checksums: Mapping[str, str] | None = None,
    ) -> None:
        model_settings, compare_settings = validate_settings(model, compare, name)
        self._set_attributes(
            diffusions=_combine_diffusions(diffusions, name),
            name=name,
            model_settings=model_settings,
            compare_settings=compare_settings,
            prior_settings=validate_mapping(f"{name}: priors", priors),
            _source_checksums=dict(checksums or {}),
        )

    @property
    def network_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for diffusion in self.diffusions for name in diffusion.networks))

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for diffusion in self.diffusions for name in diffusion.individuals.covariates))

    @property
    def individual_count(self) -> int:
        """The number of distinct ids in all diffusions."""
        return len({name for diffusion in self.diffusions for name in diffusion.ids})

    @property
    def strata(self) -> list[tuple[int, ...]]:
        """The indices of the diffusions in each oada stratum. A diffusion that names no stratum forms one."""
        return group_by_stratum(self.diffusions)

    @property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 of every file that was read, by file name."""
        checksums = dict(self._source_checksums)
        for diffusion in self.diffusions:
            checksums |= diffusion.checksums
        return checksums

    @property
    def notes(self) -> tuple[str, ...]:
        """The distinct warnings about input that is valid but may be a mistake."""
        notes = [note for diffusion in self.diffusions for note in diffusion.collect_notes()]
        notes += describe_similar_levels(self.diffusions)
        return tuple(dict.fromkeys(notes))

    def replace(self, diffusions: Diffusion | Iterable[Diffusion]) -> Study:
        """Return a study of `diffusions` with the same settings."""
        return self._copy_with(diffusions=_combine_diffusions(diffusions, self.name))

    def with_model(self, settings: Mapping[str, Any]) -> Study:
        """Return a study of the same diffusions with `settings` as its [model]."""
        model_settings, _ = validate_settings(settings, None, self.name)
        return self._copy_with(model_settings=model_settings)

    def with_stored_rates(self, weights: Any = None) -> Study:
        """Return the study with its rate(COLUMN) weights stored as columns, before its events are replaced.

        `weights` overrides the key of [model]. The weights of [compare] are stored too, if it is valid.
        """
        choices = [self.model_settings.get("weights") if weights is None else weights]
        if "weights" in self.compare_settings or "model" in self.compare_settings:
            with suppress(InputError):
                choices += [model.weights for model in self.models()]
        diffusions = self.diffusions
        for choice in dict.fromkeys(choice for choice in choices if isinstance(choice, str)):
            diffusions = tuple(store_rate_weights(item, choice, f"{self.name}, [model]") for item in diffusions)
        return self._copy_with(diffusions=diffusions)

    def included(self) -> Study:
        """Return the study with each diffusion's cut-off and rule applied."""
        return self._copy_with(diffusions=tuple(diffusion.included() for diffusion in self.diffusions))

    def model(self, **overrides: Any) -> Model:
        """Return the model of [model], validated against the tables. Keywords that are not None override its keys."""
        error_location = f"{self.name}, [model]"
        overrides = _drop_none_values(overrides)
        settings = reject_varying_terms(self.model_settings | overrides, error_location)
        model = parse_model(settings, self.network_names, error_location)
        if model.fixed and overrides and "fixed" not in overrides:
            # If a keyword removes a term, the study's fixed value for that term is removed with it.
            original_settings = {key: value for key, value in self.model_settings.items() if key in MODEL_KEYS}
            original = parse_model(original_settings, self.network_names, error_location)
            fixed = tuple(
                (name, value)
                for name, value in model.fixed
                if model.has_parameter(name) or not original.has_parameter(name)
            )
            model = replace(model, fixed=fixed)
        check_models(self.included().diffusions, [model], (), error_location)
        return model

    def models(self, **overrides: Any) -> tuple[Model, ...]:
        """Return the models of [compare], validated against the tables.

        Keywords that are not None override its keys, and the keys of [model] that all models share. The keyword
        `models` lists the models explicitly.
        """
        overrides = _drop_none_values(overrides)
        require_known(overrides, (*GRID_KEYS, "models", *_SHARED_KEYS), "setting of a comparison called", self.name)
        shared_keys = [key for key in _SHARED_KEYS if key in overrides]
        if is_collection(overrides.get("weights")):
            shared_keys.remove("weights")  # A list is the key of [compare], and one name that of [model].
        model_settings = reject_varying_terms(self.model_settings, f"{self.name}, [model]")
        shared_settings = model_settings | {key: overrides.pop(key) for key in shared_keys}
        compare_settings = {key: value for key, value in self.compare_settings.items() if key not in shared_keys}
        if "models" in overrides:
            compare_settings = {"model": overrides.pop("models")}
        elif overrides:
            # A grid of keywords replaces the study's explicit list.
            compare_settings = {key: value for key, value in compare_settings.items() if key != "model"}
        return build_model_set(
            self.included().diffusions, self.network_names, self.name, shared_settings, compare_settings | overrides
        )

    def split_varying_terms(self, overrides: Mapping[str, Any]) -> tuple[Study, VaryingTerms, dict[str, Any]]:
        """Return the study without the keys that only `sample` takes, their terms, and the other `overrides`."""
        settings = self.model_settings | _drop_none_values(overrides)
        terms = parse_varying_terms(settings, self.included().diffusions, f"{self.name}, [model]")
        other_settings, other_overrides = (
            {key: value for key, value in mapping.items() if key not in VARYING_KEYS}
            for mapping in (self.model_settings, overrides)
        )
        return self.with_model(other_settings), terms, other_overrides

    def describe(self) -> str:
        """Return a summary of the diffusions, followed by the notes."""
        lines = []
        if len(self.diffusions) > 1:
            animals = format_count(self.individual_count, "animal")
            if self.individual_count < sum(len(diffusion.ids) for diffusion in self.diffusions):
                animals += " (an id in several diffusions counts once)"
            events = format_count(sum(int(diffusion.is_event.sum()) for diffusion in self.diffusions), "event")
            lines.append(f"{self.name}: {len(self.diffusions):,} diffusions, {animals}, {events}.")
        lines += [diffusion.format_summary() for diffusion in self.diffusions[:MAX_LISTED_ITEMS]]
        if len(self.diffusions) > MAX_LISTED_ITEMS:
            lines.append(_summarise_unlisted(self.diffusions[MAX_LISTED_ITEMS:]))
        return "\n".join([*lines, *format_notes(self.notes)])

    __repr__ = describe


def validate_settings(model: Any, compare: Any, study_name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Check the keys of [model] and [compare], and return both without None values. Values are validated on use."""
    sections = {}
    errors = ErrorCollector()
    model_keys = (*MODEL_KEYS, *VARYING_KEYS)
    for section, settings, known_keys in (("model", model, model_keys), ("compare", compare, COMPARE_KEYS)):
        with errors.collect():
            sections[section] = _drop_none_values(validate_mapping(f"{study_name}: {section}", settings))
            require_known(sections[section], known_keys, "key", f"{study_name}, [{section}]")
    errors.raise_if_any()
    return sections["model"], sections["compare"]


def _drop_none_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _summarise_unlisted(diffusions: Sequence[Diffusion]) -> str:
    axes = " or ".join(sorted({diffusion.axis for diffusion in diffusions}))
    summary = f"And {len(diffusions):,} more, by {axes}"
    open_ended_count = sum(diffusion.axis == "time" and diffusion.end_time is None for diffusion in diffusions)
    if open_ended_count:
        summary += f"; {open_ended_count:,} end at their last event, as no end_time is given"
    return f"{summary}."


def _combine_diffusions(argument: Diffusion | Iterable[Diffusion], study_name: str) -> tuple[Diffusion, ...]:
    """Check that the diffusions are compatible, number the unnamed ones, and give each stratum one time origin."""
    diffusions = list(argument) if isinstance(argument, Iterable) else [argument]
    if not diffusions or not all(isinstance(diffusion, Diffusion) for diffusion in diffusions):
        raise InputError(f"{study_name} needs a Diffusion, or a list of them. For a study file, use read_study.")
    for index, diffusion in enumerate(diffusions):
        if len(diffusions) > 1 and diffusion.name == DEFAULT_DIFFUSION_NAME:
            diffusions[index] = diffusion.replace(name=f"{DEFAULT_DIFFUSION_NAME}{index + 1}")

    errors = ErrorCollector()
    if repeated_names := find_duplicates(diffusion.name for diffusion in diffusions):
        errors.add(
            f"{study_name}: several diffusions are called {format_items(repeated_names)}. Give each a distinct name."
        )
    errors.add(*find_misspelt_networks(diffusions, study_name))
    for indices in group_by_stratum(diffusions):
        if len(indices) == 1:
            continue
        stratum = [diffusions[index] for index in indices]
        with errors.collect():
            _require_common_axis(stratum, study_name)
        for index, diffusion in zip(indices, _align_origins(stratum), strict=True):
            diffusions[index] = diffusion
    errors.raise_if_any()
    return tuple(diffusions)


def _require_common_axis(stratum: Sequence[Diffusion], study_name: str) -> None:
    """Raise InputError unless the events of a stratum are all orders, all times or all dates."""
    names_by_axis = {
        diffusion.axis if diffusion.origin is None else "dates": diffusion.name
        for diffusion in stratum
        if diffusion.is_event.any()
    }
    if len(names_by_axis) > 1:
        examples = " and ".join(f"{name!r} has {axis}" for axis, name in names_by_axis.items())
        raise InputError(
            f"{study_name}: stratum {stratum[0].stratum!r} needs one axis, but {examples}. Use the same for all."
        )


def _align_origins(stratum: Sequence[Diffusion]) -> list[Diffusion]:
    """Return the diffusions with the times of the dated ones counted from the earliest origin."""
    origins = [diffusion.origin for diffusion in stratum if diffusion.origin is not None]
    return [diffusion if diffusion.origin is None else diffusion.shift_origin(min(origins)) for diffusion in stratum]
