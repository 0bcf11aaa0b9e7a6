"""The sufficient statistics of each training and held-out set, from one pass over the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxreg._core.statistics import SufficientStatistics, merge_statistics
from jaxreg._data.accumulator import BlockBuffer, StatisticsAccumulator, omit_unit_weights
from jaxreg._data.folds import FoldPlan
from jaxreg._data.sparse_utils import Matrix, append_columns, is_column_major, is_sparse
from jaxreg._data.training_data import TrainingData
from jaxreg._utils.parallel import get_worker_count, parallel_map
from jaxreg._utils.slices import iter_slices

CACHE_BLOCK_ELEMENTS = 2**18  # a block of this size stays in the CPU cache
SPARSE_DENSITY_THRESHOLD = 0.07  # up to this density, a sparse product is faster than dense blocks
MAX_PARTITION_ELEMENTS = 2**26  # limit on the statistics of all partitions, unless X is larger


class FoldStatistics:
    """The statistics of any union of the partitions of a `FoldPlan`.

    The range of X may still be unchecked, so overflow and NaN propagate without a warning.

    Args:
        data: The rows.
        folds: Their partitions.
        with_cross_products: Whether to compute full scatter matrices and not only their diagonals.
        precompute_partitions: Whether the statistics of each partition may be precomputed.

    Attributes:
        partitions: The stacked statistics of the partitions. If it is ``None``, because they are
            disabled, too large or too expensive to merge, each union reads its rows.
    """

    def __init__(
        self,
        data: TrainingData,
        folds: FoldPlan,
        with_cross_products: bool,
        precompute_partitions: bool = True,
    ) -> None:
        self.data = data
        self.folds = folds
        self.has_cross_products = with_cross_products
        self.partitions: SufficientStatistics | None = None
        if precompute_partitions and self._should_precompute_partitions():
            self.partitions = self._compute_partition_statistics()

    def compute_row_weights(self, counts: np.ndarray) -> np.ndarray:
        """Return the row weights of the union that contains each partition ``counts`` times."""
        return self.data.weights * counts[self.folds.partition_ids]

    def compute_union(self, counts: np.ndarray) -> SufficientStatistics:
        """Return the statistics of the union that contains each partition ``counts`` times.

        The result may be a view, and must not be modified. If `partitions` is not ``None``,
        ``counts`` may have one row for each of several unions.
        """
        if self.partitions is None:
            data = replace(self.data, weights=self.compute_row_weights(counts))
            return compute_data_statistics(data, self.has_cross_products)
        if counts.ndim == 1 and counts.sum() == 1:
            return self.partitions.get_slice(int(counts.argmax()))
        used_indices = np.nonzero(counts)[-1]
        used_range = slice(used_indices.min(), used_indices.max() + 1)
        with np.errstate(over="ignore", invalid="ignore"):
            return merge_statistics(self.partitions.get_slice(used_range), counts[..., used_range])

    def _should_precompute_partitions(self) -> bool:
        row_count, column_count = self.data.X.shape
        partition_count = self.folds.partition_count
        if self.has_cross_products:
            merge_cost_in_rows = 16
            scatter_size = (column_count + 1) ** 2
        else:
            merge_cost_in_rows = 2
            scatter_size = column_count + 1
        return (
            partition_count > 1
            and partition_count * merge_cost_in_rows <= row_count
            and partition_count * scatter_size <= max(self.data.X.size, MAX_PARTITION_ELEMENTS)
        )

    def _compute_partition_statistics(self) -> SufficientStatistics:
        row_count, column_count = self.data.X.shape
        shape = self.folds.partition_count, column_count + 1
        stacked = SufficientStatistics(
            weight_sum=np.zeros(self.folds.partition_count),
            mean_high=np.zeros(shape),
            mean_low=np.zeros(shape),
            scatter=np.zeros((*shape, column_count + 1) if self.has_cross_products else shape),
        )
        rows_by_partition = self._group_weighted_rows()

        def accumulate_partitions(partition_ids: list[int]) -> None:
            accumulators = [
                StatisticsAccumulator(
                    with_cross_products=self.has_cross_products, out=stacked.scatter[index]
                )
                for index in partition_ids
            ]
            row_sets = [rows_by_partition[index] for index in partition_ids]
            results = _accumulate_row_sets(self.data, row_sets, accumulators)
            for index, statistics in zip(partition_ids, results, strict=True):
                stacked.weight_sum[index] = statistics.weight_sum
                stacked.mean_high[index] = statistics.mean_high
                stacked.mean_low[index] = statistics.mean_low

        nonempty_ids = [index for index, rows in enumerate(rows_by_partition) if len(rows)]
        worker_count = get_worker_count() if row_count * column_count > CACHE_BLOCK_ELEMENTS else 1
        task_count = min(worker_count, len(nonempty_ids))
        parallel_map(
            accumulate_partitions, [nonempty_ids[task::task_count] for task in range(task_count)]
        )
        return stacked

    def _group_weighted_rows(self) -> list[np.ndarray]:
        """Return, for each partition, the ascending indices of its rows of positive weight."""
        count = self.folds.partition_count
        labels = np.where(
            self.data.weights > 0, self.folds.partition_ids, count
        )  # the rest go last
        order = labels.astype(np.min_scalar_type(count)).argsort(kind="stable")  # a radix sort
        edges = [0, *np.bincount(labels, minlength=count).cumsum().tolist()]
        return [order[edges[index] : edges[index + 1]] for index in range(count)]


def compute_data_statistics(data: TrainingData, with_cross_products: bool) -> SufficientStatistics:
    """Compute the statistics of all rows of positive weight."""
    row_indices = np.flatnonzero(data.weights > 0)
    [statistics] = _accumulate_row_sets(
        data, [row_indices], [StatisticsAccumulator(with_cross_products=with_cross_products)]
    )
    return statistics


def _accumulate_row_sets(
    data: TrainingData,
    row_sets: Sequence[np.ndarray],
    accumulators: Sequence[StatisticsAccumulator],
) -> list[SufficientStatistics]:
    """Add each set of ascending row indices to its accumulator, and return the results.

    The sets advance together, one block each, since the rows of shuffled folds share cache lines.
    """
    X = data.X
    Y = data.y[:, None]
    with_cross_products = accumulators[0].has_cross_products
    keep_sparse = _should_keep_sparse(X, with_cross_products=with_cross_products)
    block_row_count = (
        X.shape[0]
        if keep_sparse
        else _get_block_row_count(X, with_cross_products=with_cross_products)
    )
    buffer = BlockBuffer()
    with np.errstate(over="ignore", invalid="ignore"):
        for block in iter_slices(max(map(len, row_sets)), block_row_count):
            for row_set, accumulator in zip(row_sets, accumulators, strict=True):
                rows = row_set[block]
                if not len(rows):
                    continue
                if keep_sparse:
                    table = append_columns(X[rows], Y[rows])
                else:
                    table = buffer.gather_rows(X, Y, rows)
                accumulator.add_block(table, omit_unit_weights(data.weights[rows]))
        return [accumulator.get_statistics() for accumulator in accumulators]


def _should_keep_sparse(X: Matrix, *, with_cross_products: bool) -> bool:
    if not is_sparse(X):
        return False
    return not with_cross_products or X.nnz <= SPARSE_DENSITY_THRESHOLD * X.shape[0] * X.shape[1]


def _get_block_row_count(X: Matrix, *, with_cross_products: bool) -> int:
    """Return a block length that fits the cache, unless merging blocks would then dominate."""
    width = X.shape[1] + 1
    row_count = CACHE_BLOCK_ELEMENTS // width
    if is_column_major(X):  # the source rows of all the sets must fit the cache together
        row_count //= 2
    return max(row_count, 4 * width if with_cross_products else 32)
