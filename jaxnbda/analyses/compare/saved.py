"""A comparison that is read from the tables in its output directory."""

from __future__ import annotations

import io
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from jaxnbda import __version__, report
from jaxnbda.analyses.compare.ranking import SE_COLUMN, SUBSET_COMMAND, RankedModels
from jaxnbda.analyses.compare.support import FIXED_COLUMN, LABEL_COLUMNS, split_terms
from jaxnbda.analyses.rate_ratios import add_rate_ratios
from jaxnbda.errors import InputError
from jaxnbda.io.atomic import parse_directory
from jaxnbda.io.csv_format import unescape_formula
from jaxnbda.io.reader import compute_checksum, read_bytes
from jaxnbda.report import staging
from jaxnbda.report.run import Run
from jaxnbda.specification.model import TERM_KEYS, Model
from jaxnbda.specification.parameters import (
    ParameterSpec,
    ParameterTable,
    is_label_of_term,
    parse_parameter_name,
    split_weighted_term,
)
from jaxnbda.specification.transmission import SIMPLE, Transmission, TransmissionRule
from jaxnbda.validation import format_count

_TEXT_COLUMNS = (*LABEL_COLUMNS, FIXED_COLUMN, "status", "kind", "name", "parameter")
_INTEGER_COLUMNS = ("parameters", "models", "model")
_SHARED_SETTINGS = ("method", "ties", "tied_by", "level")
# Lower limits are saved for only the best models. They represent a subset if they have this proportion of the weight
# of its models with that s.
MIN_LOWER_LIMIT_WEIGHT = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class SavedComparison(RankedModels):
    """The saved tables of a comparison. Without the study, `averaged` has no confidence intervals."""

    _lower_limits: pd.DataFrame | None
    _model_shares: pd.DataFrame | None

    @cached_property
    def averaged(self) -> pd.DataFrame:
        return add_rate_ratios(self._average_estimates().reset_index(drop=True))

    @cached_property
    def lower_limits(self) -> pd.DataFrame | None:
        if self._lower_limits is None:
            return None
        rows = self._lower_limits.assign(weight=self._weight[self._lower_limits["model"] - 1])
        parameter_weight = pd.Series(self._weight @ self._is_free, self._parameter_table.names)
        saved_weight = rows.groupby("parameter")["weight"].transform("sum")
        rows = rows[saved_weight >= MIN_LOWER_LIMIT_WEIGHT * rows["parameter"].map(parameter_weight)]
        return None if rows.empty else rows.reset_index(drop=True)

    @cached_property
    def model_shares(self) -> pd.DataFrame | None:
        return self._model_shares

    def _take_fits(self, indices: np.ndarray) -> dict[str, Any]:
        return {
            "_lower_limits": _take_models(self._lower_limits, indices),
            "_model_shares": _take_models(self._model_shares, indices),
        }


def read_comparison(directory: str | Path) -> SavedComparison:
    """Read the result that `compare` saved in `directory`, to take a `subset` of it. The study is not needed."""
    path = parse_directory("directory", directory)
    manifest = staging.read_manifest(path)
    if manifest is None or manifest.command not in ("compare", SUBSET_COMMAND):
        content = "no saved result" if manifest is None else f"a result of {manifest.command}"
        raise InputError(f"{path} has {content}. Give the directory that was the --out of jaxnbda compare.")
    record = json.loads(read_bytes(path / staging.RECORD_NAME))
    tables = {}
    checksums = {}
    for name in ("models", "support", "lower_limits", "model_shares"):
        file_name = report.TABLE_NAME.format(name)
        if file_name in manifest.checksums:
            tables[name], checksums[file_name] = _read_table(path / file_name, manifest.checksums[file_name])

    models = tables["models"]
    terms = set(tables["support"].query("kind in ['network', 'covariate']")["name"])
    names = [name for name in models if SE_COLUMN.format(name) in models]
    run = Run(
        command=SUBSET_COMMAND,
        settings=record["settings"],
        seed=None,
        inputs=checksums,
        description=f"{path}: {format_count(len(models), 'model')}, fitted by jaxnbda {record['version']}.",
        version=__version__,
        device=record["device"],
        jax_version=record.get("jax_version", ""),
    )
    return SavedComparison(
        run=run,
        models=models,
        support=tables["support"],
        specifications=tuple(_parse_model(row, terms, run.settings) for row in models.to_dict("records")),
        _parameter_table=ParameterTable(_parse_parameter(name, terms) for name in names),
        _lower_limits=_number_models(tables.get("lower_limits"), models),
        _model_shares=tables.get("model_shares"),
    )


def _read_table(path: Path, expected_checksum: str | None) -> tuple[pd.DataFrame, str]:
    """Return a table that `write_csv` wrote, and its checksum. Version 0.1 recorded no `expected_checksum`."""
    data = read_bytes(path)
    checksum = compute_checksum(data)
    if expected_checksum not in (None, checksum):
        raise InputError(f"{path} was modified after it was saved. Restore it, or run compare again.")
    table = pd.read_csv(io.BytesIO(data), dtype=str, keep_default_na=False).rename(columns=unescape_formula)
    return pd.DataFrame({name: _parse_column(str(name), cells) for name, cells in table.items()}), checksum


def _parse_column(name: str, cells: pd.Series) -> pd.Series:
    if name in _TEXT_COLUMNS:
        return cells.map(unescape_formula)
    return cells.astype(int) if name in _INTEGER_COLUMNS else cells.replace("", "nan").astype(float)


def _parse_parameter(name: str, terms: Collection[str]) -> ParameterSpec:
    spec = parse_parameter_name(name)
    # The name of a covariate can contain a bracket.
    matches = [term for term in terms if is_label_of_term(spec.label, term)]
    return replace(spec, term=max(matches, key=len)) if spec.is_coefficient else spec


def _parse_model(row: Mapping[Any, Any], terms: Collection[str], settings: Mapping[str, Any]) -> Model:
    """Return the model of one row of models.csv."""
    term_lists: dict[str, Any] = {key: split_terms(row[key], terms) for key in TERM_KEYS}
    weights = [split_weighted_term(term)[1] or settings.get("weights", "") for term in term_lists["networks"]]
    return Model(
        **term_lists,
        **{key: settings[key] for key in _SHARED_SETTINGS if key in settings},
        random=tuple(settings.get("random", ())),
        baseline=row["baseline"],
        transmission=_parse_transmission(row.get("transmission") or SIMPLE, settings),
        weights=weights[0] if weights else "",
        fixed=tuple((name, row[name]) for name in split_terms(row.get(FIXED_COLUMN, ""), row)),
        reference=tuple(settings["reference"].items()),
    )


def _parse_transmission(name: str, settings: Mapping[str, Any]) -> Transmission:
    """Return a rule by name. That of a user has its name and parameters, but not its function, which is not saved."""
    labels = settings.get("user_rules", {}).get(name)
    if labels is None:
        return name
    return TransmissionRule(_reject_evaluation, name, dict.fromkeys(labels, (-np.inf, 0, np.inf)))


def _reject_evaluation(*connections: Any, **parameters: Any) -> NoReturn:
    raise InputError("A saved comparison does not hold the function of a rule. Pass your own TransmissionRule.")


def _number_models(table: pd.DataFrame | None, models: pd.DataFrame) -> pd.DataFrame | None:
    """Add the column `model`, which version 0.1 did not write, to `lower_limits`."""
    if table is None or "model" in table:
        return table
    keys = [column for column in (*LABEL_COLUMNS, "weight") if column in table]
    numbers = models[keys].assign(model=np.arange(1, len(models) + 1)).drop_duplicates(keys)
    return table.merge(numbers, on=keys)


def _take_models(table: pd.DataFrame | None, indices: np.ndarray) -> pd.DataFrame | None:
    """Keep the rows of the models at the sorted `indices`, and renumber those models."""
    if table is None:
        return None
    rows = table[np.isin(table["model"] - 1, indices)]
    return rows.assign(model=np.searchsorted(indices, rows["model"] - 1) + 1).reset_index(drop=True)
