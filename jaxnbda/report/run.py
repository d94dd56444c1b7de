"""The provenance of a result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Run:
    """The command, settings, inputs and software that produced a result. It is saved as run.json."""

    command: str
    settings: Mapping[str, Any]
    seed: int | None
    inputs: Mapping[str, str]  # the SHA-256 of each input file
    description: str  # a summary of the input, one fact per line
    version: str
    device: str
    jax_version: str
