"""A sparse X gives the same results as a dense X, and is never converted to one."""

import tracemalloc

import jax
import numpy as np
import pytest
from benchmarks.workloads import compute_lasso_gaps
from numpy.testing import assert_allclose
from scipy import sparse

from jaxreg import cross_validate, fit, path, solve
from jaxreg._core.sparse_matrix import SparseMatrix
from jaxreg.penalties import L1


def make_mostly_zero_data(row_count, column_count, density):
    """Column 0 is all zero, column 1 is constant, and column 2 is dense with a large mean."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((row_count, column_count), density=density, rng=rng).toarray()
    X[:, 0] = 0
    X[:, 1] = 0.1
    X[:, 2] = rng.normal(size=row_count)
    y = 3 + X[:, 2:9] @ rng.normal(size=7) + 0.1 * rng.normal(size=row_count)
    X[:, 2] += 1e9
    return X, y


TALL_LOW_DENSITY = make_mostly_zero_data(300, 60, 0.01)
TALL_HIGH_DENSITY = make_mostly_zero_data(300, 60, 0.3)
WIDE = make_mostly_zero_data(60, 700, 0.1)
CASES = {
    "gram at low density": (TALL_LOW_DENSITY, {"weights": np.arange(300) % 3}),
    "gram at high density": (TALL_HIGH_DENSITY, {"metric": "mae"}),
    "least squares": (TALL_HIGH_DENSITY, {"penalty": None}),
    "huber": (TALL_LOW_DENSITY, {"loss": "huber", "tol": 1e-12}),
    "wide lasso": (WIDE, {"penalty": L1(lower=-0.5)}),
    "wide ridge": (WIDE, {"penalty": "ridge", "tol": 1e-14}),
}


@pytest.mark.parametrize("case", CASES)
def test_cross_validate_on_sparse_matches_dense(case):
    (X, y), options = CASES[case]
    actual = cross_validate(sparse.csc_matrix(X), y, 5, 2, **options)
    expected = cross_validate(X, y, 5, 2, **options)
    assert_allclose(actual.lambdas, expected.lambdas, rtol=1e-9)
    assert_allclose(actual.scores, expected.scores, rtol=1e-4)
    assert_allclose(actual.path.coefs, expected.path.coefs, atol=1e-5)
    assert_allclose(actual.model.predict(sparse.coo_array(X)), expected.model.predict(X), atol=1e-4)
    assert actual.path.coefs.any()
    assert not actual.fold_coefs[..., :2].any()


def test_nonsmooth_loss_on_sparse_matches_dense():
    X, y = make_mostly_zero_data(60, 12, 0.3)
    actual = fit(sparse.csr_array(X), y, 0.02, loss="mae", tol=1e-9)
    expected = fit(X, y, 0.02, loss="mae", tol=1e-9)
    assert_allclose(actual.coef, expected.coef, atol=1e-5)


COLUMNS = np.array([39, 0, 20, 38, 7])


def take_random_columns(row_count):
    """Return a column subset from `SparseMatrix.take_columns`, and the same from NumPy."""
    rng = np.random.default_rng(0)
    densities = np.linspace(0, 1, 40) ** 4
    X = rng.normal(size=(row_count, 40)) * (rng.random((row_count, 40)) < densities)
    matrix = SparseMatrix.from_csr(sparse.csr_array(X))
    return jax.jit(SparseMatrix.take_columns)(matrix, COLUMNS), X[:, COLUMNS]


def test_take_columns_with_few_rows_returns_dense_array(x64):
    subset, expected = take_random_columns(50)
    np.testing.assert_array_equal(subset, expected)


def test_take_columns_with_many_rows_supports_batched_and_transposed_products(x64):
    subset, expected = take_random_columns(2100)
    rng = np.random.default_rng(1)
    coefs = rng.normal(size=(3, 5))
    residuals = rng.normal(size=2100)
    assert_allclose(jax.jit(jax.vmap(subset.matvec))(coefs), coefs @ expected.T, atol=1e-12)
    gradient = jax.jit(jax.grad(lambda coef: subset.matvec(coef) @ residuals))(coefs[0])
    assert_allclose(gradient, residuals @ expected)


def test_large_sparse_matrix_converges_without_dense_copy():
    rng = np.random.default_rng(0)
    X = sparse.random_array((2500, 6000), density=0.002, rng=rng, format="csr")
    y = X[:, :50] @ rng.normal(size=50) + 0.1 * rng.normal(size=2500)
    tracemalloc.start()
    try:
        result = path(X, y, np.geomspace(0.03, 0.003, 6))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    dense_bytes = 8 * 2500 * 6000
    assert peak_bytes < dense_bytes / 2
    assert np.count_nonzero(result.coefs[-1]) > 200
    assert compute_lasso_gaps(X.toarray(), y, result.lambdas, result.coefs).max() < 1e-6


def test_duplicate_entries_are_summed_without_modifying_input():
    X = sparse.csr_array(([1, 1, 0, 4], [0, 0, 0, 0], [0, 2, 3, 4]), shape=(3, 1))
    assert fit(X, [5, 1, 9], penalty=None).coef == pytest.approx([2])
    assert X.nnz == 4


def test_invalid_sparse_input_raises():
    X = sparse.csr_array([[0, 1.0], [0, np.nan], [2, 0]])
    with pytest.raises(ValueError, match="NaN at row 1, column 1"):
        fit(X, [1, 2, 3], 1)
    with pytest.raises(ValueError, match=r"degree.* dense X"):
        fit(X[[0, 2]], [1, 2], 1, degree=2)
    with pytest.raises(TypeError, match="only dense arrays"):
        solve(X, [1, 2, 3], 1)
