"""The text of `Inference.summary`."""

from collections.abc import Sequence

import numpy as np

from jaxreg._stats.intervals import format_interval_headers
from jaxreg._utils.formatting import escape_control_characters, format_table

MAX_LISTED_NAMES = 10
EXACT_FIT_RSS_FRACTION = 1e-26  # an RSS below this fraction of the total is rounding error


def format_parameter_table(
    names: Sequence[str],
    *,
    estimable: np.ndarray,
    params: np.ndarray,
    stderr: np.ndarray,
    t: np.ndarray,
    p: np.ndarray,
    intervals: np.ndarray,
    alpha: float,
) -> str:
    """Format one row for each parameter. ``intervals`` are at the level 1 − ``alpha``."""
    header = ("", "estimate", "std. error", "t", "p", *format_interval_headers(alpha))
    rows: list[tuple[object, ...]] = [header]
    for index, name in enumerate(names):
        if estimable[index]:
            test = (f"{t[index]:.4g}", f"{p[index]:.3g}")
            rows.append((name, params[index], stderr[index], *test, *intervals[index]))
        else:
            rows.append((name, "not estimable", "", "", "", "", ""))
    return format_table(rows)


def format_notes(not_estimable: Sequence[str], df_resid: int, rss: float, ess: float) -> list[str]:
    """Return one line for each way in which the fit is degenerate."""
    notes = []
    if not_estimable:
        names = [escape_control_characters(name) for name in not_estimable[:MAX_LISTED_NAMES]]
        if len(not_estimable) > MAX_LISTED_NAMES:
            names.append("…")
        notes.append(f"Excluded as constant or dependent on earlier columns: {', '.join(names)}")
    if df_resid == 0:
        notes.append("There are no residual degrees of freedom, so the tests are undefined.")
    elif rss <= EXACT_FIT_RSS_FRACTION * (ess + rss):
        notes.append("The fit is exact up to rounding error, so t and p are not meaningful.")
    return notes
