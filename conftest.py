"""Fixtures and settings that all tests share.

Nearly all of the suite's time goes into compiling. So XLA optimizes less here than it does for
users, and all test processes share one cache of compiled code.
"""

import gc
import itertools
import os
from collections import Counter
from pathlib import Path

FAST_COMPILE_FLAGS = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
os.environ.setdefault("XLA_FLAGS", " ".join(FAST_COMPILE_FLAGS))  # before JAX starts
if "PYTEST_XDIST_WORKER" in os.environ:  # there is already one process for each core
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax  # noqa: E402
import matplotlib  # noqa: E402
import pytest  # noqa: E402
from matplotlib import pyplot  # noqa: E402

from jaxreg._utils.arrays import FAST_COMPILE_OPTIONS  # noqa: E402

MAX_MEMORY_MAPS = 35_000  # Linux allows a process 65,530
CPU_SECONDS_BY_FILE = Counter()
TEST_COUNTER = itertools.count()


def pytest_configure(config):
    matplotlib.use("Agg")
    gc.set_threshold(100_000)  # tracing allocates many objects that stay alive
    if FAST_COMPILE_FLAGS[0] in os.environ["XLA_FLAGS"]:
        FAST_COMPILE_OPTIONS.clear()  # they would override the flag
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("xla")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def data_directory():
    """The directory of real data sets."""
    if "JAXREG_DATA" not in os.environ:
        pytest.skip("set JAXREG_DATA to the directory of real data sets")
    return os.environ["JAXREG_DATA"]


@pytest.fixture
def compile_events():
    """A list that grows by one each time that XLA compiles or loads a program."""
    events = []

    def record_event(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    yield events
    jax.monitoring.unregister_event_duration_listener(record_event)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(autouse=True)
def _free_compiled_code():
    """Each executable holds many memory maps, so free them all before the process runs out."""
    yield
    maps = Path("/proc/self/maps")
    if (
        next(TEST_COUNTER) % 10 == 0
        and maps.exists()
        and maps.read_bytes().count(b"\n") > MAX_MEMORY_MAPS
    ):
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def _record_cpu_seconds(request):
    start = sum(os.times()[:4])
    yield
    request.node.user_properties.append(("cpu_seconds", sum(os.times()[:4]) - start))


def pytest_runtest_logreport(report):
    seconds = dict(report.user_properties).get("cpu_seconds", 0)
    CPU_SECONDS_BY_FILE[report.fspath] += seconds
    CPU_SECONDS_BY_FILE[report.nodeid] += seconds


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("most CPU seconds")
    for name, seconds in CPU_SECONDS_BY_FILE.most_common(60):
        terminalreporter.write_line(f"{seconds:7.1f}  {name}")
