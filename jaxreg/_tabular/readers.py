"""Read a CSV, TSV, Parquet or workbook file as a `RawTable`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jaxreg._tabular.column_parsers import ParseOptions
from jaxreg._tabular.delimited import read_delimited_file
from jaxreg._tabular.parquet import PARQUET_SUFFIXES, ParquetFile
from jaxreg._tabular.raw_table import FRAME_ERROR_HINTS, RawTable
from jaxreg._tabular.rows import ReadResult
from jaxreg._tabular.string_column import ParseErrorKind
from jaxreg._tabular.type_inference import infer_date_order, infer_decimal_mark
from jaxreg._tabular.value_parsers import THOUSANDS_MARK_BY_DECIMAL_MARK, normalize_column_name
from jaxreg._tabular.workbook import WORKBOOK_SUFFIXES, read_workbook

DEFAULT_ENCODING = "utf-8-sig"
MAX_IN_MEMORY_BYTES = 2**31  # the size of the file
MAX_IN_MEMORY_ROWS = 2**19  # a Parquet file with more rows is read in batches
MAX_IN_MEMORY_ELEMENTS = 2**27  # so is one with more values, if it has the next ratio
MIN_BATCHED_ROWS_PER_COLUMN = 64

FILE_ERROR_HINTS = FRAME_ERROR_HINTS | {
    ParseErrorKind.TYPE_MISMATCH: "correct it, or name the column in --categorical or --drop",
    ParseErrorKind.DIGIT_STRINGS: (
        "convert it to numbers, or name the column in --categorical or --drop"
    ),
    ParseErrorKind.AMBIGUOUS_DECIMAL_MARK: "pass --decimal point or --decimal comma",
    ParseErrorKind.AMBIGUOUS_DATE_ORDER: "pass --dates dmy or --dates mdy",
}


@dataclass(frozen=True)
class FileReader:
    """A file, with the user's options for reading it. An option that is None is inferred."""

    path: Path
    encoding: str = DEFAULT_ENCODING
    separator: str | None = None
    sheet_name: str | None = None
    decimal_mark: str | None = None  # "." or ","
    date_order: str | None = None  # "dmy" or "mdy"

    def read_table(self, expected_names: Sequence[str]) -> ReadResult:
        """Read the entire file. The column names `expected_names` identify the header row."""
        if self.path.stat().st_size > MAX_IN_MEMORY_BYTES:
            raise ValueError(f"{self.path} is over the limit of {MAX_IN_MEMORY_BYTES / 1e9:.1f} GB")
        suffix = self.path.suffix.lower()
        expected_keys = set(map(normalize_column_name, expected_names))
        default_decimal_mark: str | None = "."
        if suffix in PARQUET_SUFFIXES:
            parquet_file = ParquetFile(self.path)
            result = ReadResult(parquet_file.read_rows(0, parquet_file.row_count), notes=[])
        elif suffix in WORKBOOK_SUFFIXES:
            result = read_workbook(self.path, expected_keys, self.sheet_name)
        else:
            result, separator = read_delimited_file(
                self.path, expected_keys, self.encoding, self.separator
            )
            if separator != ",":  # such files are common with either decimal mark
                default_decimal_mark = None
        options = self._infer_parse_options(result.table, default_decimal_mark)
        return ReadResult(self._attach_file_context(result.table, options), result.notes)

    def should_read_in_batches(self) -> bool:
        """Return whether this is a Parquet file that is too large for `read_table`."""
        file_bytes = self.path.stat().st_size
        if self.path.suffix.lower() not in PARQUET_SUFFIXES:
            return False
        parquet_file = ParquetFile(self.path)
        row_count = parquet_file.row_count
        column_count = len(parquet_file.names)
        if file_bytes > MAX_IN_MEMORY_BYTES or row_count > MAX_IN_MEMORY_ROWS:
            return True
        is_tall = row_count > MIN_BATCHED_ROWS_PER_COLUMN * column_count
        return is_tall and row_count * column_count > MAX_IN_MEMORY_ELEMENTS

    def read_sample(self) -> RawTable:
        """Read a sample of a Parquet file. Its `parse_options` apply to `iter_batches`."""
        sample = ParquetFile(self.path).read_sample()
        options = self._infer_parse_options(sample, default_decimal_mark=".")
        if options.date_order is None:  # a single batch may not determine it
            date_orders = set(map(infer_date_order, sample.string_columns)) - {None}
            if len(date_orders) == 1:
                options = options._replace(date_order=date_orders.pop())
        return self._attach_file_context(sample, options)

    def iter_batches(self, names: Sequence[str], options: ParseOptions) -> Iterator[RawTable]:
        """Yield the columns `names` of a Parquet file in batches of rows."""
        for batch in ParquetFile(self.path).iter_batches(names):
            yield self._attach_file_context(batch, options)

    def _attach_file_context(self, table: RawTable, options: ParseOptions) -> RawTable:
        return replace(
            table, source_name=str(self.path), parse_options=options, error_hints=FILE_ERROR_HINTS
        )

    def _infer_parse_options(
        self, table: RawTable, default_decimal_mark: str | None
    ) -> ParseOptions:
        """Use the user's decimal mark, or else the one on which the default and columns agree."""
        if self.decimal_mark:
            return ParseOptions(self.decimal_mark, self.date_order)
        marks = {default_decimal_mark} if default_decimal_mark else set()
        determining_columns = []
        for column in table.string_columns:
            if mark := infer_decimal_mark(column):
                marks.add(mark)
                determining_columns.append(column)
        if len(marks) != 1:
            return ParseOptions(None, self.date_order)

        decimal_mark = marks.pop()
        thousands_mark = THOUSANDS_MARK_BY_DECIMAL_MARK[decimal_mark]
        # A value such as 1,2 may be a list. Only one such as 1.234,5 shows that 47.386 is 47386.
        is_thousands_mark_known = default_decimal_mark is not None or any(
            column.contains_substring(thousands_mark) for column in determining_columns
        )
        return ParseOptions(decimal_mark, self.date_order, is_thousands_mark_known)
