"""Detect rows of totals or averages at the start or the end of a table."""

import itertools
import math
import re
from typing import NamedTuple

import numpy as np

from jaxreg._tabular.column_parsers import parse_categories
from jaxreg._tabular.raw_table import RawTable

MAX_SUMMARY_ROWS = 5  # at each end of the table
MIN_NONZERO_DATA_ROWS = 5  # with fewer, a row can equal the sum of the others by chance
SUMMARY_LABEL_PATTERN = re.compile(r"\b((sub)?totals?|sum|average|avg|mean)\b", re.IGNORECASE)


class _RowEvidence(NamedTuple):
    """Masks of shape (n,) that suggest that a row is a summary."""

    has_label: np.ndarray  # a field matches `SUMMARY_LABEL_PATTERN`
    has_unique_label: np.ndarray  # and no other row has that value in that column
    has_empty_field: np.ndarray


class _DataRows(NamedTuple):
    """The target of the rows that remain when some rows at each end are taken as summaries."""

    values: np.ndarray
    total: float
    total_without_subtotals: float
    mean: float
    is_sum_significant: bool  # whether a match with the total is unlikely to occur by chance
    summary_row_count: int


def check_no_total_rows(table: RawTable, target: str, y: np.ndarray) -> None:
    """Raise a ValueError if `y` in one of the first or last rows is the others' sum or mean."""
    row_count = len(y)
    evidence = _collect_evidence(table)
    for start, trailing_count in itertools.product(range(MAX_SUMMARY_ROWS + 1), repeat=2):
        stop = row_count - trailing_count
        if stop - start < 2:
            continue
        data_rows = _summarize_data_rows(y, slice(start, stop), evidence)
        for row in [*range(start), *range(stop, row_count)]:
            if _is_total_row(row, float(y[row]), data_rows, evidence):
                summary_type = "totals"
            elif _is_average_row(row, float(y[row]), data_rows, evidence):
                summary_type = "averages"
            else:
                continue
            location = table.format_location(row, target)
            raise ValueError(
                f"{table.source_name} seems to have a row of {summary_type} ({location}): remove it"
            )


def _collect_evidence(table: RawTable) -> _RowEvidence:
    """Inspect the first and last rows. Search an entire column only if it has a label in those."""
    row_indices = np.arange(table.row_count)
    end_rows = np.union1d(row_indices[:MAX_SUMMARY_ROWS], row_indices[-MAX_SUMMARY_ROWS:])
    has_label, has_unique_label, has_empty_field = np.zeros((3, table.row_count), bool)
    for column in table.string_columns:
        end_values = column[end_rows].tolist()
        has_empty_field[end_rows] |= [not value for value in end_values]
        if any(map(SUMMARY_LABEL_PATTERN.search, end_values)):
            categories = parse_categories(column)
            is_summary = [bool(SUMMARY_LABEL_PATTERN.search(label)) for label in categories.labels]
            is_unique = np.bincount(categories.codes) == 1
            column_has_label = np.array(is_summary)[categories.codes]
            has_label |= column_has_label
            has_unique_label |= column_has_label & is_unique[categories.codes]
    return _RowEvidence(has_label, has_unique_label, has_empty_field)


def _summarize_data_rows(y: np.ndarray, rows: slice, evidence: _RowEvidence) -> _DataRows:
    values = y[rows]
    total = float(values.sum())
    has_enough_values = np.count_nonzero(values) >= MIN_NONZERO_DATA_ROWS
    return _DataRows(
        values=values,
        total=total,
        total_without_subtotals=total - values[evidence.has_label[rows]].sum(),
        mean=float(values.mean()),
        is_sum_significant=bool(has_enough_values and values.min() >= 0),
        summary_row_count=len(y) - len(values),
    )


def _is_total_row(row: int, value: float, data_rows: _DataRows, evidence: _RowEvidence) -> bool:
    has_label = evidence.has_label[row]
    has_unique_label = evidence.has_unique_label[row]
    # A total that was typed as a constant no longer matches after the rows have changed.
    if has_unique_label and data_rows.is_sum_significant and value > 2 * data_rows.values.max():
        return True
    tolerance = 1e-3 if has_label else 1e-6
    totals = [data_rows.total, data_rows.total_without_subtotals]
    if not any(math.isclose(value, total, rel_tol=tolerance) for total in totals):
        return False
    if has_unique_label and value != 0:
        return True
    is_distinctive = data_rows.summary_row_count == 1 or evidence.has_empty_field[row] or has_label
    return bool(data_rows.is_sum_significant and is_distinctive)


def _is_average_row(row: int, value: float, data_rows: _DataRows, evidence: _RowEvidence) -> bool:
    if evidence.has_unique_label[row] and _is_rounded_value(value, data_rows.mean):
        return True
    if not evidence.has_empty_field[row] or value in data_rows.values:
        return False
    return math.isclose(value, data_rows.mean, rel_tol=1e-8)


def _is_rounded_value(displayed: float, exact: float) -> bool:
    """Return whether a spreadsheet might display `exact` as `displayed`."""
    is_rounded = any(round(exact, digits) == displayed for digits in range(9))
    return math.isclose(exact, displayed, rel_tol=0.05 if is_rounded else 1e-6)
