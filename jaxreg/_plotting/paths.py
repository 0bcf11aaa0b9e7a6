"""Plots of coefficients and scores against λ."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg._plotting.base import (
    COLORS,
    MAX_LABELED_LINES,
    LegendLabels,
    add_legend,
    get_line_style,
    set_lambda_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCORE_MARKER_LIMIT = 30  # a score curve with fewer points has a marker at each


class Curve(NamedTuple):
    """A named line, whose ``lambdas`` may be in any order."""

    name: str
    lambdas: np.ndarray
    values: np.ndarray

    def sort_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return ``lambdas`` and ``values`` in ascending order of λ."""
        order = np.argsort(self.lambdas)
        return self.lambdas[order], self.values[order]


def plot_coefficient_paths(
    lambdas: np.ndarray,
    coefs: np.ndarray,
    converged: np.ndarray,
    *,
    names: Sequence[str],
    label: str,
    ax: Axes | None,
) -> Axes:
    """Draw each column of the ``(L, p)`` ``coefs``. The largest are labeled, the others gray."""
    ax, _, unconverged_label = set_lambda_axis(lambdas, converged, label, ax)
    finite_coefs = np.where(np.isfinite(coefs), coefs, 0)
    magnitudes = np.abs(finite_coefs).mean(axis=0)
    line_count = max(MAX_LABELED_LINES, np.count_nonzero(magnitudes))
    columns = np.argsort(-magnitudes, kind="stable")[:line_count]
    curves = [Curve(names[column], lambdas, coefs[:, column]) for column in columns]
    add_legend(ax, _draw_curves(ax, curves) | unconverged_label)
    return ax


def plot_target_curves(
    lambdas: np.ndarray,
    values: np.ndarray,
    converged: np.ndarray,
    *,
    names: Sequence[str],
    label: str,
    chosen_points: tuple[np.ndarray, np.ndarray] | None = None,
    ax: Axes | None,
) -> Axes:
    """Draw each row of the ``(T, L)`` ``values`` against the same row of ``lambdas``.

    ``chosen_points`` holds the λ and the value of one dot for each target.
    """
    ax, _, unconverged_label = set_lambda_axis(lambdas, converged, label, ax)
    curves = [Curve(name, lambdas[index], values[index]) for index, name in enumerate(names)]
    labels = _draw_curves(ax, curves)
    if chosen_points is not None:
        marker_size = 5 if len(names) <= MAX_LABELED_LINES else 2
        [dots] = ax.plot(*chosen_points, "o", color="black", markersize=marker_size)
        labels[dots] = "chosen λ"
    add_legend(ax, labels | unconverged_label)
    return ax


def plot_score_curve(
    curve: Curve,
    se: np.ndarray,
    converged: np.ndarray,
    *,
    label: str,
    chosen_lambdas: Mapping[str, float],
    other_candidates: Sequence[Curve],
    ax: Axes | None,
) -> Axes:
    """Draw the mean score ``curve`` with a band of ± ``se``, and a line at each rule's chosen λ."""
    ax, order, unconverged_label = set_lambda_axis(curve.lambdas, converged, label, ax)
    lambdas, mean = curve.sort_points()
    se = se[order]
    marker = "." if len(lambdas) < SCORE_MARKER_LIMIT else ""
    [line] = ax.plot(lambdas, mean, color=COLORS[0], marker=marker)
    band = ax.fill_between(lambdas, mean - se, mean + se, color=COLORS[0], alpha=0.2, linewidth=0)
    labels: LegendLabels = {line: curve.name, band: "± 1 standard error"}
    if other_candidates:
        line.set(linewidth=2.5, zorder=3)
        labels |= _draw_curves(ax, other_candidates, first_style_index=1, linewidth=1)
    styles = zip(COLORS[1:], ["--", ":"], strict=False)
    for (rule, lam), (color, linestyle) in zip(chosen_lambdas.items(), styles, strict=True):
        labels[ax.axvline(lam, color=color, linestyle=linestyle)] = f"{rule} λ = {lam:.3g}"
    add_legend(ax, labels | unconverged_label)
    return ax


def _draw_curves(
    ax: Axes, curves: Sequence[Curve], first_style_index: int = 0, linewidth: float | None = None
) -> LegendLabels:
    """Draw the first `MAX_LABELED_LINES` curves in color and the others in gray."""
    from matplotlib.collections import LineCollection

    labels: LegendLabels = {}
    for style_index, curve in enumerate(curves[:MAX_LABELED_LINES], first_style_index):
        [line] = ax.plot(
            *curve.sort_points(),
            marker="o" if len(curve.lambdas) == 1 else "",
            label=curve.name,
            linewidth=linewidth,
            **get_line_style(style_index),
        )
        labels[line] = curve.name
    unlabeled = [np.column_stack(curve.sort_points()) for curve in curves[MAX_LABELED_LINES:]]
    if unlabeled:
        collection = LineCollection(unlabeled, color="0.8", linewidth=0.6, zorder=1)
        labels[ax.add_collection(collection)] = f"{len(unlabeled)} others"
    return labels
