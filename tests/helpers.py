"""Inputs and independent answers that several test files use."""

import datetime

import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import ElasticNet, Ridge

# Two orthonormal columns, of which y uses the first. λ_max is 2.
DX = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
DY = 2 * DX[:, 0]


def make_regression_data(n=60, p=8, seed=0):
    """Correlated columns with their own units and offsets, and a sparse truth."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    y = 5 + Z[:, :3] @ [3.0, -2, 1] + rng.normal(size=n)
    return Z * rng.uniform(0.2, 5, p) + rng.normal(0, 3, p), y


def log_cosh(y, y_pred, weights):
    return jnp.average(jnp.logaddexp(y - y_pred, y_pred - y) - jnp.log(2), weights=weights)


def fit_sklearn_reference(X, y, lam, l1_ratio=1.0, weights=None, standardize=True, intercept=True):
    """scikit-learn's coefficients and intercept for the same objective, at a tight tolerance."""
    weights = np.ones(len(y)) if weights is None else weights
    centre = np.average(X, 0, weights) * intercept
    scale = np.sqrt(np.average((X - centre) ** 2, 0, weights)) if standardize else 1
    if l1_ratio:
        model = ElasticNet(lam, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**6)
    else:
        model = Ridge(lam * weights.sum())
    model.set_params(fit_intercept=intercept).fit(X / scale, y, sample_weight=weights)
    return model.coef_ / scale, model.intercept_


def assert_coefs(actual, expected, rtol=1e-5):
    """Equal to a relative tolerance, with zeros exact."""
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=0)


def make_house_columns(n=60):
    """Columns of every kind, with blanks, and the prices."""
    rng = np.random.default_rng(0)
    area, lot = rng.integers(600, 3000, n), rng.uniform(900, 9000, n).round(1)
    town, garage = np.resize(["Ames", "Boone", "None", "Ames", ""], n), rng.uniform(size=n) < 0.5
    days = rng.integers(0, 700, n)
    price = 120 * area + 4 * lot + 30_000 * (town == "Boone") + 9_000 * garage + 20 * days
    columns = {
        "area": area.tolist(),
        "lot": [None if i % 7 == 4 else value for i, value in enumerate(lot.tolist())],
        "town": [name or None for name in town.tolist()],
        "garage": garage.tolist(),
        "sold": [datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in days.tolist()],
    }
    return columns, (price + rng.normal(0, 5_000, n)).round(2)
