"""The unparsed columns of a data frame or file, and their conversion to a `NumericTable`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from jaxreg._tabular.column_parsers import (
    ParseOptions,
    parse_booleans,
    parse_categories,
    parse_dates,
    parse_numbers,
)
from jaxreg._tabular.string_column import ParseError, ParseErrorKind, StringColumn
from jaxreg._tabular.table import NumericTable, find_column_indices, format_value
from jaxreg._tabular.type_inference import ColumnType, check_digit_strings, infer_column_type

FRAME_PARSE_OPTIONS = ParseOptions(decimal_mark=".")
FRAME_ERROR_HINTS = {
    ParseErrorKind.TYPE_MISMATCH: (
        "correct it, or give the column a categorical type if it holds categories"
    ),
    ParseErrorKind.INVALID_VALUE: "correct it, or leave it empty",
    ParseErrorKind.DIGIT_STRINGS: "convert it to numbers, or give it a categorical type",
    ParseErrorKind.AMBIGUOUS_DECIMAL_MARK: "convert the column to numbers",
    ParseErrorKind.AMBIGUOUS_DATE_ORDER: "convert the column to dates",
}


class RawColumn(NamedTuple):
    """One column as its source stored it."""

    values: StringColumn | np.ndarray  # floats, if it is declared as a number, boolean or date
    declared_type: ColumnType | None = None
    unsupported_dtype: str | None = None  # the name of a dtype that cannot be read, such as a list

    def select_rows(self, row_indices: np.ndarray) -> RawColumn:
        return self._replace(values=self.values[row_indices])

    def to_strings(self) -> StringColumn:
        if isinstance(self.values, StringColumn):
            return self.values
        distinct_values, indices = np.unique(self.values, return_inverse=True)
        strings = [format_value(value, self.declared_type) for value in distinct_values.tolist()]
        return StringColumn(strings, indices)

    def infer_type(self) -> ColumnType:
        return self.declared_type or infer_column_type(self.to_strings())

    def to_floats(self, column_type: ColumnType, options: ParseOptions) -> np.ndarray:
        """Return the rows as `column_type`, which is not "category", or raise a `ParseError`."""
        has_expected_unit = (self.declared_type == "date") == (column_type == "date")
        if isinstance(self.values, np.ndarray) and has_expected_unit:
            is_infinite = np.isinf(self.values)
            if is_infinite.any():
                row_index = int(is_infinite.argmax())
                value = str(self.values[row_index])
                raise ParseError(row_index, value, "is not finite", ParseErrorKind.INVALID_VALUE)
            return self.values
        if column_type == "boolean":
            return parse_booleans(self.to_strings())
        if column_type == "date":
            return parse_dates(self.to_strings(), options)
        return parse_numbers(self.to_strings(), options)


@dataclass(frozen=True, eq=False)
class RawTable:
    """Unparsed columns, with the information that locates a value in an error message."""

    names: tuple[str, ...]
    columns: Sequence[RawColumn]
    row_numbers: np.ndarray  # (n,) as the source numbers its rows
    source_name: str = "X"
    row_unit: str = "row"  # what `row_numbers` count: "row" or "line"
    parse_options: ParseOptions = FRAME_PARSE_OPTIONS
    error_hints: Mapping[ParseErrorKind, str] = field(default_factory=lambda: FRAME_ERROR_HINTS)

    @property
    def row_count(self) -> int:
        return len(self.row_numbers)

    @property
    def string_columns(self) -> list[StringColumn]:
        return [column.values for column in self.columns if isinstance(column.values, StringColumn)]

    def select_rows(self, row_indices: np.ndarray) -> RawTable:
        columns = [column.select_rows(row_indices) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[row_indices])

    def resolve_names(self, names: Sequence[str]) -> list[str]:
        """Return the table's spelling of each of `names`."""
        return [self.names[index] for index in self._find_indices(names)]

    def resolve_name(self, name: str) -> str:
        """Return the table's spelling of `name`."""
        return self.resolve_names([name])[0]

    def get_column(self, name: str) -> RawColumn:
        return self._get_supported_column(self._find_indices([name])[0])

    def format_location(self, row_index: int, column_name: str) -> str:
        return f"{self.row_unit} {self.row_numbers[row_index]}, column {column_name!r}"

    def parse_columns(
        self, column_types: Mapping[str, ColumnType | None], *, can_override_types: bool = False
    ) -> NumericTable:
        """Parse the named columns.

        Args:
            column_types: The type of each column to parse, or None to infer it.
            can_override_types: Whether the user can still change a type in `column_types`, which
                the hint for an invalid value then suggests. An inferred type can always change.
        """
        values = np.empty((self.row_count, len(column_types)), order="F")
        parsed_types: list[ColumnType] = []
        labels = {}
        source_indices = self._find_indices(list(column_types))
        for index, (name, known_type) in enumerate(column_types.items()):
            column = self._get_supported_column(source_indices[index])
            column_type = known_type or column.infer_type()
            parsed_types.append(column_type)
            try:
                if known_type is None and column.declared_type is None:
                    check_digit_strings(column.to_strings())
                if column_type == "category":
                    categories = parse_categories(column.to_strings())
                    labels[name] = categories.labels
                    values[:, index] = categories.codes
                else:
                    values[:, index] = column.to_floats(column_type, self.parse_options)
            except ParseError as error:
                is_type_fixed = known_type is not None and not can_override_types
                message = self._format_parse_error(error, name, is_type_fixed=is_type_fixed)
                raise ValueError(message) from None
        return NumericTable(tuple(column_types), tuple(parsed_types), values, labels)

    def _find_indices(self, names: Sequence[str]) -> list[int]:
        return find_column_indices(names, self.names, self.source_name)

    def _get_supported_column(self, index: int) -> RawColumn:
        column = self.columns[index]
        if column.unsupported_dtype:
            raise ValueError(
                f"column {self.names[index]!r} holds values of type {column.unsupported_dtype}: "
                "drop it, or unpack it"
            )
        return column

    def _format_parse_error(
        self, error: ParseError, column_name: str, *, is_type_fixed: bool
    ) -> str:
        kind = error.kind
        if is_type_fixed and kind is ParseErrorKind.TYPE_MISMATCH:
            kind = ParseErrorKind.INVALID_VALUE
        location = self.format_location(error.row_index, column_name)
        return (
            f"{self.source_name} has {error.value!r:.60} at {location}, "
            f"which {error.reason}: {self.error_hints[kind]}"
        )
