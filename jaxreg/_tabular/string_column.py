"""A column of strings, with the cached views that type inference and parsing share."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from jaxreg._tabular.value_parsers import NON_CATEGORICAL_NA_VALUES

STRING_DTYPE = np.dtypes.StringDType()
_NAN_BY_COMMON_NA_VALUE = dict.fromkeys(["", "NA", "N/A", "NULL", "null"], "nan")


class ParseErrorKind(Enum):
    """The cause of a `ParseError`, which selects the hint in the message."""

    TYPE_MISMATCH = auto()  # the value is invalid, or the column has another type than inferred
    INVALID_VALUE = auto()  # the value is invalid, and the column's type is not in question
    DIGIT_STRINGS = auto()
    AMBIGUOUS_DECIMAL_MARK = auto()
    AMBIGUOUS_DATE_ORDER = auto()


class ParseError(Exception):
    """A value that cannot be parsed. `RawTable` adds the location and the hint.

    `reason` completes the phrase "..., which ", as in "is not a number".
    """

    def __init__(self, row_index: int, value: str, reason: str, kind: ParseErrorKind) -> None:
        super().__init__(row_index, value, reason, kind)
        self.row_index = row_index
        self.value = value
        self.reason = reason
        self.kind = kind


class DistinctStrings(NamedTuple):
    """The distinct strings of a column."""

    values: list[str]  # sorted
    codes: np.ndarray  # (n,) each row's index into `values`


class StringColumn:
    """A column whose rows are ``strings[indices]``, without leading or trailing whitespace.

    With no `indices`, the rows are `strings` themselves, which saves 8 bytes per value.
    `has_string_dtype` is true if the source could have stored numbers, but declared strings.
    """

    def __init__(
        self,
        strings: Sequence[str] | np.ndarray,
        indices: np.ndarray | None = None,
        *,
        has_string_dtype: bool = False,
    ) -> None:
        self.strings = np.strings.strip(np.asarray(strings, STRING_DTYPE))
        self._indices = indices
        self.has_string_dtype = has_string_dtype

    def __len__(self) -> int:
        return len(self.strings if self._indices is None else self._indices)

    def __getitem__(self, rows: np.ndarray | slice) -> StringColumn:
        strings = self.strings[rows if self._indices is None else self._indices[rows]]
        return StringColumn(strings, has_string_dtype=self.has_string_dtype)

    def tolist(self) -> list[str]:
        return self._gather_rows(self.strings).tolist()

    def contains_substring(self, substring: str) -> bool:
        return bool((np.strings.find(self.strings, substring) >= 0).any())

    @cached_property
    def distinct(self) -> DistinctStrings:
        strings = self.strings.tolist()
        code_by_value = {value: code for code, value in enumerate(sorted(set(strings)))}
        codes = np.fromiter(map(code_by_value.get, strings), int, len(strings))
        return DistinctStrings(list(code_by_value), self._gather_rows(codes))

    @cached_property
    def observed_values(self) -> dict[int, str]:
        """The distinct strings that do not denote a missing value, by their code."""
        return {
            code: value
            for code, value in enumerate(self.distinct.values)
            if value.lower() not in NON_CATEGORICAL_NA_VALUES
        }

    @cached_property
    def float_values(self) -> np.ndarray | None:
        """The rows as floats, if each is a finite float literal or a common missing value."""
        if self.contains_substring("_"):  # `float` accepts 1_000
            return None
        strings = self.strings.tolist()
        literals = map(_NAN_BY_COMMON_NA_VALUE.get, strings, strings, strict=True)
        try:
            values = np.fromiter(map(float, cast(Iterator[str], literals)), float, len(strings))
        except ValueError:
            return None
        return None if np.isinf(values).any() else self._gather_rows(values)

    def make_parse_error(
        self,
        is_invalid: np.ndarray,
        reason: str,
        kind: ParseErrorKind = ParseErrorKind.TYPE_MISMATCH,
    ) -> ParseError:
        """Return an error for the first row selected by `is_invalid`, a mask of distinct values."""
        codes = self.distinct.codes
        row_index = int(is_invalid[codes].argmax())
        return ParseError(row_index, self.distinct.values[codes[row_index]], reason, kind)

    def _gather_rows(self, values: np.ndarray) -> np.ndarray:
        """Map `values`, with one entry per element of `strings`, to one entry per row."""
        return values if self._indices is None else values[self._indices]
