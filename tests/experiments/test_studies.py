"""Every study runs in its quick form, and is listed in the README."""

import importlib
import json
import re
from pathlib import Path

import pytest

EXPERIMENTS_DIRECTORY = Path(__file__).parents[2] / "experiments"
README_TEXT = (EXPERIMENTS_DIRECTORY / "README.md").read_text()
LISTED_SCRIPTS = set(re.findall(r"python experiments/(\w+)\.py", README_TEXT))


@pytest.mark.parametrize("name", sorted(LISTED_SCRIPTS - {"run_benchmarks"}))
def test_study_quick_run_saves_results_and_figure(name, tmp_path):
    importlib.import_module(name).main(["--quick", "--out", str(tmp_path)])
    record = json.loads((tmp_path / f"{name}.json").read_text())
    assert record["results"]
    assert record["settings"]["quick"]
    assert record["versions"]["jax"]
    assert (tmp_path / f"{name}.png").is_file()


def test_readme_lists_every_script():
    paths = EXPERIMENTS_DIRECTORY.glob("*.py")
    scripts = {path.stem for path in paths if '__name__ == "__main__"' in path.read_text()}
    assert scripts == LISTED_SCRIPTS
