"""Convert every form of the arguments ``folds`` and ``groups`` to a `FoldPlan`."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxreg._data.errors import InvalidValueError
from jaxreg._data.training_data import TrainingData
from jaxreg._data.validation import check_row_count
from jaxreg._utils.arguments import check_integer, make_rng

MAX_FOLDS = 20_000
PARALLEL_MIN_ROWS = 4096  # from this size, data without folds is partitioned for threads
PARALLEL_PARTITION_COUNT = 4


@dataclass(frozen=True)
class FoldPlan:
    """Training and held-out sets, as unions of partitions: rows that every fold treats alike.

    The last training set is all the rows, for the refit. It has no held-out set.
    """

    partition_ids: np.ndarray  # (n,) the partition of each row
    train: np.ndarray  # (K + 1, partitions) how often each training set contains each partition
    test: np.ndarray  # (K, partitions) likewise for the held-out sets

    @classmethod
    def from_partitions(
        cls, partition_ids: np.ndarray, train: np.ndarray, test: np.ndarray
    ) -> FoldPlan:
        """Build a plan from the K folds' counts, and append the training set of all rows."""
        all_rows = np.ones(train.shape[1], train.dtype)
        return cls(partition_ids, np.vstack([train, all_rows]), test)

    @classmethod
    def without_folds(cls, row_count: int) -> FoldPlan:
        """Build a plan whose only training set is all the rows."""
        partition_count = PARALLEL_PARTITION_COUNT if row_count >= PARALLEL_MIN_ROWS else 1
        partition_ids = np.arange(row_count) * partition_count // row_count
        no_folds = np.ones((0, partition_count), bool)
        return cls.from_partitions(partition_ids, no_folds, no_folds)

    def __len__(self) -> int:
        return len(self.test)

    @property
    def partition_count(self) -> int:
        """The number of partitions."""
        return self.train.shape[1]

    def compute_held_out_weights(self, weights: np.ndarray) -> np.ndarray:
        """Return the total weight ``(K,)`` that each fold holds out."""
        return np.einsum("kc,c->k", self.test, np.bincount(self.partition_ids, weights))


def is_loo(folds: object) -> bool:
    """Return whether ``folds`` is "loo". Any other string raises a ValueError."""
    if isinstance(folds, str) and folds != "loo":
        raise ValueError(f"folds must be an integer, 'loo', labels or splits, not {folds!r}")
    return isinstance(folds, str)


def is_row_level_loo(folds: object, groups: object) -> bool:
    """Return whether each fold holds out one row, as opposed to one group."""
    return is_loo(folds) and groups is None


def check_fold_count(fold_count: int) -> None:
    """Raise a ValueError if ``fold_count`` exceeds `MAX_FOLDS`."""
    if fold_count > MAX_FOLDS:
        raise ValueError(f"folds describes more than {MAX_FOLDS:,} folds, which is the limit")


def make_folds(folds: Any, groups: Any, seed: int | None, data: TrainingData) -> FoldPlan:
    """Build the plan for ``folds``: a count, "loo", labels, (train, test) pairs or a splitter.

    Raises:
        ValueError: If a set has no weight, or a row or a group is on both sides of a fold.
    """
    group_ids = None if groups is None else encode_labels("groups", groups, len(data.y))
    if isinstance(folds, type):
        raise TypeError(f"folds must be an object, not a class: write {folds.__name__}()")
    if is_loo(folds):
        plan = _build_plan_from_labels(_assign_loo_folds(group_ids, data.weights))
    elif isinstance(folds, numbers.Number | None) or getattr(folds, "ndim", 1) == 0:
        rng = make_rng(seed)
        fold_count = check_integer("folds", folds, 2)
        labels = _assign_shuffled_folds(fold_count, group_ids, data.weights, rng)
        plan = _build_plan_from_labels(labels)
    else:
        plan = _build_explicit_plan(folds, group_ids, data)
        if group_ids is not None:
            _check_groups_not_split(plan, group_ids, np.ravel(groups))
    _check_sets_have_weight(plan, data.weights)
    return plan


def encode_labels(name: str, labels: Any, row_count: int) -> np.ndarray:
    """Replace each of ``labels``, the argument ``name``, by its rank among the distinct labels."""
    labels = check_row_count(name, np.asarray(labels), row_count)
    if labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < row_count:
        return _rank_small_integers(labels)
    try:
        missing_rows = np.flatnonzero(labels != labels)
        if len(missing_rows):
            raise InvalidValueError(f"{name} has a missing label", int(missing_rows[0]))
        return np.unique(labels, return_inverse=True)[1]
    except TypeError as error:
        raise ValueError(f"{name} has missing labels or labels of mixed types: {error}") from error


def _rank_small_integers(values: np.ndarray) -> np.ndarray:
    """Return the rank of each non-negative integer among the distinct ones, without sorting."""
    ranks = np.cumsum(np.bincount(values) > 0) - 1
    return ranks[values]


def _assign_shuffled_folds(
    fold_count: int, group_ids: np.ndarray | None, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return fold labels that split the rows, or groups, of positive weight evenly at random."""
    unit_ids = np.arange(len(weights)) if group_ids is None else group_ids
    has_weight = np.bincount(unit_ids, weights) > 0
    unit_count = np.count_nonzero(has_weight)
    if fold_count > unit_count:
        units = "rows" if group_ids is None else "groups"
        if not has_weight.all():
            units += " with positive weight"
        raise ValueError(f"folds is {fold_count}, but there are only {unit_count} {units}")
    unit_labels = np.zeros(len(has_weight), int)
    unit_labels[has_weight] = rng.permutation(unit_count) % fold_count
    return unit_labels[unit_ids]


def _assign_loo_folds(group_ids: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
    """Return fold labels that give each row, or group, of positive weight a separate fold."""
    unit_ids = np.arange(len(weights)) if group_ids is None else group_ids
    has_weight = np.bincount(unit_ids, weights) > 0
    unit_count = np.count_nonzero(has_weight)
    units = "rows" if group_ids is None else "groups"
    if unit_count < 2:
        raise ValueError(f"folds='loo' needs at least 2 {units} with positive weight")
    if unit_count > MAX_FOLDS:
        raise ValueError(
            f"folds='loo' would refit for each of {unit_count:,} {units}, and the limit is "
            f"{MAX_FOLDS:,} folds: use fewer. Only ridge and least squares have a closed form"
        )
    unit_labels = np.maximum(np.cumsum(has_weight) - 1, 0)
    return unit_labels[unit_ids]


def _build_explicit_plan(folds: Any, group_ids: np.ndarray | None, data: TrainingData) -> FoldPlan:
    """Build the plan of a splitter, of (train, test) pairs, or of one label per row."""
    if hasattr(folds, "split"):
        folds = folds.split(data.X, data.y, group_ids)
    entries = folds if hasattr(folds, "__array__") else list(folds)
    first_entry = next(iter(entries), ())
    if isinstance(first_entry, tuple | list | np.ndarray) and len(first_entry) != 1:
        return _build_plan_from_pairs(entries, len(data.y))
    return _build_plan_from_labels(encode_labels("folds", entries, len(data.y)))


def _build_plan_from_labels(labels: np.ndarray) -> FoldPlan:
    fold_count = labels.max() + 1
    check_fold_count(fold_count)
    test = np.eye(fold_count, dtype=bool)
    return FoldPlan.from_partitions(labels, ~test, test)


def _build_plan_from_pairs(pairs: Iterable[Any], row_count: int) -> FoldPlan:
    """Find the coarsest partitions, by refining them with one (train, test) pair at a time."""
    partition_ids = np.zeros(row_count, int)
    train_counts = []
    test_counts = []
    for fold_index, pair in enumerate(pairs):
        check_fold_count(fold_index + 1)
        train, test = _read_pair(pair, row_count, fold_index)
        # No row is in both sets, so this non-negative difference identifies both of its counts.
        membership = train - test + test.max()
        partition_ids = _rank_small_integers(partition_ids * (membership.max() + 1) + membership)
        train_counts.append(train.astype(np.min_scalar_type(train.max())))
        test_counts.append(test.astype(np.min_scalar_type(test.max())))
    if not train_counts:
        raise ValueError("folds is empty")
    representative_rows = np.zeros(partition_ids.max() + 1, int)
    representative_rows[partition_ids] = np.arange(row_count)
    return FoldPlan.from_partitions(
        partition_ids,
        train=np.array([counts[representative_rows] for counts in train_counts]),
        test=np.array([counts[representative_rows] for counts in test_counts]),
    )


def _read_pair(pair: Any, row_count: int, fold_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return how many times each row is in the training set, and in the test set, of ``pair``."""
    if len(pair) != 2:
        raise ValueError(f"folds: entry {fold_index} is not a pair (train, test) of row indices")
    train, test = (_count_row_indices(indices, row_count, fold_index) for indices in pair)
    overlapping_rows = np.flatnonzero(train * test)
    if len(overlapping_rows):
        raise ValueError(
            f"folds: row {overlapping_rows[0]} is in both the training and test rows "
            f"of fold {fold_index}"
        )
    return train, test


def _count_row_indices(indices: Any, row_count: int, fold_index: int) -> np.ndarray:
    """Return how many times each row is in ``indices``, which may also be a boolean mask."""
    indices = np.asarray(indices)
    if indices.dtype == bool and indices.shape == (row_count,):
        return indices.astype(int)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise ValueError(
            f"folds: fold {fold_index} must be a pair of integer row indices or of masks"
        )
    out_of_range = indices[(indices < 0) | (indices >= row_count)]
    if len(out_of_range):
        raise ValueError(
            f"folds: fold {fold_index} lists row {out_of_range[0]}, but X has {row_count} rows"
        )
    return np.bincount(indices.astype(int), minlength=row_count)


def _check_groups_not_split(plan: FoldPlan, group_ids: np.ndarray, groups: np.ndarray) -> None:
    for fold_index in range(len(plan)):
        train_counts = plan.train[fold_index][plan.partition_ids]
        is_held_out = plan.test[fold_index][plan.partition_ids] > 0
        is_training_group = np.bincount(group_ids, train_counts) > 0
        leaked_rows = np.flatnonzero(is_training_group[group_ids] & is_held_out)
        if len(leaked_rows):
            raise ValueError(
                f"groups: group {groups.item(leaked_rows[0])!r} is on both sides of fold "
                f"{fold_index}. Pass folds as an integer, or use a splitter that respects groups"
            )


def _check_sets_have_weight(plan: FoldPlan, weights: np.ndarray) -> None:
    partition_has_weight = np.bincount(plan.partition_ids, weights) > 0
    for role, counts in [("held-out", plan.test), ("training", plan.train)]:
        set_has_weight = np.logical_and(counts, partition_has_weight).any(axis=1)
        if not set_has_weight.all():
            raise ValueError(
                f"folds: fold {set_has_weight.argmin()} has no {role} rows, "
                "or only rows of zero weight"
            )
