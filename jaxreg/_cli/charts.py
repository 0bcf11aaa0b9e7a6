"""Draw and render the command's charts. Importing this module imports Matplotlib, not pyplot."""

import io
import re
import warnings
from collections.abc import Callable

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from jaxreg._plotting.base import plot_scatter
from jaxreg._results.cross_validation import CrossValidation

FIGURE_SIZE_INCHES = (8, 4.5)
INLINE_FIGURE_SIZE_INCHES = (9, 4)
RASTER_DPI = 130
MAX_VECTOR_LINES = 300  # more lines are embedded as an image, which bounds the size of the report
SVG_METADATA = {"Creator": None, "Date": None, "Format": None, "Type": None}

type DrawFunction = Callable[[Axes], object]


def render_plot(draw: DrawFunction, file_format: str) -> bytes:
    """Return the contents of an image file of the chart that `draw` draws."""
    stream = io.BytesIO()
    _draw_figure(draw, FIGURE_SIZE_INCHES).savefig(stream, format=file_format, dpi=RASTER_DPI)
    return stream.getvalue()


def render_inline_svg(draw: DrawFunction, chart_name: str) -> str:
    """Return an ``svg`` element of the chart that `draw` draws. Equal charts give equal text.

    `chart_name` makes the element's ids differ from those of other charts in the same page.
    """
    stream = io.StringIO()
    parameters = {"svg.fonttype": "none", "svg.hashsalt": chart_name}
    # The default style overrides the user's matplotlibrc, which could enable TeX or image files.
    with style.context(["default", parameters]), warnings.catch_warnings():
        # Text stays text, which the browser draws with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does")
        figure = _draw_figure(draw, INLINE_FIGURE_SIZE_INCHES)
        figure.savefig(stream, format="svg", dpi=RASTER_DPI, metadata=SVG_METADATA)
    document = stream.getvalue()
    element = document[document.index("<svg") :]
    return re.sub(r'<g id="\w[\w.]*"', "<g", element)  # ids such as axes_1 repeat in every chart


def draw_coefficient_path(ax: Axes, cv: CrossValidation) -> None:
    """Draw the standardized coefficients against λ, with a line at the model's λ."""
    cv.path.plot(ax)
    for collection in ax.collections:
        if isinstance(collection, LineCollection):
            collection.set_rasterized(len(collection.get_paths()) > MAX_VECTOR_LINES)
    ax.axvline(cv.model.lam, color="0.4", linestyle="--", linewidth=1)
    ax.annotate(
        f"chosen λ = {cv.model.lam:.3g}",
        xy=(cv.model.lam, 1),
        xycoords=ax.get_xaxis_transform(),
        xytext=(0, 3),
        textcoords="offset points",
        horizontalalignment="center",
        fontsize="small",
    )
    _format_lambda_ticks(ax, cv.lambdas)


def draw_score_curve(ax: Axes, cv: CrossValidation) -> None:
    """Draw the held-out score against λ."""
    cv.plot(ax)
    _format_lambda_ticks(ax, cv.lambdas)


def draw_residuals(ax: Axes, points: np.ndarray, target_name: str) -> None:
    """Draw `points`, of shape (n, 2): the predictions of `target_name`, and the residuals."""
    labels = (f"predicted {target_name}", "residual (actual − predicted)")
    plot_scatter(points[:, 0], points[:, 1], labels, ax)
    ax.axhline(0, color="0.4", linewidth=1)


def _draw_figure(draw: DrawFunction, size_inches: tuple[float, float]) -> Figure:
    figure = Figure(figsize=size_inches, layout="constrained")
    draw(figure.add_subplot())
    return figure


def _format_lambda_ticks(ax: Axes, lambdas: np.ndarray) -> None:
    """Label the log axis with plain numbers, which avoids building the slow mathtext parser."""
    if len(lambdas) == 1:  # with no penalty
        ax.set_xticks(lambdas)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
