"""Data and assertions for the tests of chunks, Dask and large files. One shape limits compiling."""

import itertools

import numpy as np
import pandas as pd
from helpers import make_regression_data

from jaxreg.stream import fold_labels

N = 3000  # rows
P = 6  # columns
FOLDS = 4
GRID = 12  # values of λ
CHUNK_EDGES = [0, 0, 1, 8, 700, 700, 1900, 2995, N, N]  # uneven chunks, some of them empty
LABELS = fold_labels(N, FOLDS)
WEIGHTS = np.random.default_rng(0).integers(0, 4, N) * 0.5  # a quarter of them are 0


def make_table(offset=1e9):
    """Return X and y. As with timestamps, y and the odd columns of X have a large ``offset``."""
    X, y = make_regression_data(N, P)
    return X + offset * (np.arange(P) % 2), y + offset


def make_frame():
    """Return a frame that encodes to six features.

    Missing areas start at row 1500, towns at row 700, and the town Perry at row 2000.
    """
    rng = np.random.default_rng(1)
    area = rng.normal(100, 20, N)
    town = rng.choice(["Ames", "Boone"], N).astype(object)
    town[2000::7] = "Perry"
    town[:700] = None
    price = 3 * area + 40 * (town == "Perry") + rng.normal(0, 10, N)
    area[1500:][rng.uniform(size=N - 1500) < 0.3] = np.nan
    return pd.DataFrame({"area": area, "town": pd.array(town, "string"), "price": price})


def split_into_chunks(*arrays, edges=CHUNK_EDGES):
    """Return a list of tuples, each with the rows of all ``arrays`` between two ``edges``."""
    indexers = [getattr(array, "iloc", array) for array in arrays]
    return [
        tuple(indexer[start:stop] for indexer in indexers)
        for start, stop in itertools.pairwise(edges)
    ]


def replace_element(array, index, value):
    modified = array.copy()
    modified[index] = value
    return modified


def save_as_memmap(file, array):
    np.save(file, array)
    return np.load(file, mmap_mode="r")


def assert_close(actual, expected, tolerance=1e-9):
    """Assert equality to within ``tolerance`` times the largest expected magnitude."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_paths_equal(actual, expected):
    np.testing.assert_allclose(actual.lambdas, expected.lambdas, rtol=1e-9)
    assert_close(actual.coefs, expected.coefs)
    assert_close(actual.intercepts, expected.intercepts)
    assert_close(actual.features.scale, expected.features.scale)
    assert actual.features.names == expected.features.names
    assert actual.converged.all()
    assert actual.coefs.any()


def assert_cv_results_equal(actual, expected, score_rtol=1e-9):
    assert_paths_equal(actual.path, expected.path)
    assert_close(actual.fold_coefs, expected.fold_coefs)
    assert_close(actual.model.intercept, expected.model.intercept)
    np.testing.assert_allclose(actual.scores, expected.scores, rtol=score_rtol)
    np.testing.assert_allclose(actual.mean, expected.mean, rtol=score_rtol)
    np.testing.assert_allclose(actual.best_lambda, expected.best_lambda, rtol=1e-9)
    np.testing.assert_allclose(actual.lambda_1se, expected.lambda_1se, rtol=1e-9)
    assert actual.metric == expected.metric
    assert actual.converged.all()


class CountingIterable:
    """A reiterable source of chunks that counts the passes over it."""

    def __init__(self, chunks):
        self.chunks = chunks
        self.pass_count = 0

    def __iter__(self):
        self.pass_count += 1
        return iter(self.chunks)
