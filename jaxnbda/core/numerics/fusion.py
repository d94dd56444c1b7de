"""Control over XLA's fusion on a CPU."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax

# A value that the arguments of `prevent_fusion` never hold.
SENTINEL = 2**30
SUM_UNROLL_COUNT = 8


def prevent_fusion(values: Array) -> Array:
    """Return `values` unchanged, and make a CPU store them in memory before they are used.

    XLA fuses arithmetic with the gather or reshape that consumes it, and LLVM then fails to vectorise the loop. The CPU
    backend removes `lax.optimization_barrier` before fusion, so the barrier here is a loop that never iterates.
    """

    def pass_through_loop(values: Array) -> Array:
        return lax.while_loop(lambda values: values.ravel()[0] == SENTINEL, jnp.negative, values)

    return lax.platform_dependent(values, cpu=pass_through_loop, default=lambda values: values)


def sum_rows(values: Array) -> Array:
    """Return values.sum(axis=0). A CPU does not vectorise that reduction, so it adds whole rows instead."""

    def add_rows(values: Array) -> Array:
        return lax.scan(lambda total, row: (total + row, None), values[0], values[1:], unroll=SUM_UNROLL_COUNT)[0]

    return lax.platform_dependent(values, cpu=add_rows, default=lambda values: values.sum(axis=0))
