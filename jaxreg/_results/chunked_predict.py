"""Predict one block at a time from an X that is not in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from jaxreg._data.errors import annotate_chunk_errors, offset_error_rows
from jaxreg._data.input_kinds import (
    get_chunk_matrix,
    is_chunked,
    is_dask,
    is_dask_array,
    is_memmap,
    release_mapped_pages,
)
from jaxreg._utils.slices import iter_slices

MEMMAP_BLOCK_ELEMENTS = 2**21  # of a memory-mapped X, read at a time

type Predict = Callable[[Any], np.ndarray]


def predict_out_of_core(predict: Predict, X: Any, row_shape: tuple[int, ...]) -> Any:
    """Apply ``predict``, which returns ``row_shape`` for each row, to the blocks of X.

    Returns:
        A lazy Dask array for a Dask collection, an iterator for chunks, a NumPy array for a large
        memory map, and ``None`` for any other X, which the caller predicts from directly.
    """
    if is_dask(X):
        return _predict_dask(predict, X, row_shape)
    if is_chunked(X):
        return _predict_chunks(predict, X() if callable(X) else X, row_shape)
    if is_memmap(X) and X.size > MEMMAP_BLOCK_ELEMENTS:
        return _predict_memmap(predict, X, row_shape)
    return None


def _predict_memmap(predict: Predict, X: np.ndarray, row_shape: tuple[int, ...]) -> np.ndarray:
    predictions = np.empty((len(X), *row_shape))
    column_count = X.size // len(X)
    for rows in iter_slices(len(X), MEMMAP_BLOCK_ELEMENTS // column_count):
        with offset_error_rows(rows.start):
            predictions[rows] = predict(np.asarray(X[rows]))
        release_mapped_pages(X)
    return predictions


def _predict_chunks(
    predict: Predict, chunks: Iterable[object], row_shape: tuple[int, ...]
) -> Iterator[np.ndarray]:
    start_row = 0
    for chunk_index, chunk in enumerate(chunks):
        X = get_chunk_matrix(chunk)
        is_empty_list = isinstance(X, list) and not X  # it has no column count to validate
        with annotate_chunk_errors(chunk_index, start_row):
            predictions = np.empty((0, *row_shape)) if is_empty_list else predict(X)
        start_row += len(predictions)
        yield predictions


def _predict_dask(predict: Predict, X: Any, row_shape: tuple[int, ...]) -> Any:
    meta = np.empty((0, *row_shape))
    if not is_dask_array(X):
        return X.map_partitions(predict, meta=meta)
    X = X[:, None] if X.ndim == 1 else X.rechunk({1: -1})
    return X.map_blocks(
        predict,
        chunks=(X.chunks[0], *row_shape),
        drop_axis=1,
        new_axis=range(1, 1 + len(row_shape)),
        meta=meta,
    )
