"""`jaxreg demo`."""

import re

from typer.testing import CliRunner

from jaxreg._cli.app import app


def test_demo_prints_results_and_writes_two_plots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0
    assert "bmi" in result.output
    assert re.search(r"fista +[1-9]\d+ ", result.output)
    assert re.search(r"auto +0 ", result.output)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["jaxreg_cv.png", "jaxreg_path.png"]
