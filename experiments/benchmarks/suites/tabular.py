"""The whole `jaxreg fit` command, and the overhead of data frames.

A case of `command` is a real data set or a row count. One of `frames` is a workload or a shape.
"""

import json
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import tables, workloads
from benchmarks.harness import JAXREG, Suite
from benchmarks.timing import Timer, Timing
from benchmarks.worker import Contender


class DataFile(NamedTuple):
    name: str
    target: str
    id_columns: str
    categorical_column: str
    date_column: str | None = None


REAL_FILES = {
    "ames": DataFile("ames.csv", "SalePrice", "Order,PID", "MS SubClass"),
    "king_county": DataFile("kc_house.csv", "price", "id", "zipcode", "date"),
}
SYNTHETIC_FILE = DataFile("synthetic.csv", "y", "id", "code")
JAXREG_COMMAND = [sys.executable, "-m", "jaxreg"]
SKLEARN_SCRIPT_PATH = Path(__file__).parents[1] / "sklearn_pipeline.py"


def write_synthetic_file(path, row_count):
    """Write an id, a category code, y, and 12 numeric columns, one with missing values."""
    import pandas as pd

    X, y = workloads.generate_synthetic_data(row_count, 12, 0.5, 5)
    codes = np.arange(row_count) % 10
    table = pd.DataFrame(X.round(4)).add_prefix("x")
    table = table.assign(id=range(row_count), code=codes, y=y + codes % 3)
    table.loc[::9, "x0"] = np.nan
    table.to_csv(path, index=False)


def measure_command(case, contender, timer):
    """The result is the standard output of the command."""
    variables = {
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_COMPILATION_CACHE_DIR": case["cache_directory"],
    }
    command = case["arguments"]
    if contender.library == "scikit-learn":
        command = [sys.executable, SKLEARN_SCRIPT_PATH, contender.variant, *command]
    else:
        command = [*JAXREG_COMMAND, *command]
    return timer.time_process(command, os.environ | variables)


def time_commands(harness, case, directory):
    """Return the `Timing` of each command that applies to `case`, by name."""
    if case in REAL_FILES:
        data_file = REAL_FILES[case]
        data_path = str(workloads.get_data_path(data_file.name))
    else:
        data_file = SYNTHETIC_FILE
        data_path = str(directory / data_file.name)
        write_synthetic_file(data_path, int(case))
    data_arguments = [data_path, "--target", data_file.target, "--drop", data_file.id_columns]
    data_arguments += ["--categorical", data_file.categorical_column]
    fit_arguments = ["fit", *data_arguments, "--out", str(directory), "--json"]
    peer_arguments = [*data_arguments, "--out", str(directory / "peer")]
    if data_file.date_column:
        peer_arguments += ["--date", data_file.date_column]

    def measure(contender, arguments, **timer_fields):
        request = {"arguments": arguments, "cache_directory": str(directory / "cache")}
        return harness.measure(measure_command, request, contender, **timer_fields)

    timings = {"cold": measure(JAXREG, fit_arguments, max_repeats=1)}
    if not harness.args.quick:
        timings["cached"] = measure(JAXREG, fit_arguments)
        timings["predict"] = measure(JAXREG, ["predict", str(directory), data_path])
        timings["help"] = measure(JAXREG, ["--help"])
    if harness.is_available("scikit-learn"):
        timings["path"] = measure(Contender("scikit-learn", "path"), peer_arguments)
        if case in REAL_FILES:
            grid_search = Contender("scikit-learn", "grid")
            timings["grid"] = measure(grid_search, peer_arguments, max_repeats=1)
    return timings


def run_command_case(harness, case):
    with tempfile.TemporaryDirectory() as directory:
        timings = time_commands(harness, case, Path(directory))

    def format_time(name):
        if name not in timings:
            return tables.MISSING_VALUE
        return f"{timings[name].warm_seconds:.2f} ({timings[name].peak_mb:.0f})"

    def format_speedups(peer):
        if peer not in timings:
            return tables.MISSING_VALUE
        pairs = [[timings[name], timings[peer]] for name in ("cold", "cached") if name in timings]
        return ", ".join(str(tables.compute_speedup(pair)) for pair in pairs)

    outputs = [timings[name].result for name in ("cold", "path") if name in timings]
    test_rmses = [json.loads(output)["test"]["rmse"] for output in outputs]
    row = {
        "Case": case,
        "jaxreg, cold": format_time("cold"),
        "jaxreg, cached": format_time("cached"),
        "Grid": format_time("grid"),
        "Path": format_time("path"),
        "Speed-up over grid: cold, cached": format_speedups("grid"),
        "Over path": format_speedups("path"),
        "`predict`, all rows": format_time("predict"),
        "Test RMSE": tables.format_values(test_rmses, ",.6g"),
        "`--help`": format_time("help"),
    }
    return [row]


def measure_frames(case, contender, timer):
    """The result is the warm seconds of each container. Their calls are interleaved."""
    import pandas as pd
    import polars as pl

    import jaxreg

    X, y = workloads.load_raw_data(case)
    containers = {
        "array": np.ascontiguousarray(X),
        "pandas": pd.DataFrame(np.asfortranarray(X)),
        "Polars": pl.DataFrame(X),
    }
    for container in containers.values():
        jaxreg.cross_validate(container, y)  # warm-up
    durations = {name: [] for name in containers}
    while True:
        for name, container in containers.items():
            start = time.perf_counter()
            jaxreg.cross_validate(container, y)
            durations[name].append(time.perf_counter() - start)
        if timer.max_repeats == 0 or sum(durations["array"]) >= timer.budget_seconds:
            return Timing(result={name: statistics.median(durations[name]) for name in containers})


def run_frames_case(harness, case):
    seconds = harness.measure(measure_frames, case, JAXREG).result
    array_seconds = seconds.pop("array")
    overheads = {name: f"{value / array_seconds - 1:.0%}" for name, value in seconds.items()}
    return [{"Workload": case, **overheads, "Array, s": f"{array_seconds:.3g}"}]


SUITES = [
    Suite(
        name="command",
        method="Seconds of whole processes, with peak MB in brackets. Each reads the file, splits "
        "it, cross-validates a lasso on 10 folds, tests it, and writes a model, a table and a "
        'report. A number is a synthetic file of that many rows × 15. "Cold" has an empty compile '
        'cache. The peers are two leak-free scikit-learn scripts: "grid" is `GridSearchCV` over a '
        '`Pipeline` on all cores, with 20 of the 100 λ, and "path" encodes each fold once and '
        'runs one `lasso_path`. "Cold" and "grid" are single runs, and the others medians of up '
        "to 3.",
        run_case=run_command_case,
        cases=[*REAL_FILES, "300", "300000"],
        quick_cases=["60"],
        unpublished_columns=["`--help`"],
        timer=Timer(max_repeats=3, budget_seconds=math.inf),
    ),
    Suite(
        name="frames",
        method="How much longer a warm `cross_validate` takes on a numeric frame than on an array.",
        run_case=run_frames_case,
        cases=workloads.STANDARD_WORKLOADS,
        quick_cases=[workloads.QUICK_WORKLOAD],
        unpublished_columns=["Array, s"],
        timer=Timer(budget_seconds=1.5),
    ),
]
