"""The R factor of the QR factorization of the data, accumulated in blocks of rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxreg._data.sparse_utils import take_rows, to_dense
from jaxreg._data.training_data import TrainingData

QR_BLOCK_ELEMENTS = 2**16  # small enough for the L2 cache
GEQRF_MIN_COLUMNS = 128  # from this size, LAPACK's `dgeqrf` uses matrix products
GEQRF_WORKSPACE_PER_COLUMN = 64
SMALL_PANEL_COLUMNS = 16
LARGE_PANEL_COLUMNS = 32
LARGE_PANEL_MIN_COLUMNS = 256


def compute_shift(data: TrainingData, weights: np.ndarray, intercept: bool) -> np.ndarray:
    """Return the weighted means of ``[X, y]``, or zeros without an intercept.

    They need not be exact, because the factorized matrix includes the column of ones.
    """
    if not intercept:
        return np.zeros(data.X.shape[1] + 1)
    normalized_weights = weights / weights.sum()
    y_reference = data.y[weights.argmax()]  # makes the mean of a constant y exact
    y_mean = y_reference + normalized_weights @ (data.y - y_reference)
    return np.append(np.einsum("i,ij->j", normalized_weights, data.X), y_mean)


def iter_row_blocks(
    data: TrainingData, rows: np.ndarray, shift: np.ndarray, intercept: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Split the ascending ``rows`` into blocks, and yield the indices and values of each.

    The values are ``[X, y] - shift``, preceded by a column of ones if ``intercept`` is true.
    """
    first_feature = int(intercept)
    column_count = first_feature + data.X.shape[1] + 1
    rows_per_block = max(QR_BLOCK_ELEMENTS // column_count, 2 * column_count)
    for start in range(0, len(rows), rows_per_block):
        block_rows = rows[start : start + rows_per_block]
        block = np.ones((len(block_rows), column_count))
        features = block[:, first_feature:-1]
        np.subtract(to_dense(take_rows(data.X, block_rows)), shift[:-1], out=features)
        block[:, -1] = data.y[block_rows] - shift[-1]
        yield block_rows, block


def compute_r_factor(
    data: TrainingData,
    weights: np.ndarray,
    shift: np.ndarray,
    intercept: bool,
    initial_factor: np.ndarray | None = None,
) -> np.ndarray:
    """Return the R factor of the weighted blocks of `iter_row_blocks`.

    It is square, or upper trapezoidal if there are fewer rows than columns. ``initial_factor`` is
    the R factor of other rows, which the result then includes.
    """
    r_factor = initial_factor
    if r_factor is None:
        r_factor = np.empty((0, int(intercept) + len(shift)))
    for block_rows, block in iter_row_blocks(data, np.flatnonzero(weights), shift, intercept):
        block_weights = weights[block_rows]
        if (block_weights != 1).any():
            block *= np.sqrt(block_weights)[:, None]
        r_factor = _append_rows(r_factor, block)
    return r_factor


def _append_rows(r_factor: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Like `merge_r_factors`, but skip the lower triangle of ``r_factor`` once it is square."""
    from scipy.linalg import lapack

    row_count, column_count = r_factor.shape
    if row_count < column_count:
        return merge_r_factors([r_factor, block])
    is_large = column_count >= LARGE_PANEL_MIN_COLUMNS
    panel_columns = LARGE_PANEL_COLUMNS if is_large else SMALL_PANEL_COLUMNS
    return lapack.dtpqrt(0, min(panel_columns, column_count), r_factor, block)[0]


def merge_r_factors(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the R factor of the stacked ``blocks``, each of which may be an R factor itself."""
    from scipy.linalg import lapack

    column_count = blocks[0].shape[1]
    stacked = np.empty((sum(map(len, blocks)), column_count), order="F")
    np.concatenate(blocks, out=stacked)
    if column_count >= GEQRF_MIN_COLUMNS:  # of the two, SciPy releases the GIL only in `dgeqrf`
        workspace_size = GEQRF_WORKSPACE_PER_COLUMN * column_count
        packed = lapack.dgeqrf(stacked, workspace_size, overwrite_a=True)[0]
    else:
        panel_columns = min(SMALL_PANEL_COLUMNS, *stacked.shape)
        packed = lapack.dgeqrt(panel_columns, stacked, overwrite_a=True)[0]
    packed = packed[:column_count]
    is_upper_triangle = np.arange(len(packed))[:, None] <= np.arange(column_count)
    return packed * is_upper_triangle  # LAPACK stores the reflectors below the diagonal


def reduce_least_squares(
    data: TrainingData, weights: np.ndarray, shift: np.ndarray, feature_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a small design matrix and targets with the least-squares solution of the data.

    The first ``feature_count`` columns of ``[X, y]`` are features, and the others are targets. The
    design is the square R factor, or the weighted rows if they are fewer than ``feature_count``.
    """
    rows = np.flatnonzero(weights)
    if len(rows) < feature_count:
        [(_, reduced)] = iter_row_blocks(data, rows, shift, intercept=False)
        reduced *= np.sqrt(weights[rows])[:, None]
    else:
        reduced = compute_r_factor(data, weights, shift, intercept=False)[:feature_count]
    return reduced[:, :feature_count], reduced[:, feature_count:]
