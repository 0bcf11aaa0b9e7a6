"""Errors that locate an invalid value, and context managers that relocate them."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self


class InvalidValueError(ValueError):
    """One element of an input array is invalid. ``copy.replace`` changes its fields.

    Attributes:
        description: What is wrong, such as "X has NaN".
        row_index: The row of the element.
        column_index: Its column, or ``None`` in a vector.
        column_name: The name of that column, if it has one.
        hint: How to correct the input, if that is not obvious.
    """

    def __init__(
        self,
        description: str,
        row_index: int,
        column_index: int | None = None,
        column_name: str | None = None,
        hint: str | None = None,
    ) -> None:
        message = f"{description} at row {row_index}"
        if column_index is not None:
            message += f", column {column_index}"
        if column_name is not None:
            message += f" ({column_name!r})"
        if hint is not None:
            message += f": {hint}"
        super().__init__(message)
        self.description = description
        self.row_index = row_index
        self.column_index = column_index
        self.column_name = column_name
        self.hint = hint

    @classmethod
    def from_index(
        cls,
        description: str,
        index: Sequence[int],
        column_names: Sequence[str] | None = None,
        hint: str | None = None,
    ) -> Self:
        """Build the error for the element at ``index`` of a vector or a matrix."""
        if len(index) == 1:
            return cls(description, int(index[0]), hint=hint)
        column_index = int(index[1])
        column_name = None
        if column_names and column_index < len(column_names):
            column_name = column_names[column_index]
        return cls(description, int(index[0]), column_index, column_name, hint)

    def _get_fields(self) -> dict[str, Any]:
        return {
            "description": self.description,
            "row_index": self.row_index,
            "column_index": self.column_index,
            "column_name": self.column_name,
            "hint": self.hint,
        }

    def __replace__(self, **changes: Any) -> Self:
        return type(self)(**(self._get_fields() | changes))

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask pickles the errors of its workers. The default would pass only the message.
        return type(self), tuple(self._get_fields().values()), vars(self)


@contextmanager
def offset_error_rows(start_row: int) -> Iterator[None]:
    """Report the rows of a block that starts at ``start_row`` as rows of the entire array."""
    try:
        yield
    except InvalidValueError as error:
        raise copy.replace(error, row_index=start_row + error.row_index) from None


@contextmanager
def annotate_chunk_errors(chunk_index: int, start_row: int | None) -> Iterator[None]:
    """Prefix each ValueError with the location of a chunk. Its row stays relative to the chunk."""
    try:
        yield
    except ValueError as error:
        location = f"chunk {chunk_index}"
        if start_row is not None:
            location += f", which starts at row {start_row}"
        if isinstance(error, InvalidValueError):
            raise copy.replace(error, description=f"{location}: {error.description}") from None
        raise ValueError(f"{location}: {error}") from None
