"""Split a range of indices into blocks."""

from collections.abc import Iterator


def iter_slices(count: int, size: int) -> Iterator[slice]:
    """Split ``range(count)`` into slices of length ``max(size, 1)``. The last may be shorter."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
