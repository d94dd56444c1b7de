"""The inverse and the determinant of a positive definite matrix, by the sweep operator (Goodnight 1979).

It replaces LAPACK, whose calls keep XLA from fusing the loops around them and start threads of their own.
"""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

# Pivots are swept in blocks of this size, so that most of the work is in matrix products.
BLOCK_SIZE = 24

Matrix = Float[Array, "row row"]
Inverse = tuple[Matrix, Float[Array, ""]]


def invert_positive_definite(matrix: Matrix) -> Inverse:
    """Return the inverse and the log determinant. A size above `BLOCK_SIZE` must be a multiple of it."""
    size = len(matrix)
    if size == 1:
        return 1 / matrix, jnp.log(matrix[0, 0])
    width = BLOCK_SIZE if size > BLOCK_SIZE else 1
    multiply: Callable[[Array, Array], Array] = jnp.matmul if width > 1 else jnp.multiply

    def sweep_block(block_index: Array, state: Inverse) -> Inverse:
        swept, log_determinant = state
        start = block_index * width
        rows = lax.dynamic_slice_in_dim(swept, start, width)
        pivot_inverse, log_pivot = invert_positive_definite(lax.dynamic_slice_in_dim(rows, start, width, axis=1))
        rows = lax.dynamic_update_slice_in_dim(rows, -jnp.eye(width), start, axis=1)
        is_pivot = jnp.arange(size) // width == block_index
        remainder = jnp.where(is_pivot[:, None] | is_pivot[None], 0, swept)
        return remainder - multiply(rows.T, multiply(pivot_inverse, rows)), log_determinant + log_pivot

    swept, log_determinant = lax.fori_loop(0, size // width, sweep_block, (matrix, jnp.zeros(())))
    return -swept, log_determinant
