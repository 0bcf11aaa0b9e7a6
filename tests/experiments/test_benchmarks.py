"""The benchmark runner: its suites, its timeouts, and when it replaces a published table."""

import importlib
import json

import pytest
from benchmarks import pages, runner
from benchmarks.environment import Environment
from benchmarks.harness import Harness, Suite, list_worker_variants
from benchmarks.suites import SUITES
from benchmarks.timing import Timer, Timing
from benchmarks.worker import Contender, WorkerPool

SLEEPING_MODULE = """
import time

def measure(case, contender, timer):
    return timer.time_call(lambda: time.sleep(case[str(contender)]))
"""
PAGE_TEXT = """Before
<!-- suite: example; peers: {peers} -->
old table
<!-- end -->
<!-- suite: other; peers: none -->
other table
<!-- end -->
"""


def run_example_case(harness, case):
    for library in ["scipy", "uninstalled-peer"]:
        if harness.is_available(library):
            harness.measure(None, case, Contender(library))
    return [{"Case": case, "Warm, s": "1.5"}]


EXAMPLE_SUITE = Suite(
    name="example",
    method="The method.",
    run_case=run_example_case,
    cases=["small", "ames"],
    quick_cases=[],
    timer=Timer(max_repeats=0),
)


@pytest.fixture
def page_path(tmp_path, monkeypatch):
    """A page that the runner updates in place of the documentation, with mocked measurements."""
    path = tmp_path / "page.md"
    monkeypatch.setattr(pages, "PAGE_PATHS", [path])
    monkeypatch.setattr(WorkerPool, "run", lambda *_: Timing())
    monkeypatch.setenv("JAXREG_DATA", str(tmp_path))
    return path


def run_example_suite(page_path, flags=()):
    args = runner.parse_arguments([*flags, "--out", str(page_path.parent)])
    environment = Environment({})
    runner.run_suite(EXAMPLE_SUITE, args, environment, WorkerPool(environment))


@pytest.mark.parametrize("name", SUITES)
def test_suite_quick_run_saves_rows_and_keeps_pages(name, tmp_path):
    original_pages = [path.read_text() for path in pages.PAGE_PATHS]
    peer_flags = ["--peers", "scikit-learn", "scipy", "statsmodels", "jaxopt", "optax"]
    runner.main([name, "--quick", "--out", str(tmp_path), *peer_flags])
    record = json.loads((tmp_path / f"benchmark_{name}.json").read_text())
    assert record["results"]["rows"]
    assert record["settings"]["quick"]
    assert record["versions"]["jax"]
    assert [path.read_text() for path in pages.PAGE_PATHS] == original_pages


@pytest.mark.parametrize("name", SUITES)
def test_published_block_states_the_current_method(name):
    assert SUITES[name].method in pages.find_block(name).text.replace("\n", " ")


def test_complete_run_replaces_only_its_own_block(page_path):
    page_path.write_text(PAGE_TEXT.format(peers="scipy"))
    run_example_suite(page_path)
    text = page_path.read_text()
    assert text.startswith("Before\n<!-- suite: example; peers: scipy -->\nThe method. Measured on")
    assert "| ames | 1.5 |" in text
    assert "old table" not in text
    assert "other table" in text


def test_missing_peer_is_named_and_keeps_table_unless_allowed(page_path, capsys):
    page_path.write_text(PAGE_TEXT.format(peers="scipy, uninstalled-peer"))
    run_example_suite(page_path)
    output = capsys.readouterr()
    assert "uninstalled-peer is not installed" in output.err
    assert "did not run: uninstalled-peer" in output.out
    assert "old table" in page_path.read_text()
    run_example_suite(page_path, ["--allow-fewer-peers"])
    assert pages.find_block("example").peers == ["scipy"]


@pytest.mark.parametrize(
    "flags", [["--cases", "small"], ["--tight"], ["--also", "fista"], ["--peers", "glmnet"]]
)
def test_nondefault_run_keeps_table(flags, page_path):
    page_path.write_text(PAGE_TEXT.format(peers="scipy"))
    run_example_suite(page_path, flags)
    assert "old table" in page_path.read_text()


def test_run_without_real_data_keeps_table(page_path, monkeypatch):
    monkeypatch.delenv("JAXREG_DATA")
    page_path.write_text(PAGE_TEXT.format(peers="scipy"))
    run_example_suite(page_path)
    assert "old table" in page_path.read_text()


def test_harness_times_out_slow_peer_and_keeps_fastest_variant(tmp_path, monkeypatch):
    (tmp_path / "sleeping_suite.py").write_text(SLEEPING_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    measure = importlib.import_module("sleeping_suite").measure
    # A second variant of the slow peer would fail, because the case has no entry for it.
    sleep_seconds = {"jaxreg": 0, "numpy 1": 0.4, "numpy 2": 0, "pytest 1": 1000}
    peers = list_worker_variants(["numpy", "pytest"])
    environment = Environment({})
    with WorkerPool(environment) as worker_pool:
        harness = Harness(EXAMPLE_SUITE, runner.parse_arguments([]), environment, worker_pool)
        timings = harness.measure_against_peers(measure, sleep_seconds, peers)
    assert timings.peers[Contender("pytest", 1)].timed_out
    assert timings.fastest_peer == Contender("numpy", 2)
