"""A batch of variants of one study, such as its imputations, in which the arrays that they share are stored once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class StackedStudy:
    """Studies with one replicate each and the same shapes, as the replicates of one batch.

    Attributes:
        leaves: The arrays of the studies. The first axis has length 1 for an array that they share.
        structure: The pytree of one study.
    """

    leaves: Sequence[Shaped[Array | np.ndarray, "replicate ..."]]
    structure: Any = field(metadata={"static": True})

    def select_replicate(self, replicate_index: Int[Array, ""]) -> Any:
        leaves = [leaf[0 if len(leaf) == 1 else replicate_index] for leaf in self.leaves]
        return jax.tree.unflatten(self.structure, leaves).select_replicate(jnp.zeros((), int))
