"""Infer the type, the decimal mark and the date order of a column of strings."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal

import numpy as np

from jaxreg._tabular.string_column import ParseErrorKind, StringColumn
from jaxreg._tabular.value_parsers import (
    BOOLEAN_VALUES,
    DATE_ORDERS,
    DECIMAL_MARKS,
    parse_date,
    parse_number,
    resembles_date,
    resembles_number,
)

type ColumnType = Literal["number", "boolean", "date", "category"]

# With at most this many distinct values, strings such as "1Story" or "20" are category labels.
MAX_CODE_LEVELS = 10
DECIMAL_MARK_SAMPLE_ROWS = 300
# One unambiguous value determines the format of at most this many ambiguous values.
MAX_AMBIGUOUS_RATIO = 4


def infer_column_type(column: StringColumn) -> ColumnType:
    """Return the type of the majority of the values, so that one invalid value cannot change it."""
    if column.float_values is not None:
        return _infer_float_column_type(column, column.float_values)
    observed_values = column.observed_values.values()
    if not observed_values:
        return "category" if len(column.distinct.values) > 1 else "number"
    if all(value.lower() in BOOLEAN_VALUES for value in observed_values):
        return "boolean"
    if _is_true_for_majority(column, resembles_date):
        return "date"
    is_numeric = partial(resembles_number, allow_any_suffix=len(observed_values) > MAX_CODE_LEVELS)
    return "number" if _is_true_for_majority(column, is_numeric) else "category"


def _infer_float_column_type(column: StringColumn, values: np.ndarray) -> ColumnType:
    """Distinguish numbers from integer codes and from compact dates such as 20240131."""
    if _has_digit_strings(column):
        return "category" if 0 < len(column.observed_values) <= MAX_CODE_LEVELS else "number"
    minimum = np.fmin.reduce(values, initial=np.nan)
    maximum = np.fmax.reduce(values, initial=np.nan)
    has_eight_digits = 1e7 < minimum <= maximum < 1e8
    if has_eight_digits and all(parse_date(v, "dmy") for v in column.observed_values.values()):
        return "date"
    return "number"


def _has_digit_strings(column: StringColumn) -> bool:
    """Return whether the source declared strings, and each non-empty one consists of digits."""
    if not column.has_string_dtype:
        return False
    return bool(np.strings.isdigit(column.strings[column.strings != ""]).all())


def _is_true_for_majority(column: StringColumn, predicate: Callable[[str], bool]) -> bool:
    """Return whether `predicate` holds for most observed values, or for half of their rows."""
    observed_values = column.observed_values
    matching_codes = [code for code, value in observed_values.items() if predicate(value)]
    if 2 * len(matching_codes) > len(observed_values):
        return True
    row_counts = np.bincount(column.distinct.codes, minlength=len(column.distinct.values))
    observed_row_count = int(row_counts[list(observed_values)].sum())
    return 2 * int(row_counts[matching_codes].sum()) >= observed_row_count


def check_digit_strings(column: StringColumn) -> None:
    """Raise for many repeated digit strings, which may be either quantities or postal codes."""
    if not _has_digit_strings(column):
        return
    if MAX_CODE_LEVELS < len(column.observed_values) <= len(column) // 2:
        raise column.make_parse_error(
            np.array(column.distinct.values) != "",
            "is stored as text, and may be a number or a code",
            ParseErrorKind.DIGIT_STRINGS,
        )


def infer_decimal_mark(column: StringColumn) -> str | None:
    """Return the decimal mark, if the first `DECIMAL_MARK_SAMPLE_ROWS` rows determine it."""
    sample = column[:DECIMAL_MARK_SAMPLE_ROWS].tolist()
    values = [value for value in sample if "." in value or "," in value]
    valid_counts = {
        mark: sum(parse_number(value, mark) is not None for value in values)
        for mark in DECIMAL_MARKS
    }
    other_mark, best_mark = sorted(valid_counts, key=valid_counts.__getitem__)
    if not values or valid_counts[best_mark] < len(values):
        return None
    ambiguous_count = valid_counts[other_mark]
    unambiguous_count = len(values) - ambiguous_count
    return best_mark if ambiguous_count <= MAX_AMBIGUOUS_RATIO * unambiguous_count else None


def infer_date_order(column: StringColumn) -> str | None:
    """Return ``"dmy"`` or ``"mdy"``, if exactly one of them parses every observed value."""
    values = column.observed_values.values()
    valid_orders = [
        order
        for order in DATE_ORDERS
        if all(parse_date(value, order) is not None for value in values)
    ]
    return valid_orders[0] if len(valid_orders) == 1 else None


def sort_category_labels(labels: Iterable[str]) -> list[str]:
    """Sort the empty label first, then integer codes in numeric order, then the other labels."""

    def get_sort_key(label: str) -> tuple[float, str]:
        digit_count = len(label) if label.isdigit() or not label else np.inf
        return digit_count, label

    return sorted(labels, key=get_sort_key)
