"""Format the result of a fit as one HTML page that needs no other file, script or network."""

import html
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from jaxreg._cli import charts, text_report
from jaxreg._cli.fit import FitReport
from jaxreg._cli.fit_record import Record
from jaxreg._cli.text_report import MAX_SENTENCE_CHARACTERS, Section
from jaxreg._utils.formatting import escape_control_characters

MAX_LISTED_COEFFICIENTS = 25
# A chart with many points or lines embeds them as a PNG in a data URL.
CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
STYLE_SHEET = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem;
  color: #1a1a1a; background: #fff; overflow-wrap: break-word }
h1 { font-size: 1.7rem } h2 { font-size: 1.2rem; margin: 2.2rem 0 .5rem } p { margin: .4rem 0 }
div { overflow-x: auto } svg { width: 100%; min-width: 36rem; height: auto; overflow: visible }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; vertical-align: top }
th { border-bottom: 1.5px solid #555 } tr:nth-child(even) { background: #f3f5f7 }
.text { text-align: left }
"""


def format_html_report(report: FitReport, record: Record) -> str:
    """Return the contents of report.html. `record` is that of `report`."""
    title = _escape_text(f"{record['target']} in {Path(record['file']).name}")
    parts = [
        "<!doctype html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">',
        f"<title>{title}</title>",
        f"<style>{STYLE_SHEET}</style>",
        f"<h1>{title}</h1>",
        *_format_section(text_report.build_model_section(record)),
        *_format_section(text_report.build_notes_section(record)),
        *_format_section(text_report.build_test_section(record)),
        *_format_section(text_report.build_coefficients_section(record, MAX_LISTED_COEFFICIENTS)),
        *_format_charts(report, record),
        *_format_section(text_report.build_worst_rows_section(record)),
        *_format_section(text_report.build_columns_section(record)),
        "</html>",
    ]
    return "\n".join(parts) + "\n"


def _escape_text(text: str) -> str:
    return html.escape(escape_control_characters(text, MAX_SENTENCE_CHARACTERS))


def _format_section(section: Section) -> list[str]:
    """Return the lines of `section`, or none if it is empty."""
    if not section.table and not section.sentences:
        return []
    lines = [f"<h2>{_escape_text(section.heading)}</h2>"]
    if section.table:
        lines += _format_table(section.table, section.text_column_count)
    return lines + [f"<p>{_escape_text(sentence)}</p>" for sentence in section.sentences]


def _format_table(table: Sequence[Sequence[str]], text_column_count: int) -> list[str]:
    header, *rows = table
    column_attributes = [
        ' class="text"' if index < text_column_count or name == "flags" else ""
        for index, name in enumerate(header)
    ]

    def format_row(tag: str, fields: Sequence[str]) -> str:
        elements = [
            f"<{tag}{attributes}>{_escape_text(field)}</{tag}>"
            for attributes, field in zip(column_attributes, fields, strict=True)
        ]
        return f"<tr>{''.join(elements)}</tr>"

    body = [format_row("td", row) for row in rows]
    return ["<div><table>", format_row("th", header), *body, "</table></div>"]


def _format_charts(report: FitReport, record: Record) -> list[str]:
    split = text_report.get_evaluated_split(record)
    return [
        _format_chart(
            "Coefficient path",
            "Each coefficient as a function of the penalty. The largest are labeled.",
            partial(charts.draw_coefficient_path, cv=report.cv),
        ),
        _format_chart(
            "Cross-validation",
            "The error on held-out folds of the training rows, which selected λ.",
            partial(charts.draw_score_curve, cv=report.cv),
        ),
        _format_chart(
            "Residuals",
            f"One point for each {split} row. A trend, or a change in the spread, shows structure "
            "that the model does not capture.",
            partial(
                charts.draw_residuals,
                points=report.evaluator.residual_points,
                target_name=text_report.format_fitted_target(record),
            ),
        ),
    ]


def _format_chart(heading: str, caption: str, draw: charts.DrawFunction) -> str:
    """Format a chart whose `heading` and `caption` contain no markup and no text of the user's."""
    svg = charts.render_inline_svg(draw, heading)
    figure = f'<div role="img" aria-label="{heading}">{svg}</div>'
    return f"<h2>{heading}</h2>\n<p>{caption}</p>\n{figure}"
