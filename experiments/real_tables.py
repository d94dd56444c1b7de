"""The real tables of sightings that the experiments on the sweep use, and the sweep that suits each."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import jaxnbda as nb

# File, how to read it, learners and s. Humpback 72 stands for unidentified calves.
TABLES: dict[str, tuple[str, dict[str, str], int, float]] = {
    "paper": ("wild_hoppitt_or5.csv", {}, 20, 8),
    "Wytham tits": ("wytham_tits_gbi.csv", {}, 30, 2),
    "Sarasota dolphins": ("sarasota_dolphins_2013_gbi.csv", {}, 20, 8),
    "humpbacks": ("kitimat_humpbacks_long.csv", {"id": "id", "group": "groupid", "exclude": "72"}, 60, 20),
}


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("directory", type=Path, help=f"holds {', '.join(file for file, *_ in TABLES.values())}")
    parser.add_argument("--replicates", type=int, default=10_000)
    return parser.parse_args()


def run_sweep(name: str, options: argparse.Namespace, **settings: Any) -> Any:
    file, read_options, learners, s = TABLES[name]
    sightings = nb.read_sightings(options.directory / file, **read_options)
    return nb.sweep(sightings, learners=learners, s=s, replicates=options.replicates, progress=False, **settings)
