"""Helpers that the tests of the ``jaxreg`` command share."""

from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

from jaxreg._cli import charts
from jaxreg._cli.app import app


def run_command(*arguments, exit_code=0):
    """Run ``jaxreg`` in this process, and check its exit code."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def read_report(output_directory):
    return (output_directory / "report.html").read_text(encoding="utf-8")


def disable_charts(monkeypatch: pytest.MonkeyPatch):
    """Omit the report's charts, which take longer to render than a small fit takes."""
    monkeypatch.setattr(charts, "render_inline_svg", lambda draw, chart_name: "")


class ParsedHTML(HTMLParser):
    """The tags, the attributes and the text nodes of an HTML or SVG document."""

    def __init__(self, document):
        super().__init__()
        self.tags = []
        self.attributes = []
        self.texts = []
        self.feed(document)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)

    def get_attribute_values(self, *names):
        return [value for name, value in self.attributes if name in names]
