"""Parse a column of strings as a known type, or raise a `ParseError` for the first invalid row."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxreg._tabular.string_column import ParseErrorKind, StringColumn
from jaxreg._tabular.type_inference import MAX_AMBIGUOUS_RATIO, sort_category_labels
from jaxreg._tabular.value_parsers import (
    CURRENCY_SIGN_PATTERN,
    DATE_ORDERS,
    DECIMAL_MARKS,
    NA_VALUES,
    THOUSANDS_MARK_BY_DECIMAL_MARK,
    normalize_category,
    parse_boolean,
    parse_date,
    parse_number,
)

type ValueParser = Callable[[str], float | None]


class ParseOptions(NamedTuple):
    """How to resolve ambiguous values. With ``None``, an ambiguous value is an error."""

    decimal_mark: str | None = None  # "." or ","
    date_order: str | None = None  # "dmy" or "mdy"
    is_thousands_mark_known: bool = True  # whether the other mark is known to separate thousands


class Categories(NamedTuple):
    """A categorical column."""

    labels: list[str]  # sorted by `sort_category_labels`; the label of a missing value is ""
    codes: np.ndarray  # (n,) each row's index into `labels`


def parse_numbers(column: StringColumn, options: ParseOptions) -> np.ndarray:
    """Return the rows as floats, with NaN for missing values."""
    decimal_mark = options.decimal_mark
    if column.float_values is not None and (
        decimal_mark == "." or not column.contains_substring(".")
    ):
        return column.float_values
    if (
        decimal_mark
        and not options.is_thousands_mark_known
        and column.contains_substring(THOUSANDS_MARK_BY_DECIMAL_MARK[decimal_mark])
    ):
        decimal_mark = None
    parsers = {mark: partial(parse_number, decimal_mark=mark) for mark in DECIMAL_MARKS}
    values = _parse_with_best_format(
        column, parsers, decimal_mark, ParseErrorKind.AMBIGUOUS_DECIMAL_MARK
    )
    numbers = _expand_to_rows(column, values, expected="a number")
    _check_single_currency(column)
    return numbers


def parse_dates(column: StringColumn, options: ParseOptions) -> np.ndarray:
    """Return the rows as days since 1970, with NaN for missing values."""
    parsers = {order: partial(parse_date, date_order=order) for order in DATE_ORDERS}
    values = _parse_with_best_format(
        column, parsers, options.date_order, ParseErrorKind.AMBIGUOUS_DATE_ORDER
    )
    expected = "a date with a four-digit year, such as 2024-01-31"
    return _expand_to_rows(column, values, expected=expected)


def parse_booleans(column: StringColumn) -> np.ndarray:
    """Return the rows as 1.0 or 0.0, with NaN for missing values."""
    values = _parse_distinct_values(column, parse_boolean)
    return _expand_to_rows(column, values, expected="true or false")


def parse_categories(column: StringColumn) -> Categories:
    """Return the normalized labels, and the code of each row."""
    value_labels = [
        "" if value.lower() in NA_VALUES else normalize_category(value)
        for value in column.distinct.values
    ]
    labels = sort_category_labels(set(value_labels))
    code_by_label = {label: code for code, label in enumerate(labels)}
    value_codes = np.array([code_by_label[label] for label in value_labels], int)
    return Categories(labels, value_codes[column.distinct.codes])


def _parse_distinct_values(column: StringColumn, parser: ValueParser) -> np.ndarray:
    """Parse each distinct string. The result is NaN if it is missing, and inf if it is invalid."""
    values = np.full(len(column.distinct.values), np.nan)
    parsed = map(parser, column.observed_values.values())
    values[list(column.observed_values)] = [np.inf if value is None else value for value in parsed]
    return values


def _parse_with_best_format(
    column: StringColumn,
    parsers: Mapping[str, ValueParser],
    preferred_format: str | None,
    ambiguity_kind: ParseErrorKind,
) -> np.ndarray:
    """Parse the distinct strings with the format in `parsers` that fails on the fewest rows.

    If another format is also plausible and gives other values, use `preferred_format`, or raise a
    `ParseError` of `ambiguity_kind` if that is None.
    """
    codes = column.distinct.codes
    results = {name: _parse_distinct_values(column, parser) for name, parser in parsers.items()}
    failure_counts = {name: np.isinf(values)[codes].sum() for name, values in results.items()}
    best_format = min(results, key=lambda name: (failure_counts[name], name != preferred_format))
    for name, values in results.items():
        if failure_counts[best_format]:
            break
        best_values = results[best_format]
        is_ambiguous = np.isfinite(values) & np.isfinite(best_values) & (values != best_values)
        # One typo, such as 1,35 among 1,200 and 1,480, must not determine the format of the rest.
        if is_ambiguous[codes].sum() > MAX_AMBIGUOUS_RATIO * failure_counts[name]:
            if preferred_format is None:
                reason = "can be read in two ways"
                raise column.make_parse_error(is_ambiguous, reason, ambiguity_kind)
            best_format = preferred_format
    return results[best_format]


def _expand_to_rows(column: StringColumn, values: np.ndarray, *, expected: str) -> np.ndarray:
    """Map the parsed distinct `values` to rows. Raise that the first invalid isn't `expected`."""
    row_values = values[column.distinct.codes]
    if np.isinf(row_values).any():
        raise column.make_parse_error(np.isinf(values), f"is not {expected}")
    return row_values


def _check_single_currency(column: StringColumn) -> None:
    """Raise if a currency sign differs from the first one in the column."""
    codes = column.distinct.codes
    signs = np.array(["".join(CURRENCY_SIGN_PATTERN.findall(v)) for v in column.distinct.values])
    has_sign = signs != ""
    first_sign = signs[codes[has_sign[codes].argmax()]]
    has_other_sign = has_sign & (signs != first_sign)
    if has_other_sign.any():
        reason = f"is not in {first_sign}, as earlier values are"
        raise column.make_parse_error(has_other_sign, reason)
