"""The standardized, weighted design matrix, evaluated in tiles, and its thin SVD.

Tiles bound the memory use, and a sparse X is densified only one tile at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg._core.least_squares import compute_rank_cutoff
from jaxreg._data.sparse_utils import is_sparse, to_dense
from jaxreg._linalg.qr import merge_r_factors

EPSILON = np.finfo(float).eps
TILE_ELEMENTS = 2**18  # the number of elements in a tile
MIN_TILE_LENGTH = 1024  # along the longer axis: shorter tiles make slow matrix products
MAX_CACHED_TILE_ELEMENTS = 2**23  # up to this size, the tiles of a dense X are built once
# An eigenvalue of a Gram matrix above this fraction of the largest has nine significant digits.
GRAM_EIGENVALUE_CUTOFF = 1e-7
FULL_SLICE = slice(None)

type Tile = tuple[slice, slice, np.ndarray]  # rows, columns, values


@dataclass(frozen=True)
class TiledDesignMatrix:
    """The matrix ``sqrt_weights[:, None] * (X[rows] - mean_high - mean_low) * inverse_scale``.

    If ``projection`` is given, the product of its two factors is subtracted.
    """

    X: Any  # a NumPy array or a SciPy CSR matrix
    rows: np.ndarray  # (n,) ascending
    sqrt_weights: np.ndarray  # (n,) the square roots of the normalized weights
    mean_high: np.ndarray  # (p,) the two-part mean, as in `SufficientStatistics`
    mean_low: np.ndarray  # (p,)
    inverse_scale: np.ndarray  # (p,)
    projection: tuple[np.ndarray, np.ndarray] | None = None  # (n, q) and (q, p)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.X.shape[1]

    @property
    def is_tall(self) -> bool:
        return len(self.rows) > self.X.shape[1]

    def get_block(self, rows: slice, columns: slice | np.ndarray) -> np.ndarray:
        """Return a submatrix as a new dense array."""
        row_indices = self.rows[rows]
        is_contiguous = row_indices[-1] - row_indices[0] == len(row_indices) - 1
        X = self.X if columns is FULL_SLICE else self.X[:, columns]
        if is_contiguous:  # a view saves a copy
            block = to_dense(X[row_indices[0] : row_indices[-1] + 1])
        else:
            block = to_dense(X[row_indices])
        can_overwrite = block.dtype == float and not is_contiguous
        mean_high = self.mean_high[columns]
        block = np.subtract(block, mean_high, out=block if can_overwrite else None)
        block -= self.mean_low[columns]
        sqrt_weights = self.sqrt_weights[rows]
        if np.ptp(sqrt_weights) == 0:
            block *= self.inverse_scale[columns] * sqrt_weights[0]
        else:
            block *= self.inverse_scale[columns]
            block *= sqrt_weights[:, None]
        if self.projection is not None:
            basis, loadings = self.projection
            row_basis, column_loadings = basis[rows], loadings[:, columns]
            block -= row_basis @ column_loadings
        return block

    def _build_tiles(self) -> Iterator[Tile]:
        tile_length = max(TILE_ELEMENTS // min(self.shape), MIN_TILE_LENGTH)
        for start in range(0, max(self.shape), tile_length):
            span = slice(start, start + tile_length)
            rows, columns = (span, FULL_SLICE) if self.is_tall else (FULL_SLICE, span)
            yield rows, columns, self.get_block(rows, columns)

    @cached_property
    def _cached_tiles(self) -> list[Tile] | None:
        if is_sparse(self.X) or np.prod(self.shape) > MAX_CACHED_TILE_ELEMENTS:
            return None
        return list(self._build_tiles())

    def iter_tiles(self) -> Iterator[Tile]:
        """Iterate over tiles that each span the shorter axis."""
        if self._cached_tiles is None:
            return self._build_tiles()
        return iter(self._cached_tiles)

    def iter_tall_tiles(self) -> Iterator[np.ndarray]:
        """Iterate over the values of the tiles, transposed if the matrix is not tall."""
        for _, _, tile in self.iter_tiles():
            yield tile if self.is_tall else tile.T

    def matvec(self, vectors: np.ndarray) -> np.ndarray:
        """Return the product ``(n, c)`` of the matrix and ``vectors`` ``(p, c)``."""
        product = np.zeros((self.shape[0], vectors.shape[1]))
        if vectors.any():
            for rows, columns, tile in self.iter_tiles():
                product[rows] += tile @ vectors[columns]
        return product

    def rmatvec(self, vectors: np.ndarray) -> np.ndarray:
        """Return the product ``(p, c)`` of the transpose and ``vectors`` ``(n, c)``."""
        transposed_product = np.zeros((vectors.shape[1], self.shape[1]))
        if vectors.any():
            for rows, columns, tile in self.iter_tiles():
                transposed_product[:, columns] += vectors[rows].T @ tile
        return transposed_product.T


class ThinSVD(NamedTuple):
    """The non-zero singular values of a matrix, and its singular vectors of shorter length."""

    values: np.ndarray  # (r,)
    vectors: np.ndarray  # (min(n, p), r)
    eigenvector_errors: np.ndarray  # (r,) bounds their residuals as eigenvectors of the Gram matrix
    subspace_error: float  # bounds the error in the span of the left singular vectors

    @classmethod
    def from_design(cls, design: TiledDesignMatrix, max_column_norm: float) -> Self:
        """Decompose the Gram matrix of ``design`` if that is accurate, or else its R factor."""
        gram = np.asarray(sum(tile.T @ tile for tile in design.iter_tall_tiles()))
        eigenvalues, vectors = np.linalg.eigh(gram)
        matrix_norm = max(max_column_norm, abs(eigenvalues[-1]) ** 0.5)
        cutoff = compute_rank_cutoff(*design.shape) * matrix_norm
        is_retained = eigenvalues > GRAM_EIGENVALUE_CUTOFF * matrix_norm**2
        condition_exponent = 1 if design.is_tall else 2

        multiply = design.matvec if design.is_tall else design.rmatvec
        discarded_values = np.linalg.norm(multiply(vectors[:, ~is_retained]), axis=0)
        if (discarded_values > cutoff).any():  # non-zero, but too small for the Gram matrix
            r_factor = np.empty((0, len(gram)))
            for tile in design.iter_tall_tiles():
                r_factor = merge_r_factors([r_factor, tile])
            _, singular_values, transposed_vectors = np.linalg.svd(r_factor)
            eigenvalues = singular_values**2
            vectors = transposed_vectors.T
            is_retained = singular_values > cutoff
            condition_exponent = 1

        eigenvalues = eigenvalues[is_retained]
        vectors = vectors[:, is_retained]
        relative_error = 4 * EPSILON * len(gram) ** 0.5
        residual_norms = np.linalg.norm(gram @ vectors - vectors * eigenvalues, axis=0)
        condition_number = matrix_norm / eigenvalues.min() ** 0.5 if is_retained.any() else 1.0
        return cls(
            values=eigenvalues**0.5,
            vectors=vectors,
            eigenvector_errors=residual_norms + relative_error * matrix_norm**2,
            subspace_error=4 * relative_error * condition_number**condition_exponent,
        )
