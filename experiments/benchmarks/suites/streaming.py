"""Cross-validation on rows that are never all in memory. A case is SOURCE:ROW_COUNT."""

import json
import math
import resource
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.harness import JAXREG, Suite
from benchmarks.timing import Timer, time_once

COLUMN_COUNT = 50
CHUNK_ROWS = 100_000
WARM_UP_ROWS = 2000
TRUE_COEF = np.where(np.arange(COLUMN_COUNT) < 10, 1.0, 0)


def generate_chunk(index, row_count):
    rng = np.random.default_rng(index)
    X = rng.standard_normal((row_count, COLUMN_COUNT))
    return X, X @ TRUE_COEF + rng.standard_normal(row_count)


def list_chunk_sizes(row_count):
    return [min(CHUNK_ROWS, row_count - start) for start in range(0, row_count, CHUNK_ROWS)]


def generate_chunks(row_count):
    for index, size in enumerate(list_chunk_sizes(row_count)):
        yield generate_chunk(index, size)


def summarize_cross_validation(timing, baseline_seconds, compile_seconds):
    cv = timing.result
    result = {
        "baseline_seconds": baseline_seconds,
        "compile_seconds": compile_seconds,
        "mse": cv.mean.min(),
        "gap": max(cv.gaps.max(), cv.path.gaps.max()),
    }
    return timing.with_result(result)


def time_first_call():
    from jaxreg import cross_validate

    return time_once(lambda: cross_validate(generate_chunks(WARM_UP_ROWS))).first_seconds


def time_generator_baseline(row_count, blas_thread_count):
    from threadpoolctl import threadpool_limits

    with threadpool_limits(blas_thread_count, "blas"):
        timing = time_once(lambda: sum(X.T @ X for X, _ in generate_chunks(row_count)))
    return timing.first_seconds


def measure_generator(row_count, contender, timer):
    """The baseline uses one BLAS thread or all, whichever is faster on the first chunks."""
    from jaxreg import cross_validate

    compile_seconds = time_first_call()
    trial_rows = min(row_count, 5 * CHUNK_ROWS)
    thread_count = min([1, None], key=lambda count: time_generator_baseline(trial_rows, count))
    timing = time_once(lambda: cross_validate(generate_chunks(row_count)))
    baseline_seconds = time_generator_baseline(row_count, thread_count)
    return summarize_cross_validation(timing, baseline_seconds, compile_seconds)


@contextmanager
def start_local_cluster():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # or it binds port 8787
    )
    with cluster, Client(cluster) as client:
        yield client


def build_dask_arrays(row_count):
    import dask
    import dask.array as da

    X_blocks = []
    y_blocks = []
    for index, size in enumerate(list_chunk_sizes(row_count)):
        X, y = dask.delayed(generate_chunk, nout=2)(index, size)
        X_blocks.append(da.from_delayed(X, (size, COLUMN_COUNT), float))
        y_blocks.append(da.from_delayed(y, (size,), float))
    return da.concatenate(X_blocks), da.concatenate(y_blocks)


def get_peak_memory_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_dask(row_count, contender, timer):
    from jaxreg import cross_validate

    compile_seconds = time_first_call()
    with start_local_cluster() as client:
        cross_validate(*build_dask_arrays(4 * CHUNK_ROWS))  # the workers import jaxreg
        X, y = build_dask_arrays(row_count)
        gram_shape = COLUMN_COUNT, COLUMN_COUNT
        grams = X.map_blocks(lambda block: block.T @ block, chunks=gram_shape, dtype=float)
        baseline_seconds = time_once(grams.sum().compute).first_seconds
        timing = time_once(lambda: cross_validate(X, y))
        worker_peaks_mb = client.run(get_peak_memory_mb).values()
    timing = replace(timing, peak_mb=max(timing.peak_mb, *worker_peaks_mb))
    return summarize_cross_validation(timing, baseline_seconds, compile_seconds)


def write_parquet_file(directory, row_count):
    """Write 12 numeric columns, one with missing values, a category of 20 values and a date."""
    import polars as pl

    for index, (X, y) in enumerate(generate_chunks(row_count)):
        row_index = pl.int_range(len(y))
        table = pl.DataFrame(X[:, :12]).with_columns(
            column_0=pl.when(row_index % 9 > 0).then("column_0"),
            town=pl.format("town {}", row_index % 20),
            sold=pl.lit(18_000 + index).cast(pl.Date),
            y=y,
        )
        table.write_parquet(Path(directory, f"part{index:06}.pq"))
    path = Path(directory, "all.parquet")
    pl.scan_parquet(Path(directory, "part*.pq")).sink_parquet(path)
    return path


def measure_parquet(row_count, contender, timer):
    with tempfile.TemporaryDirectory() as directory:
        path = write_parquet_file(directory, row_count)
        arguments = ["fit", path, "--target", "y", "--out", directory, "--json"]
        timing = Timer(max_repeats=0).time_process([sys.executable, "-m", "jaxreg", *arguments])
        file_mb = path.stat().st_size / 2**20
    return timing.with_result({"file_mb": file_mb, "mse": json.loads(timing.result)["test"]["mse"]})


def run_case(harness, case):
    source, row_count = case.split(":")
    measure = {"generator": measure_generator, "dask": measure_dask, "parquet": measure_parquet}
    timing = harness.measure(measure[source], int(float(row_count)), JAXREG)

    def format_result(key, format_spec):
        return tables.format_values([timing.result.get(key, math.nan)], format_spec)

    time_ratio = timing.first_seconds / timing.result.get("baseline_seconds", math.nan)
    row = {
        "Case": f"`{case}`",
        "Baseline, s": format_result("baseline_seconds", ".3g"),
        "jaxreg, s": f"{timing.first_seconds:.3g}",
        "Time ratio": tables.format_values([time_ratio], ".2f"),
        "Peak of any process, MB": f"{timing.peak_mb:.0f}",
        "File, MB": format_result("file_mb", ",.0f"),
        "First call, s": format_result("compile_seconds", ".2g"),
        "MSE": format_result("mse", ".4g"),
        "Gap": format_result("gap", ".0e"),
    }
    return [row]


SUITES = [
    Suite(
        name="streaming",
        method="A case is a source and a row count. `generator` and `dask` (two worker processes) "
        "cross-validate a lasso on 50 generated columns, with 10 folds × 100 λ, in chunks of "
        "100,000 rows, once, after a first call that compiles. The baseline generates the same "
        "chunks and takes `X.T @ X` of each. `parquet` is the whole of `jaxreg fit` on a file "
        "with 12 numeric columns, missing values, a category of 20 values and a date.",
        run_case=run_case,
        cases=[
            *["generator:5e6", "generator:5e7", "dask:5e6", "dask:5e7"],
            *["parquet:2e6", "parquet:2e7"],
        ],
        quick_cases=[f"generator:{WARM_UP_ROWS}"],
        unpublished_columns=["First call, s", "MSE", "Gap"],
    )
]
