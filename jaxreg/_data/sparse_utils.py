"""Operations on an X that is either a NumPy array or a SciPy CSR array. SciPy loads lazily."""

from typing import Any

import numpy as np

type Matrix = Any  # a NumPy array or a SciPy CSR array


def is_sparse(X: object) -> bool:
    """Return whether X is a SciPy sparse array or matrix."""
    return hasattr(X, "tocsr")


def is_column_major(X: Matrix) -> bool:
    """Return whether X is dense and stored by column, as the values of a data frame are."""
    return not is_sparse(X) and X.flags.fnc


def copy_to_csr(X: Matrix) -> Matrix:
    """Return a float64 CSR copy of a sparse X, with no duplicate entries or explicit zeros."""
    from scipy.sparse import csr_array

    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    copy = csr_array(X.reshape(-1, 1) if X.ndim == 1 else X, dtype=float, copy=True)
    copy.sum_duplicates()
    copy.eliminate_zeros()
    return copy


def to_dense(block: Matrix) -> np.ndarray:
    """Return ``block`` as a NumPy array. A dense one is not copied."""
    return block.toarray() if is_sparse(block) else block


def append_columns(X: Matrix, columns: np.ndarray) -> Matrix:
    """Return a copy of X with the dense ``columns`` on its right. It is sparse if X is."""
    if not is_sparse(X):
        return np.hstack([X, columns])
    from scipy.sparse import csr_array, hstack

    return hstack([X, csr_array(columns)], format="csr")


def find_nonempty_columns(X: Matrix) -> np.ndarray:
    """Return a mask of the columns that store an entry, which is all of them if X is dense."""
    if is_sparse(X):
        return np.bincount(X.indices, minlength=X.shape[1]) > 0
    return np.ones(X.shape[1], bool)


def compute_column_squares(X: Matrix) -> np.ndarray:
    """Return the sum of squares of each column, without copying a dense X."""
    if is_sparse(X):
        with np.errstate(over="ignore"):
            return np.bincount(X.indices, X.data**2, X.shape[1])
    return np.einsum("ij,ij->j", X, X, dtype=float, casting="same_kind")


def take_rows(X: Matrix, rows: np.ndarray, columns: np.ndarray | slice = slice(None)) -> Matrix:
    """Return X at the ascending indices ``rows``, and at the indices ``columns`` if given.

    The result is sparse if X is, and may be a view.
    """
    selects_columns = not isinstance(columns, slice)
    is_contiguous_range = rows[-1] - rows[0] == len(rows) - 1
    if is_contiguous_range:
        block = X[rows[0] : rows[-1] + 1]
        return block[:, columns] if selects_columns else block
    if selects_columns:
        return X[rows][:, columns] if is_sparse(X) else X[rows[:, None], columns]
    if is_sparse(X) or not X.flags.forc:  # `take` is faster, but copies a non-contiguous X first
        return X[rows]
    return X.T.take(rows, axis=1).T if X.flags.fnc else X.take(rows, axis=0)


def get_row_bytes(X: Matrix, row_index: int) -> bytes:
    """Return bytes that are equal for two rows of X only if the rows are equal."""
    if not is_sparse(X):
        return X[row_index].tobytes()
    entries = slice(X.indptr[row_index], X.indptr[row_index + 1])
    return X.indices[entries].tobytes() + X.data[entries].tobytes()


def find_mostly_nonzero_columns(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of a CSR array whose non-zeros have over half of the weight.

    Only these can have a mean above their standard deviation, and so lose precision to implicit
    centering.
    """
    entry_weights = np.repeat(weights, np.diff(X.indptr))
    return np.bincount(X.indices, entry_weights, X.shape[1]) > weights.sum() / 2


def shift_sparse_columns(X: Matrix, shift: np.ndarray) -> Matrix:
    """Return ``X - shift`` as a CSR array. Only the columns with a non-zero shift become dense."""
    from scipy.sparse import csr_array

    if not shift.any():
        return X
    return X - csr_array(np.ones((X.shape[0], 1))) @ csr_array(shift[None])
