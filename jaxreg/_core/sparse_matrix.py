"""A sparse X under a JAX trace: its two matrix-vector products, and subsets of its columns.

XLA gathers quickly and scatters slowly. So the entries are stored twice, by rows and by columns,
and a product gathers from the vector and scatters only one sum per segment of entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._utils.arrays import STATIC, PyTree

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

MIN_SEGMENT_LENGTH = 2
MAX_SEGMENT_LENGTH = 16
# Within both limits, a subset of the columns is faster as a dense array.
DENSIFY_MAX_ROWS = 2000
DENSIFY_MAX_ELEMENTS = 2**23


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PaddedSegments:
    """The non-zero entries of each row of a matrix, split into zero-padded segments of one length.

    The columns of X are stored as the rows of its transpose.
    """

    values: Array  # (segment length, segment count)
    column_indices: Array  # (segment length, segment count) the column of each value
    row_indices: Array  # (segment count,) the row of each segment
    row_count: int = field(metadata=STATIC)

    @property
    def segment_length(self) -> int:
        return len(self.values)

    @property
    def segment_count(self) -> int:
        return len(self.row_indices)


@partial(jax.jit, static_argnames=["row_count", "segment_length", "segment_count"])
def _pack_segments(
    values: Array,
    column_indices: Array,
    row_indices: Array,
    row_count: int,
    segment_length: int,
    segment_count: int,
) -> PaddedSegments:
    """Pack the non-zero ``values``, which must be sorted by row."""
    is_nonzero = (values != 0).astype(jnp.int32)
    nnz_by_row = jax.ops.segment_sum(is_nonzero, row_indices, row_count)
    segments_by_row = -(-nnz_by_row // segment_length)  # rounded up
    padding_by_row = segments_by_row * segment_length - nnz_by_row
    padding_before_row = jnp.cumsum(padding_by_row) - padding_by_row
    flat_indices = jnp.cumsum(is_nonzero) - 1 + padding_before_row[row_indices]
    segment_indices, offsets = jnp.divmod(flat_indices, segment_length)
    segment_indices = jnp.where(is_nonzero, segment_indices, segment_count)  # out of bounds

    def scatter_entries(entries: Array) -> Array:
        zeros = jnp.zeros((segment_length, segment_count), entries.dtype)
        return zeros.at[offsets, segment_indices].set(entries, mode="drop")

    rows = jnp.arange(row_count, dtype=jnp.int32)
    return PaddedSegments(
        values=scatter_entries(values),
        column_indices=scatter_entries(column_indices),
        row_indices=jnp.repeat(rows, segments_by_row, total_repeat_length=segment_count),
        row_count=row_count,
    )


def _select_segment_length(nnz: int, row_count: int) -> int:
    """Return half the mean number of entries in a row, which keeps the padding small."""
    return int(np.clip(nnz // row_count // 2, MIN_SEGMENT_LENGTH, MAX_SEGMENT_LENGTH))


def _pack_compressed_matrix(matrix: "csr_array | csc_array") -> PaddedSegments:
    """Pack the rows of a CSR matrix, or the columns of a CSC matrix."""
    nnz_by_row = np.diff(matrix.indptr)
    row_count = len(nnz_by_row)
    segment_length = _select_segment_length(matrix.nnz, row_count)
    segments_by_row = -(-nnz_by_row // segment_length)  # rounded up
    return _pack_segments(
        matrix.data,
        matrix.indices.astype(np.int32),
        np.repeat(np.arange(row_count, dtype=np.int32), nnz_by_row),
        row_count,
        segment_length,
        int(segments_by_row.sum()) + 1,  # An all-zero matrix needs one segment too.
    )


@jax.custom_batching.custom_vmap
def _multiply_segments(segments: PaddedSegments, vectors: Array) -> Array:
    """Multiply the matrix by ``vectors`` (column count, ...)."""
    batch_axes = tuple(range(1, vectors.ndim))
    # The sum is unrolled, because XLA does not fuse a gather into a reduction.
    segment_sums = sum(
        jnp.expand_dims(values, batch_axes) * vectors.at[indices].get(mode="promise_in_bounds")
        for values, indices in zip(segments.values, segments.column_indices, strict=True)
    )
    return jax.ops.segment_sum(
        segment_sums, segments.row_indices, segments.row_count, mode="promise_in_bounds"
    )


@_multiply_segments.def_vmap
def _multiply_segments_batched(
    batch_size: int, is_batched: Sequence[PyTree], segments: PaddedSegments, vectors: Array
) -> tuple[Array, bool]:
    """Move the batch axis last, so that one gather reads the whole batch from one cache line."""
    assert not any(jax.tree.leaves(is_batched[0]))
    products = _multiply_segments(segments, jnp.moveaxis(vectors, 0, -1))
    return jnp.moveaxis(products, -1, 0), True


@jax.custom_vjp
def _matvec(matrix: PaddedSegments, transpose: PaddedSegments, vector: Array) -> Array:
    """Multiply ``matrix`` by ``vector``. The backward pass gathers too, from ``transpose``."""
    return _multiply_segments(matrix, vector)


def _run_matvec_forward(
    matrix: PaddedSegments, transpose: PaddedSegments, vector: Array
) -> tuple[Array, PaddedSegments]:
    return _multiply_segments(matrix, vector), transpose


def _run_matvec_backward(transpose: PaddedSegments, cotangent: Array) -> tuple[None, None, Array]:
    return None, None, _multiply_segments(transpose, cotangent)


_matvec.defvjp(_run_matvec_forward, _run_matvec_backward)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseMatrix:
    """A sparse matrix that `DesignProblem` can use instead of an array."""

    by_rows: PaddedSegments
    by_columns: PaddedSegments
    # Entry k is the largest number of non-zeros in any 2**k columns. It bounds static shapes.
    max_nnz_by_width: tuple[int, ...] = field(metadata=STATIC)

    @classmethod
    def from_csr(cls, matrix: "csr_array") -> SparseMatrix:
        """Convert a SciPy CSR matrix."""
        csc_matrix = matrix.tocsc()
        nnz_by_column = np.diff(csc_matrix.indptr)
        column_count = len(nnz_by_column)
        cumulative_nnz = np.cumsum(np.sort(nnz_by_column)[::-1])
        widths = np.minimum(2 ** np.arange(column_count.bit_length() + 1), column_count)
        return cls(
            by_rows=_pack_compressed_matrix(matrix),
            by_columns=_pack_compressed_matrix(csc_matrix),
            max_nnz_by_width=tuple(cumulative_nnz[widths - 1].tolist()),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.by_rows.row_count, self.by_columns.row_count

    def matvec(self, vector: Array) -> Array:
        """Compute ``X @ vector``."""
        return _matvec(self.by_rows, self.by_columns, vector)

    def rmatvec(self, vectors: Array) -> Array:
        """Compute ``vectors @ X``, for ``vectors`` (..., n)."""
        multiply_transpose = partial(_matvec, self.by_columns, self.by_rows)
        return jnp.vectorize(multiply_transpose, signature="(n)->(p)")(vectors)

    def take_columns(self, columns: Array) -> Array | SparseMatrix:
        """Return ``X[:, columns]``, as a dense array if `should_densify`."""
        row_count, column_count = self.shape
        width = len(columns)
        max_nnz = self.max_nnz_by_width[(width - 1).bit_length()]
        # The new index of each column of X, or `width` if it is dropped.
        new_indices = jnp.full(column_count, width, jnp.int32)
        new_indices = new_indices.at[columns].set(jnp.arange(width, dtype=jnp.int32))

        transpose = self._take_column_segments(new_indices, width, max_nnz)
        if should_densify(self, width):
            zeros = jnp.zeros((row_count, width))
            return zeros.at[transpose.column_indices, transpose.row_indices].add(transpose.values)
        by_rows = self._repack_row_segments(new_indices, width, max_nnz)
        return SparseMatrix(by_rows, transpose, self.max_nnz_by_width)

    def _take_column_segments(self, new_indices: Array, width: int, max_nnz: int) -> PaddedSegments:
        """Select the segments of the kept columns, and pad them with zeros to a static count."""
        segments = self.by_columns
        segment_count = min(max_nnz // segments.segment_length + width, segments.segment_count)
        is_kept = new_indices[segments.row_indices] < width
        [kept_indices] = jnp.nonzero(is_kept, size=segment_count)
        is_real_segment = jnp.arange(segment_count) < is_kept.sum()
        return PaddedSegments(
            values=segments.values[:, kept_indices] * is_real_segment,
            column_indices=segments.column_indices[:, kept_indices],
            # A padding segment may belong to a dropped column; the modulo keeps it in bounds.
            row_indices=new_indices[segments.row_indices[kept_indices]] % width,
            row_count=width,
        )

    def _repack_row_segments(self, new_indices: Array, width: int, max_nnz: int) -> PaddedSegments:
        """Pack each row's entries in the kept columns into new, shorter segments."""
        segments = self.by_rows
        row_count = segments.row_count
        column_indices = new_indices[segments.column_indices.T.ravel()]
        values = segments.values.T.ravel() * (column_indices < width)
        row_indices = jnp.repeat(segments.row_indices, segments.segment_length)
        segment_length = _select_segment_length(max_nnz, row_count)
        max_padding = min(row_count, max_nnz) * (segment_length - 1)
        segment_count = (max_nnz + max_padding) // segment_length + 1
        return _pack_segments(
            values, column_indices, row_indices, row_count, segment_length, segment_count
        )


def should_densify(X: Array | SparseMatrix, size: int) -> bool:
    """Return whether a subset of ``size`` columns of ``X`` is stored as a dense array."""
    if not isinstance(X, SparseMatrix):
        return True
    row_count, column_count = X.shape
    return (
        size < column_count
        and row_count <= DENSIFY_MAX_ROWS
        and row_count * size <= DENSIFY_MAX_ELEMENTS
    )
