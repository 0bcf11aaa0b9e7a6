"""The accumulator of sufficient statistics, for data in memory and for streams.

Each block of rows is centered on its own mean, so no offset costs precision. The scatters of the
blocks are summed, and the scatter between their means is added at the end.
"""

import threading
from typing import Literal

import numpy as np

from jaxreg._core.statistics import (
    SufficientStatistics,
    compute_cross_products,
    compute_statistics,
    merge_means,
)
from jaxreg._data.sparse_utils import (
    Matrix,
    compute_column_squares,
    find_mostly_nonzero_columns,
    is_column_major,
    is_sparse,
    shift_sparse_columns,
    take_rows,
    to_dense,
)
from jaxreg._utils.slices import iter_slices

GATHER_ELEMENTS = 2**15  # per temporary array, which stays in cache and which malloc can reuse
MAX_PENDING_MEANS = 64  # block means that an accumulator stores before it merges them


class StatisticsAccumulator:
    """Accumulates the `SufficientStatistics` of blocks of rows, in memory independent of n.

    Args:
        with_cross_products: Whether to compute the full scatter matrix and not only its diagonal.
        out: An array to store the scatter in. Its initial contents are ignored.
    """

    def __init__(self, *, with_cross_products: bool, out: np.ndarray | None = None) -> None:
        self.has_cross_products = with_cross_products
        self._out = out
        self._scatter: np.ndarray | None = None  # excludes the scatter between the pending means
        self._weight_sums: list[float] = []
        self._mean_highs: list[np.ndarray] = []
        self._mean_lows: list[np.ndarray] = []

    def add_block(self, table: Matrix, weights: np.ndarray | None) -> None:
        """Add the float64 rows ``table``, dense or CSR, which may be overwritten.

        A dense ``table`` is left as `compute_statistics` leaves it. ``weights`` must have a
        positive sum. ``None`` means ones, and is faster on a dense block.
        """
        if is_sparse(table):
            weights = np.ones(table.shape[0]) if weights is None else weights
            self.add_statistics(
                _compute_sparse_statistics(
                    table, weights, with_cross_products=self.has_cross_products
                )
            )
        elif self._scatter is None:
            statistics = compute_statistics(table, weights, self.has_cross_products, self._out)
            self._scatter = statistics.scatter
            self._add_mean(statistics.weight_sum, statistics.mean_high, statistics.mean_low)
        else:
            self.add_statistics(compute_statistics(table, weights, self.has_cross_products))

    def add_statistics(self, statistics: SufficientStatistics) -> None:
        """Add the rows that ``statistics`` describes. It is not modified."""
        if self._scatter is None:
            self._scatter = np.empty(statistics.scatter.shape) if self._out is None else self._out
            self._scatter[:] = statistics.scatter
        else:
            self._scatter += statistics.scatter
        self._add_mean(statistics.weight_sum, statistics.mean_high, statistics.mean_low)

    def get_statistics(self) -> SufficientStatistics:
        """Return the statistics of all the rows. Adding more rows overwrites their scatter."""
        if len(self._weight_sums) > 1:
            self._merge_pending_means()
        return SufficientStatistics(
            self._weight_sums[0], self._mean_highs[0], self._mean_lows[0], self._scatter
        )

    def _add_mean(self, weight_sum: float, mean_high: np.ndarray, mean_low: np.ndarray) -> None:
        self._weight_sums.append(weight_sum)
        self._mean_highs.append(mean_high)
        self._mean_lows.append(mean_low)
        if len(self._weight_sums) > MAX_PENDING_MEANS:
            self._merge_pending_means()

    def _merge_pending_means(self) -> None:
        merged = merge_means(
            np.array(self._weight_sums), np.array(self._mean_highs), np.array(self._mean_lows)
        )
        self._scatter += compute_cross_products(merged.deviations, None, self.has_cross_products)
        self._weight_sums = [np.float64(merged.weight_sum)]
        self._mean_highs = [merged.mean_high.copy()]  # a view would keep all the means alive
        self._mean_lows = [merged.mean_low]


class BlockBuffer(threading.local):
    """Per-thread storage for dense blocks. A new array costs more in page faults than to fill."""

    def __init__(self) -> None:
        self._storage = np.empty(0)

    def gather_rows(self, X: Matrix, Y: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
        """Return ``[X, Y]`` at ascending ``row_indices``, valid until this thread's next call."""
        row_count = len(row_indices)
        column_count = X.shape[1]
        size = row_count * (column_count + Y.shape[1])
        if size > self._storage.size:
            self._storage = np.empty(size)
        order: Literal["C", "F"] = "F" if is_column_major(X) else "C"
        table = self._storage[:size].reshape(row_count, -1, order=order)
        if order == "F" and X.dtype == float:
            # With mode="clip", `take` writes directly to a contiguous ``out``.
            X.T.take(row_indices, axis=1, out=table.T[:column_count], mode="clip")
        else:
            step = row_count if is_sparse(X) else GATHER_ELEMENTS // column_count + 1
            for rows in iter_slices(row_count, step):
                table[rows, :column_count] = to_dense(take_rows(X, row_indices[rows]))
        table[:, column_count:] = Y[row_indices]
        return table


def omit_unit_weights(weights: np.ndarray) -> np.ndarray | None:
    """Return ``None`` if all ``weights`` are 1, which saves a multiplication of each block."""
    return weights if np.count_nonzero(weights != 1) else None


def _compute_sparse_statistics(
    table: Matrix, weights: np.ndarray, *, with_cross_products: bool
) -> SufficientStatistics:
    """Compute the statistics of a CSR block by centering the sums, so that it stays sparse."""
    weight_sum = weights.sum()
    reference_row = to_dense(table[[weights.argmax()]])[0]
    mean_high = reference_row * find_mostly_nonzero_columns(table, weights)
    table = shift_sparse_columns(table, mean_high)
    mean_low = weights @ table / weight_sum
    table.data *= np.repeat(np.sqrt(weights), np.diff(table.indptr))
    if with_cross_products:
        scatter = (table.T @ table).toarray()
        scatter -= np.outer(weight_sum * mean_low, mean_low)
        np.fill_diagonal(scatter, np.maximum(scatter.diagonal(), 0))
    else:
        scatter = np.maximum(compute_column_squares(table) - weight_sum * mean_low**2, 0)
    return SufficientStatistics(weight_sum, mean_high, mean_low, scatter)
