"""Power as a function of effect size, which `sweep` and `power` both estimate."""

from __future__ import annotations

import numpy as np
import pandas as pd

# The power that studies conventionally aim for. Differences between cut-offs also show well at that level.
TARGET_POWER = 0.8


def interpolate_crossing(power: pd.Series, target: float) -> float:
    """Return the first effect size at which `power` reaches `target`, or inf if it never does.

    `power` is indexed by increasing, non-negative size, and is interpolated linearly in the log of the size.
    """
    sizes = power.index.to_numpy(float)
    values = power.to_numpy()
    first_index = int((values >= target).argmax())
    if values[first_index] < target:
        return np.inf
    if first_index == 0 or sizes[first_index - 1] == 0:
        return float(sizes[first_index])
    bracket = slice(first_index - 1, first_index + 1)
    return float(np.exp(np.interp(target, values[bracket], np.log(sizes[bracket]))))
