"""Numeric encoding of covariates. A categorical covariate has one indicator for each level but its reference.

An interaction, such as age*sex, has the product of each combination of its factors' columns, and no main effects.
The factor scale(age) is age standardised, and scale_within(age) is age standardised within each diffusion. The terms
of age|rank share one coefficient, so its column is their sum.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.individuals import get_levels
from jaxnbda.errors import InputError, suggest_closest
from jaxnbda.io import cells
from jaxnbda.io.ids import describe_near_duplicates
from jaxnbda.io.table import as_text, as_texts
from jaxnbda.specification.builtin_covariates import DIFFUSION, LOG_SIGHTINGS, get_covariate_columns
from jaxnbda.specification.parameters import (
    format_level_label,
    join_interaction,
    join_shared_term,
    split_interaction,
    split_shared_term,
)
from jaxnbda.validation import MAX_LISTED_ITEMS, ErrorCollector, find_duplicates, format_items, require_known

# For each label, such as rank or sex[M], one array of shape (row,) for each diffusion.
Columns = dict[str, list[np.ndarray]]

_SCALED_FACTOR = re.compile(r"scale(?:_within)?\((.+)\)")
# A number in any locale, with or without a percent sign.
_NUMERIC_TEXT = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?%?|inf")


def encode_covariates(
    diffusions: Sequence[Diffusion], names: Iterable[str], reference: Any = (), location: str = "study"
) -> dict[str, Columns]:
    """Validate covariates, and convert them to columns of a design matrix.

    Args:
        diffusions: The diffusions, whose levels are pooled.
        names: The covariates and interactions.
        reference: The reference level of any covariates, as a mapping or as pairs. These are categorical even if
            their values are numbers. The default is the first level.
        location: The prefix of the message about an unknown covariate.

    Returns:
        The columns of each covariate, aligned with the rows of each diffusion's `individuals`.
    """
    reference_levels = dict(reference)
    encoded = {}
    errors = ErrorCollector()
    for name in names:
        with errors.collect():
            require_covariates(diffusions, [name], location)
            encoded[name] = _encode_shared_term(diffusions, name, reference_levels)
    errors.raise_if_any()
    return encoded


def require_covariates(diffusions: Sequence[Diffusion], terms: Iterable[str], location: str) -> None:
    """Raise InputError for each unknown covariate from which any of `terms` is computed."""
    require_source_covariates(diffusions, list_source_covariates(diffusions, terms), location)


def require_source_covariates(diffusions: Sequence[Diffusion], names: Iterable[str], location: str) -> None:
    """Raise InputError for each of `names` that is a covariate of no diffusion."""
    unknown_names = [name for name in names if not _is_covariate(diffusions, name)]
    known_names = list(dict.fromkeys(name for diffusion in diffusions for name in diffusion.individuals.covariates))
    if all(diffusion.counts is not None for diffusion in diffusions):
        known_names.append(LOG_SIGHTINGS)
    if len(diffusions) > 1:
        known_names.append(DIFFUSION)
    require_known(unknown_names, known_names, "covariate", location)


def list_source_covariates(diffusions: Sequence[Diffusion], terms: Iterable[str]) -> list[str]:
    """Return the distinct covariates from which `terms` are computed."""
    members = [member for term in terms for member in list_shared_terms(diffusions, term)]
    factors = [factor for member in members for factor in _list_factors(diffusions, member)]
    return list(dict.fromkeys(_get_source_covariate(diffusions, factor) for factor in factors))


def list_shared_terms(diffusions: Sequence[Diffusion], term: str) -> list[str]:
    """Return the terms that share the coefficient of `term`. A vertical bar in a column's title separates none."""
    members = split_shared_term(term)
    if len(members) == 1:
        return members
    sources = [_get_source_covariate(diffusions, factor) for factor in _list_factors(diffusions, term)]
    if all(_is_covariate(diffusions, name) for name in sources):
        return [term]
    return [member.strip() for member in members]


def require_consistent_terms(diffusions: Sequence[Diffusion], terms: Iterable[str], location: str) -> None:
    """Raise InputError if two of `terms`, such as age*sex and sex*age, are one covariate under different names."""
    spellings: dict[frozenset[tuple[str, ...]], str] = {}
    for term in dict.fromkeys(terms):
        members = list_shared_terms(diffusions, term)
        key = frozenset(tuple(sorted(_list_factors(diffusions, member))) for member in members)
        if spellings.setdefault(key, term) != term:
            raise InputError(
                f"{location}: {term!r} is the same term as {spellings[key]!r}. Write {spellings[key]!r} in every "
                "model, so that its support and its average are not split."
            )


def describe_similar_levels(diffusions: Sequence[Diffusion]) -> list[str]:
    """Return notes on levels such as M and m. They may be typos, but stay distinct because genotypes differ so."""
    levels_by_name: dict[str, set[str]] = defaultdict(set)
    for diffusion in diffusions:
        for name, column in diffusion.individuals.covariates.items():
            if column.dtype != np.float64:
                levels_by_name[name].update(filter(None, column))
    notes = []
    for name, levels in levels_by_name.items():
        notes += describe_near_duplicates(levels, "levels", f"covariate {name!r}")
    return notes


def _is_covariate(diffusions: Sequence[Diffusion], name: str) -> bool:
    return any(column is not None for column in get_covariate_columns(diffusions, name))


def _list_factors(diffusions: Sequence[Diffusion], term: str) -> list[str]:
    """Return the factors whose product is `term`. A column whose title has an asterisk is one factor."""
    factors = split_interaction(term)
    if len(factors) == 1 or _is_covariate(diffusions, term):
        return [term]
    return [factor.strip() for factor in factors]


def _get_source_covariate(diffusions: Sequence[Diffusion], factor: str) -> str:
    match = _SCALED_FACTOR.fullmatch(factor)
    return match[1].strip() if match and not _is_covariate(diffusions, factor) else factor


def _encode_factor(diffusions: Sequence[Diffusion], factor: str, reference_levels: dict[str, Any]) -> Columns:
    name = _get_source_covariate(diffusions, factor)
    columns = _encode_covariate(diffusions, name, reference_levels.get(name))
    if name == factor:
        return columns
    # Fits at several cut-offs, or to several imputations, must share one mean and standard deviation.
    samples = [diffusion.individuals.get_all_numbers(name) for diffusion in diffusions]
    is_pooled = factor.startswith("scale(")
    if is_pooled:
        samples = [np.concatenate(samples)]
    if name not in columns or any(len(np.unique(values)) < 2 for values in samples):
        scope = "" if is_pooled else " in each diffusion"
        raise InputError(
            f"{factor!r} needs a column of individuals with different numbers{scope}. Write {name!r} instead."
        )
    moments = cycle([(values.mean(), values.std(ddof=1)) for values in samples])
    return {factor: [(column - mean) / sd for column, (mean, sd) in zip(columns[name], moments, strict=False)]}


def _encode_shared_term(diffusions: Sequence[Diffusion], term: str, reference_levels: dict[str, Any]) -> Columns:
    names = list_shared_terms(diffusions, term)
    members = [_encode_term(diffusions, name, reference_levels) for name in names]
    if len(members) == 1:
        return members[0]
    if duplicates := find_duplicates(names):
        raise InputError(f"{term!r} has {format_items(duplicates)} more than once. Write each covariate once.")
    labels = []
    for text, name, columns in zip(split_shared_term(term), names, members, strict=True):
        if len(columns) > 1:
            raise InputError(
                f"{term!r} shares one coefficient, but {name!r} has {len(columns)}: {format_items(columns)}. "
                "Share it among numeric covariates, or those with two levels."
            )
        labels.append(text.replace(name, next(iter(columns))))
    member_columns = [arrays for columns in members for arrays in columns.values()]
    return {join_shared_term(labels): [np.sum(arrays, axis=0) for arrays in zip(*member_columns, strict=True)]}


def _encode_term(diffusions: Sequence[Diffusion], term: str, reference_levels: dict[str, Any]) -> Columns:
    names = _list_factors(diffusions, term)
    factors = [_encode_factor(diffusions, name, reference_levels) for name in names]
    if len(factors) == 1:
        return factors[0]
    columns = {}
    for labels in product(*factors):
        # The label keeps the spaces of `term`, so that it can be matched with it.
        parts = zip(split_interaction(term), names, labels, strict=True)
        label = join_interaction(text.replace(name, label) for text, name, label in parts)
        factor_columns = [factor[label] for factor, label in zip(factors, labels, strict=True)]
        columns[label] = [np.prod(arrays, axis=0) for arrays in zip(*factor_columns, strict=True)]
    return columns


def _encode_covariate(diffusions: Sequence[Diffusion], name: str, reference_level: Any) -> Columns:
    columns: list[Any] = get_covariate_columns(diffusions, name)
    incomplete_names = [diffusion.name for diffusion, column in zip(diffusions, columns, strict=True) if column is None]
    if incomplete_names:
        raise InputError(
            f"The individuals of diffusion {format_items(incomplete_names)} have no column {name!r}. Add it."
        )
    is_numeric = reference_level is None and all(column.dtype == np.float64 for column in columns)
    if is_numeric and all(np.isfinite(column.to_numpy()).all() for column in columns):
        return {name: [column.to_numpy() for column in columns]}

    # A numeric covariate reaches this point only with missing or infinite values, which are reported below.
    texts = [as_texts(column.to_numpy(dtype=object)) for column in columns]
    levels = get_levels(columns)
    problems = describe_cells(
        diffusions, name, texts, {""}, lambda _: "has no value. Fill it in, leave the covariate out, or use impute."
    )
    if reference_level is not None:
        if as_text(reference_level) not in levels:
            hint = suggest_closest(as_text(reference_level), levels)
            problems.append(f"reference: {name!r} has no level {reference_level!r}.{hint}")
    elif not any(column.dtype == "category" for column in columns):
        problems += _describe_non_numeric_cells(diffusions, name, texts, levels)
    if problems:
        raise InputError(*problems)
    if len(levels) == 1:
        raise InputError(
            f"{name!r} is {levels[0]!r} for all individuals, so its effect cannot be estimated. Leave it out."
        )
    levels.remove(levels[0] if reference_level is None else as_text(reference_level))
    return {
        format_level_label(name, level): [(column == level).astype(np.float64) for column in texts] for level in levels
    }


def _describe_non_numeric_cells(
    diffusions: Sequence[Diffusion], name: str, texts: list[np.ndarray], levels: list[str]
) -> list[str]:
    """Report the text in a mostly numeric column, where one typo would otherwise turn every number into a level."""
    filled_texts = np.concatenate([column[column != ""] for column in texts])
    is_numeric = cells.map_cells(lambda text: bool(_NUMERIC_TEXT.fullmatch(text)), filled_texts, bool)
    if 2 * is_numeric.sum() <= len(filled_texts):
        return []
    invalid_texts = {level for level in levels if not np.isfinite(cells.parse_number(level))}
    if any("," in level for level in levels):
        # Numbers with decimal commas are reported only if nothing else kept the column from being numeric.
        non_numbers = {text for text in invalid_texts if np.isnan(cells.parse_number(text, decimal_comma=True))}
        invalid_texts = non_numbers or invalid_texts
    invalid_texts = invalid_texts or set(filter(cells.THOUSANDS_POINT.fullmatch, levels))
    hint = f"Write it as 1234.5 or, if they are levels, give {name!r} a reference."
    return describe_cells(diffusions, name, texts, invalid_texts, lambda text: f"has {text!r} among numbers. {hint}")


def describe_cells(
    diffusions: Sequence[Diffusion],
    name: str,
    texts: list[np.ndarray],
    invalid_texts: set[str],
    format_message: Callable[[str], str],
) -> list[str]:
    """Return a problem for each cell in `invalid_texts`: its location, the id and `format_message(text)`."""
    problems = []
    for diffusion, column in zip(diffusions, texts, strict=True):
        individuals = diffusion.individuals
        for index in np.flatnonzero(cells.map_cells(invalid_texts.__contains__, column, bool)):
            location = f"{individuals.table_name}, row {individuals.row_numbers[index]}, column {name!r}"
            individual_id = diffusion.ids[individuals.individual_index[index]]
            problems.append(f"{location}: {individual_id!r} {format_message(column[index])}")
    problems = list(dict.fromkeys(problems))  # Diffusions may share a table.
    if len(problems) > MAX_LISTED_ITEMS:
        summary = f"Column {name!r}: {len(problems) - MAX_LISTED_ITEMS:,} more rows have the same fault."
        return [*problems[:MAX_LISTED_ITEMS], summary]
    return problems
