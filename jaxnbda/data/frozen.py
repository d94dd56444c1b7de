"""The base class of records that are immutable once validated."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np


class Frozen:
    """An object whose attributes cannot be assigned, and whose arrays are read-only."""

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Cannot assign {name!r}: a {type(self).__name__} is immutable.")

    def _set_attributes(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            vars(self)[name] = as_read_only(value) if isinstance(value, np.ndarray) else value

    def _copy_with(self, **attributes: Any) -> Self:
        """Return a shallow copy with `attributes` replaced."""
        duplicate = copy.copy(self)
        duplicate._set_attributes(**attributes)
        return duplicate


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. `array` itself stays writeable, since it may belong to the user."""
    view = array.view()
    view.flags.writeable = False
    return view
