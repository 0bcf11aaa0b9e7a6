"""Dask arrays and data frames: workers accumulate the partitions, and merge them as a tree.

The task graphs are built directly, since ``dask.delayed`` would copy the graph of X for each task.
A task is a tuple of a function and its arguments, where a key stands for another task's result.
"""

import copy
import itertools
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from jaxreg._data.errors import annotate_chunk_errors
from jaxreg._data.input_kinds import is_dask, is_dask_array
from jaxreg._streaming.chunks import (
    ChunkLayout,
    ChunkReader,
    Fields,
    count_rows,
    is_empty_chunk,
    slice_rows,
)
from jaxreg._streaming.sources import AccumulateFunction, LayoutValidator, MergeFunction
from jaxreg._utils.parallel import limit_blas_threads

MERGE_FAN_IN = 4  # the number of results that one task merges, and so holds in memory

type Task = tuple[Any, ...]


class DaskSource:
    """A `ChunkSource` that runs on Dask's current scheduler.

    Args:
        arrays: The fields of the call. X is a Dask collection, and the others may be.
        reader: Validates each partition.
        validate_layout: Called with the layout of X, if that is known without computing.
    """

    is_reiterable = True

    def __init__(
        self, arrays: Fields, reader: ChunkReader, validate_layout: LayoutValidator
    ) -> None:
        X = arrays["X"]
        self._reader = reader
        self._layout = _infer_layout(X, reader)
        if self._layout:
            validate_layout(self._layout)
        for name, values in arrays.items():
            _check_row_counts_match(name, _get_known_row_count(values), _get_known_row_count(X))

        collections = {name: values for name, values in arrays.items() if is_dask(values)}
        partitions = {
            name: _to_delayed_partitions(collection, optimize_graph=len(collections) == 1)
            for name, collection in collections.items()
        }
        # The partitions of a collection share one graph.
        self._dependencies = [delayed[0] for delayed in partitions.values()]
        # For each field, the key or the task that produces each partition.
        self._partition_tasks: dict[str, list[Any]] = {
            name: [partition.key for partition in delayed] for name, delayed in partitions.items()
        }
        self._start_rows: list[int | None] = [None] * len(partitions["X"])

        has_labels = not {"folds", "groups"}.isdisjoint([*arrays, *reader.column_arguments])
        needs_row_positions = reader.fold_count is not None and not has_labels
        is_aligned = all(_has_aligned_partitions(values, X) for values in arrays.values())
        if needs_row_positions or not is_aligned:
            self._align_partitions(arrays, collections)

    def reduce[T](self, accumulate: AccumulateFunction[T], merge: MergeFunction[T]) -> T | None:
        """Accumulate each non-empty partition and merge the results, in one computation."""
        new_keys = _generate_keys()
        accumulate_partition = partial(
            _accumulate_partition,
            self._reader,
            self._layout,
            accumulate,
            list(self._partition_tasks),
        )
        layer: dict[Any, Task] = {}
        for index, start_row in enumerate(self._start_rows):
            field_tasks = [tasks[index] for tasks in self._partition_tasks.values()]
            layer[next(new_keys)] = partial(accumulate_partition, index, start_row), *field_tasks
        keys = list(layer)
        while len(keys) > 1:
            merge_tasks = {
                next(new_keys): (partial(_merge_results, merge), *batch)
                for batch in itertools.batched(keys, MERGE_FAN_IN, strict=False)
            }
            layer.update(merge_tasks)
            keys = list(merge_tasks)
        return self._compute_last_task(layer)

    def _align_partitions(self, arrays: Fields, collections: Fields) -> None:
        """Find the start row of each partition of X, and split the other fields at those rows."""
        lengths = self._compute_partition_lengths(collections)
        x_edges = [0, *itertools.accumulate(lengths["X"])]
        x_slices = list(itertools.starmap(slice, itertools.pairwise(x_edges)))
        self._start_rows = [rows.start for rows in x_slices]
        for name, values in arrays.items():
            if name not in collections:
                _check_row_counts_match(name, count_rows(values), x_edges[-1])
                # The `partial` keeps Dask from searching the values for keys.
                self._partition_tasks[name] = [
                    (partial(copy.copy, slice_rows(values, rows)),) for rows in x_slices
                ]
            elif lengths[name] != lengths["X"]:
                _check_row_counts_match(name, sum(lengths[name]), x_edges[-1])
                keys = self._partition_tasks[name]
                edges = np.cumsum([0, *lengths[name]])
                self._partition_tasks[name] = [
                    _make_slice_task(keys, edges, rows) for rows in x_slices
                ]

    def _compute_partition_lengths(self, collections: Fields) -> dict[str, list[int]]:
        """Return the partition lengths of each collection. Unknown lengths take an extra pass."""
        lengths = {}
        count_keys = {}
        layer: dict[Any, Task] = {}
        new_keys = _generate_keys()
        for name, collection in collections.items():
            if _get_known_row_count(collection) is not None:
                lengths[name] = list(collection.chunks[0])
            else:
                tasks = {next(new_keys): (count_rows, key) for key in self._partition_tasks[name]}
                layer.update(tasks)
                count_keys[name] = list(tasks)
        if count_keys:
            layer[next(new_keys)] = list, list(count_keys.values())
            lengths.update(zip(count_keys, self._compute_last_task(layer), strict=True))
        return lengths

    def _compute_last_task(self, layer: dict[Any, Task]) -> Any:
        last_key = next(reversed(layer))
        layer_name, _ = last_key
        graph = HighLevelGraph.from_collections(layer_name, layer, self._dependencies)
        with limit_blas_threads():  # the local scheduler already has one thread per core
            return Delayed(last_key, graph, layer=layer_name).compute()


def _infer_layout(X: Any, reader: ChunkReader) -> ChunkLayout | None:
    if is_dask_array(X):
        if X.ndim > 2:
            raise ValueError(f"X must have one or two dimensions, but has shape {X.shape}")
        return ChunkLayout(X.shape[1] if X.ndim == 2 else 1, names=None)
    if X.ndim == 1:  # a series
        return None
    extracted_names = set(np.hstack([[], *reader.column_arguments.values()]))
    return ChunkLayout(len(X.columns) - len(extracted_names), names=())


def _check_row_counts_match(name: str, row_count: int | None, x_row_count: int | None) -> None:
    if row_count is not None and x_row_count is not None and row_count != x_row_count:
        raise ValueError(f"{name} has {row_count} rows, but X has {x_row_count}")


def _get_known_row_count(values: Any) -> int | None:
    """Return the number of rows, or ``None`` if that would take a computation."""
    if not is_dask(values):
        return count_rows(values)
    if is_dask_array(values) and not np.isnan(values.shape[0]):
        return values.shape[0]
    return None


def _has_aligned_partitions(values: Any, X: Any) -> bool:
    """Return whether partitions of unknown length appear to match those of X. Workers verify it."""
    if _get_known_row_count(values) is not None or is_dask_array(values) != is_dask_array(X):
        return False
    if is_dask_array(X):
        return values.numblocks[0] == X.numblocks[0]
    return values is X or values.divisions == X.divisions


def _to_delayed_partitions(collection: Any, *, optimize_graph: bool) -> list[Any]:
    """Return one delayed object per row partition. ``optimize_graph`` applies to a data frame.

    If X and y were optimized separately, each would repeat the work that they share. After a join
    or a shuffle, their rows would then be in different orders.
    """
    if not is_dask_array(collection):
        return collection.to_delayed(optimize_graph=optimize_graph)
    if collection.ndim > 1:
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return collection.to_delayed(optimize_graph=False).ravel().tolist()


def _generate_keys() -> Iterator[tuple[str, int]]:
    """Return an iterator of unique keys for the tasks of one layer."""
    return zip(itertools.repeat(f"jaxreg-{uuid.uuid4().hex}"), itertools.count())


def _make_slice_task(keys: list[Any], edges: np.ndarray, rows: slice) -> Task:
    """Return the task that extracts ``rows`` from partitions ``keys``, which start at ``edges``."""
    first_index = min(int(edges.searchsorted(rows.start, "right")) - 1, len(keys) - 1)
    stop_index = max(int(edges.searchsorted(rows.stop)), first_index + 1)
    offset = int(edges[first_index])
    relative_rows = slice(rows.start - offset, rows.stop - offset)
    return partial(_concatenate_and_slice, relative_rows), *keys[first_index:stop_index]


def _concatenate_and_slice(rows: slice, *partitions: Any) -> Any:
    if not hasattr(partitions[0], "iloc"):
        return np.concatenate(partitions)[rows]
    import pandas  # type: ignore[import-untyped]

    return pandas.concat(partitions).iloc[rows]


def _accumulate_partition[T](
    reader: ChunkReader,
    layout: ChunkLayout | None,
    accumulate: AccumulateFunction[T],
    field_names: list[str],
    partition_index: int,
    start_row: int | None,
    *field_values: object,
) -> T | None:
    fields = dict(zip(field_names, field_values, strict=True))
    with annotate_chunk_errors(partition_index, start_row):
        if is_empty_chunk(fields):
            return None
        chunk, _ = reader.read(fields, start_row, layout)
        return accumulate(chunk, map)


def _merge_results[T](merge: MergeFunction[T], *results: T | None) -> T | None:
    nonempty_results = [result for result in results if result is not None]
    return merge(nonempty_results) if nonempty_results else None
