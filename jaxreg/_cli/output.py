"""Format CSV output that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

from jaxreg._tabular.value_parsers import parse_number
from jaxreg._utils.formatting import escape_control_characters

FORMULA_PREFIXES = ("=", "+", "-", "@")
MAX_ESCAPE_CHARACTERS = 10  # for one control character, as in \U000e0001


def escape_csv_formulas(fields: Sequence[object]) -> list[object]:
    """Return `fields` with control characters escaped, and an apostrophe before each formula."""
    escaped_fields: dict[object, object] = {
        field: _escape_field(field) for field in set(fields) if isinstance(field, str)
    }
    return list(map(escaped_fields.get, fields, fields, strict=True))


def format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    """Format `rows` that are already escaped. Floats keep their full precision."""
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(rows)
    return stream.getvalue()


def format_escaped_csv(rows: Iterable[Sequence[object]]) -> str:
    """Escape and format `rows`."""
    return format_csv_rows(map(escape_csv_formulas, rows))


def _escape_field(field: str) -> str:
    if not field.isprintable():
        field = escape_control_characters(field, MAX_ESCAPE_CHARACTERS * len(field))
    is_formula = field.lstrip().startswith(FORMULA_PREFIXES) and parse_number(field, ".") is None
    return f"'{field}" if is_formula else field
