"""Run each measurement in a new process. Requires Linux or macOS.

Each library has one worker, which imports the library once and forks for every request. A worker
never imports jaxreg or JAX, so their first call is that of a new process with no compile cache.
Requests and replies are lines of JSON, so a worker can run under another Python version.
"""

import importlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import Timer, Timing

PRELOADED_MODULES = {
    "adelie": "adelie",
    "gplearn": "gplearn.genetic",
    "himalaya": "himalaya.ridge",
    "scikit-learn": "sklearn.linear_model",
    "scipy": "scipy.optimize",
    "skglm": "skglm",
    "statsmodels": "statsmodels.api",
}


class Contender(NamedTuple):
    """A library and its variant: a worker count, or the name of a method or an interface."""

    library: str
    variant: int | str | None = None

    def __str__(self):
        return self.library if self.variant is None else f"{self.library} {self.variant}"


class WorkerPool(AbstractContextManager):
    """Starts the worker of each library on first use, and terminates all of them on exit."""

    def __init__(self, environment):
        self._environment = environment
        self._workers = {}

    def __exit__(self, *exception_info):
        for worker in self._workers.values():
            worker.terminate()
            worker.communicate()

    def run(self, function, case, contender, timer):
        """Return the `Timing` from `function(case, contender, timer)`, called in a new process.

        `function` must be defined at module level, and `case` must be serializable as JSON. If the
        module defines `prepare_worker(case, contender)`, the worker calls it before it forks.
        """
        if contender.library not in self._workers:
            self._workers[contender.library] = self._start_worker(contender.library)
        worker = self._workers[contender.library]
        request = {
            "module": function.__module__,
            "function": function.__name__,
            "case": case,
            "contender": contender,
            "timer": asdict(timer),
        }
        print(json.dumps(request), file=worker.stdin, flush=True)
        reply = worker.stdout.readline()
        if not reply:
            raise RuntimeError(f"contender '{contender}' failed on case {case}")
        return Timing(**json.loads(reply))

    def _start_worker(self, library):
        import_paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        variables = {
            "PYTHONPATH": os.pathsep.join(filter(None, import_paths)),
            "JAX_ENABLE_COMPILATION_CACHE": "false",
        }
        return subprocess.Popen(
            [self._environment.get_interpreter(library), "-P", "-m", "benchmarks.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
            text=True,
        )


def serve_requests():
    """Write one reply to the standard output for each request on the standard input."""
    reply_stream = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # redirect the output of libraries, so that it cannot corrupt the replies
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    for line in sys.stdin:
        _handle_request(json.loads(line), reply_stream)


def _handle_request(request, reply_stream):
    case = request["case"]
    contender = Contender(*request["contender"])
    timer = Timer(**request["timer"])
    module = importlib.import_module(request["module"])
    if contender.library in PRELOADED_MODULES:
        importlib.import_module(PRELOADED_MODULES[contender.library])
        warnings.simplefilter("ignore")
    if hasattr(module, "prepare_worker"):
        module.prepare_worker(case, contender)
    function = getattr(module, request["function"])

    exit_code = _run_in_child(lambda: _send_reply(function(case, contender, timer), reply_stream))
    if exit_code == -signal.SIGALRM:
        _send_reply(Timing(warm_seconds=timer.timeout_seconds, timed_out=True), reply_stream)
    elif exit_code != 0:
        sys.exit(1)


def _run_in_child(function):
    """Call `function` in a forked process, and return its exit code."""

    def run_child(temporary_directory):
        # A child that times out cannot delete its own temporary files.
        os.environ["TMPDIR"] = tempfile.tempdir = temporary_directory
        os.setpgid(0, 0)  # a new process group, so that its subprocesses are killed with it
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        function()

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        context = multiprocessing.get_context("fork")
        child = context.Process(target=run_child, args=[temporary_directory])
        child.start()
        try:
            child.join()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    return child.exitcode


def _send_reply(timing, reply_stream):
    print(json.dumps(asdict(timing), default=lambda array: array.tolist()), file=reply_stream)


if __name__ == "__main__":
    serve_requests()
