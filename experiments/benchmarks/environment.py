"""Find the installed peers, and describe the hardware and software of a run."""

import os
import platform
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

CPU_INFO_PATH = Path("/proc/cpuinfo")
PYTHON_VERSION_SCRIPT = "import sys, importlib.metadata as m; print(m.version(sys.argv[1]))"
GLMNET_VERSION_SCRIPT = (
    "invisible(find.package('doParallel')); cat(format(packageVersion('glmnet')))"
)


class Environment:
    """Selects the interpreter of each library.

    Args:
        interpreters: The interpreter for each library that needs its own.
        peer_interpreter: The interpreter for peers that the current one lacks, or None.
    """

    def __init__(self, interpreters, peer_interpreter=None):
        self._interpreters = interpreters
        self._peer_interpreter = peer_interpreter

    def get_interpreter(self, library):
        if library in self._interpreters:
            return self._interpreters[library]
        if library == "jaxreg" or self._peer_interpreter is None:
            return sys.executable
        is_installed = _query_version(library, sys.executable) is not None
        return sys.executable if is_installed else self._peer_interpreter

    def get_version(self, library):
        """Return the version of `library`, or None if it is not installed."""
        return _query_version(library, self.get_interpreter(library))

    def describe(self, peers):
        """Return a sentence that names the hardware, and the versions of JAX and of `peers`."""
        interpreter = self.get_interpreter("jaxreg")
        python_version = _run_command([interpreter, "--version"]).rpartition(".")[0]
        versions = [python_version, f"JAX {_query_version('jax', interpreter)}"]
        versions += [f"{peer} {self.get_version(peer)}" for peer in peers]
        hardware = f"{os.process_cpu_count()} cores of {_get_cpu_name()}, {platform.system()}"
        return f"Measured on {hardware}, {', '.join(versions)}."


@cache
def _query_version(library, interpreter):
    if library != "glmnet":
        return _run_command([interpreter, "-c", PYTHON_VERSION_SCRIPT, library])
    if shutil.which("Rscript") is None:
        return None
    return _run_command(["Rscript", "-e", GLMNET_VERSION_SCRIPT])


def _run_command(command):
    """Return the standard output of `command`, or None if it fails."""
    process = subprocess.run(command, capture_output=True, text=True)
    return process.stdout.strip() if process.returncode == 0 else None


def _get_cpu_name():
    cpu_info = CPU_INFO_PATH.read_text() if CPU_INFO_PATH.exists() else ""
    match = re.search(r"model name\s*: (.+)", cpu_info)
    return match[1] if match else platform.machine()
