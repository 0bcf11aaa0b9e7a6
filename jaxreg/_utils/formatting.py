"""Plain text for terminals, plot labels and warnings."""

import inspect
import warnings
from collections.abc import Sequence


def escape_control_characters(text: str, width: int = 40) -> str:
    """Escape control characters, which a terminal would interpret, and truncate to ``width``."""
    escaped = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    return escaped if len(escaped) <= width else escaped[: width - 1] + "…"


def format_table(rows: Sequence[Sequence[object]], left: int = 1, width: int = 40) -> str:
    """Format ``rows`` with the first ``left`` columns left-aligned and the others right-aligned.

    Text longer than ``width`` characters is truncated.
    """
    text_rows = [[_format_value(value, width) for value in row] for row in rows]
    column_widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    lines = []
    for row in text_rows:
        aligned = [
            text.ljust(column_widths[index]) if index < left else text.rjust(column_widths[index])
            for index, text in enumerate(row)
        ]
        lines.append("  " + "  ".join(aligned).rstrip())
    return "\n".join(lines)


def _format_value(value: object, width: int) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return escape_control_characters(str(value), width)


def warn_at_caller(warning: Warning) -> None:
    """Issue ``warning``, attributed to the innermost stack frame outside jaxreg."""
    stacklevel = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("jaxreg."):
        stacklevel += 1
        frame = frame.f_back
    warnings.warn(warning, stacklevel=stacklevel)
