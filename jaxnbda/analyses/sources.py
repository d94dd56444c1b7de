"""Conversion of the first argument of an analysis to a study or to sightings."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.sightings.sightings import Sightings
from jaxnbda.errors import InputError
from jaxnbda.study.study import Study
from jaxnbda.study.study_file import read_study


def as_study(source: Any) -> Study:
    """Convert a study, a diffusion or the path of a study file to a study."""
    if isinstance(source, str | os.PathLike):
        return read_study(Path(source))
    if isinstance(source, Diffusion):
        return Study(source)
    if not isinstance(source, Study):
        raise InputError(
            f"study must be a Study, a Diffusion or the path of a study file, not of type {type(source).__name__}."
        )
    return source


def is_study_path(source: Any) -> bool:
    """Return whether `source` is the path of a .toml file, or of a directory that has a study.toml."""
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).suffix.lower() == ".toml" or Path(source, "study.toml").is_file()


def as_sightings_or_study(source: Any) -> Sightings | Study:
    """Convert `source` to a study if it is a study, a diffusion or a study's path, and otherwise to sightings."""
    if is_study_path(source) or isinstance(source, Study | Diffusion):
        return as_study(source)
    return source if isinstance(source, Sightings) else Sightings(source)


def require_events(study: Study) -> Study:
    """Return `study`, or raise InputError if none of its included individuals has an event."""
    if not any(diffusion.is_event.any() for diffusion in study.included().diffusions):
        raise InputError(f"{study.name} has no events to fit: no individual that is at risk and included learned.")
    return study
