"""Measure the wall time and peak memory of a function call or of a whole process."""

import ctypes
import math
import re
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

# Only Linux has these files. Writing "5" to the second resets the process's peak memory.
STATUS_PATH = Path("/proc/self/status")
CLEAR_REFS_PATH = Path("/proc/self/clear_refs")

# A child inherits its parent's peak memory, so this small process launches the measured one.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Timing:
    """The measurements of one call. NaN marks a value that was not measured."""

    first_seconds: float = math.nan
    warm_seconds: float = math.nan  # median of the later calls; the first call if there are none
    first_added_mb: float = math.nan  # peak memory that the first call adds
    warm_added_mb: float = math.nan  # peak memory that a warm call adds
    peak_mb: float = math.nan  # peak memory of the whole process
    result: object = None
    timed_out: bool = False  # if true, `warm_seconds` is the timeout

    def with_result(self, result):
        return replace(self, result=result)


@dataclass(frozen=True)
class Timer:
    """Times one cold call, then up to `max_repeats` warm calls or about `budget_seconds`."""

    max_repeats: int = 21
    budget_seconds: float = 3
    single_call_seconds: float = math.inf  # a slower first call is not repeated
    timeout_seconds: float | None = None  # a slower first call terminates this process

    def time_call(self, function):
        """Return the `Timing` of `function()`, with the first call's return value as result."""
        with self.enforce_timeout():
            first = _profile_call(function)
        if self.max_repeats == 0 or first.first_seconds > self.single_call_seconds:
            return first
        second = _profile_call(function)
        # Profiling returns memory to the system, which slows a fast call, so only a slow call's
        # profiled time is kept.
        durations = [second.first_seconds] if second.first_seconds > self.budget_seconds else []
        second = second.with_result(None)
        while self._should_repeat(durations):
            start = time.perf_counter()
            function()
            durations.append(time.perf_counter() - start)
        return replace(
            first,
            warm_seconds=statistics.median(durations),
            warm_added_mb=second.first_added_mb,
            peak_mb=max(first.peak_mb, second.peak_mb),
        )

    def time_process(self, command, env=None):
        """Return the `Timing` of `command`, with its standard output as result.

        Every run is a new process, so the first one also counts toward the median.
        """
        with self.enforce_timeout():
            first = _profile_process(command, env)
        durations = [first.first_seconds]
        while first.first_seconds <= self.single_call_seconds and self._should_repeat(durations):
            durations.append(_profile_process(command, env).first_seconds)
        return replace(first, warm_seconds=statistics.median(durations))

    @contextmanager
    def enforce_timeout(self):
        """Raise SIGALRM on timeout. It has no handler, so it also interrupts compiled code."""
        if self.timeout_seconds is None:
            yield
            return
        signal.setitimer(signal.ITIMER_REAL, self.timeout_seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _should_repeat(self, durations):
        return len(durations) < self.max_repeats and sum(durations) < self.budget_seconds


def time_once(function):
    """Return the `Timing` of a single call."""
    return Timer(max_repeats=0).time_call(function)


def _profile_call(function):
    _reset_peak_memory()
    baseline_mb = _read_memory_mb("VmRSS")
    start = time.perf_counter()
    result = function()
    seconds = time.perf_counter() - start
    peak_mb = _read_memory_mb("VmHWM")
    return Timing(
        first_seconds=seconds,
        warm_seconds=seconds,
        first_added_mb=peak_mb - baseline_mb,
        peak_mb=peak_mb,
        result=result,
    )


def _profile_process(command, env):
    launcher_command = [sys.executable, "-c", LAUNCHER_SCRIPT, *command]
    process = subprocess.run(launcher_command, env=env, capture_output=True, text=True)
    if process.returncode != 0:
        raise RuntimeError(f"command {command} failed:\n{process.stderr}")
    *output_lines, measurement_line = process.stdout.splitlines()
    seconds, peak_mb = map(float, measurement_line.split())
    return Timing(first_seconds=seconds, peak_mb=peak_mb, result="\n".join(output_lines))


def _reset_peak_memory():
    if not STATUS_PATH.exists():
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)  # otherwise reuse of freed memory would not raise the peak
    CLEAR_REFS_PATH.write_text("5")


def _read_memory_mb(field):
    if not STATUS_PATH.exists():
        return math.nan
    kilobytes = re.search(rf"{field}:\s*(\d+)", STATUS_PATH.read_text())[1]
    return int(kilobytes) / 1024
