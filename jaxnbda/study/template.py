"""The example study that `jaxnbda init` writes.

Its sightings come from `example_sightings`, and its other files are stored in template_files/. The events were
simulated on the simple ratio index with s = 20, a multiplicative coefficient of 0.5 for sex[M], and a baseline scale of
900 days. Grooming and age have no effect.
"""

from __future__ import annotations

from importlib import resources
from pathlib import Path

import pandas as pd

from jaxnbda.data.sightings.example import example_sightings
from jaxnbda.io.reader import PathLike
from jaxnbda.study.study_file import STUDY_FILE_NAME
from jaxnbda.study.writer import write_study_files

_STORED_TABLES = ("events.csv", "individuals.csv", "grooming.csv")


def write_template(folder: PathLike) -> Path:
    """Write an example study that runs as it is, and return the path of its study.toml. Nothing is overwritten."""
    stored_files = resources.files("jaxnbda.study") / "template_files"
    tables = {"sightings.csv": example_sightings().reset_index()}
    for name in _STORED_TABLES:
        with (stored_files / name).open("rb") as file:
            tables[name] = pd.read_csv(file, dtype=str)
    return write_study_files(folder, (stored_files / STUDY_FILE_NAME).read_text(encoding="utf-8"), tables)
