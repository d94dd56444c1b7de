"""Covariates that need no column: the name of the diffusion, and the log of the number of sightings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.validation import format_items

DIFFUSION = "diffusion"
LOG_SIGHTINGS = "log_sightings"


def get_covariate_columns(diffusions: Sequence[Diffusion], name: str) -> list[pd.Series | None]:
    """Return each diffusion's column `name`, aligned with the rows of its `individuals`, or None where it has none.

    `log_sightings` is built in, unless any of the diffusions has a column of that name. `diffusion` always is.
    """
    if name.casefold() == DIFFUSION:
        # The first diffusion of the study is the default reference.
        dtype = pd.CategoricalDtype([diffusion.name for diffusion in diffusions])
        return [pd.Series(diffusion.name, diffusion.individuals.covariates.index, dtype) for diffusion in diffusions]
    columns = [diffusion.individuals.get_covariate(name) for diffusion in diffusions]
    if name.casefold() != LOG_SIGHTINGS or any(column is not None for column in columns):
        return columns
    diffusion_names = [diffusion.name for diffusion in diffusions if diffusion.counts is None]
    if diffusion_names:
        raise InputError(
            f"The covariate {LOG_SIGHTINGS!r} needs a network that is made from one table of sightings, and diffusion "
            f"{format_items(diffusion_names)} has none. Add such a network, or a column "
            f"{LOG_SIGHTINGS!r} to the individuals."
        )
    return [_compute_log_sightings(diffusion) for diffusion in diffusions]


def _compute_log_sightings(diffusion: Diffusion) -> pd.Series:
    assert diffusion.counts is not None
    # An animal that is in the study was identified at least once, so a count of 0 is taken as 1.
    return pd.Series(np.log(np.maximum(diffusion.counts, 1))[diffusion.individuals.individual_index])
