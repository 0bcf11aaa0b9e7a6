"""Read a delimited text file, such as CSV or TSV."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator, Set
from pathlib import Path

from jaxreg._tabular.rows import SNIFF_ROW_COUNT, NumberedRow, ReadResult, build_raw_table

CANDIDATE_SEPARATORS = "\t;|,"  # the first wins a tie, so the comma of numbers is last


def read_delimited_file(
    path: Path, expected_keys: Set[str], encoding: str, separator: str | None
) -> tuple[ReadResult, str]:
    """Return the file's contents and its separator, which is detected if `separator` is None.

    `expected_keys` are normalized column names that identify the header.
    """
    try:
        with path.open(encoding=encoding) as stream:
            leading_lines = list(itertools.islice(stream, SNIFF_ROW_COUNT))
            if leading_lines and "\0" in leading_lines[0]:
                raise UnicodeError("the first line has NUL bytes")
            separator = separator or _detect_separator(leading_lines)
            rows = _iter_rows(itertools.chain(leading_lines, stream), separator, path)
            return build_raw_table(rows, expected_keys, str(path), "line"), separator
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known encoding") from None
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text: save it as UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most `lines` evenly, or a comma if none splits any."""
    scores = {separator: _score_separator(lines, separator) for separator in CANDIDATE_SEPARATORS}
    best_separator = max(scores, key=scores.__getitem__)
    return best_separator if scores[best_separator] else ","


def _score_separator(lines: list[str], separator: str) -> int:
    """Count the `lines` that `separator` splits into the most common number of fields above 1."""
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return 0
    line_counts = Counter(len(fields) for fields in rows if len(fields) > 1)
    return max(line_counts.values(), default=0)


def _iter_rows(lines: Iterator[str], separator: str, path: Path) -> Iterator[NumberedRow]:
    """Yield each row with the number of its first line."""
    stripped_lines = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(stripped_lines, delimiter=separator, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for fields in reader:
            yield line_number, fields
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line_number}: check its quotes ({error})") from None
