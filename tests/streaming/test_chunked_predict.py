"""Predictions from chunks and memory-mapped arrays."""

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from stream_helpers import (
    GRID,
    CountingIterable,
    assert_close,
    make_table,
    replace_element,
    save_as_memmap,
    split_into_chunks,
)

from jaxreg import fit, path
from jaxreg._results import chunked_predict

X, Y = make_table(offset=0)
INVALID_X = replace_element(X, (1905, 2), np.nan)


@pytest.fixture(autouse=True)
def _use_small_blocks(monkeypatch):
    monkeypatch.setattr(chunked_predict, "MEMMAP_BLOCK_ELEMENTS", 600)


@pytest.fixture(scope="module")
def model():
    return fit(X, Y, 0.1)


def test_predict_accepts_every_chunk_form_of_fit(model):
    chunks = split_into_chunks(X, Y)
    for source in (chunks, map(list, chunks), CountingIterable(chunks), iter([([], []), *chunks])):
        assert_close(np.concatenate(list(model.predict(source))), model.predict(X))
    matrices = CountingIterable([matrix for matrix, _ in chunks])
    assert_close(fit(matrices, Y, 0.1).coef, model.coef)


def test_predict_coo_matrix_is_not_mistaken_for_chunks(model):
    assert_close(model.predict(coo_matrix(X)), model.predict(X))  # it is iterable, not indexable


def test_predict_invalid_value_is_located(model, tmp_path):
    with pytest.raises(ValueError, match="chunk 6, which starts at row 1900: X has NaN at row 5,"):
        list(model.predict(split_into_chunks(INVALID_X)))
    with pytest.raises(ValueError, match="X has NaN at row 1905,"):
        model.predict(save_as_memmap(tmp_path / "X.npy", INVALID_X))


def test_path_predict_memmap_matches_memory(tmp_path):
    result = path(X, Y, GRID)
    mapped_X = save_as_memmap(tmp_path / "X.npy", X)
    assert_close(result.predict(mapped_X), result.predict(X), tolerance=1e-14)


def test_predict_strided_view_of_memmap_matches_memory(model, tmp_path):
    mapped_X = save_as_memmap(tmp_path / "X.npy", X)
    windows = np.lib.stride_tricks.sliding_window_view(mapped_X[:, 0], 6, subok=True)
    assert_close(model.predict(windows), model.predict(np.array(windows)))
