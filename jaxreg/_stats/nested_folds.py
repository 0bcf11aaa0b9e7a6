"""The nested training sets of a learning curve."""

import numbers

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._data.folds import FoldPlan, check_fold_count
from jaxreg._utils.arguments import check_integer, make_rng


def make_nested_folds(
    folds: FoldPlan, weights: np.ndarray, sizes: ArrayLike, seed: int | None
) -> tuple[np.ndarray, FoldPlan]:
    """Subsample the training set of each fold at each of ``sizes``.

    Returns:
        The ``L`` ascending row counts, and a plan in which fold ``k * L + i`` has the held-out
        rows of fold ``k`` and the first ``row_counts[i]`` of its training rows, in a random order.
    """
    partition_count = folds.train.shape[1]
    ordered_rows = _shuffle_stratified(folds, weights, seed)
    ordered_partitions = folds.partition_ids[ordered_rows]
    partition_sizes = np.bincount(ordered_partitions, minlength=partition_count)
    is_trained = folds.train[:-1] > 0
    row_counts = _parse_sizes(sizes, max_row_count=int((is_trained @ partition_sizes).min()))
    check_fold_count(len(folds) * len(row_counts))

    # A row's rank is its index in `ordered_rows`. Each new training set ends at some rank.
    ranks = np.full(len(weights), len(weights))
    ranks[ordered_rows] = np.arange(len(ordered_rows))
    last_ranks = np.concatenate(
        [np.flatnonzero(mask[ordered_partitions])[row_counts - 1] for mask in is_trained]
    )

    # Split each partition at those ranks, so that every training set is a union of partitions.
    rank_intervals = np.searchsorted(np.unique(last_ranks), ranks)
    keys = rank_intervals * partition_count + folds.partition_ids
    _, representative_rows, partition_ids = np.unique(keys, return_index=True, return_inverse=True)
    parent_partitions = folds.partition_ids[representative_rows]
    train = np.repeat(folds.train[:-1, parent_partitions], len(row_counts), axis=0)
    test = np.repeat(folds.test[:, parent_partitions], len(row_counts), axis=0)
    is_sampled = ranks[representative_rows] <= last_ranks[:, None]
    return row_counts, FoldPlan.from_partitions(partition_ids, train * is_sampled, test)


def _shuffle_stratified(folds: FoldPlan, weights: np.ndarray, seed: int | None) -> np.ndarray:
    """Shuffle the rows with positive weight, so that every prefix samples the partitions evenly.

    The training sets of one size then end at nearly the same rank, and need few new partitions.
    """
    [rng] = make_rng(seed).spawn(1)  # independent of the generator that assigned the folds
    rows = rng.permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(folds.partition_ids[rows], kind="stable")]
    partition_ids = folds.partition_ids[rows]
    partition_sizes = np.bincount(partition_ids, minlength=folds.train.shape[1])
    partition_starts = np.cumsum(partition_sizes) - partition_sizes
    index_in_partition = np.arange(len(rows)) - partition_starts[partition_ids]
    jitter = rng.uniform(size=len(partition_sizes))
    quantiles = (index_in_partition + jitter[partition_ids]) / partition_sizes[partition_ids]
    return rows[np.argsort(quantiles)]


def _parse_sizes(sizes: ArrayLike, max_row_count: int) -> np.ndarray:
    """Convert the argument ``sizes`` to distinct, ascending row counts."""
    if isinstance(sizes, numbers.Number | str | None):
        size_count = min(check_integer("sizes, unless it is a list,", sizes, 1), max_row_count)
        row_counts = np.arange(1, size_count + 1) * max_row_count // size_count
        return np.unique(np.clip(row_counts, min(2, max_row_count), max_row_count))

    values = np.asarray(sizes)
    are_integers = values.dtype.kind in "iu"
    are_fractions = values.dtype.kind == "f" and ((values > 0) & (values <= 1)).all()
    if values.ndim != 1 or values.size == 0 or not (are_integers or are_fractions):
        raise ValueError(
            f"sizes must list integer row counts, or fractions in (0, 1], not {sizes!r:.80}"
        )
    row_counts = values
    if are_fractions:
        row_counts = np.maximum(np.round(values * max_row_count), 1).astype(int)
    invalid_counts = row_counts[(row_counts < 1) | (row_counts > max_row_count)]
    if len(invalid_counts) > 0:
        raise ValueError(
            f"sizes has {invalid_counts[0]}, "
            f"but the smallest training fold has {max_row_count} rows"
        )
    return np.unique(row_counts)
