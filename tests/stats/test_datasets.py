"""The example data sets have the properties that they document."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxreg import datasets, ols, path


def test_sharks_lasso_drops_stock_price_first_and_ridge_drops_nothing():
    data = datasets.sharks()
    drop_order = np.argsort(np.count_nonzero(path(*data).coefs, axis=0))
    assert [data.feature_names[index] for index in drop_order[:2]] == ["stock_price", "temp"]
    assert path(*data, penalty="ridge").coefs.all()


def test_sharks_truth_is_linear_in_standardized_columns():
    data = datasets.sharks()
    Z = (data.X - [500, 25, 50, 150]) / [100, 4, 10, 20]
    assert_allclose(data.truth(data.X), 60 + Z @ [12, 4.5, -8, 0])


@pytest.mark.parametrize(
    "make_dataset", [datasets.sharks, datasets.study_time, datasets.sparse_correlated]
)
def test_linear_dataset_is_seeded_and_has_declared_coef_and_noise(make_dataset):
    data = make_dataset(4000)
    result = ols(*data)
    assert (np.abs(result.params[1:] - data.coef) < 4 * result.stderr[1:]).all()
    assert result.sigma == pytest.approx(data.noise, rel=0.05)
    assert (make_dataset(4000).y == data.y).all()
    assert (make_dataset(4000, seed=1).y != data.y).all()


def test_noisy_sine_has_requested_noise():
    X, y = datasets.noisy_sine(4000, noise=0.2)
    assert np.std(y - np.sin(2 * np.pi * X[:, 0])) == pytest.approx(0.2, rel=0.05)


def test_sparse_correlated_has_requested_correlation_and_support():
    data = datasets.sparse_correlated(20_000, 4, support=2, correlation=0.8)
    assert_allclose(np.cov(data.X.T)[0], 0.8 ** np.arange(4), rtol=0.05)
    assert np.count_nonzero(data.coef) == 2


@pytest.mark.parametrize(
    ("name", "value"), [("support", 51), ("correlation", 2), ("noise", -1), ("n", 0)]
)
def test_sparse_correlated_with_invalid_argument_raises(name, value):
    with pytest.raises(ValueError, match=name):
        datasets.sparse_correlated(**{name: value})
