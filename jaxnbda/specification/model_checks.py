"""Validation of models against a study's data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.size_limits import MAX_INPUT_SIZES, require_within_limit
from jaxnbda.specification.covariate_checks import require_estimable_coefficients, require_two_roles_at_most
from jaxnbda.specification.covariates import encode_covariates, require_source_covariates
from jaxnbda.specification.event_order import resolve_diffusion
from jaxnbda.specification.model import Model
from jaxnbda.specification.network_checks import require_distinct_networks
from jaxnbda.specification.parameters import ParameterTable, Transform, build_parameter_table
from jaxnbda.specification.random_effects import require_estimable_sds
from jaxnbda.specification.strata import group_by_stratum
from jaxnbda.specification.transmission import SHARPNESS, SIMPLE, require_compatible_rules
from jaxnbda.specification.weights import require_valid_weights
from jaxnbda.validation import ErrorCollector, format_items, require_known

_TIE_SIZE_KEY = "events in an unordered tie"
# A rule needs the rates after every subset of a tie.
_RULE_TIE_SIZE_KEY = f"{_TIE_SIZE_KEY} under a transmission rule"


def check_models(
    diffusions: Sequence[Diffusion], models: Sequence[Model], extra_fixed_names: Iterable[str], location: str
) -> None:
    """Raise InputError with every reason why the models cannot be fitted to the diffusions.

    Args:
        diffusions: The diffusions, with their cut-offs applied.
        models: Models with the same method, treatment of ties and reference levels.
        extra_fixed_names: Names that, like those the models fix, must each be a parameter of some model.
        location: The prefix of error messages.
    """
    first_model = models[0]
    transmissions = list(dict.fromkeys(model.transmission for model in models))
    require_compatible_rules(transmissions, location)
    errors = ErrorCollector()
    with errors.collect():
        if first_model.method == "oada":
            _require_valid_oada_ties(diffusions, first_model, get_tie_size_key(models))
        else:
            _require_event_times(diffusions, first_model.method)
    with errors.collect():
        require_distinct_networks(diffusions, models, location)
    with errors.collect():
        require_valid_weights(diffusions, (model.weights for model in models), location)
    with errors.collect():
        require_source_covariates(diffusions, dict(first_model.reference), f"{location}, reference")
    with errors.collect():
        covariate_names = dict.fromkeys(name for model in models for name in model.covariates)
        encoded = encode_covariates(diffusions, covariate_names, first_model.reference, location)
        with errors.collect():
            table = build_parameter_table(models, encoded)
            _require_known_fixed(table, models, extra_fixed_names, location)
            _require_fixed_in_range(table, models, location)
        require_estimable_coefficients(diffusions, models, encoded, location)
    with errors.collect():
        require_two_roles_at_most(models, location)
    with errors.collect():
        require_estimable_sds(diffusions, first_model.random, first_model.method, location)
    errors.raise_if_any()


def get_tie_size_key(models: Iterable[Model]) -> str:
    """Return the key of `MAX_INPUT_SIZES` that limits the unordered ties of `models`."""
    return _TIE_SIZE_KEY if all(model.transmission == SIMPLE for model in models) else _RULE_TIE_SIZE_KEY


def _require_known_fixed(
    table: ParameterTable, models: Sequence[Model], extra_fixed_names: Iterable[str], location: str
) -> None:
    # The table has a shape parameter even if every baseline is constant.
    known_names = [parameter.name for parameter in table if any(map(parameter.is_in_model, models))]
    if any(model.has_parameter(SHARPNESS) for model in models):
        known_names.append(SHARPNESS)
    fixed_names = {*extra_fixed_names, *(name for model in models for name, _ in model.fixed)}
    require_known(sorted(fixed_names), sorted(known_names), "parameter", f"{location}, fixed")


def _require_fixed_in_range(table: ParameterTable, models: Sequence[Model], location: str) -> None:
    specs = {spec.name: spec for spec in table.specs[table.rule_slice]}
    for name, value in sorted({pair for model in models for pair in model.fixed if pair[0] in specs}):
        spec = specs[name]
        if not spec.lower <= value <= spec.upper:
            raise InputError(
                f"{location}: {name!r} is fixed at {value!r}. Give a number from {spec.lower:g} to {spec.upper:g}."
            )
        if spec.transform is Transform.SOFTPLUS and np.isinf(value):
            raise InputError(f"{location}: {name!r} is fixed at inf, which is asocial learning. Give a finite number.")


def _require_event_times(diffusions: Sequence[Diffusion], method: str) -> None:
    # A study without any events is the input of a simulation, which can run without an end time.
    has_events = any(diffusion.is_event.any() for diffusion in diffusions)
    errors = ErrorCollector()
    for diffusion in diffusions:
        if diffusion.is_origin_inferred:
            errors.add(
                f"diffusion {diffusion.name!r} has dated events but no start, which {method} needs as time 0. "
                "Give the date on which observation began, as start = YYYY-MM-DD, or use oada."
            )
        if not diffusion.is_event.any():
            if diffusion.end_time is None and has_events:
                errors.add(f"diffusion {diffusion.name!r} has no events, so {method} needs its end_time. Give it.")
        elif diffusion.axis != "time":
            errors.add(f"{diffusion.events_table_name} has no times, which {method} needs. Add them, or use oada.")
    errors.raise_if_any()


def _require_valid_oada_ties(diffusions: Sequence[Diffusion], model: Model, size_key: str) -> None:
    """Raise InputError if tying events by order invalidates one of them, or if an unordered tie is too large."""
    resolved_diffusions = [resolve_diffusion(diffusion, model) for diffusion in diffusions]
    for original, resolved in zip(diffusions, resolved_diffusions, strict=True):
        is_moved = original.is_event & (original.acquisition_time != resolved.acquisition_time)
        is_present = resolved.presence.is_present(np.arange(len(resolved.ids)), resolved.acquisition_time)
        is_invalid = is_moved & ~(resolved.is_event & is_present)
        if is_invalid.any():
            raise InputError(
                f"diffusion {resolved.name!r}: {format_items(np.array(resolved.ids)[is_invalid])} cannot learn at the "
                "time of the first event with the same order. Give these events different orders."
            )
    if model.ties == "unordered":
        _require_small_ties(resolved_diffusions, size_key)


def _require_small_ties(diffusions: Sequence[Diffusion], size_key: str) -> None:
    errors = ErrorCollector()
    for diffusion_indices in group_by_stratum(diffusions):
        for source_rows in _group_tied_events([diffusions[index] for index in diffusion_indices]):
            if len(source_rows) <= MAX_INPUT_SIZES[size_key]:
                continue
            try:
                require_within_limit(len(source_rows), size_key, _format_source_rows(source_rows))
            except InputError as error:
                errors.add(f'{error} Put them in order, or use ties = "simultaneous".')
    errors.raise_if_any()


def _group_tied_events(diffusions: Sequence[Diffusion]) -> list[list[tuple[str, int]]]:
    """Return the table name and row number of each event, grouped by equal time and order."""
    groups = defaultdict(list)
    for diffusion in diffusions:
        for index in np.flatnonzero(diffusion.is_event):
            key = (diffusion.acquisition_time[index], diffusion.tie_order[index])
            groups[key].append((diffusion.events_table_name, diffusion.event_row_numbers[index]))
    return list(groups.values())


def _format_source_rows(source_rows: list[tuple[str, int]]) -> str:
    row_numbers = defaultdict(list)
    for table_name, row_number in sorted(source_rows):
        row_numbers[table_name].append(row_number)
    return "; ".join(f"{name}, rows {format_items(numbers, quoted=False)}" for name, numbers in row_numbers.items())
