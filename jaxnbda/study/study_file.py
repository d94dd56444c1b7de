"""Reading a study from its TOML file."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.io.encoding import decode_text
from jaxnbda.io.reader import PathLike, as_path, compute_checksum, read_bytes
from jaxnbda.io.table import as_text
from jaxnbda.io.table_cache import TableCache
from jaxnbda.study.study import Study, validate_settings
from jaxnbda.validation import ErrorCollector, get_choice, require_known

STUDY_FORMAT = 1
STUDY_FILE_NAME = "study.toml"
_TOP_LEVEL_KEYS = ("format", "other_diffusions", "diffusion", "model", "compare", "priors")
_DIFFUSION_KEYS = (
    *("name", "events", "networks", "individuals", "demonstrators"),
    *("weights", "presence", "end_time", "periods", "start", "stratum"),
    *("id", "order", "time", "match_by"),
)


def read_study(path: PathLike) -> Study:
    """Read a study file, or the study.toml in a directory, and the tables that it names.

    Raises:
        InputError: With every problem found in the file and its tables.
    """
    file = as_path(path, "read_study: path")
    if file.is_dir():
        file /= STUDY_FILE_NAME
    data = read_bytes(file)
    document = _parse_toml(data, file.name)

    errors = ErrorCollector()
    with errors.collect():
        require_known(document, _TOP_LEVEL_KEYS, "key", file.name)
    with errors.collect():
        validate_settings(document.get("model"), document.get("compare"), file.name)
    with errors.collect():
        diffusions = _read_diffusions(document, file)
    errors.raise_if_any()
    return Study(
        diffusions,
        document.get("model"),
        document.get("compare"),
        priors=document.get("priors"),
        name=file.name,
        checksums={file.name: compute_checksum(data)},
    )


def _parse_toml(data: bytes, file_name: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(decode_text(data, file_name))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{file_name} is not a study file in TOML: {error}. "
            "Put text in straight quotation marks, and use / in paths."
        ) from None
    if document.get("format", STUDY_FORMAT) != STUDY_FORMAT:
        raise InputError(
            f"{file_name} has format = {document['format']!r}, but this jaxnbda reads only format = {STUDY_FORMAT}."
        )
    return document


def _read_diffusions(document: dict[str, Any], file: Path) -> list[Diffusion]:
    blocks = document.get("diffusion")
    if isinstance(blocks, dict):
        blocks = [blocks]
    if not isinstance(blocks, list) or not blocks or not all(isinstance(block, dict) for block in blocks):
        raise InputError(f"{file.name} has no diffusion. Begin each with the line [[diffusion]].")

    table_cache = TableCache(file.parent)
    errors = ErrorCollector()
    diffusions = []
    for ordinal, block in enumerate(blocks, start=1):
        error_location = f"{file.name}, diffusion {block.get('name', ordinal)!r}"
        with errors.collect():
            diffusions.append(_read_diffusion(block, table_cache, error_location))
    with errors.collect():
        names = {as_text(block.get("name")) for block in blocks}
        other_diffusions = get_choice(document, "other_diffusions", ("error", "ignore"), file.name)
        if other_diffusions == "error" and "" not in names:
            table_cache.require_known_diffusions(names)
    errors.raise_if_any()
    return diffusions


def _read_diffusion(block: dict[str, Any], table_cache: TableCache, error_location: str) -> Diffusion:
    require_known(block, _DIFFUSION_KEYS, "key", error_location)
    if "events" not in block:
        raise InputError(
            f'{error_location} has no events. Give events = "events.csv" or, to plan a study, events = [].'
        )
    arguments: dict[str, Any] = {"networks": None, **block}
    return Diffusion(**arguments, table_cache=table_cache)
