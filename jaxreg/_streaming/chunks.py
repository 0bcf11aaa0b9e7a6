"""Validate one chunk of rows against the previous chunks, and assign its rows to folds."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jaxreg._data.folds import encode_labels
from jaxreg._data.validation import (
    check_matrix,
    check_row_count,
    check_targets,
    check_weights,
    make_target_names,
)
from jaxreg._streaming.fold_assignment import assign_group_folds, fold_labels
from jaxreg._tabular.dataframes import (
    get_frame_names,
    is_tabular,
    read_prediction_table,
    read_training_table,
    to_frame_if_series,
)
from jaxreg._tabular.table import NumericTable, find_column_indices

CHUNK_FIELDS = "X", "y", "weights", "folds", "groups"
CHUNK_FORMS_MESSAGE = (
    "(X, y), (X, y, weights), or a dict with X, y and any of weights, folds and groups"
)

type Fields = dict[str, Any]  # unvalidated values, keyed by names in CHUNK_FIELDS


class ChunkLayout(NamedTuple):
    """The properties that all chunks of a source must share."""

    column_count: int
    names: tuple[str, ...] | None  # of the columns of a data frame; None for an array
    column_types: tuple[Any, ...] = ()  # None for a column that has been entirely missing so far
    targets: tuple[str, ...] = ()  # empty until a chunk has been read
    field_names: frozenset[str] = frozenset()  # except "weights", which any chunk may omit


@dataclass(frozen=True, eq=False)
class Chunk:
    """Validated rows. ``X`` may be the caller's array, and is read-only."""

    X: Any  # (n, p) a NumPy array, a CSR array or a `NumericTable`
    Y: np.ndarray  # (n, T)
    weights: np.ndarray  # (n,)
    labels: np.ndarray  # (n,) the fold that holds out each row
    targets: tuple[str, ...]
    fold_count: int = 0  # if ``labels`` were assigned by row position, else 0
    is_grouped: bool = False  # whether ``labels`` come from groups, so that folds may be empty

    def __len__(self) -> int:
        return len(self.Y)

    def __getitem__(self, rows: slice | np.ndarray) -> Chunk:
        return replace(
            self,
            X=self.X[rows],
            Y=self.Y[rows],
            weights=self.weights[rows],
            labels=self.labels[rows],
        )

    def copy(self) -> Chunk:
        """Return a chunk that shares no memory with the caller's arrays."""
        return replace(self, X=copy.deepcopy(self.X))

    def collect_fold_labels(self) -> set[Any]:
        """Return the labels of the folds that, judging by this chunk, must not be empty."""
        if self.fold_count:
            return set(range(self.fold_count))
        labels = self.labels[self.weights > 0] if self.is_grouped else self.labels
        return set(np.unique(labels))

    @classmethod
    def concatenate(cls, chunks: Sequence[Chunk]) -> Chunk:
        """Concatenate ``chunks`` whose ``X`` are NumPy arrays."""
        return replace(
            chunks[0],
            X=np.concatenate([chunk.X for chunk in chunks]),
            Y=np.concatenate([chunk.Y for chunk in chunks]),
            weights=np.concatenate([chunk.weights for chunk in chunks]),
            labels=np.concatenate([chunk.labels for chunk in chunks]),
        )


def is_column_name(argument: object) -> bool:
    """Return whether ``argument`` is the name of a column, or a list of names."""
    names = argument if isinstance(argument, list | tuple) else [argument]
    return bool(names) and all(isinstance(name, str) for name in names)


def count_rows(values: Any) -> int:
    """Return the length of an array, a sparse array, a data frame or a sequence."""
    return values.shape[0] if getattr(values, "shape", ()) else len(values)


def slice_rows(values: Any, rows: slice) -> Any:
    """Slice an array, a data frame or a sequence by position."""
    return getattr(values, "iloc", values)[rows]


def is_empty_chunk(fields: Fields) -> bool:
    """Return whether no field has rows. The width is then irrelevant, as in ``([], [])``."""
    return count_rows(fields["X"]) == 0 and not any(map(count_rows, fields.values()))


def parse_chunk_fields(chunk: object) -> Fields:
    """Return the fields of a chunk that is a dict, a sequence of fields or X alone."""
    if isinstance(chunk, dict):
        fields = chunk
    elif not isinstance(chunk, tuple | list):
        fields = {"X": chunk}
    elif len(chunk) <= len(CHUNK_FIELDS):
        fields = dict(zip(CHUNK_FIELDS, chunk, strict=False))
    else:
        fields = {}
    if not (hasattr(fields.get("X"), "__len__") and set(fields) <= set(CHUNK_FIELDS)):
        raise ValueError(
            f"each chunk must be {CHUNK_FORMS_MESSAGE}. If X is one table, y is missing"
        )
    return {name: values for name, values in fields.items() if values is not None}


def check_field_absent(fields: Fields, name: str) -> None:
    """Raise a ValueError if the argument ``name`` is also one of a chunk's ``fields``."""
    if name in fields:
        raise ValueError(f"{name} is both in the chunk and an argument of the call: remove one")


@dataclass(frozen=True, eq=False)
class ChunkReader:
    """The arguments that determine how to read each chunk. It is pickled for Dask workers.

    Attributes:
        column_arguments: The fields that the call gave as column names, with those names.
        fold_count: The number of folds to assign if the chunks have no labels, or ``None`` if the
            call does not cross-validate.
        seed: The seed of that assignment.
        is_fold_per_group: Whether each group is a separate fold.
    """

    column_arguments: dict[str, Any]
    fold_count: int | None = None
    seed: int = 0
    is_fold_per_group: bool = False

    def read(
        self, fields: Fields, start_row: int | None, expected_layout: ChunkLayout | None
    ) -> tuple[Chunk, ChunkLayout]:
        """Validate the chunk that starts at ``start_row``, and return it with the updated layout.

        ``start_row`` may be ``None`` unless folds are assigned by row position.
        """
        fields = self._extract_named_columns(fields)
        if "y" not in fields:
            raise ValueError(
                f"it has no y: pass each chunk as {CHUNK_FORMS_MESSAGE}, or y as a column name"
            )
        X, layout = _read_features(to_frame_if_series(fields["X"]), expected_layout)
        row_count = X.shape[0]
        # Tiny values are checked later, over all the chunks.
        Y = check_targets("y", fields["y"], row_count, allow_tiny=True)
        targets = make_target_names(fields["y"], Y.shape[1])
        layout = layout._replace(targets=targets, field_names=frozenset(fields) - {"weights"})
        if expected_layout and expected_layout.targets:
            _check_layout_unchanged(expected_layout, layout)
        has_labels = "folds" in fields or "groups" in fields
        chunk = Chunk(
            X=X,
            Y=Y,
            weights=check_weights(fields.get("weights"), row_count, allow_tiny=True),
            labels=self._assign_folds(fields, row_count, start_row),
            targets=targets,
            fold_count=0 if has_labels or self.fold_count is None else self.fold_count,
            is_grouped="groups" in fields,
        )
        return chunk, layout

    def _extract_named_columns(self, fields: Fields) -> Fields:
        """Move the columns in `column_arguments` from X to separate fields."""
        if not self.column_arguments:
            return fields
        import narwhals

        for argument in self.column_arguments:
            check_field_absent(fields, argument)
        if not is_tabular(fields["X"]):
            argument = next(iter(self.column_arguments))
            raise ValueError(f"{argument} names a column, but X is not a data frame")
        frame = narwhals.from_native(fields["X"], eager_only=True)
        extracted = {}
        extracted_names = set[str]()
        for argument, names in self.column_arguments.items():
            requested = [names] if isinstance(names, str) else names
            indices = find_column_indices(requested, get_frame_names(fields["X"]), "X")
            columns = frame[:, indices] if len(indices) > 1 else frame[:, indices[0]]
            extracted[argument] = columns.to_native()
            extracted_names.update(frame.columns[index] for index in indices)
        return fields | extracted | {"X": frame.drop(list(extracted_names)).to_native()}

    def _assign_folds(self, fields: Fields, row_count: int, start_row: int | None) -> np.ndarray:
        if self.fold_count is None:
            return np.zeros(row_count, np.uint8)
        if "folds" in fields and "groups" in fields:
            raise ValueError("streaming input accepts either folds labels or groups; got both")
        if "folds" in fields:
            labels = check_row_count("folds", np.array(fields["folds"]), row_count)
            if labels.dtype.kind not in "biu":
                encode_labels("folds", labels, row_count)  # rejects missing and mixed labels
            return labels
        if "groups" in fields:
            groups = check_row_count("groups", np.array(fields["groups"]), row_count)
            group_ids = encode_labels("groups", groups, row_count)
            if self.is_fold_per_group:
                return groups
            distinct_groups = np.empty(group_ids.max() + 1, groups.dtype)
            distinct_groups[group_ids] = groups
            return assign_group_folds(distinct_groups, self.fold_count, self.seed)[group_ids]
        assert start_row is not None
        return fold_labels(row_count, self.fold_count, self.seed, start_row)


def _read_features(X: Any, expected_layout: ChunkLayout | None) -> tuple[Any, ChunkLayout]:
    if expected_layout and is_tabular(X) != (expected_layout.names is not None):
        raise ValueError("X must be a data frame in all of the chunks, or in none")
    if is_tabular(X):
        _check_column_count(len(get_frame_names(X)), expected_layout)
        return _read_frame(X, expected_layout)
    matrix = check_matrix(X, training=False, sparse=True)
    _check_column_count(matrix.shape[1], expected_layout)
    return matrix, ChunkLayout(matrix.shape[1], None)


def _check_column_count(column_count: int, expected_layout: ChunkLayout | None) -> None:
    if expected_layout and column_count != expected_layout.column_count:
        raise ValueError(
            f"X has {column_count} columns, but previous chunks have {expected_layout.column_count}"
        )
    if not column_count:
        raise ValueError("X has no columns")


def _read_frame(
    frame: Any, expected_layout: ChunkLayout | None
) -> tuple[NumericTable, ChunkLayout]:
    """Read a data frame with the column order and types of the previous chunks."""
    expected_names = expected_layout.names if expected_layout else None
    known_types = expected_layout.column_types if expected_layout else ()
    if expected_names and known_types:
        table = read_prediction_table(frame, expected_names, known_types)
    else:
        table = read_training_table(frame)
        if expected_names:
            table = table.select_columns(expected_names)
    is_missing = np.isnan(table.values)
    observed_values = np.where(is_missing, 0, table.values) if is_missing.any() else table.values
    check_matrix(observed_values, table.names, training=False)

    is_all_missing = is_missing.all(axis=0)
    layout_types = list(known_types) or [None] * len(table.names)
    table_types = list(table.kinds)
    for index, name in enumerate(table.names):
        has_no_level = table.kinds[index] == "category" and not any(table.labels[name])
        if layout_types[index]:
            table_types[index] = layout_types[index]
        elif not (is_all_missing[index] or has_no_level):
            layout_types[index] = table.kinds[index]
    layout = ChunkLayout(len(table.names), table.names, tuple(layout_types))
    return replace(table, kinds=tuple(table_types)), layout


def _check_layout_unchanged(expected: ChunkLayout, actual: ChunkLayout) -> None:
    changed_fields = expected.field_names ^ actual.field_names
    if changed_fields:
        raise ValueError(f"{min(changed_fields)} must be in all of the chunks, or in none")
    if len(actual.targets) != len(expected.targets):
        raise ValueError(
            f"y has {len(actual.targets)} columns, but previous chunks have {len(expected.targets)}"
        )
    if len(actual.targets) > 1 and actual.targets != expected.targets:
        raise ValueError(
            f"y has the columns {actual.targets}, but previous chunks have {expected.targets}"
        )
