"""Dask collections give the same results as the same rows in memory, on any scheduler."""

import os
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from stream_helpers import (
    CHUNK_EDGES,
    FOLDS,
    GRID,
    LABELS,
    N,
    P,
    assert_close,
    assert_cv_results_equal,
    make_frame,
    make_table,
    replace_element,
    split_into_chunks,
)

from jaxreg import cross_validate, fit
from jaxreg._streaming import dask_source

X, Y = make_table(offset=0)
OFFSET_X, OFFSET_Y = make_table()
NAMES = list("abcdef")
FRAME = pd.DataFrame(X, columns=NAMES).assign(y=Y)
CHUNK_LENGTHS = tuple(np.diff(CHUNK_EDGES).tolist())


def test_dask_array_with_large_offsets_matches_chunks_and_memory():
    dask_X = da.from_array(OFFSET_X, (CHUNK_LENGTHS, 4))
    result = cross_validate(dask_X, da.from_array(OFFSET_Y, 999), GRID, FOLDS)
    chunks = split_into_chunks(OFFSET_X, OFFSET_Y)
    assert_cv_results_equal(result, cross_validate(chunks, lambdas=GRID, folds=FOLDS))
    assert_cv_results_equal(result, cross_validate(OFFSET_X, OFFSET_Y, GRID, LABELS))

    predictions = result.path.predict(dask_X)
    assert isinstance(predictions, da.Array)
    assert predictions.shape == (N, len(result.path))
    assert_close(predictions.compute(), result.path.predict(OFFSET_X))
    assert_close(result.model.predict(dask_X).compute(), result.model.predict(OFFSET_X))


def test_dask_labels_with_numpy_weights_match_memory():
    labels = np.arange(N) // 750
    options = {"weights": 1 + np.arange(N) % 3, "metric": "mae"}
    dask_X = da.from_array(X, (CHUNK_LENGTHS, P))
    actual = cross_validate(dask_X, Y, GRID, da.from_array(labels, 500), **options)
    assert_cv_results_equal(actual, cross_validate(X, Y, GRID, labels, **options))


def test_partitions_of_unknown_length_match_chunks():
    mask = X[:, 0] > np.median(X[:, 0])
    table = da.from_array(np.c_[X, Y], (CHUNK_LENGTHS, P + 1))
    filtered = table[da.from_array(mask, (CHUNK_LENGTHS,))]
    actual = cross_validate(filtered[:, :-1], filtered[:, -1], GRID, FOLDS)
    assert_cv_results_equal(actual, cross_validate([(X[mask], Y[mask])], None, GRID, FOLDS))


def test_dask_frame_with_categories_and_missing_values_matches_memory():
    houses = make_frame()
    expected = cross_validate(houses[["area", "town"]], houses.price, GRID, LABELS)
    frame = dd.from_pandas(houses, npartitions=7)
    assert_cv_results_equal(cross_validate(frame, "price", GRID, FOLDS), expected)
    unaligned_y = dd.from_pandas(houses.price, npartitions=3)
    actual = cross_validate(frame[["area", "town"]], unaligned_y, GRID, FOLDS)
    assert_cv_results_equal(actual, expected)
    for result in (expected.model, expected.path):
        assert_close(result.predict(frame).compute(), result.predict(houses))


def test_shuffled_frame_and_its_series_stay_aligned():
    frame = dd.from_pandas(FRAME.assign(key=np.arange(N) % 50), npartitions=8)
    keys = dd.from_pandas(pd.DataFrame({"key": range(50), "extra": 0}), npartitions=5)
    expected = fit(X, Y, 0.1)
    for shuffled in (frame.shuffle("key"), frame.merge(keys, on="key"), frame.set_index("key")):
        assert_close(fit(shuffled[NAMES], shuffled.y, 0.1).coef, expected.coef)


def test_parquet_columns_with_fused_partitions_match_memory(tmp_path):
    wide_frame = FRAME.assign(**dict.fromkeys("ghijklmnopq", Y))
    dd.from_pandas(wide_frame, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    assert len(frame.y.to_delayed()) < frame.npartitions  # Dask fuses the reads of few columns
    expected = cross_validate(FRAME[NAMES], Y, GRID, LABELS)
    for features, y in [(frame[NAMES], frame.y), (frame[[*NAMES, "y"]], "y"), (frame[NAMES], Y)]:
        assert_cv_results_equal(cross_validate(features, y, GRID, FOLDS), expected)


def test_equal_partition_counts_with_different_edges_are_realigned():
    frame = dd.from_pandas(FRAME, npartitions=8)
    expected = fit(X, Y, 0.1)
    inputs = [
        (frame[NAMES], da.from_array(Y, 376)),
        (da.from_array(X, (376, P)), frame.y),
        (frame[NAMES], frame.y.repartition(divisions=(0, 1, 2, 3, 4, 5, 6, 7, N - 1))),
        ([X[:100], X[100:]], frame.y),
    ]
    for features, y in inputs:
        assert_close(fit(features, y, 0.1).coef, expected.coef)


def test_partitions_are_computed_once_and_merged_as_a_tree(monkeypatch):
    block_lengths = []
    merge_sizes = []
    merge_results = dask_source._merge_results

    def record_block(block):
        block_lengths.append(len(block))
        return block

    def record_merge(merge, *results):
        merge_sizes.append(len(results))
        return merge_results(merge, *results)

    monkeypatch.setattr(dask_source, "_merge_results", record_merge)
    dask_X = da.from_array(X, (150, P)).map_blocks(record_block, meta=np.empty((0, 0)))
    fit(dask_X, dask_X[:, 0] + dask_X[:, 1], 0.1)
    assert sum(block_lengths) == N
    assert max(merge_sizes) == dask_source.MERGE_FAN_IN
    assert len(merge_sizes) == 5 + 2 + 1  # the levels of a tree over 20 partitions


def test_invalid_dask_input_error_names_the_cause():
    invalid_X = da.from_array(replace_element(X, (1905, 2), np.nan), (CHUNK_LENGTHS, P))
    with pytest.raises(ValueError, match="chunk 6, which starts at row 1900: X has NaN at row 5"):
        fit(invalid_X, Y, 1)
    with pytest.raises(ValueError, match="y has 2999 rows, but X has 3000"):
        fit(invalid_X, Y[1:], 1)
    with pytest.raises(ValueError, match="the loss 'mae' needs the rows"):
        fit(invalid_X, Y, 1, loss="mae")
    with pytest.raises(ValueError, match="need 96,000 GB"):
        fit(da.zeros((10**9, 999_999), chunks=(10**7, -1)), da.zeros(10**9), 1)


def get_listening_addresses():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {
        connection.laddr.ip
        for process in processes
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }


def test_cluster_with_a_killed_worker_gives_identical_results(tmp_path):
    kill_marker = tmp_path / "killed"

    def read_block_or_exit(block, block_id=None):
        """Log the read. The first worker to pass the midpoint exits, and loses its results."""
        (tmp_path / f"{block_id[0]}-{os.getpid()}").touch()
        time.sleep(0.02)
        if len(list(tmp_path.glob("*-*"))) <= 10:
            return block
        try:
            kill_marker.touch(exist_ok=False)
        except FileExistsError:
            return block
        os._exit(1)

    dask_X = da.from_array(OFFSET_X, (150, P))
    expected = cross_validate(dask_X, OFFSET_Y, GRID, FOLDS)
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path / "scratch"),
    )
    with cluster, Client(cluster):
        assert get_listening_addresses() == {"127.0.0.1"}
        failing_X = dask_X.map_blocks(read_block_or_exit, meta=np.empty((0, 0)))
        actual = cross_validate(failing_X, OFFSET_Y, GRID, FOLDS)

    reads = [file.name.split("-") for file in tmp_path.glob("*-*")]
    worker_pids = {int(pid) for _, pid in reads}
    assert kill_marker.exists()
    assert len(reads) > 20  # some of the 20 blocks were read again
    assert len(worker_pids) >= 2
    assert os.getpid() not in worker_pids
    assert_close(actual.scores, expected.scores, tolerance=0)
    assert_close(actual.path.coefs, expected.path.coefs, tolerance=0)
