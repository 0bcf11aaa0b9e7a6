"""Sources that this process reads in order: iterables of chunks, and memory-mapped arrays."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from jaxreg._data.errors import annotate_chunk_errors, offset_error_rows
from jaxreg._data.input_kinds import release_mapped_pages
from jaxreg._streaming.chunks import (
    Chunk,
    ChunkLayout,
    ChunkReader,
    Fields,
    check_field_absent,
    count_rows,
    is_empty_chunk,
    parse_chunk_fields,
    slice_rows,
)
from jaxreg._streaming.fold_accumulator import get_block_row_count
from jaxreg._streaming.fold_assignment import make_shuffled_fold_labels
from jaxreg._tabular.encoder import MapFunction
from jaxreg._utils.parallel import limit_blas_threads, parallel_map
from jaxreg._utils.slices import iter_slices

MAX_COALESCED_CHUNKS = 10_000  # bounds the memory overhead of chunks of very few rows

type AccumulateFunction[T] = Callable[[Chunk, MapFunction], T]  # may use the map to run on threads
type MergeFunction[T] = Callable[[Sequence[T]], T]
type LayoutValidator = Callable[[ChunkLayout], None]


class ChunkSource(Protocol):
    """Rows that can be reduced one chunk at a time."""

    is_reiterable: bool  # whether `reduce` may be called more than once

    def reduce[T](self, accumulate: AccumulateFunction[T], merge: MergeFunction[T]) -> T | None:
        """Accumulate each non-empty chunk and merge the results. Return ``None`` for no rows."""


class SequentialSource:
    """A `ChunkSource` that calls ``iter_chunks`` once for each pass."""

    def __init__(
        self, iter_chunks: Callable[[], Iterator[Chunk]], is_reiterable: bool = True
    ) -> None:
        self.iter_chunks = iter_chunks
        self.is_reiterable = is_reiterable

    def reduce[T](self, accumulate: AccumulateFunction[T], merge: MergeFunction[T]) -> T | None:
        """Accumulate each chunk on another thread, while this thread reads the next."""

        def add_chunk(total: T | None, chunk: Chunk) -> T:
            part = accumulate(chunk, parallel_map)
            return part if total is None else merge([total, part])

        pending: Future[T] | None = None
        with limit_blas_threads(), ThreadPoolExecutor(1) as executor:
            for chunk in _coalesce_chunks(self.iter_chunks()):
                pending = executor.submit(add_chunk, pending.result() if pending else None, chunk)
            return pending.result() if pending else None


def _coalesce_chunks(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Concatenate small dense chunks, which would cost more to merge than to accumulate."""
    buffered: list[Chunk] = []
    buffered_row_count = 0
    for chunk in chunks:
        min_row_count = get_block_row_count(chunk.X.shape[1]) // 2
        if len(chunk) >= min_row_count or not isinstance(chunk.X, np.ndarray):
            yield chunk
            continue
        buffered.append(chunk)
        buffered_row_count += len(chunk)
        if buffered_row_count >= min_row_count or len(buffered) > MAX_COALESCED_CHUNKS:
            yield Chunk.concatenate(buffered)
            buffered = []
            buffered_row_count = 0
    if buffered:
        yield Chunk.concatenate(buffered)


def make_iterable_source(
    chunks: Any, arrays: Fields, reader: ChunkReader, validate_layout: LayoutValidator
) -> SequentialSource:
    """Make the source of an iterable of chunks, or of a function that returns one.

    Args:
        chunks: The iterable or the function.
        arrays: The fields that the call gave as arrays, with one entry per row of all the chunks.
        reader: Validates each chunk.
        validate_layout: Called with the layout of the first non-empty chunk.
    """

    def iter_chunks() -> Iterator[Chunk]:
        start_row = 0
        layout = None
        for chunk_index, raw_chunk in enumerate(chunks() if callable(chunks) else chunks):
            is_first = layout is None
            with annotate_chunk_errors(chunk_index, start_row):
                fields = _add_array_fields(parse_chunk_fields(raw_chunk), arrays, start_row)
                if is_empty_chunk(fields):
                    continue
                chunk, layout = reader.read(fields, start_row, layout)
            if is_first:
                validate_layout(layout)
            # A generator may overwrite its array while this chunk is being accumulated.
            yield chunk if isinstance(chunks, list | tuple) else chunk.copy()
            start_row += len(chunk)
        for name, values in arrays.items():
            if count_rows(values) != start_row:
                raise ValueError(f"{name} has {count_rows(values)} rows, but X has {start_row}")

    return SequentialSource(iter_chunks, is_reiterable=not isinstance(chunks, Iterator))


def _add_array_fields(fields: Fields, arrays: Fields, start_row: int) -> Fields:
    """Return ``fields`` with the rows of ``arrays`` that belong to the chunk at ``start_row``."""
    rows = slice(start_row, start_row + count_rows(fields["X"]))
    for name, values in arrays.items():
        check_field_absent(fields, name)
        if count_rows(values) < rows.stop:
            raise ValueError(f"{name} has only {count_rows(values)} rows, and X has more")
    return fields | {name: slice_rows(values, rows) for name, values in arrays.items()}


def make_memmap_source(arrays: Fields, reader: ChunkReader, seed: int | None) -> SequentialSource:
    """Make the source of a memory-mapped X. Its folds and errors are those of X in memory."""
    X = arrays["X"]
    weights = arrays.get("weights")
    blocks = list(iter_slices(len(X), get_block_row_count(X.size // len(X))))

    def find_weighted_rows(rows: slice) -> np.ndarray:
        if weights is None:
            return np.arange(rows.stop - rows.start)
        return np.flatnonzero(np.ravel(slice_rows(weights, rows)) != 0)

    fold_count = 0 if "folds" in arrays or reader.fold_count is None else reader.fold_count
    shuffled_labels = None  # one for each row of non-zero weight
    if fold_count:
        weighted_row_count = sum(len(find_weighted_rows(rows)) for rows in blocks)
        shuffled_labels = make_shuffled_fold_labels(weighted_row_count, fold_count, seed)

    def iter_chunks() -> Iterator[Chunk]:
        label_offset = 0
        for rows in blocks:
            fields = {name: slice_rows(values, rows) for name, values in arrays.items()}
            if shuffled_labels is not None:
                weighted_rows = find_weighted_rows(rows)
                label_stop = label_offset + len(weighted_rows)
                fields["folds"] = np.zeros(rows.stop - rows.start, shuffled_labels.dtype)
                fields["folds"][weighted_rows] = shuffled_labels[label_offset:label_stop]
                label_offset = label_stop
            with offset_error_rows(rows.start):
                chunk, _ = reader.read(fields, rows.start, None)
            yield replace(chunk, fold_count=fold_count)
            for values in arrays.values():
                release_mapped_pages(values)

    return SequentialSource(iter_chunks)
