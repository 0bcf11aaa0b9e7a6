"""The result of `compare`."""

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from jaxreg._comparison.table import ComparisonTable, build_rows
from jaxreg._comparison.traces import RECORD_NAMES, Trace
from jaxreg._plotting.base import add_legend, get_axes, get_line_style
from jaxreg._results.path import Path
from jaxreg._utils.arguments import resolve_choice
from jaxreg._utils.public import set_module

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_PLOTTED_SUBOPTIMALITY = 1e-14  # smaller values are rounding error
MAX_PLOTTED_SUBOPTIMALITY = 100  # above the y limit, so a diverging line leaves through the top
X_AXIS_LABELS = {
    "steps": "steps",
    "evaluations": "gradient evaluations",
    "seconds": "seconds",
    "rate": "learning rate",
}


@set_module("jaxreg")
@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The traces of several optimizers on one problem, as returned by `compare`.

    Attributes:
        lambdas: The values of λ ``(L,)``.
        traces: The `Trace` of each optimizer, by name. ``comparison[name]`` returns one.
        optimum: The `Path` against which suboptimality is measured.
        target: The default suboptimality to reach, which is the argument ``tol`` of `compare`.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> comparison = jaxreg.compare(X, y, ["ista"], 0.5, [0.5, 1.0], steps=5)
        >>> comparison["ista"]
        Trace of 'ista': 2 rates × 1 λ × 1 seeds × 6 records
    """

    lambdas: np.ndarray
    traces: dict[str, Trace]
    optimum: Path
    target: float

    def __getitem__(self, name: str) -> Trace:
        """Return the trace of the optimizer ``name``, or raise ``ValueError`` if there is none."""
        return resolve_choice("optimizer", name, self.traces)

    def table(self, target: float | None = None) -> ComparisonTable:
        """Summarize the work that each optimizer needs at its best learning rate.

        The best rate needs the fewest gradient evaluations to reach ``target``, as the median over
        seeds. If no rate reaches it, the best one has the smallest final suboptimality.

        Args:
            target: The suboptimality to reach. By default, the attribute ``target``.

        Returns:
            A list of named tuples, ordered by λ and then by optimizer, that prints as a table. The
            fields are ``optimizer``, ``lam``, ``rate``, ``steps``, ``evaluations``, ``seconds``,
            ``suboptimality``, ``nonzeros``, ``on_edge``, ``diverged`` and ``compile_seconds``.
            The work is infinite where ``target`` is not reached.

        Examples:
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> comparison = jaxreg.compare(X, y, ["ista"], 0.5, [0.5, 1.0], steps=5)
            >>> [(row.rate, row.steps) for row in comparison.table(target=1e-8)]
            [(1.0, 1.0)]
        """
        target = self.target if target is None else target
        rows_by_optimizer = [
            build_rows(trace, self.lambdas, target) for trace in self.traces.values()
        ]
        return ComparisonTable(chain.from_iterable(zip(*rows_by_optimizer, strict=True)))

    def plot(
        self,
        by: str = "steps",
        lam: float | None = None,
        target: float | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot the suboptimality of each optimizer at one λ, as the median over seeds.

        Args:
            by: The x-axis. ``"steps"``, ``"evaluations"`` and ``"seconds"`` show convergence at the
                best learning rate. ``"rate"`` shows the final suboptimality at each rate.
            lam: The plot is for the nearest of ``lambdas``. By default, for the middle one.
            target: The suboptimality that determines the best rate. By default, the attribute.
            ax: The Matplotlib axes. By default, those of a new figure.

        Returns:
            The axes.

        Raises:
            ValueError: If ``by`` is none of the four names.

        Examples:
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> comparison = jaxreg.compare(X, y, ["ista"], 0.5, [0.5, 1.0], steps=5)
            >>> comparison.plot("evaluations").get_xlabel()
            'gradient evaluations'
        """
        target = self.target if target is None else target
        lambda_index = self._find_lambda_index(lam)
        x_label = resolve_choice("by", by, X_AXIS_LABELS)
        ax = get_axes(ax)

        legend_labels = {}
        legend_title = None
        for line_index, trace in enumerate(self.traces.values()):
            rate_index = trace.find_best_rate_indices(target)[lambda_index]
            x, y = _compute_curve(trace, by, rate_index, lambda_index)
            y = np.clip(y, MIN_PLOTTED_SUBOPTIMALITY, MAX_PLOTTED_SUBOPTIMALITY)
            y = np.nan_to_num(y, nan=MAX_PLOTTED_SUBOPTIMALITY)
            style = get_line_style(line_index)
            if by == "rate":
                style |= {"marker": "o", "markevery": [rate_index]}
            [line] = ax.plot(np.where(x > 0, x, np.nan), y, **style)
            legend_labels[line] = trace.label
            if trace.is_best_rate_on_edge(target)[lambda_index]:
                legend_labels[line] += "*"
                legend_title = "* best rate on the edge"
        legend_labels[ax.axhline(target, color="0.6", linewidth=0.8, zorder=0)] = "target"

        ax.set(
            xscale="log",
            yscale="log",
            xlabel=x_label,
            ylabel="suboptimality at the last step" if by == "rate" else "suboptimality",
            title=f"λ = {self.lambdas[lambda_index]:.3g}",
        )
        y_min, _ = ax.get_ylim()
        ax.set_ylim(max(y_min, MIN_PLOTTED_SUBOPTIMALITY / 3), 3)
        add_legend(ax, legend_labels, legend_title)
        return ax

    def columns(self) -> dict[str, np.ndarray]:
        """Return all records in long format, with one row for each step of each run.

        Returns:
            Arrays of equal length, for a pandas or Polars data frame: ``optimizer``, ``lam``,
            ``rate``, ``best_rate``, ``seed``, ``diverged``, ``step``, ``objective``,
            ``suboptimality``, ``gap``, ``nonzeros``, ``evaluations`` and ``seconds``.

        Examples:
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> comparison = jaxreg.compare(X, y, ["ista"], 0.5, [0.5, 1.0], steps=5)
            >>> comparison.columns()["step"].tolist()
            [0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5]
        """
        trace_columns = [self._build_trace_columns(trace) for trace in self.traces.values()]
        return {
            name: np.concatenate([columns[name] for columns in trace_columns])
            for name in trace_columns[0]
        }

    def __repr__(self) -> str:
        status = "converged" if self.optimum.converged.all() else "NOT converged"
        return f"Work to come within {self.target:g} of a {status} optimum\n{self.table()}"

    def _find_lambda_index(self, lam: float | None) -> int:
        if lam is None:
            return len(self.lambdas) // 2
        return int(np.abs(self.lambdas - lam).argmin())

    def _build_trace_columns(self, trace: Trace) -> dict[str, np.ndarray]:
        indices = np.indices(trace.objective.shape).reshape(4, -1)
        rate_indices, lambda_indices, seeds, steps = indices
        best_rate_indices = trace.find_best_rate_indices(self.target)
        columns = {
            "optimizer": np.repeat(np.array([trace.label], dtype=object), len(steps)),
            "lam": self.lambdas[lambda_indices],
            "rate": trace.rates[rate_indices, lambda_indices],
            "best_rate": rate_indices == best_rate_indices[lambda_indices],
            "seed": seeds,
            "diverged": trace.diverged[rate_indices, lambda_indices, seeds],
            "step": steps,
        }
        return columns | {name: getattr(trace, name).ravel() for name in RECORD_NAMES}


def _compute_curve(
    trace: Trace, by: str, rate_index: int, lambda_index: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the x values for the axis ``by``, and the suboptimality there."""
    if by == "rate":
        return trace.rates[:, lambda_index], trace.final_suboptimality[:, lambda_index]
    suboptimality = np.median(trace.suboptimality[rate_index, lambda_index], axis=0)
    if by == "steps":
        return np.arange(len(suboptimality)), suboptimality
    work = trace.evaluations if by == "evaluations" else trace.seconds
    return np.median(work[rate_index, lambda_index], axis=0), suboptimality
