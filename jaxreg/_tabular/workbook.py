"""Read one sheet of an Excel or OpenDocument workbook. Calamine is imported on first use."""

from collections.abc import Iterator, Set
from pathlib import Path
from typing import TYPE_CHECKING

from jaxreg._tabular.rows import SNIFF_ROW_COUNT, ReadResult, build_raw_table, count_matching_names

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}


def read_workbook(path: Path, expected_keys: Set[str], sheet_name: str | None) -> ReadResult:
    """Read the sheet `sheet_name`, or else the first whose header has the most `expected_keys`.

    `expected_keys` are normalized column names.
    """
    from python_calamine import CalamineError, CalamineWorkbook

    notes = []
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheet_names = workbook.sheet_names
            if sheet_name is None:
                scores = [_score_sheet(workbook, name, expected_keys) for name in sheet_names]
                sheet_name = sheet_names[scores.index(max(scores))]
                if len(sheet_names) > 1:
                    notes.append(
                        f"Read the sheet {sheet_name!r}, of {len(sheet_names)}. "
                        "--sheet selects another."
                    )
            elif sheet_name not in sheet_names:
                raise ValueError(f"{path} has no sheet {sheet_name!r}, only {sheet_names}")
            rows = _read_rows(workbook, sheet_name)
    except CalamineError as error:
        raise ValueError(f"{path} cannot be read as a workbook: {error}") from None
    result = build_raw_table(enumerate(rows, start=1), expected_keys, str(path), "row")
    return ReadResult(result.table, notes + result.notes)


def _score_sheet(workbook: "CalamineWorkbook", sheet_name: str, expected_keys: Set[str]) -> int:
    """Return the largest number of `expected_keys` in any leading row of the sheet."""
    rows = _read_rows(workbook, sheet_name, SNIFF_ROW_COUNT)
    return max((count_matching_names(fields, expected_keys) for fields in rows), default=0)


def _read_rows(
    workbook: "CalamineWorkbook", sheet_name: str, max_rows: int | None = None
) -> Iterator[list[str]]:
    """Read the sheet now, and format its rows lazily, so that they outlive the open `workbook`."""
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, nrows=max_rows)
    return (list(map(_format_workbook_value, row)) for row in rows)


def _format_workbook_value(value: object) -> str:
    """Format `value` as a string. A float gets a format that has only one interpretation."""
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    has_three_decimals = text[-4:-3] == "."  # the point of 1.234 could be a thousands mark
    return text + "0" if has_three_decimals else text
