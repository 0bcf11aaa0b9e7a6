"""Read and replace the generated blocks of the Markdown pages.

A block starts with `<!-- suite: NAME; peers: A, B -->` and ends with `<!-- end -->`.
"""

import re
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGE_PATHS = [
    REPOSITORY_ROOT / "docs/benchmarks.md",
    REPOSITORY_ROOT / "experiments/benchmarks/README.md",
]


class Block(NamedTuple):
    page_path: Path
    text: str  # with both markers
    peers: list[str]


def find_block(suite_name):
    """Return the `Block` of a suite, or raise `LookupError` if no page has one."""
    pattern = rf"<!-- suite: {re.escape(suite_name)}; peers: (.*?) -->\n.*?<!-- end -->"
    for page_path in PAGE_PATHS:
        match = re.search(pattern, page_path.read_text(encoding="utf-8"), re.DOTALL)
        if match:
            peers = [] if match[1] == "none" else match[1].split(", ")
            return Block(page_path, match[0], peers)
    raise LookupError(f"no page has a marker comment for suite {suite_name!r}")


def format_block(suite_name, peers, content):
    peer_list = ", ".join(sorted(peers)) or "none"
    return f"<!-- suite: {suite_name}; peers: {peer_list} -->\n{content}\n<!-- end -->"


def replace_block(block, new_text):
    page = block.page_path.read_text(encoding="utf-8")
    block.page_path.write_text(page.replace(block.text, new_text), encoding="utf-8")
