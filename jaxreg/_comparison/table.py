"""The summary table of a comparison."""

from typing import NamedTuple

import numpy as np

from jaxreg._comparison.traces import Trace
from jaxreg._utils.formatting import format_table

_HEADERS = (
    "optimizer",
    "λ",
    "rate",
    "steps",
    "evaluations",
    "seconds",
    "final",
    "non-zeros",
    "compile s",
    "",
)


class ComparisonRow(NamedTuple):
    """One optimizer at one λ and its best learning rate. Values are medians over seeds.

    Attributes:
        optimizer: The label of the optimizer.
        lam: The value of λ.
        rate: The best learning rate. NaN for a prebuilt transformation.
        steps: The steps to reach the target. Infinite if it is not reached.
        evaluations: Likewise, the gradient evaluations in passes over all rows.
        seconds: Likewise, the run time.
        suboptimality: The suboptimality at the last step.
        nonzeros: The number of non-zero coefficients at the last step.
        on_edge: Whether ``rate`` is the first or last of the grid, so that a better one may exist.
        diverged: Whether the optimizer diverged even at ``rate``.
        compile_seconds: The time that compilation took.
    """

    optimizer: str
    lam: float
    rate: float
    steps: float
    evaluations: float
    seconds: float
    suboptimality: float
    nonzeros: float
    on_edge: bool
    diverged: bool
    compile_seconds: float


class ComparisonTable(list[ComparisonRow]):
    """A list of rows that prints as a table. ``pandas.DataFrame`` accepts it directly."""

    def __repr__(self) -> str:
        return format_table([_HEADERS, *(_format_row(row) for row in self)])


def build_rows(trace: Trace, lambdas: np.ndarray, target: float) -> list[ComparisonRow]:
    """Return one row for each λ."""
    cost = trace.compute_cost(target)
    final_suboptimality = trace.final_suboptimality
    final_nonzeros = np.median(trace.nonzeros[..., -1], axis=-1)
    is_on_edge = trace.is_best_rate_on_edge(target)
    rows = []
    for lambda_index, rate_index in enumerate(trace.find_best_rate_indices(target)):
        index = rate_index, lambda_index
        row = ComparisonRow(
            optimizer=trace.label,
            lam=float(lambdas[lambda_index]),
            rate=float(trace.rates[index]),
            steps=float(cost.steps[index]),
            evaluations=float(cost.evaluations[index]),
            seconds=float(cost.seconds[index]),
            suboptimality=float(final_suboptimality[index]),
            nonzeros=float(final_nonzeros[index]),
            on_edge=bool(is_on_edge[lambda_index]),
            diverged=bool(np.isinf(final_suboptimality[index])),
            compile_seconds=trace.compile_seconds,
        )
        rows.append(row)
    return rows


def _format_row(row: ComparisonRow) -> tuple[object, ...]:
    note = ""
    if row.diverged:
        note = "diverged"
    elif row.on_edge:
        note = "rate on edge"
    return (
        row.optimizer,
        f"{row.lam:.3g}",
        _format_finite(row.rate, ".3g"),
        _format_finite(row.steps, "g"),
        _format_finite(row.evaluations, ".4g"),
        _format_finite(row.seconds, ".3g"),
        f"{row.suboptimality:.0e}",
        row.nonzeros,
        f"{row.compile_seconds:.1f}",
        note,
    )


def _format_finite(value: float, format_spec: str) -> str:
    return format(value, format_spec) if np.isfinite(value) else "–"
