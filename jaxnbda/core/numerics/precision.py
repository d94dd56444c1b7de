"""The two forms of the precision matrix of the Laplace approximation, and their inverses."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnbda.core.numerics.inversion import invert_positive_definite

Levels = Float[Array, " level"]
Scalar = Float[Array, ""]


class BlockMatrix(NamedTuple):
    """A symmetric block-diagonal matrix. A diagonal matrix has blocks of size 1, and a dense one has a single block."""

    blocks: Float[Array, "block row row"]

    def to_precision(self, sd: Levels) -> BlockMatrix:
        """Return I + D M D, where M is this matrix and D has the diagonal `sd`."""
        sd = sd.reshape(self.blocks.shape[:2])
        return BlockMatrix(jnp.eye(sd.shape[1])[None] + sd[:, :, None] * self.blocks * sd[:, None])

    def compute_inverse(self) -> tuple[BlockInverse, Scalar]:
        """Return the inverse and the log determinant."""
        blocks, log_determinants = jax.vmap(invert_positive_definite)(self.blocks)
        return BlockInverse(blocks), log_determinants.sum()


class BlockInverse(NamedTuple):
    blocks: Float[Array, "block row row"]

    def multiply_vector(self, vector: Levels) -> Levels:
        return jnp.einsum("bij,bj->bi", self.blocks, vector.reshape(self.blocks.shape[:2])).ravel()

    def get_diagonal(self) -> Levels:
        return jnp.diagonal(self.blocks, axis1=1, axis2=2).ravel()

    def compute_tangents(self, tangent: BlockMatrix) -> tuple[BlockInverse, Scalar]:
        """Return the tangents of `compute_inverse`, by Jacobi's formula, without inverting the matrix again."""
        return BlockInverse(-self.blocks @ tangent.blocks @ self.blocks), (self.blocks * tangent.blocks).sum()


class BorderedMatrix(NamedTuple):
    """A symmetric matrix that is diagonal but for the rows and columns of a few levels, its *border*."""

    diagonal: Levels
    border: Float[Array, "border level"]  # the rows of those levels
    selector: Float[Array, "border level"]  # the same rows of the identity, or 0 for a row of padding

    def to_precision(self, sd: Levels) -> BorderedMatrix:
        border = self.selector + (self.selector @ sd)[:, None] * self.border * sd[None]
        return self._replace(diagonal=1 + sd**2 * self.diagonal, border=border)

    def compute_inverse(self) -> tuple[BorderedInverse, Scalar]:
        """Eliminate the diagonal part, so that only its Schur complement is inverted."""
        is_diagonal = 1 - self.selector.sum(axis=0)
        diagonal = is_diagonal / self.diagonal
        basis = self.selector - self.border * diagonal[None]
        complement = basis @ self.border.T + jnp.diag(1 - self.selector.sum(axis=1))
        core, log_determinant = _invert_block_matrix(BlockMatrix(complement[None]))
        inverse = BorderedInverse(matrix=self, diagonal=diagonal, basis=basis, core=core)
        return inverse, log_determinant + is_diagonal @ jnp.log(self.diagonal)


class BorderedInverse(NamedTuple):
    """The inverse of `matrix`, as diag(diagonal) + basis' core basis."""

    matrix: BorderedMatrix
    diagonal: Levels
    basis: Float[Array, "border level"]
    core: BlockInverse

    def multiply_vector(self, vector: Levels) -> Levels:
        return self.diagonal * vector + self.core.multiply_vector(self.basis @ vector) @ self.basis

    def get_diagonal(self) -> Levels:
        return self.diagonal + (self.basis * (self.core.blocks[0] @ self.basis)).sum(axis=0)

    def compute_tangents(self, tangent: BorderedMatrix) -> tuple[BorderedInverse, Scalar]:
        def compute_inverse(diagonal: Array, border: Array) -> tuple[BorderedInverse, Scalar]:
            return self.matrix._replace(diagonal=diagonal, border=border).compute_inverse()

        return jax.jvp(compute_inverse, self.matrix[:2], tangent[:2])[1]


@jax.custom_jvp
def _invert_block_matrix(matrix: BlockMatrix) -> tuple[BlockInverse, Scalar]:
    return matrix.compute_inverse()


@_invert_block_matrix.defjvp
def _invert_block_matrix_jvp(
    primals: tuple[BlockMatrix], tangents: tuple[BlockMatrix]
) -> tuple[tuple[BlockInverse, Scalar], tuple[BlockInverse, Scalar]]:
    inverse, log_determinant = _invert_block_matrix(*primals)
    return (inverse, log_determinant), inverse.compute_tangents(*tangents)
