"""The transmission weights `rate(COLUMN)`: each individual's number of performances over its time informed."""

from __future__ import annotations

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.individuals import RATE_WEIGHTS
from jaxnbda.errors import InputError
from jaxnbda.validation import format_items


def get_count_column(diffusion: Diffusion, weights: str) -> str | None:
    """Return COLUMN if `weights` is rate(COLUMN), and is not itself the title of a column."""
    match = RATE_WEIGHTS.fullmatch(weights)
    return match[1].strip() if match and diffusion.individuals.get_covariate(weights) is None else None


def compute_performance_rates(diffusion: Diffusion, column: str) -> np.ndarray:
    """Return the rate for each row of the individuals.

    An individual that was never observed while informed has no rate. It gets the pooled rate of the others, with
    which it transmits in simulations.
    """
    individuals = diffusion.individuals
    counts = np.asarray(individuals.get_covariate(column), float)[individuals.is_first_row]
    durations = _compute_informed_durations(diffusion)
    is_observed = durations > 0
    pooled_rate = counts[is_observed].sum() / durations.sum() if is_observed.any() else 0.0
    rates = np.divide(counts, durations, out=np.full(len(counts), pooled_rate), where=is_observed)
    return rates[individuals.individual_index]


def require_valid_counts(diffusion: Diffusion, column: str, location: str) -> None:
    """Raise InputError unless the diffusion has times, and each individual has one count that fits its events."""
    prefix = f'{location}: weights = "rate({column})" in diffusion {diffusion.name!r}'
    if diffusion.axis != "time" and diffusion.is_event.any():
        raise InputError(f"{prefix} needs the times of the events. Add them, or give a column of rates.")
    if diffusion.end_time is None and not diffusion.is_event.any():
        raise InputError(f"{prefix} needs end_time, since there are no events. Give it, or a column of rates.")
    individuals = diffusion.individuals
    counts = np.nan_to_num(np.asarray(individuals.get_covariate(column), float))
    row_ids = np.array(diffusion.ids)[individuals.individual_index]
    is_changed = counts != counts[individuals.is_first_row][individuals.individual_index]
    if is_changed.any():
        raise InputError(
            f"{prefix}: the count changes for {format_items(np.unique(row_ids[is_changed]))}. Give each individual's "
            "total in all of its rows, or a column of rates."
        )
    is_inconsistent = (counts > 0) & (diffusion.acquisition_time == np.inf)[individuals.individual_index]
    if is_inconsistent.any():
        raise InputError(
            f"{prefix}: {format_items(np.unique(row_ids[is_inconsistent]))} never learned, but the count is above 0. "
            "Correct the count or the events."
        )


def _compute_informed_durations(diffusion: Diffusion) -> np.ndarray:
    """Return the time for which each individual was informed and present during observation, shape (individual,)."""
    # The counts cover the whole observation, even if a cut-off removed its last event.
    event_times = diffusion.acquisition_time[diffusion.is_event]
    end = diffusion.end_time or event_times.max(initial=diffusion.last_excluded_event_time)
    start = diffusion.acquisition_time.clip(0, end)
    durations = end - start
    presence = diffusion.presence
    index = presence.individual_index
    durations[index] = 0
    np.add.at(durations, index, presence.until.clip(start[index], end) - presence.after.clip(start[index], end))
    return durations
