"""All that fitting needs from a stream: a `FoldAccumulator` per fold, and a frame's encoder."""

import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxreg._data.accumulator import BlockBuffer
from jaxreg._data.folds import check_fold_count
from jaxreg._data.sparse_utils import Matrix, to_dense
from jaxreg._streaming.chunks import Chunk
from jaxreg._streaming.encoder_merge import merge_encoders
from jaxreg._streaming.fold_accumulator import (
    FoldAccumulator,
    get_block_row_count,
    pool_observed_means,
)
from jaxreg._tabular.encoder import MapFunction, TableEncoder
from jaxreg._tabular.table import NumericTable
from jaxreg._utils.memory import get_memory_limit
from jaxreg._utils.slices import iter_slices

TASK_BLOCK_ELEMENTS = 2**18  # accumulated by one thread at a time, so that they stay in cache
# With so few rows, the solver may work on the rows and not on a Gram matrix, and needs the QR form.
FACTORED_MAX_ROWS_PER_COLUMN = 2


class MemoryLimitError(ValueError):
    """The sufficient statistics would not fit in memory."""


def check_memory(column_count: int, fold_count: int) -> None:
    """Raise `MemoryLimitError` if the statistics of ``[X, Y]`` and their solver would not fit."""
    required_bytes = 8 * column_count**2 * (4 * fold_count + 8)
    limit_bytes = get_memory_limit()
    if required_bytes <= limit_bytes:
        return
    size = f"{column_count:,} columns"
    hint = "use fewer columns"
    if fold_count > 1:
        size += f" in {fold_count:,} folds"
        hint += " or folds"
    raise MemoryLimitError(
        f"the moments of {size} need {required_bytes / 1e9:,.0f} GB of memory, "
        f"and the limit is {limit_bytes / 1e9:.0f} GB: {hint}"
    )


@dataclass(frozen=True, eq=False)
class StreamStatistics:
    """The statistics of some chunks. Their size does not depend on the number of rows.

    Attributes:
        folds: The accumulator of each fold that has any weight, by label.
        labels: The labels of all folds, including those without weight.
        row_checksums: The checksums of distinct rows. Counting stops above the width of X.
        targets: The names of the targets.
        encoder: The encoder of a data frame. Use `build_encoder` for its imputed values.
    """

    folds: dict[Any, FoldAccumulator]
    labels: set[Any]
    row_checksums: set[int]
    targets: tuple[str, ...]
    encoder: TableEncoder | None = None

    @property
    def imputed_indices(self) -> np.ndarray:
        """The features that have missing values. The feature after each is its indicator."""
        return _get_imputed_indices(self.encoder)

    @classmethod
    def from_chunk(
        cls,
        chunk: Chunk,
        map_function: MapFunction,
        is_factored: bool = False,
        encoder: TableEncoder | None = None,
    ) -> StreamStatistics:
        """Accumulate the statistics of one chunk.

        Args:
            chunk: The rows.
            map_function: ``map``, or a parallel equivalent.
            is_factored: Whether to accumulate R factors in place of scatter matrices.
            encoder: The encoder that produced ``chunk.X``, if that is already encoded.
        """
        labels = chunk.collect_fold_labels()
        check_fold_count(len(labels))
        if not chunk.weights.all():
            chunk = chunk[np.flatnonzero(chunk.weights)]
        if not len(chunk):
            return cls({}, labels, set(), chunk.targets)
        encoder = encoder
        if isinstance(chunk.X, NumericTable):
            encoder = TableEncoder.from_table(chunk.X, chunk.weights)
        feature_count = len(encoder.features) if encoder else chunk.X.shape[1]
        width = feature_count + len(chunk.targets)
        check_memory(width, len(labels))
        is_factored = is_factored or len(chunk) <= FACTORED_MAX_ROWS_PER_COLUMN * width
        folds = _accumulate_folds(
            chunk, encoder, feature_count, map_function, is_factored=is_factored
        )
        row_checksums = _compute_row_checksums(chunk.X, feature_count + 1)
        return cls(folds, labels, row_checksums, chunk.targets, encoder)

    @classmethod
    def merge_all(cls, parts: Sequence[StreamStatistics]) -> StreamStatistics:
        """Merge the rows of all ``parts``, whose data frames may have had different categories."""
        labels = set().union(*(part.labels for part in parts))
        check_fold_count(len(labels))
        weighted_parts = [part for part in parts if part.folds]
        if not weighted_parts:
            return replace(parts[0], labels=labels)
        first = weighted_parts[0]
        if first.encoder:
            encoder = merge_encoders([part.encoder for part in weighted_parts if part.encoder])
            width = len(encoder.features) + len(first.targets)
        else:
            encoder = None
            width = len(next(iter(first.folds.values())).observed_means)
        check_memory(width, len(labels))
        parts_by_label = defaultdict(list)
        for part in weighted_parts:
            for label, accumulator in part._align_to_encoder(encoder).items():
                parts_by_label[label].append(accumulator)
        folds = _merge_by_label(parts_by_label, _get_imputed_indices(encoder))
        row_checksums = set().union(*(part.row_checksums for part in weighted_parts))
        return cls(folds, labels, set(sorted(row_checksums)[:width]), first.targets, encoder)

    def compute_observed_means(self) -> np.ndarray:
        """Return the mean of the non-missing values of each column of ``[X, Y]``."""
        return pool_observed_means(list(self.folds.values()), self.imputed_indices)

    def build_encoder(self) -> TableEncoder | None:
        """Return the encoder, with the means of all the rows as its imputed values."""
        if self.encoder is None:
            return None
        means = self.compute_observed_means()[self.encoder.feature_offsets]
        # Rounding can move a mean outside the range of its column.
        means = np.fmax(means, self.encoder.minimums)
        means = np.fmin(means, self.encoder.maximums)
        return replace(self.encoder, imputed_values=means)

    def _align_to_encoder(self, encoder: TableEncoder | None) -> dict[Any, FoldAccumulator]:
        """Return the folds with the features of ``encoder``. A new feature was 0 in their rows."""
        if encoder is None or self.encoder is None:
            return self.folds
        current_keys = _get_feature_keys(self.encoder)
        requested_keys = _get_feature_keys(encoder)
        if current_keys == requested_keys:
            return self.folds
        index_by_key = {key: index for index, key in enumerate(current_keys)}
        feature_indices = [index_by_key.get(key, -1) for key in requested_keys]
        target_indices = len(current_keys) + np.arange(len(self.targets))
        source_indices = np.append(feature_indices, target_indices)
        return {label: fold.reindex_columns(source_indices) for label, fold in self.folds.items()}


def _get_imputed_indices(encoder: TableEncoder | None) -> np.ndarray:
    return np.zeros(0, int) if encoder is None else encoder.imputed_indices


def _get_feature_keys(encoder: TableEncoder) -> list[tuple[str, int]]:
    """Identify each feature by its name and source column, since a name alone may repeat."""
    return [(feature.name, feature.column_index) for feature in encoder.features]


def _accumulate_folds(
    chunk: Chunk,
    encoder: TableEncoder | None,
    feature_count: int,
    map_function: MapFunction,
    *,
    is_factored: bool,
) -> dict[Hashable, FoldAccumulator]:
    """Accumulate each fold of ``chunk``, encoding one block at a time to bound the memory."""
    width = feature_count + len(chunk.targets)
    task_row_count = max(TASK_BLOCK_ELEMENTS // width, 2 * width)
    imputed_indices = _get_imputed_indices(encoder)
    buffer = BlockBuffer()

    def accumulate_task(task: tuple[Chunk, np.ndarray]) -> FoldAccumulator:
        block, rows = task
        table = buffer.gather_rows(block.X, block.Y, rows)
        return FoldAccumulator.from_rows(
            table, block.weights[rows], imputed_indices, is_factored=is_factored
        )

    folds: dict[Hashable, FoldAccumulator] = {}
    # Coalesced chunks can exceed the nominal block length, and should still form one block.
    for block_rows in iter_slices(len(chunk), get_block_row_count(feature_count) * 3 // 2):
        block = chunk[block_rows]
        if encoder and isinstance(block.X, NumericTable):
            block = replace(block, X=encoder.encode(block.X, is_complete=True))
        row_sets = list(_iter_rows_by_label(block.labels, task_row_count))
        parts_by_label = defaultdict(list, {label: [fold] for label, fold in folds.items()})
        tasks = [(block, rows) for rows in row_sets]
        for rows, part in zip(row_sets, map_function(accumulate_task, tasks), strict=True):
            parts_by_label[block.labels[rows[0]]].append(part)
        folds = _merge_by_label(parts_by_label, imputed_indices)
    return folds


def _merge_by_label(
    parts_by_label: dict[Hashable, list[FoldAccumulator]], imputed_indices: np.ndarray
) -> dict[Hashable, FoldAccumulator]:
    """Merge the parts of each fold, and remove them from ``parts_by_label`` to free them early."""
    return {
        label: FoldAccumulator.merge_all(parts_by_label.pop(label), imputed_indices)
        for label in list(parts_by_label)
    }


def _iter_rows_by_label(labels: np.ndarray, max_row_count: int) -> Iterator[np.ndarray]:
    """Yield ascending indices of rows that share a label, at most ``max_row_count`` at a time."""
    order = np.argsort(labels, kind="stable")
    sorted_labels = labels[order]
    boundaries = np.flatnonzero(sorted_labels[1:] != sorted_labels[:-1]) + 1
    for rows in np.split(order, boundaries):
        yield from np.array_split(rows, math.ceil(len(rows) / max_row_count))


def _compute_row_checksums(X: Matrix | NumericTable, required_count: int) -> set[int]:
    """Checksum rows until ``required_count`` are distinct. All processes get the same values."""
    # Category codes differ between chunks, so they are replaced by checksums of their labels.
    label_checksums = {}
    if isinstance(X, NumericTable):
        for index, name in enumerate(X.names):
            if X.kinds[index] == "category":
                encoded_labels = [label.encode(errors="replace") for label in X.labels[name]]
                label_checksums[index] = np.array(list(map(zlib.crc32, encoded_labels)))
    values = X.values if isinstance(X, NumericTable) else X
    row_checksums: set[int] = set()
    for rows in iter_slices(values.shape[0], max(required_count, 256)):
        block = np.array(to_dense(values[rows]), float, order="C")
        for index, checksums in label_checksums.items():
            block[:, index] = checksums[block[:, index].astype(int)]
        row_checksums.update(map(zlib.crc32, block))
        if len(row_checksums) >= required_count:
            break
    return row_checksums
