"""The Python code in the docs of release 0.1.0 still runs.

Each file in ``released_docs/`` holds the code blocks of one page, joined by a newline. A page whose
current blocks are identical is run by the test of the current docs, and is not run again here.
"""

import hashlib
import re
from pathlib import Path

import pytest

RELEASE_DIRECTORY = Path(__file__).parent
ROOT = RELEASE_DIRECTORY.parents[1]
RELEASED_CODE_SHA256 = "b0964edfee081df2402d9ec12c5321277c280ae27aefb84426bf3787843dc382"


def extract_code(page):
    """Return the Python code blocks of the Markdown file ``page``, joined by a newline."""
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


RELEASED_CODE = {
    file.stem: file.read_text("utf-8")
    for file in sorted(RELEASE_DIRECTORY.glob("released_docs/*.txt"), key=str)
}
CURRENT_CODE = {extract_code(page) for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
CHANGED_PAGES = [name for name, code in RELEASED_CODE.items() if code not in CURRENT_CODE]


@pytest.mark.parametrize("page_name", CHANGED_PAGES)
def test_released_page_changed_since_release_runs(page_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(RELEASED_CODE[page_name], f"{page_name}.txt", "exec"), {"__name__": "docs"})


def test_released_pages_as_stored_match_checksum():
    """A released page that is edited or deleted no longer tests the release's code."""
    digest = hashlib.sha256("".join(RELEASED_CODE.values()).encode()).hexdigest()
    assert digest == RELEASED_CODE_SHA256


def test_released_pages_changed_or_not_are_all_executed():
    other_tests = [
        file.read_text("utf-8")
        for file in ROOT.glob("tests/**/test_*.py")
        if RELEASE_DIRECTORY not in file.parents
    ]
    has_current_docs_test = any("```python" in text and "exec(" in text for text in other_tests)
    delegated_pages = RELEASED_CODE.keys() - set(CHANGED_PAGES)
    assert has_current_docs_test or not delegated_pages, (
        f"no test executes the current docs, so nothing runs {sorted(delegated_pages)}"
    )
