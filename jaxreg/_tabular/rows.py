"""Find the header among the rows of a text file or worksheet, and collect the rows into columns."""

import itertools
from collections.abc import Iterator, Set
from typing import NamedTuple

import numpy as np

from jaxreg._tabular.raw_table import RawColumn, RawTable
from jaxreg._tabular.string_column import STRING_DTYPE, StringColumn
from jaxreg._tabular.table import check_unique_names
from jaxreg._tabular.value_parsers import DECIMAL_MARKS, normalize_column_name, parse_number

SNIFF_ROW_COUNT = 50  # leading rows that are searched for the header and the separator
CHUNK_FIELD_COUNT = 2**14  # fields held as Python strings at a time: few enough to stay in cache
MIN_CHUNK_ROWS = 256

type NumberedRow = tuple[int, list[str]]  # the line or row number, and the fields


class ReadResult(NamedTuple):
    """A table, with notes for the user on how it was read."""

    table: RawTable
    notes: list[str]


class _Header(NamedTuple):
    row_number: int
    names: list[str]  # up to the last non-empty one


def count_matching_names(fields: list[str], expected_keys: Set[str]) -> int:
    """Count the `expected_keys`, which are normalized column names, that occur in `fields`."""
    return len(expected_keys & set(map(normalize_column_name, fields)))


def build_raw_table(
    rows: Iterator[NumberedRow], expected_keys: Set[str], source_name: str, row_unit: str
) -> ReadResult:
    """Find the header, and collect the rows below it into columns.

    Args:
        rows: All rows of the source.
        expected_keys: Normalized column names that identify the header. It may be empty.
        source_name: The name of the source in error messages.
        row_unit: What the row numbers count: "line" or "row".
    """
    notes = []
    empty_row_numbers: list[int] = []
    rows = _skip_empty_rows(rows, empty_row_numbers)
    leading_rows = list(itertools.islice(rows, SNIFF_ROW_COUNT))
    if not leading_rows:
        raise ValueError(f"{source_name} is empty")

    header_index = _find_header_index(leading_rows, expected_keys)
    header_number, header_fields = leading_rows[header_index]
    if not expected_keys and _is_data_row(header_fields):
        raise ValueError(
            f"{source_name} seems to have no header, as {row_unit} {header_number} holds numbers: "
            "add a first row of column names, such as x0, x1"
        )
    if header_index > 0:
        notes.append(f"The header is on {row_unit} {header_number}. What is above it was skipped.")
    header = _Header(header_number, header_fields[: _count_used_fields(header_fields)])

    data_rows = itertools.chain(leading_rows[header_index + 1 :], rows)
    table = _collect_columns(data_rows, header, source_name, row_unit)
    last_number = table.row_numbers[-1] if table.row_count else header_number
    skipped = [number for number in empty_row_numbers if header_number < number < last_number]
    if skipped:
        notes.append(f"Blank rows were skipped: {len(skipped):,}, from {row_unit} {skipped[0]}.")
    return ReadResult(table, notes)


def _skip_empty_rows(
    rows: Iterator[NumberedRow], empty_row_numbers: list[int]
) -> Iterator[NumberedRow]:
    """Yield the non-empty `rows`, and append the numbers of the others to `empty_row_numbers`."""
    for row in rows:
        row_number, fields = row
        # The first field decides for nearly all rows, and is faster to test than `any`.
        if (fields and fields[0].strip()) or any(map(str.strip, fields)):
            yield row
        else:
            empty_row_numbers.append(row_number)


def _find_header_index(rows: list[NumberedRow], expected_keys: Set[str]) -> int:
    """Return the first row with the most `expected_keys`, and then the most non-empty fields."""
    non_empty_counts = [sum(bool(field.strip()) for field in fields) for _, fields in rows]
    # A header may have one empty field, because R and pandas save the row index without a name.
    sufficient_count = max(non_empty_counts) - 1
    scores = [
        (count_matching_names(fields, expected_keys), min(non_empty_count, sufficient_count))
        for (_, fields), non_empty_count in zip(rows, non_empty_counts, strict=True)
    ]
    return scores.index(max(scores))


def _is_data_row(fields: list[str]) -> bool:
    """Return whether `fields` has a number, and is not pandas' default header 0, 1, 2, …."""
    if len(fields) > 2 and fields == [str(index) for index in range(len(fields))]:
        return False
    return any(parse_number(field, mark) is not None for field in fields for mark in DECIMAL_MARKS)


def _count_used_fields(fields: list[str]) -> int:
    """Count the fields up to the last non-empty one."""
    return max(index + 1 for index, field in enumerate(fields) if field.strip())


def _collect_columns(
    rows: Iterator[NumberedRow], header: _Header, source_name: str, row_unit: str
) -> RawTable:
    """Transpose `rows` into columns. Omit each column that has neither a name nor a value."""
    column_count = len(header.names)
    chunk_rows = max(CHUNK_FIELD_COUNT // column_count, MIN_CHUNK_ROWS)
    row_numbers: list[int] = []
    chunks_by_column = [[np.array([], STRING_DTYPE)] for _ in range(column_count)]
    while chunk := list(itertools.islice(rows, chunk_rows)):
        _check_field_counts(chunk, header, source_name, row_unit)
        chunk_numbers, chunk_fields = zip(*chunk, strict=True)
        row_numbers += chunk_numbers
        transposed = zip(*chunk_fields, strict=False)  # a row may have trailing empty fields
        for column_chunks, fields in zip(chunks_by_column, transposed, strict=False):
            column_chunks.append(np.array(fields, STRING_DTYPE))

    names = []
    columns = []
    for index, column_chunks in enumerate(chunks_by_column):
        column = StringColumn(np.concatenate(column_chunks))
        column_chunks.clear()  # so that only one column at a time is in memory twice
        name = header.names[index].strip()
        if name or (column.strings != "").any():
            names.append(name or f"column {index + 1}")
            columns.append(RawColumn(column))
    check_unique_names(names, source_name)
    return RawTable(tuple(names), columns, np.array(row_numbers, int), source_name, row_unit)


def _check_field_counts(
    rows: list[NumberedRow], header: _Header, source_name: str, row_unit: str
) -> None:
    """Raise for a row with fewer fields than `header`, or with additional non-empty fields."""
    column_count = len(header.names)
    for row_number, fields in rows:
        if len(fields) == column_count:
            continue
        if len(fields) < column_count or _count_used_fields(fields) > column_count:
            raise ValueError(
                f"{source_name}, {row_unit} {row_number}: the header on {row_unit} "
                f"{header.row_number} has {column_count} fields, but this has {len(fields)}. "
                "Look for a missing name, an extra separator or a note: "
                f"{' | '.join(fields)!r:.100}"
            )
