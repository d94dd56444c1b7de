"""The time axis of dTADAData objects, whose periods may differ in length."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.data.periods import Periods
from jaxnbda.study.nbda.objects import NbdaObject

# The relative difference that rounding can cause in the length of a period.
_RELATIVE_TOLERANCE = 1e-9


def apply_period_lengths(diffusions: Sequence[Diffusion], objects: Sequence[NbdaObject]) -> list[Diffusion]:
    """Convert times from numbers of periods to the unit of dTimePeriods, unless all periods have one length."""
    lengths = np.concatenate([nbda_object.period_lengths for nbda_object in objects])
    pairs = zip(diffusions, objects, strict=True)
    if np.ptp(lengths) > _RELATIVE_TOLERANCE * lengths.max():
        return [_convert_times(diffusion, nbda_object) for diffusion, nbda_object in pairs]
    if lengths[0] == 1:
        return list(diffusions)
    note = f"time is counted in periods. Multiply baseline:scale by {lengths[0]:g} for NBDA's unit."
    return [diffusion.replace(notes=(*diffusion.notes, f"{item.location}: {note}")) for diffusion, item in pairs]


def _convert_times(diffusion: Diffusion, nbda_object: NbdaObject) -> Diffusion:
    rows = nbda_object.row_indices.max(axis=0)
    periods = np.flatnonzero(rows >= 0)
    numbers = np.arange(len(rows) + 1)
    boundaries = np.full(len(numbers), np.nan)
    boundaries[0] = 0
    boundaries[periods] = nbda_object.get_floats("TADAtime1")[rows[periods]]
    boundaries[periods + 1] = nbda_object.get_floats("TADAtime2")[rows[periods]]
    # The object does not store the length of a period without rows. Those at the end continue the last length.
    is_known = ~np.isnan(boundaries)
    excess_counts = np.maximum(numbers - periods[-1] - 1, 0)
    boundaries = np.interp(numbers, numbers[is_known], boundaries[is_known])
    boundaries += excess_counts * nbda_object.period_lengths[rows[periods[-1]]]
    converted = diffusion.map_times(
        lambda times: np.where(np.isinf(times), times, np.interp(times, numbers, boundaries))
    )
    return converted.replace(periods=Periods.from_ends(boundaries[1:]))
