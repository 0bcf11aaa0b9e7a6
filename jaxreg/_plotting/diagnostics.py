"""Residual diagnostics and error curves. All functions take arrays."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg._plotting.base import (
    COLORS,
    LegendLabels,
    add_legend,
    get_axes,
    mark_unconverged,
    plot_scatter,
    set_lambda_axis,
)
from jaxreg._utils.formatting import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REFERENCE_LINE_COLOR = "0.4"
MAX_RESIDUAL_SEGMENTS = 300  # with more rows, the residuals are not drawn as line segments
ANNOTATED_ROW_COUNT = 3
INTERVAL_OPACITIES = {"confidence": 0.25, "prediction": 0.08}
# Series differ in marker and line style too, so that they can be distinguished without color.
SERIES_MARKERS = ["o", "s", "^", "D"]
SERIES_LINE_STYLES = ["-", "--", "-.", ":"]
MAX_MARKED_POINTS = 29
LOG_SCALE_MIN_RATIO = 15  # of the largest error to the smallest held-out error


class ErrorSeries(NamedTuple):
    """One line of an error plot."""

    mean: np.ndarray  # (L,)
    standard_error: np.ndarray | float = 0.0


def plot_residuals(
    fitted: np.ndarray, residuals: np.ndarray, weights: np.ndarray, ax: Axes | None
) -> Axes:
    """Plot the weighted residuals against the fitted values, for rows with positive weight."""
    has_weight = weights > 0
    weighted_residuals = residuals * np.sqrt(weights)
    y_label = "residual" if (weights == 1).all() else "weighted residual"
    labels = ("fitted value", y_label)
    ax = plot_scatter(fitted[has_weight], weighted_residuals[has_weight], labels, ax)
    ax.axhline(0, color=REFERENCE_LINE_COLOR, linewidth=1)
    return ax


def plot_normal_quantiles(standardized_residuals: np.ndarray, ax: Axes | None) -> Axes:
    """Draw a normal Q-Q plot."""
    from scipy.special import ndtri

    row_count = len(standardized_residuals)
    quantiles = ndtri((np.arange(row_count) + 0.5) / max(row_count, 1))
    labels = ("normal quantile", "standardized residual")
    ax = plot_scatter(quantiles, np.sort(standardized_residuals), labels, ax)
    ax.axline((0, 0), slope=1, color=REFERENCE_LINE_COLOR, linewidth=1)
    return ax


def plot_scale_location(
    fitted: np.ndarray, standardized_residuals: np.ndarray, ax: Axes | None
) -> Axes:
    """Plot the square root of each absolute standardized residual against its fitted value."""
    labels = ("fitted value", "√|standardized residual|")
    return plot_scatter(fitted, np.sqrt(np.abs(standardized_residuals)), labels, ax)


def plot_leverage(
    rows: np.ndarray, leverage: np.ndarray, standardized_residuals: np.ndarray, ax: Axes | None
) -> Axes:
    """Plot the residuals against leverage, and label the ``rows`` of largest Cook's distance."""
    ax = plot_scatter(leverage, standardized_residuals, ("leverage", "standardized residual"), ax)
    ax.axhline(0, color=REFERENCE_LINE_COLOR, linewidth=1)
    cooks_distance = standardized_residuals**2 * leverage / (1 - leverage)  # up to a constant
    for index in np.argsort(-cooks_distance)[:ANNOTATED_ROW_COUNT]:
        ax.annotate(
            f"row {rows[index]}",
            (leverage[index], standardized_residuals[index]),
            xytext=(-4, 4),
            textcoords="offset points",
            ha="right",
            size="small",
        )
    return ax


def plot_simple_regression(
    *,
    x: np.ndarray,
    fitted: np.ndarray,
    residuals: np.ndarray,
    grid: np.ndarray,
    grid_predictions: np.ndarray,
    grid_intervals: Mapping[str, np.ndarray],
    x_label: str,
    ax: Axes | None,
) -> Axes:
    """Plot the data and residuals at ``x``, and the fitted curve on ``grid``.

    ``grid_intervals`` maps ``"confidence"`` or ``"prediction"`` to 95% limits ``(len(grid), 2)``.
    """
    y = fitted + residuals
    ax = plot_scatter(x, y, (x_label, "y"), ax)
    labels: LegendLabels = {ax.lines[-1]: "data"}
    [curve] = ax.plot(grid, grid_predictions, color=COLORS[1])
    labels[curve] = "least-squares fit"
    if len(x) <= MAX_RESIDUAL_SEGMENTS:
        segments = ax.vlines(x, fitted, y, color="0.45", linewidth=0.7, zorder=1)
        labels[segments] = "residuals"
    for kind, limits in grid_intervals.items():
        lower, upper = limits.T
        opacity = INTERVAL_OPACITIES[kind]
        band = ax.fill_between(grid, lower, upper, color=COLORS[1], alpha=opacity, linewidth=0)
        labels[band] = f"95% {kind} interval"
    add_legend(ax, labels)
    return ax


def plot_error_curves(
    against: str,
    values: np.ndarray,
    series: Mapping[str, ErrorSeries],
    *,
    metric_name: str,
    best_value: float | None,
    converged: np.ndarray,
    ax: Axes | None,
) -> Axes:
    """Plot each of ``series`` with a band of one standard error.

    Args:
        against: What the x axis shows: ``"degree"``, ``"lambda"`` or ``"rows"``.
        values: The ``(L,)`` x coordinates, in any order.
        series: The lines by legend label. The first is the held-out error.
        metric_name: The label of the y axis.
        best_value: The element of ``values`` to mark as the best, if any.
        converged: Whether all fits at each of ``values`` converged.
        ax: The axes to draw on, or None for a new figure.
    """
    if against == "lambda":
        ax, order, unconverged_labels = set_lambda_axis(values, converged, metric_name, ax)
    else:
        ax = _set_integer_axis("training rows" if against == "rows" else against, metric_name, ax)
        order = np.argsort(values)
        unconverged_labels = mark_unconverged(ax, values[~converged])

    x = values[order]
    labels: LegendLabels = {}
    for index, (name, errors) in enumerate(series.items()):
        [line] = ax.plot(
            x,
            errors.mean[order],
            color=COLORS[index],
            linestyle=SERIES_LINE_STYLES[index],
            marker=SERIES_MARKERS[index] if len(x) <= MAX_MARKED_POINTS else "",
            markersize=4,
        )
        labels[line] = name
        lower = errors.mean - errors.standard_error
        upper = errors.mean + errors.standard_error
        ax.fill_between(x, lower[order], upper[order], color=COLORS[index], alpha=0.15, linewidth=0)
    _set_error_scale(ax, np.array([errors.mean for errors in series.values()]))
    if best_value is not None:
        labels |= _mark_best_value(ax, against, x, best_value)
    add_legend(ax, labels | unconverged_labels)
    return ax


def _set_integer_axis(x_label: str, y_label: str, ax: Axes | None) -> Axes:
    from matplotlib.ticker import MaxNLocator

    ax = get_axes(ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(x_label)
    ax.set_ylabel(escape_control_characters(y_label), parse_math=False)
    return ax


def _set_error_scale(ax: Axes, means: np.ndarray) -> None:
    """Use a logarithmic y axis if the errors of overfitted models would flatten the others."""
    finite_means = means[np.isfinite(means)]
    if finite_means.size == 0 or finite_means.min() < 0:
        return
    max_error = finite_means.max()
    min_held_out_error = np.nanmin(means[0])
    if max_error > LOG_SCALE_MIN_RATIO * min_held_out_error > 0:
        ax.set_yscale("log")
        ax.set_ylabel(f"{ax.get_ylabel()} (log scale)", parse_math=False)
        ax.set_ylim(max(finite_means.min(), min_held_out_error / 1000) / 1.5, max_error * 3)
    elif max_error > 0:
        ax.set_ylim(0, max_error * 1.15)


def _mark_best_value(ax: Axes, against: str, x: np.ndarray, best_value: float) -> LegendLabels:
    """Draw a line at ``best_value`` of the ascending ``x``, and label each non-empty side."""
    if against == "lambda":
        name, left_text, right_text = "λ", "← overfitting", "underfitting →"
    else:
        name, left_text, right_text = against, "← underfitting", "overfitting →"
    line = ax.axvline(best_value, color=REFERENCE_LINE_COLOR, linestyle=":")
    if x[0] != best_value:
        _add_corner_text(ax, left_text, "left")
    if x[-1] != best_value:
        _add_corner_text(ax, right_text, "right")
    return {line: f"best {name} = {best_value:.3g}"}


def _add_corner_text(ax: Axes, text: str, side: str) -> None:
    ax.text(
        0.01 if side == "left" else 0.99,
        0.99,
        text,
        transform=ax.transAxes,
        ha=side,
        va="top",
        size="small",
        bbox={"color": "white", "pad": 1},
    )


def mark_generalization_gap(
    ax: Axes, row_count: float, train_score: float, held_out_score: float
) -> None:
    """Join the two scores of a learning curve at ``row_count``, and explain how to read it."""
    ax.vlines(row_count, train_score, held_out_score, color="0.3", linewidth=2)
    hint = "A wide gap is overfitting; two poor scores that meet are underfitting."
    ax.set_xlabel(f"{ax.get_xlabel()}\n{hint}")
