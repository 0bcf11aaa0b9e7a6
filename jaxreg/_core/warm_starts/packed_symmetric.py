"""A symmetric matrix stored in slightly more than half the memory, and updated in half the flops.

The columns are divided into an odd number of strips. Each strip stores the rows from its diagonal
block downward, wrapping around to row 0, until it covers half of the blocks. Every other entry is
the transpose of a stored one. All strips have the same shape, so one batched product updates them.
"""

import math
from bisect import bisect
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._utils.arrays import STATIC, AnyArray, matmul_unfused

# The matrix sizes from which two more strips make the updates faster.
STRIP_COUNT_THRESHOLDS = (200, 450, 800, 1500)
# A product is 10% slower on strips whose width is not a multiple of this.
STRIP_WIDTH_MULTIPLE = 8


class _StripLayout(NamedTuple):
    strip_count: int
    height: int
    width: int


def _compute_layout(size: int) -> _StripLayout:
    off_diagonal_blocks = bisect(STRIP_COUNT_THRESHOLDS, size)  # in each strip
    if off_diagonal_blocks == 0:
        return _StripLayout(strip_count=1, height=size, width=size)
    strip_count = 2 * off_diagonal_blocks + 1
    width = STRIP_WIDTH_MULTIPLE * math.ceil(size / strip_count / STRIP_WIDTH_MULTIPLE)
    return _StripLayout(strip_count, height=(off_diagonal_blocks + 1) * width, width=width)


def _slice_by_strip(vectors: Array) -> tuple[Array, Array]:
    """Return the entries of ``vectors`` ``(k, size)`` at each strip's rows, and at its columns."""
    size = vectors.shape[1]
    strip_count, height, width = _compute_layout(size)
    if strip_count == 1:
        return vectors[None], vectors[None]
    padded = jnp.pad(vectors, ((0, 0), (0, strip_count * width - size)))
    wrapped = jnp.concatenate([padded, padded[:, : height - width]], axis=1)
    wrapped = lax.optimization_barrier(wrapped)
    strip_starts = np.arange(strip_count, dtype=np.uint32) * width

    def take_slices(length: int) -> Array:
        take_slice = partial(lax.dynamic_slice_in_dim, wrapped, slice_size=length, axis=1)
        return jax.vmap(take_slice)(strip_starts)

    return take_slices(height), take_slices(width)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PackedSymmetricMatrix:
    """A symmetric ``(size, size)`` matrix, as ``strips`` ``(strip_count, height, width)``."""

    strips: Array
    size: int = field(metadata=STATIC)

    @classmethod
    def from_dense(cls, matrix: Array) -> Self:
        """Pack a dense symmetric matrix."""
        size = len(matrix)
        strip_count, height, width = _compute_layout(size)
        padded = jnp.pad(matrix, (0, strip_count * width - size))
        blocks = padded.reshape(strip_count, width, strip_count, width)
        block_columns = np.arange(strip_count)[:, None]
        block_rows = (block_columns + np.arange(height // width)) % strip_count
        return cls(blocks[block_rows, :, block_columns].reshape(strip_count, height, width), size)

    @classmethod
    def from_outer_products(cls, vectors: Array, weights: Array | None = None) -> Self:
        """Compute ``vectors' diag(weights) vectors`` for ``vectors`` ``(k, size)``."""
        at_rows, at_columns = _slice_by_strip(vectors)
        if weights is not None:
            at_columns = at_columns * weights[:, None]
        strips = matmul_unfused(at_rows, at_columns, partial(jnp.einsum, "skh,skw->shw"))
        return cls(strips, vectors.shape[1])

    def apply_updates(self, mask: Array, vectors: Array, weights: Array) -> Self:
        """Return ``diag(mask) self diag(mask) - vectors' diag(weights) vectors``."""
        row_mask, column_mask = _slice_by_strip(mask[None])
        masked = self.strips * row_mask.swapaxes(1, 2) * column_mask
        return replace(self, strips=masked - self.from_outer_products(vectors, weights).strips)

    def get_row(self, index: Array) -> Array:
        """Return the row ``(size,)`` at ``index``, which must have an unsigned dtype."""
        strip_count, height, width = self.strips.shape
        if strip_count == 1:
            return lax.dynamic_index_in_dim(self.strips[0], index, keepdims=False)

        def locate_entry(row: AnyArray, column: AnyArray) -> tuple[Array, Array]:
            """Return the entry's row within the strip of its column, and its flat index."""
            strip = column // width
            start = strip * width
            strip_row = jnp.where(row >= start, row - start, row + (strip_count * width - start))
            return strip_row, (strip * height + strip_row) * width + (column - start)

        all_indices = np.arange(self.size, dtype=index.dtype)
        strip_rows, direct_indices = locate_entry(index, all_indices)
        _, transposed_indices = locate_entry(all_indices, index)
        flat_indices = jnp.where(strip_rows < height, direct_indices, transposed_indices)
        return self.strips.ravel().at[flat_indices].get(mode="promise_in_bounds")
