"""Writing a study as a study file and its tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.individuals import get_levels
from jaxnbda.data.networks.records import NetworkSnapshots
from jaxnbda.data.sightings.member_lists import has_separator
from jaxnbda.data.sightings.sightings import Sightings
from jaxnbda.errors import InputError
from jaxnbda.io.atomic import open_atomic
from jaxnbda.io.csv_format import write_frame
from jaxnbda.io.dates import format_date
from jaxnbda.io.reader import PathLike, as_path
from jaxnbda.specification.transmission import TransmissionRule
from jaxnbda.study.study import Study
from jaxnbda.study.study_file import STUDY_FILE_NAME, STUDY_FORMAT
from jaxnbda.validation import format_items


def write_study(study: Study | Diffusion, folder: PathLike) -> Path:
    """Write a study.toml and tables that read back to the same study. Nothing is overwritten.

    Args:
        study: The study, or a single diffusion.
        folder: The output directory, which is created if necessary.

    Returns:
        The path of the study.toml.
    """
    if isinstance(study, Diffusion):
        study = Study(study)
    if not isinstance(study, Study):
        raise InputError(
            f"write_study: study must be a Study or a Diffusion, not a value of type {type(study).__name__}."
        )
    tables: dict[str, pd.DataFrame] = {}
    blocks = []
    for diffusion in study.diffusions:
        # An inferred origin written as `start` would read back as the date on which observation began.
        uses_dates = diffusion.is_origin_inferred and diffusion.is_event.any()
        collector = _TableCollector(
            tables=tables,
            prefix=f"{diffusion.name}_" if len(study.diffusions) > 1 else "",
            origin=diffusion.origin if uses_dates else None,
        )
        blocks.append(_export_diffusion(diffusion, collector))
    document = {
        "format": STUDY_FORMAT,
        "diffusion": blocks,
        "model": _export_model_settings(study),
        "compare": study.compare_settings or None,
        "priors": study.prior_settings or None,
    }
    return write_study_files(folder, tomli_w.dumps(_convert_to_toml(document)), tables)


def write_study_files(path: PathLike, study_text: str, tables: Mapping[str, pd.DataFrame]) -> Path:
    """Write a study's files, none of which may exist, and return the path of its study.toml.

    Args:
        path: The output directory.
        study_text: The content of study.toml. It is written last, so that it never names a missing table.
        tables: The tables, by file name.
    """
    directory = as_path(path, "folder")
    try:
        if existing_names := [name for name in (*tables, STUDY_FILE_NAME) if (directory / name).exists()]:
            raise InputError(
                f"{directory} has {format_items(existing_names)} already, and nothing is overwritten. "
                "Name another directory."
            )
        directory.mkdir(parents=True, exist_ok=True)
        for name, frame in tables.items():
            with open_atomic(directory / name) as file:
                write_frame(frame, file)
        with open_atomic(directory / STUDY_FILE_NAME) as file:
            file.write(study_text.encode())
    except OSError as error:
        raise InputError(f"{directory} cannot be written to: {error.strerror}. Name another directory.") from None
    return directory / STUDY_FILE_NAME


@dataclass(frozen=True)
class _TableCollector:
    """The destination of one diffusion's tables."""

    tables: dict[str, pd.DataFrame]  # by file name; shared by all the diffusions of a study
    prefix: str  # of the file names
    origin: float | None  # if set, times are written as dates that count from it

    def format_time(self, time: float | None) -> float | str | None:
        """Return `time` as it is written: a number or, if `origin` is set, a date."""
        if self.origin is None or time is None or not np.isfinite(time):
            return time
        return format_date(self.origin + time)

    def add_table(self, name: str, frame: pd.DataFrame, time_columns: Iterable[str] = ()) -> str:
        """Store `frame` under a file name that is valid and unique on any file system, and return that file name."""
        if self.origin is not None:
            dates = {column: frame[column].map(self.format_time) for column in time_columns if column in frame}
            frame = frame.assign(**dates)
        stem = re.sub(r"[^\w-]", "_", self.prefix + name).lower()
        used_stems = [Path(file_name).stem for file_name in self.tables]
        file_name = f"{_make_unique(stem, used_stems)}.csv"
        self.tables[file_name] = frame
        return file_name


def _make_unique(name: str, used_names: Iterable[str]) -> str:
    """Append underscores to `name` until it differs from all of `used_names`, ignoring case."""
    folded_names = set(map(str.casefold, used_names))
    while name.casefold() in folded_names:
        name += "_"
    return name


def _build_frame(required_columns: Mapping[str, Any], **optional_columns: np.ndarray) -> pd.DataFrame:
    """Return a table in which infinite values are empty, without the optional columns that are entirely empty."""
    filled_columns = {name: values for name, values in optional_columns.items() if np.isfinite(values).any()}
    return pd.DataFrame({**required_columns, **filled_columns}).replace([np.inf, -np.inf], np.nan)


def _export_diffusion(diffusion: Diffusion, collector: _TableCollector) -> dict[str, Any]:
    """Add the tables of `diffusion` to `collector`, and return its [[diffusion]] block."""
    ids = np.array(diffusion.ids, object)
    individuals, weight_column = _build_individuals_table(diffusion, ids)
    intervals = diffusion.presence
    presence = _build_frame({"id": ids[intervals.individual_index], "after": intervals.after, "until": intervals.until})
    origin = diffusion.origin if collector.origin is None else None
    return {
        "name": diffusion.name,
        "events": collector.add_table("events", _build_events_table(diffusion, ids), ["time", "transmits_after"]),
        "individuals": collector.add_table("individuals", individuals, ["after"]),
        "demonstrators": list(ids[diffusion.acquisition_time == -np.inf]) or None,
        "weights": weight_column,
        "presence": collector.add_table("presence", presence, ["after", "until"]) if len(presence) else None,
        "start": None if origin is None else format_date(origin),
        "end_time": collector.format_time(diffusion.end_time),
        "periods": _export_periods(diffusion, collector),
        "stratum": diffusion.stratum,
        "networks": _export_networks(diffusion, collector),
    }


def _export_periods(diffusion: Diffusion, collector: _TableCollector) -> Any:
    if diffusion.periods is None:
        return None
    # A simulated diffusion can outlast the listed periods.
    setting = diffusion.periods.extend_list(diffusion.end_time or 0).to_setting()
    return list(map(collector.format_time, setting)) if diffusion.periods.is_listed else setting


def _build_events_table(diffusion: Diffusion, ids: np.ndarray) -> pd.DataFrame:
    """Return a row for each learner, and for each demonstrator with a value of transmits_after, in time order."""
    time = diffusion.acquisition_time
    has_row = np.isfinite(time) | np.isfinite(diffusion.transmits_after)
    indices = np.lexsort((diffusion.tie_order, time))
    indices = indices[has_row[indices]]
    # A tie_order of 0 means no order, unless another event at the same time has one.
    has_order = np.isin(time, time[diffusion.tie_order != 0]) & np.isfinite(time)
    return _build_frame(
        {"id": ids[indices], diffusion.axis: time[indices]},
        order=np.where(has_order, diffusion.tie_order, np.nan)[indices],
        transmits_after=diffusion.transmits_after[indices],
    )


def _build_individuals_table(diffusion: Diffusion, ids: np.ndarray) -> tuple[pd.DataFrame, str | None]:
    """Return the table, and the name of its column of transmission weights, which is None if all of them are 1."""
    individuals = diffusion.individuals
    frame = _build_frame({"id": ids[individuals.individual_index]}, after=individuals.after)
    frame = frame.join(individuals.covariates)
    if not individuals.at_risk.all():
        frame["at_risk"] = individuals.at_risk
    if (individuals.weight == 1).all():
        return frame, None
    equal_covariates = (
        name for name, column in individuals.covariates.items() if np.array_equal(column, individuals.weight)
    )
    weight_column = next(equal_covariates, _make_unique("weight", frame.columns))
    frame[weight_column] = individuals.weight
    return frame, weight_column


def _export_networks(diffusion: Diffusion, collector: _TableCollector) -> dict[str, Any]:
    """Add the tables of the networks to `collector`, and return the settings of each network by name."""
    networks: dict[str, Any] = {}
    is_cutoff_pending = diffusion.cutoff is not None
    for name, snapshots in diffusion.networks.items():
        if draws := diffusion.edge_draws.get(name):
            file_name = collector.add_table(name, draws.to_frame())
            networks[name] = {"draws": file_name, "directed": draws.is_directed, "others": "ignore"}
            continue
        source = diffusion.sightings.get(name)
        if source is None:
            file_name = collector.add_table(name, _build_edge_list(snapshots, diffusion.ids), ["after"])
            networks[name] = {"file": file_name, "directed": True}
            continue
        settings = _export_sightings(source.sightings, name, collector) | {"index": source.index}
        if source.prior is not None and source.prior != source.sightings.prior_estimate.shapes:
            settings["prior"] = source.prior
        if source.is_uncertain:
            settings["uncertain"] = True
        after, _ = snapshots[0]
        if np.isfinite(after):
            settings["after"] = collector.format_time(after)
        sighting_counts = source.sightings.counts[source.id_indices]
        if not sighting_counts.all():
            settings["unseen"] = True
        # The cut-off is written on the first network whose sighting counts it applies to.
        if is_cutoff_pending and np.array_equal(sighting_counts, np.asarray(diffusion.counts)):
            settings |= {"cutoff": diffusion.cutoff, "rule": diffusion.rule}
            is_cutoff_pending = False
        networks[name] = settings
    return networks


def _build_edge_list(snapshots: NetworkSnapshots, ids: tuple[str, ...]) -> pd.DataFrame:
    blocks: list[tuple[Any, ...]] = []
    for after, matrix in snapshots:
        edges = matrix.tocoo()
        if edges.nnz:
            blocks.append((edges.col, edges.row, edges.data, np.full(edges.nnz, after)))
        else:
            # An empty snapshot still ends the previous one, so it is written as a self-loop of weight 0.
            blocks.append(([0], [0], [0], [after]))
    source_index, learner_index, weight, start_time = map(np.concatenate, zip(*blocks, strict=True))
    id_array = np.array(ids, object)
    return _build_frame(
        {"from": id_array[source_index], "to": id_array[learner_index], "weight": weight}, after=start_time
    )


def _export_sightings(sightings: Sightings, name: str, collector: _TableCollector) -> dict[str, Any]:
    """Add group memberships, or else pair counts, to `collector`, and return the keys that read them back."""
    settings = {}
    memberships = sightings.memberships
    if memberships is None:
        pair_counts = {"sightings": sightings.together + np.diag(sightings.counts), "apart": sightings.apart}
        for key, counts in pair_counts.items():
            frame = pd.DataFrame(counts, index=sightings.ids, columns=sightings.ids)
            settings[key] = collector.add_table(f"{name}_{key}", frame.reset_index(names="", allow_duplicates=True))
        return settings

    columns = {
        "id": np.array(memberships.ids, object)[memberships.individual_index],
        "group": memberships.group_index + 1,
    }
    if memberships.period_index is not None:
        columns["period"] = memberships.period_index[memberships.group_index] + 1
    settings["sightings"] = collector.add_table(name, pd.DataFrame(columns))
    settings |= {column: column for column in columns}
    if any(map(has_separator, memberships.ids)):
        settings["id_separator"] = "none"  # Each cell is one id, although it resembles a list of members.
    return settings


def _export_model_settings(study: Study) -> dict[str, Any]:
    """Return [model] with a reference level for each factor, since CSV stores neither the dtype nor the level order."""
    reference = {}
    for name in study.covariate_names:
        candidates = (diffusion.individuals.get_covariate(name) for diffusion in study.diffusions)
        columns = [column for column in candidates if column is not None]
        if any(column.dtype == "category" for column in columns) and (levels := get_levels(columns)):
            reference[name] = levels[0]
    reference.update(study.model_settings.get("reference", {}))
    return study.model_settings | {"reference": reference or None}


def _convert_to_toml(value: Any) -> Any:
    """Convert settings to the types that TOML has. A key whose value is None is omitted."""
    if isinstance(value, TransmissionRule):
        raise InputError(
            f"transmission is the TransmissionRule {value.name!r}, which a study file cannot hold. Write the study "
            "without it, and pass it as the keyword transmission."
        )
    if isinstance(value, Mapping):
        return {key: _convert_to_toml(item) for key, item in value.items() if item is not None}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_convert_to_toml(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
