"""Encode named columns as a feature matrix, using statistics of the training rows only.

A number, boolean or date is one feature. Its missing values are imputed with the training mean,
and marked in a second, indicator feature. A category has one indicator feature per level, and the
missing value is one of its levels.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from jaxreg._tabular.table import NumericTable, format_value
from jaxreg._tabular.type_inference import ColumnType

MAX_CATEGORY_LEVELS = 5_000
MAX_ENCODED_ELEMENTS = 2**31  # 17 GB of float64
# A value is flagged if it is outside the training range by more than this fraction of the range.
EXTRAPOLATION_MARGIN_FRACTION = 0.1
MISSING_LABEL = "(blank)"  # part of the public feature names
STATISTICS_BLOCK_ELEMENTS = 2**17  # stays in cache for the minimum, the maximum and the mean
STATISTICS_BLOCKS_PER_TASK = 16
MAX_STATISTICS_TASKS = 8

type MapFunction = Callable[..., Iterable[Any]]  # `map`, or a parallel equivalent


class Feature(NamedTuple):
    """One column of the encoded matrix. Pickles store its fields by position."""

    name: str
    column_index: int  # in the table
    row_count: int | None = None  # for an indicator, the training rows in which it is 1


class ColumnStatistics(NamedTuple):
    """Statistics of the observed values, each of shape (columns,)."""

    means: np.ndarray
    minimums: np.ndarray
    maximums: np.ndarray
    missing_counts: np.ndarray


def compute_observed_means(X: Any, weights: Any, xp: ModuleType = np) -> Any:
    """Return each column's weighted mean without its NaN values, or 0 if it has no other value.

    `X` and `weights` are arrays of the namespace `xp`, which is NumPy or ``jax.numpy``.
    """
    is_observed = ~xp.isnan(X) & (weights[:, None] > 0)
    # Shifting by one of its own values makes the mean of a constant column exact.
    shift = xp.where(is_observed, X, 0)[is_observed.argmax(axis=0), xp.arange(X.shape[1])]
    weight_sums = weights @ is_observed
    shifted_sums = weights @ xp.where(is_observed, X - shift, 0)
    return shift + shifted_sums / xp.where(weight_sums > 0, weight_sums, 1)


def check_level_count(name: str, count: int) -> None:
    """Raise a ValueError if the categorical column `name` has too many levels."""
    if count > MAX_CATEGORY_LEVELS:
        raise ValueError(
            f"column {name!r} has {count:,} different values, and the limit "
            f"for a category is {MAX_CATEGORY_LEVELS:,}: drop it, or merge its rare values"
        )


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """The input columns of a model, with their training statistics.

    Attributes:
        names: The name of each column.
        kinds: The type of each column.
        imputed_values: (columns,) The replacement for a missing value. Like the next three
            arrays, it is unused for a categorical column.
        minimums: (columns,) NaN if all training values were missing.
        maximums: (columns,) NaN if all training values were missing.
        missing_counts: (columns,) The number of training rows with a missing value.
        levels: For each categorical column, the number of training rows with each label.
        drop_first: Whether the first level of each category has no feature, as `ols` requires.
        original_names: The column names of the training frame, if `names` replaced them.
    """

    names: tuple[str, ...]
    kinds: tuple[ColumnType, ...]
    imputed_values: np.ndarray
    minimums: np.ndarray
    maximums: np.ndarray
    missing_counts: np.ndarray
    levels: Mapping[str, Mapping[str, int]]
    drop_first: bool = False
    original_names: tuple[str, ...] | None = None

    @classmethod
    def from_table(
        cls,
        table: NumericTable,
        weights: np.ndarray,
        drop_first: bool = False,
        map_function: MapFunction = map,
    ) -> TableEncoder:
        """Fit an encoder to the rows with positive `weights`. `map_function` may use threads."""
        has_weight = weights > 0
        values = table.values if has_weight.all() else table.values[has_weight]
        levels = _count_levels(table, values)
        statistics = _compute_column_statistics(values, weights[has_weight], map_function)
        return cls(
            names=table.names,
            kinds=table.kinds,
            imputed_values=statistics.means,
            minimums=statistics.minimums,
            maximums=statistics.maximums,
            missing_counts=statistics.missing_counts,
            levels=levels,
            drop_first=drop_first,
        )

    def rename_columns(self, names: Sequence[str]) -> TableEncoder:
        """Return an encoder with the given `names`. The current ones become `original_names`."""
        new_names = dict(zip(self.names, map(str, names), strict=True))
        levels = {new_names[name]: counts for name, counts in self.levels.items()}
        return replace(
            self, names=tuple(new_names.values()), levels=levels, original_names=self.names
        )

    def resolve_column_names(self, available_names: Collection[str]) -> tuple[str, ...]:
        """Return the columns to read: `original_names`, unless only `names` are all available."""
        if self.original_names is None:
            return self.names
        available = set(available_names)
        if available.issuperset(self.names) and not available.issuperset(self.original_names):
            return self.names
        return self.original_names

    @property
    def is_identity(self) -> bool:
        """Whether the features are the columns themselves."""
        return not (self.levels or self.missing_counts.any())

    @cached_property
    def features(self) -> list[Feature]:
        features = []
        for column_index, name in enumerate(self.names):
            if name in self.levels:
                level_counts = list(self.levels[name].items())[self._first_encoded_level :]
                features += [
                    Feature(_format_level(name, label), column_index, row_count)
                    for label, row_count in level_counts
                ]
                continue
            features.append(Feature(name, column_index))
            if missing_count := int(self.missing_counts[column_index]):
                features.append(Feature(_format_level(name, ""), column_index, missing_count))
        return features

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.names if self.is_identity else tuple(feature.name for feature in self.features)

    @cached_property
    def feature_offsets(self) -> np.ndarray:
        """(columns,) The index of the first feature of each column."""
        column_indices = [feature.column_index for feature in self.features]
        return np.searchsorted(column_indices, np.arange(len(self.names)))

    @property
    def imputed_indices(self) -> np.ndarray:
        """The features that were imputed in training. Each is followed by its indicator."""
        if not self.missing_counts.any():  # avoids building `features` for a wide numeric table
            return np.zeros(0, int)
        return self.feature_offsets[self.missing_counts > 0]

    @property
    def _first_encoded_level(self) -> int:
        return 1 if self.drop_first else 0

    def restore_missing(self, X: np.ndarray) -> np.ndarray:
        """Return a copy of the encoded matrix `X` with NaN in place of its imputed values."""
        indices = self.imputed_indices
        X = X.astype(float)
        values, markers = X[:, indices], X[:, indices + 1]
        X[:, indices] = np.where(markers == 1, np.nan, values)
        return X

    def reimpute(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return a copy of the encoded matrix `X`, imputed with the means under `weights`."""
        indices = self.imputed_indices
        X = self.restore_missing(X)
        columns = X[:, indices]
        means = compute_observed_means(columns, weights)
        X[:, indices] = np.where(np.isnan(columns), means, columns)
        return X

    def encode(self, table: NumericTable, is_complete: bool = False) -> np.ndarray:
        """Return the feature matrix, of shape (n, features). It may be ``table.values`` itself.

        With `is_complete`, the caller guarantees that only columns that had missing values in
        training have any, which saves a pass over a numeric table.
        """
        if self.is_identity:
            return table.values if is_complete else self._impute_values(table.values)
        row_count = table.shape[0]
        self._check_encoded_size(row_count)
        X = np.zeros((row_count, len(self.features)))
        for column_index, offset in zip(range(table.shape[1]), self.feature_offsets, strict=True):
            if self.names[column_index] in self.levels:
                self._write_category_features(X, offset, table, column_index)
            else:
                self._write_numeric_features(X, offset, table, column_index)
        return X

    def _impute_values(self, values: np.ndarray) -> np.ndarray:
        is_missing = np.isnan(values)
        return np.where(is_missing, self.imputed_values, values) if is_missing.any() else values

    def _check_encoded_size(self, row_count: int) -> None:
        feature_count = len(self.features)
        if row_count * feature_count > MAX_ENCODED_ELEMENTS:
            largest_category = max(self.levels, key=lambda name: len(self.levels[name]), default="")
            raise ValueError(
                f"{row_count:,} rows of {feature_count:,} features are over the limit of "
                f"{MAX_ENCODED_ELEMENTS:,} elements: use fewer rows, or fewer values of "
                f"{largest_category!r}"
            )

    def _write_numeric_features(
        self, X: np.ndarray, offset: int, table: NumericTable, column_index: int
    ) -> None:
        values = table.values[:, column_index]
        is_missing = np.isnan(values)
        imputed_value = self.imputed_values[column_index]
        X[:, offset] = np.where(is_missing, imputed_value, values)
        if self.missing_counts[column_index]:
            X[:, offset + 1] = is_missing

    def _write_category_features(
        self, X: np.ndarray, offset: int, table: NumericTable, column_index: int
    ) -> None:
        level_indices = self._find_level_indices(table, column_index)
        rows = np.flatnonzero(level_indices >= self._first_encoded_level)
        X[rows, offset - self._first_encoded_level + level_indices[rows]] = 1
        if self.drop_first:
            # All zeros would denote the first level, so an unseen level gets the training means.
            counts = np.array(list(self.levels[self.names[column_index]].values()))
            X[level_indices < 0, offset : offset + len(counts) - 1] = counts[1:] / counts.sum()

    def _find_level_indices(self, table: NumericTable, column_index: int) -> np.ndarray:
        """Return each row's index into the training levels, or -1 for an unseen level."""
        name = self.names[column_index]
        index_by_label = {label: index for index, label in enumerate(self.levels[name])}
        indices = np.array([index_by_label.get(label, -1) for label in table.labels[name]], int)
        return indices[table.values[:, column_index].astype(int)]

    def describe_flags(self, table: NumericTable) -> list[str]:
        """Return for each row the reasons why its prediction is unreliable, or ``""``."""
        flags = [""] * table.shape[0]
        for column_index, column_type in enumerate(self.kinds):
            if column_type == "category":
                column_flags = self._flag_unseen_levels(table, column_index)
            else:
                column_flags = self._flag_numeric_values(table, column_index)
            for row, flag in column_flags.items():
                flags[row] = f"{flags[row]}; {flag}" if flags[row] else flag
        return flags

    def _flag_unseen_levels(self, table: NumericTable, column_index: int) -> dict[int, str]:
        name = self.names[column_index]
        labels = table.labels[name]
        codes = table.values[:, column_index]
        rows = np.flatnonzero(self._find_level_indices(table, column_index) < 0)
        return {
            row: f"unseen category: {_format_level(name, labels[int(codes[row])])}"
            for row in rows.tolist()
        }

    def _flag_numeric_values(self, table: NumericTable, column_index: int) -> dict[int, str]:
        name = self.names[column_index]
        values = table.values[:, column_index]
        minimum = self.minimums[column_index]
        maximum = self.maximums[column_index]
        margin = EXTRAPOLATION_MARGIN_FRACTION * (maximum - minimum)
        is_out_of_range = (values < minimum - margin) | (values > maximum + margin)
        flags = dict.fromkeys(np.flatnonzero(np.isnan(values)).tolist(), f"filled in: {name}")
        for row in np.flatnonzero(is_out_of_range).tolist():
            value = format_value(float(values[row]), self.kinds[column_index])
            flags[row] = f"far outside the training range: {name}={value}"
        return flags


def _format_level(column_name: str, label: str) -> str:
    return f"{column_name}={label or MISSING_LABEL}"


def _count_levels(table: NumericTable, values: np.ndarray) -> dict[str, dict[str, int]]:
    """Count the rows of `values` with each label, for each categorical column of `table`."""
    levels: dict[str, dict[str, int]] = {}
    if "category" not in table.kinds:  # avoids a Python loop over a wide numeric table
        return levels
    for column_index, name in enumerate(table.names):
        if table.kinds[column_index] == "category":
            counts = np.bincount(values[:, column_index].astype(int)).tolist()
            label_counts = zip(table.labels[name], counts, strict=False)
            levels[name] = {label: count for label, count in label_counts if count}
            check_level_count(name, len(levels[name]))
    return levels


def _compute_column_statistics(
    values: np.ndarray, weights: np.ndarray, map_function: MapFunction
) -> ColumnStatistics:
    row_count, column_count = values.shape
    normalized_weights = weights / weights.sum()
    means, minimums, maximums = np.empty((3, column_count))
    missing_counts = np.zeros(column_count, int)
    is_column_major = values.strides[0] < values.strides[1]
    if is_column_major:
        block_width = max(STATISTICS_BLOCK_ELEMENTS // row_count, 1)
    else:
        block_width = column_count

    def reduce_blocks(block_starts: np.ndarray) -> None:
        for start in block_starts:
            columns = slice(start, start + block_width)
            block = values[:, columns]
            minimums[columns] = block.min(axis=0)
            maximums[columns] = block.max(axis=0)
            means[columns] = np.einsum("i,ij->j", normalized_weights, block)

    task_elements = STATISTICS_BLOCKS_PER_TASK * STATISTICS_BLOCK_ELEMENTS
    task_count = min(math.ceil(values.size / task_elements), MAX_STATISTICS_TASKS)
    tasks = np.array_split(np.arange(0, column_count, block_width), task_count)
    list(map_function(reduce_blocks, tasks))

    has_missing = np.isnan(minimums)
    if has_missing.any():
        with np.errstate(all="ignore"):  # the caller rejects huge and infinite values
            incomplete_columns = values[:, has_missing].astype(float)
            minimums[has_missing] = np.fmin.reduce(incomplete_columns)
            maximums[has_missing] = np.fmax.reduce(incomplete_columns)
            means[has_missing] = compute_observed_means(incomplete_columns, weights)
            missing_counts[has_missing] = np.isnan(incomplete_columns).sum(axis=0)
    clipped_means = np.fmin(np.fmax(means, minimums), maximums)
    return ColumnStatistics(clipped_means, minimums, maximums, missing_counts)
