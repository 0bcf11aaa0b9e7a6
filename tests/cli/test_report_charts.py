"""The inline SVG charts of the HTML report, and the points that they draw."""

from functools import partial

import matplotlib
import numpy as np
from cli_helpers import ParsedHTML

from jaxreg._cli import charts
from jaxreg._cli.evaluation import subsample_points


def render_residuals(point_count, target_name="price"):
    points = np.random.default_rng(0).normal(size=(point_count, 2))
    draw = partial(charts.draw_residuals, points=points, target_name=target_name)
    return charts.render_inline_svg(draw, "Residuals")


def test_residual_chart_target_name_is_literal_text():
    chart = ParsedHTML(render_residuals(10, "$x^$ </text><b>"))
    assert "predicted $x^$ </text><b>" in chart.texts
    assert "b" not in chart.tags


def test_residual_chart_many_points_are_one_embedded_image():
    svg = render_residuals(20_000)
    chart = ParsedHTML(svg)
    links = chart.get_attribute_values("xlink:href")
    assert chart.tags.count("image") == 1
    assert all(link.startswith(("#", "data:image/png;base64,")) for link in links)
    assert len(svg) < 400_000


def test_inline_svg_user_rc_params_have_no_effect():
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "red"}):
        customized = render_residuals(10)
    assert customized == render_residuals(10)


def test_subsample_points_large_input_keeps_outlier():
    points = np.random.default_rng(0).normal(size=(400_000, 2))
    points[77] = 0, 50
    subsample = subsample_points(points)
    assert len(subsample) < 100_000
    assert subsample[:, 1].max() == 50
