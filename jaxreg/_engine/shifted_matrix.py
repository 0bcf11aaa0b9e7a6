"""The one copy of X on the device that all training sets share."""

import threading

import jax
import numpy as np
from jax import Array

from jaxreg._core.sparse_matrix import SparseMatrix
from jaxreg._data.sparse_utils import (
    find_mostly_nonzero_columns,
    is_sparse,
    shift_sparse_columns,
    to_dense,
)
from jaxreg._data.training_data import TrainingData

BUFFER_ALIGNMENT_BYTES = 64  # JAX shares a buffer with this alignment, and copies any other
MEDIAN_SAMPLE_ROWS = 7


class ShiftedMatrix:
    """X minus a shift near its center, so that centering each fold later cancels no digits.

    It is built on first use, because a `GramProblem` usually does not need it.
    """

    def __init__(self, data: TrainingData, intercept: bool) -> None:
        self._data = data
        self._intercept = intercept
        self._lock = threading.Lock()
        self._matrix_and_shift: tuple[Array | SparseMatrix, np.ndarray] | None = None

    def get_matrix_and_shift(self) -> tuple[Array | SparseMatrix, np.ndarray]:
        """Return ``X - shift`` and ``shift`` ``(p,)``. Threads may call it at the same time."""
        with self._lock:
            if self._matrix_and_shift is None:
                self._matrix_and_shift = self._build_matrix()
            return self._matrix_and_shift

    def _build_matrix(self) -> tuple[Array | SparseMatrix, np.ndarray]:
        X, weights = self._data.X, self._data.weights
        shift = _compute_sample_median(self._data) if self._intercept else np.zeros(X.shape[1])
        if is_sparse(X):
            shift *= find_mostly_nonzero_columns(X, weights)
            return SparseMatrix.from_csr(shift_sparse_columns(X, shift)), shift
        shifted = _allocate_aligned(X.size).reshape(X.shape)
        np.subtract(X, shift, out=shifted, casting="same_kind")
        return jax.device_put(shifted, may_alias=True), shift


def _compute_sample_median(data: TrainingData) -> np.ndarray:
    """Return each column's median over a few weighted rows. No outlier can move it far."""
    active_rows = np.flatnonzero(data.weights)
    sample_rows = active_rows[np.linspace(0, len(active_rows) - 1, MEDIAN_SAMPLE_ROWS).astype(int)]
    sample = np.sort(to_dense(data.X[sample_rows]), axis=0)
    return sample[MEDIAN_SAMPLE_ROWS // 2].astype(float)


def _allocate_aligned(size: int) -> np.ndarray:
    item_bytes = np.dtype(float).itemsize
    buffer = np.empty(size + BUFFER_ALIGNMENT_BYTES // item_bytes)
    start = -buffer.ctypes.data % BUFFER_ALIGNMENT_BYTES // item_bytes
    return buffer[start : start + size]
