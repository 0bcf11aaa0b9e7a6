"""Plots of non-linear fits. Matplotlib is imported on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg._plotting.base import COLORS, add_legend, get_axes, get_line_style, plot_scatter

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

MIN_CURVE_POINTS = 400
MAX_CURVE_POINTS = 4_000


class Points(NamedTuple):
    """The coordinates of n data points, or of n points on a curve."""

    x: np.ndarray
    y: np.ndarray


class IntervalBand(NamedTuple):
    """A 95% interval at each point of a curve."""

    bounds: np.ndarray  # (n, 2)
    kind: str  # "prediction" or "confidence"


def make_curve_grid(x: np.ndarray, until: float | None = None) -> np.ndarray:
    """Return evenly spaced points over the range of ``x``, extended to include ``until``."""
    values = x if until is None else np.append(x, until)
    point_count = min(max(2 * len(x), MIN_CURVE_POINTS), MAX_CURVE_POINTS)
    return np.linspace(values.min(), values.max(), point_count)


def select_interval_kind(weights: np.ndarray) -> str:
    """Return the kind of interval to draw. A prediction interval holds only for weight 1."""
    return "prediction" if (weights[weights > 0] == 1).all() else "confidence"


def format_fit_label(label: str, converged: bool) -> str:
    """Return the legend label of a fit, with a suffix if it has not converged."""
    return label if converged else f"{label} (not converged)"


def plot_curve(
    data: Points,
    curve: Points,
    x_label: str,
    curve_label: str,
    ax: "Axes | None",
    band: IntervalBand | None = None,
) -> "Axes":
    """Draw ``data``, the fitted ``curve``, and its interval if ``band`` is given."""
    ax = plot_scatter(data.x, data.y, (x_label, "y"), ax)
    legend: dict[Artist, str] = {ax.lines[-1]: "data"}
    [line] = ax.plot(curve.x, curve.y, color=COLORS[1])
    legend[line] = curve_label
    if band is not None and np.isfinite(band.bounds).any():
        lower, upper = band.bounds.T
        area = ax.fill_between(curve.x, lower, upper, color=COLORS[1], alpha=0.2, linewidth=0)
        legend[area] = f"95% {band.kind} interval"
    add_legend(ax, legend)
    return ax


def plot_curves(
    series: Sequence[Points], curves: Points, x_label: str, labels: Sequence[str], ax: "Axes | None"
) -> "Axes":
    """Draw each of ``series`` with its column of ``curves.y``, in the same color."""
    ax = plot_scatter(np.zeros(0), np.zeros(0), (x_label, "y"), ax)
    legend: dict[Artist, str] = {}
    for index, (data, label) in enumerate(zip(series, labels, strict=True)):
        style = get_line_style(index)
        [line] = ax.plot(curves.x, curves.y[:, index], **style)
        legend[line] = label
        ax.plot(data.x, data.y, "o", color=style["color"], markersize=3, alpha=0.7)
    add_legend(ax, legend)
    return ax


def plot_observed_vs_predicted(
    y: np.ndarray, y_pred: np.ndarray, x_label: str, ax: "Axes | None"
) -> "Axes":
    """Draw ``y`` against ``y_pred`` with the identity line, for a model of several columns."""
    ax = plot_scatter(y_pred, y, (x_label, "y"), ax)
    ax.axline((y[0], y[0]), slope=1, color="0.4", linewidth=1)
    return ax


def plot_pareto_front(
    sizes: np.ndarray, errors: np.ndarray, selected_index: int, ax: "Axes | None"
) -> "Axes":
    """Draw the error of the best formula of each size, and mark the selected formula."""
    from matplotlib.ticker import MaxNLocator

    ax = get_axes(ax)
    errors = np.maximum(
        errors, 1e-16 * (errors.max() or 1)
    )  # a log scale cannot show an error of 0
    [line] = ax.plot(sizes, errors, "o-", color=COLORS[0], drawstyle="steps-post", markersize=4)
    [marker] = ax.plot(
        sizes[selected_index], errors[selected_index], "*", color=COLORS[1], markersize=14
    )
    ax.set(xlabel="size of the formula", ylabel="training RMSE (log scale)", yscale="log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(ax, {line: "best of each size", marker: "chosen"})
    return ax
