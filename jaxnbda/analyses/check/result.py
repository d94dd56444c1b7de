"""The result of `check`."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from jaxnbda.analyses.result import Result
from jaxnbda.data.sightings.sightings import Sightings
from jaxnbda.study.study import Study

# The figure of each network that is drawn. Further networks are not drawn.
NETWORK_FIGURES = ("network", "network_2", "network_3", "network_4", "network_5", "network_6")


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """Sightings or a study in which no problem was found.

    Attributes:
        checked_animals: A row for each animal. The name keeps its file from colliding with a table of the user's.
        checked_notes: A row for each note on the input, or None unless the description groups some of them.
        models: The number of models that [compare] specifies, or None if there is no [compare].
        source: The input.
    """

    TABLES = ("checked_animals", "checked_notes")
    FIGURES = ("sighting_counts", *NETWORK_FIGURES)

    checked_animals: pd.DataFrame
    checked_notes: pd.DataFrame | None
    models: int | None
    source: Sightings | Study
