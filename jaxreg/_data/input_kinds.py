"""Recognize an X that is not in memory: a Dask collection, a memory map or chunks."""

import mmap
from typing import Any

import numpy as np


def is_dask(X: object) -> bool:
    """Return whether X is a Dask collection, without importing Dask."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def is_dask_array(collection: object) -> bool:
    """Return whether a Dask ``collection`` is an array and not a data frame or series."""
    return hasattr(type(collection), "chunks")


def is_memmap(X: object) -> bool:
    """Return whether X is a memory-mapped array."""
    return isinstance(X, np.memmap)


def is_chunked(X: object) -> bool:
    """Return whether X can only be an iterable of chunks, or a function that returns one."""
    if isinstance(X, list | tuple):
        if not X:
            return False
        first = X[0]
        return "X" in first if isinstance(first, dict) else _is_matrix(get_chunk_matrix(first))
    if callable(X) or hasattr(type(X), "__next__"):
        return True
    is_array_like = any(hasattr(type(X), name) for name in ("__getitem__", "__array__", "shape"))
    return hasattr(X, "__iter__") and not is_array_like


def get_chunk_matrix(chunk: Any) -> Any:
    """Return the X of a chunk, which is a dict, a sequence of fields or X itself."""
    if isinstance(chunk, dict):
        return chunk["X"]
    if isinstance(chunk, tuple) and chunk:
        return chunk[0]
    if isinstance(chunk, list) and chunk and _is_matrix(chunk[0]):  # otherwise a list of rows
        return chunk[0]
    return chunk


def release_mapped_pages(array: Any) -> None:
    """Release the resident pages of a memory map, unless they may hold copy-on-write changes."""
    if not is_memmap(array) or array.mode in ("c", None) or not hasattr(mmap, "MADV_DONTNEED"):
        return
    buffer = array
    while isinstance(buffer, np.ndarray):
        buffer = buffer.base
    if isinstance(buffer, mmap.mmap):
        buffer.madvise(mmap.MADV_DONTNEED)


def _is_matrix(X: object) -> bool:
    return len(getattr(X, "shape", ())) == 2
