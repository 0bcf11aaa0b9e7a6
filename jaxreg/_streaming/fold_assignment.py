"""Assign rows to folds without an in-memory array that has one entry per row."""

import tempfile
import zlib

import numpy as np

from jaxreg._tabular.value_parsers import normalize_category
from jaxreg._utils.arguments import check_integer
from jaxreg._utils.slices import iter_slices

LABEL_BLOCK_ELEMENTS = 2**20  # of a temporary memory map, written at a time


def fold_labels(rows: int, folds: int = 10, seed: int = 0, start: int = 0) -> np.ndarray:
    """Return the seeded fold labels that chunks and Dask collections get.

    A row's label depends only on its index, `folds` and `seed`, and not on the chunk boundaries.
    Counting from row 0, each run of `folds` consecutive rows has one row in each fold. Pass the
    labels as `folds` to `cross_validate` to give data in memory the same folds.

    Args:
        rows: The number of rows to label.
        folds: The number of folds, at least 2.
        seed: The non-negative seed, as passed to `cross_validate`.
        start: The index of the first row to label.

    Returns:
        Unsigned integers from 0 to `folds - 1`, with shape `(rows,)`.

    Raises:
        ValueError: If an argument is not an integer, or is below its minimum.

    Examples:
        >>> from jaxreg.stream import fold_labels
        >>> fold_labels(7, folds=3).tolist()
        [1, 2, 0, 1, 2, 0, 0]
        >>> fold_labels(3, folds=3, start=4).tolist()
        [2, 0, 0]
    """
    row_count = check_integer("rows", rows, 0)
    start_row = check_integer("start", start, 0)
    fold_count = check_integer("folds", folds, 2)
    # Each run of rows is a rotation of range(fold_count), chosen by a hash of the run's index.
    run_indices = np.arange(start_row // fold_count, (start_row + row_count) // fold_count + 1)
    rotation_indices = _hash_to_fold(run_indices, fold_count, seed)
    two_cycles = np.tile(np.arange(fold_count, dtype=rotation_indices.dtype), 2)
    rotations = np.lib.stride_tricks.sliding_window_view(two_cycles, fold_count)
    offset = start_row % fold_count
    return rotations[rotation_indices].ravel()[offset : offset + row_count]


def assign_group_folds(groups: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return a fold for each of the distinct ``groups``, independent of its label's dtype."""
    keys = [zlib.crc32(normalize_category(str(group)).encode(errors="replace")) for group in groups]
    return _hash_to_fold(np.array(keys), fold_count, seed)


def _hash_to_fold(keys: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Map each integer key to a pseudo-random fold, with the SplitMix64 hash."""
    state = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state += np.random.SeedSequence(check_integer("seed", seed, 0)).generate_state(1, np.uint64)
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state % np.uint64(fold_count)).astype(np.min_scalar_type(fold_count))


def make_temporary_memmap(size: int, max_value: int) -> np.ndarray:
    """Return zeros of a dtype that holds ``max_value``, in a file that is deleted with them."""
    dtype = np.min_scalar_type(max_value)
    with tempfile.TemporaryFile() as file:
        # Write every page, so that a full disk raises OSError now and not SIGBUS later.
        # An empty file cannot be mapped.
        for block in iter_slices(max(size, 1), LABEL_BLOCK_ELEMENTS):
            file.write(bytes((block.stop - block.start) * dtype.itemsize))
        return np.asarray(np.memmap(file, dtype, "r+"))[:size]


def make_shuffled_fold_labels(size: int, fold_count: int, seed: int | None) -> np.ndarray:
    """Return ``default_rng(seed).permutation(size) % fold_count`` in a temporary memory map.

    These are the labels that `make_folds` gives the same rows in memory.
    """
    labels = make_temporary_memmap(size, fold_count)
    for block in iter_slices(size, LABEL_BLOCK_ELEMENTS):
        labels[block] = np.arange(block.start, block.stop) % fold_count
    np.random.default_rng(seed).shuffle(labels)
    return labels
