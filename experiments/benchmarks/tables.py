"""Format measurements as Markdown tables."""

import math

import numpy as np

MISSING_VALUE = "–"


class Ratio(float):
    """A number that is printed as "2.5×"."""

    def __str__(self):
        return MISSING_VALUE if math.isnan(self) else f"{self:.1f}×"


def format_values(values, format_spec):
    """Return `values` as "jaxreg's / the peer's"."""
    return " / ".join(
        MISSING_VALUE if math.isnan(value) else format(value, format_spec) for value in values
    )


def format_shape(shape):
    return " × ".join(f"{size:,}" for size in shape)


def format_relative_difference(results):
    """Return the maximum relative difference between jaxreg's result and the peer's."""
    if len(results) < 2:
        return MISSING_VALUE
    jaxreg_result, peer_result = results
    return f"{np.abs(np.divide(peer_result, jaxreg_result) - 1).max():.0e}"


def compute_speedup(pair):
    """Return the peer's warm time over jaxreg's, or NaN if `pair` has no peer."""
    if len(pair) < 2:
        return Ratio(math.nan)
    jaxreg_timing, peer_timing = pair
    return Ratio(peer_timing.warm_seconds / jaxreg_timing.warm_seconds)


def build_timing_columns(pair):
    """Return the columns that most tables share, from `CaseTimings.pair`."""
    return {
        "Warm, s": format_values([timing.warm_seconds for timing in pair], ".3g"),
        "Speed-up": compute_speedup(pair),
        "First call, s": format_values([timing.first_seconds for timing in pair], ".3g"),
        "Added MB": format_values([timing.first_added_mb for timing in pair], ".0f"),
        "Warm MB": format_values([timing.warm_added_mb for timing in pair], ".0f"),
    }


def build_comparison_row(case, timings):
    """Return a row with `case`, the fastest peer of `timings` and the shared columns."""
    peer = str(timings.fastest_peer or MISSING_VALUE)
    return {"Case": f"`{case}`", "Peer": peer} | build_timing_columns(timings.pair)


def format_header(columns):
    return f"| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}"


def format_row(row, columns):
    return f"| {' | '.join(str(row.get(column, MISSING_VALUE)) for column in columns)} |"


def format_table(rows, excluded_columns=()):
    all_columns = dict.fromkeys(column for row in rows for column in row)
    columns = [column for column in all_columns if column not in excluded_columns]
    return "\n".join([format_header(columns), *(format_row(row, columns) for row in rows)])


def format_speedup_summary(rows):
    speedups = np.array([row["Speed-up"] for row in rows])
    geometric_mean = np.exp(np.log(speedups).mean())
    return (
        f"The speed-up is at least {Ratio(speedups.min())}, "
        f"and {Ratio(geometric_mean)} in geometric mean."
    )
