"""Axes, styles, legends and markers that all plots share. Matplotlib loads on first use."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg._utils.formatting import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The color-blind-safe palette of Okabe and Ito, without its low-contrast yellow.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
LINE_STYLES = ["-", "--", ":"]
MAX_LABELED_LINES = 2 * len(COLORS)  # each color solid, then dashed
DENSE_SCATTER_POINTS = 2_000  # a scatter plot with more points has small, translucent markers

type LegendLabels = dict[Any, str]  # the legend text of each Matplotlib artist


def get_line_style(index: int) -> dict[str, Any]:
    """Return the ``color`` and ``linestyle`` keywords for line number ``index``."""
    cycle, color_index = divmod(index, len(COLORS))
    return {"color": COLORS[color_index], "linestyle": LINE_STYLES[cycle % len(LINE_STYLES)]}


def get_axes(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new figure, without the top and right spines."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(8, 4.5), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def add_legend(ax: Axes, labels: Mapping[Any, str], title: str | None = None) -> None:
    """Add a legend to the right of ``ax``. The labels are literal text, never mathtext."""
    # The text is set afterward, because Matplotlib hides labels that start with "_".
    legend = ax.legend(
        list(labels),
        [""] * len(labels),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )
    for text, label in zip(legend.get_texts(), labels.values(), strict=True):
        text.set(text=escape_control_characters(label), parse_math=False, usetex=False)


def plot_scatter(x: np.ndarray, y: np.ndarray, labels: tuple[str, str], ax: Axes | None) -> Axes:
    """Draw a scatter plot, with ``labels`` on the x and y axes."""
    ax = get_axes(ax)
    is_dense = len(x) > DENSE_SCATTER_POINTS
    ax.plot(
        x,
        y,
        "o",
        color=COLORS[0],
        markeredgewidth=0,
        markersize=2 if is_dense else 4,
        alpha=0.3 if is_dense else 0.8,
        rasterized=is_dense,
    )
    x_label, y_label = labels
    ax.set_xlabel(escape_control_characters(x_label), parse_math=False)
    ax.set_ylabel(y_label)
    return ax


def mark_unconverged(ax: Axes, x: np.ndarray) -> LegendLabels:
    """Draw a cross above the x axis at each of ``x``. Return the legend entry, if any."""
    if not x.size:
        return {}
    heights = np.full(x.shape, 0.02)  # as a fraction of the height of the axes
    [line] = ax.plot(x, heights, "x", color="crimson", transform=ax.get_xaxis_transform())
    return {line: "not converged"}


def set_lambda_axis(
    lambdas: np.ndarray, converged: np.ndarray, label: str, ax: Axes | None
) -> tuple[Axes, np.ndarray, LegendLabels]:
    """Give ``ax`` a logarithmic λ axis, and the y-axis label ``label``.

    Returns:
        The axes, the indices that sort ``lambdas``, and the legend entry for unconverged fits.
    """
    ax = get_axes(ax)
    if lambdas.all():
        ax.set_xscale("log")
    else:  # a logarithmic axis cannot show λ = 0
        ax.set_xscale("symlog", linthresh=lambdas[lambdas > 0].min(initial=1), linscale=0.5)
    ax.set_xlabel("λ (log scale)")
    ax.set_ylabel(escape_control_characters(label), parse_math=False)
    return ax, np.argsort(lambdas), mark_unconverged(ax, lambdas[~converged])
