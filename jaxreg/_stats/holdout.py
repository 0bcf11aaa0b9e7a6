"""Split the rows into a training set and a test set."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._data.folds import encode_labels
from jaxreg._data.sparse_utils import is_sparse
from jaxreg._utils.arguments import make_rng
from jaxreg._utils.types import MatrixLike


def train_test_split(
    *arrays: MatrixLike,
    test_size: float = 0.2,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    seed: int | None = 0,
) -> list[Any]:
    """Split the rows of each array into a training part and a test part.

    Both parts keep the rows in their original order. With ``groups`` or tied times, the size of
    the test part is the closest to ``test_size`` that they allow.

    Args:
        *arrays: Arrays, lists, data frames or sparse matrices with the same number of rows. Data
            frames stay data frames, and sparse matrices are returned in CSR format.
        test_size: A fraction of the rows, rounded up, or an integer row count.
        groups: One label for each row. No group is in both parts.
        time: One number, date or ISO 8601 string for each row. Every test row is then later than
            every training row.
        seed: The seed that shuffles the rows or groups, unless ``time`` is given. The test rows
            are the first of ``numpy.random.default_rng(seed).permutation(n)``.

    Returns:
        The training part and then the test part of each array: ``X, X_test, y, y_test``.

    Raises:
        TypeError: If no array is given.
        ValueError: If the row counts differ, or if no split leaves rows in both parts.

    Examples:
        >>> import jaxreg
        >>> train, test = jaxreg.train_test_split([5, 6, 7, 8], test_size=1, time=[1, 9, 3, 2])
        >>> train.tolist(), test.tolist()
        ([5, 7, 8], [6])
    """
    if not arrays:
        raise TypeError("train_test_split needs at least one array")
    indexables = [_to_indexable(array) for array in arrays]
    row_counts = [array.shape[0] if array.shape else 0 for array in indexables]
    if len(set(row_counts)) > 1:
        raise ValueError(f"arrays must have the same number of rows, but have {row_counts}")
    is_test = _select_test_rows(row_counts[0], test_size, groups, time, seed)
    train_rows = np.flatnonzero(~is_test)
    test_rows = np.flatnonzero(is_test)
    parts = []
    for array in indexables:
        row_indexer = getattr(array, "iloc", array)
        parts += [row_indexer[train_rows], row_indexer[test_rows]]
    return parts


def count_test_rows(test_size: float, row_count: int) -> int:
    """Convert the argument ``test_size`` to a number of rows."""
    if isinstance(test_size, bool) or not isinstance(test_size, numbers.Real):
        raise ValueError(f"test_size must be a fraction or a row count, not {test_size!r}")
    if isinstance(test_size, numbers.Integral):
        test_row_count = int(test_size)
    elif 0 < float(test_size) < 1:
        # Round first, because 0.07 * 100 is slightly above 7.
        test_row_count = math.ceil(round(float(test_size) * row_count, 6))
    else:
        raise ValueError(f"test_size must be between 0 and 1, or an integer, not {test_size}")
    if not 0 < test_row_count < row_count:
        raise ValueError(
            f"test_size={test_size} of {row_count} rows leaves the training or test set empty"
        )
    return test_row_count


def _to_indexable(array: Any) -> Any:
    """Convert ``array``, if necessary, to a type that supports indexing by an array of rows."""
    if is_sparse(array):
        return array.tocsr()
    return array if hasattr(array, "shape") else np.asarray(array)


def _select_test_rows(
    row_count: int,
    test_size: float,
    groups: ArrayLike | None,
    time: ArrayLike | None,
    seed: int | None,
) -> np.ndarray:
    """Rank the rows, and return a mask of those up to the best valid threshold."""
    requested_count = count_test_rows(test_size, row_count)
    if groups is None:
        group_ids = np.arange(row_count)
    else:
        group_ids = encode_labels("groups", groups, row_count)
    if time is None:
        group_ranks = np.argsort(make_rng(seed).permutation(group_ids.max() + 1))
        ranks = group_ranks[group_ids]
        is_valid_threshold = np.ones(ranks.max(), bool)
        failure_reason = "groups has only one group"
    else:
        ranks = _rank_latest_first(time, row_count)
        is_valid_threshold = _find_thresholds_between_groups(ranks, group_ids)
        failure_reason = "no time has rows on both sides"
        if groups is not None:
            failure_reason += " and splits no group"
    if not is_valid_threshold.any():
        raise ValueError(f"the rows cannot be split: {failure_reason}")
    test_row_counts = np.cumsum(np.bincount(ranks))[:-1]
    size_errors = np.where(is_valid_threshold, np.abs(test_row_counts - requested_count), row_count)
    return ranks <= np.argmin(size_errors)


def _rank_latest_first(time: ArrayLike, row_count: int) -> np.ndarray:
    """Return the dense rank of each row's time, with 0 for the latest."""
    times = np.asarray(time)
    is_text = times.dtype.kind in "US" or (times.size > 0 and isinstance(times.flat[0], str))
    if is_text:  # sorted as text, "10/1/2020" would precede "9/1/2020"
        try:
            times = times.astype("datetime64")
        except ValueError as error:
            raise ValueError(f"time must hold numbers, dates or ISO 8601 text: {error}") from None
    ascending_ranks = encode_labels("time", times, row_count)
    return ascending_ranks.max() - ascending_ranks


def _find_thresholds_between_groups(ranks: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
    """For each rank but the last, return whether no group has rows both up to it and above it."""
    rank_count = ranks.max() + 1
    group_count = group_ids.max() + 1
    first_ranks = np.full(group_count, rank_count)
    last_ranks = np.zeros(group_count, int)
    np.minimum.at(first_ranks, group_ids, ranks)
    np.maximum.at(last_ranks, group_ids, ranks)
    group_starts = np.bincount(first_ranks, minlength=rank_count)
    split_group_counts = np.cumsum(group_starts - np.bincount(last_ranks))
    return split_group_counts[:-1] == 0
