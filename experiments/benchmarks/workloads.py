"""The benchmark data sets, and a duality gap that shares no code with jaxreg."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

SYNTHETIC_WORKLOADS = {  # the arguments of `synthetic`
    "small": (500, 20, 0.5, 5),
    "tall": (200_000, 100, 0.5, 20),
    "medium": (10_000, 500, 0.8, 50),
    "square": (2_000, 1_000, 0.5, 50),
    "wide": (200, 10_000, 0.5, 20),
}
REAL_WORKLOADS = ["ames", "riboflavin", "gasoline", "king_county"]
STANDARD_WORKLOADS = [*SYNTHETIC_WORKLOADS, "ames", "riboflavin", "gasoline"]
QUICK_WORKLOAD = "60x8"  # all suites share this shape under --quick, and so share compiled code
FOLD_COUNT = 10
LAMBDA_COUNT = 100
SIGNAL_TO_NOISE_RATIO = 3
CACHE_BLOCK_ROWS = 2000


class Workload(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    lambdas: np.ndarray
    fold_labels: np.ndarray


def generate_synthetic_data(row_count, column_count, correlation, support_size):
    """Return X with AR(1) columns, and a noisy y that depends on `support_size` of them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, column_count))
    innovation_scale = np.sqrt(1 - correlation**2)
    for block in np.array_split(X, 1 + row_count // CACHE_BLOCK_ROWS):
        for j in range(1, column_count):
            block[:, j] = correlation * block[:, j - 1] + innovation_scale * block[:, j]
    support_values = rng.standard_normal(support_size)
    coef = np.zeros(column_count)
    coef[rng.choice(column_count, support_size, replace=False)] = support_values
    signal = X @ coef
    noise = rng.standard_normal(row_count) * signal.std() / np.sqrt(SIGNAL_TO_NOISE_RATIO)
    return X, signal + noise


def is_data_missing(case):
    """Return whether `case`, such as "relax:ames:1", names real data and JAXREG_DATA is unset."""
    needs_real_data = any(part in REAL_WORKLOADS for part in case.split(":"))
    return needs_real_data and "JAXREG_DATA" not in os.environ


def get_data_path(file_name):
    return Path(os.environ["JAXREG_DATA"], file_name)


def parse_shape(text):
    """Return the row count, the column count and the third number of "3000x200x0.9", or 0.5."""
    row_count, column_count, *extra = text.split("x")
    return int(row_count), int(column_count), float(extra[0]) if extra else 0.5


def load_raw_data(name):
    """Return X and y of a named workload, or of a shape: "3000x200" or, with ρ, "3000x200x0.9"."""
    if name in SYNTHETIC_WORKLOADS:
        return generate_synthetic_data(*SYNTHETIC_WORKLOADS[name])
    if name in REAL_WORKLOADS:
        return _load_real_data(name)
    row_count, column_count, correlation = parse_shape(name)
    support_size = max(min(row_count, column_count) // 10, 3)
    return generate_synthetic_data(row_count, column_count, correlation, support_size)


def load_workload(name):
    """Return the standardized data of `name`, with the lasso's λ grid and the fold labels."""
    X, y = load_raw_data(name)
    X = X - X.mean(axis=0)
    X /= X.std(axis=0)
    y = (y - y.mean()) / y.std()
    lambda_max = np.abs(X.T @ y).max() / len(y)
    return Workload(X, y, make_lambda_grid(lambda_max, X.shape), make_fold_labels(len(y)))


def make_lambda_grid(lambda_max, shape, lambda_count=LAMBDA_COUNT):
    row_count, column_count = shape
    min_ratio = 1e-2 if column_count > row_count else 1e-3
    return lambda_max * np.geomspace(1, min_ratio, lambda_count)


def make_ridge_grid(lambda_count=LAMBDA_COUNT):
    return np.geomspace(1e3, 1e-4, lambda_count)


def make_fold_labels(row_count):
    return np.random.default_rng(1).permutation(row_count) % FOLD_COUNT


def compute_duality_gaps(X, y, lambdas, coefs, l1_ratio=1):
    """Return the elastic net's duality gap at each λ, relative to the intercept-only objective.

    `X` and `y` must be centered. The gap is the smaller of those at two dual points. The first is
    the residual, scaled to be feasible for the lasso that has the ridge term as extra rows. The
    second, which needs a ridge term, is the unscaled residual.
    """
    row_count = len(y)
    l1_weights = lambdas * l1_ratio
    l2_weights = lambdas * (1 - l1_ratio)
    residuals = y - coefs @ X.T
    correlations = residuals @ X / row_count
    residual_dot_y = residuals @ y / row_count
    mse = np.einsum("ln,ln->l", residuals, residuals) / row_count
    augmented_mse = mse + l2_weights * (coefs**2).sum(axis=1)
    primal = augmented_mse / 2 + l1_weights * np.abs(coefs).sum(axis=1)

    max_correlation = np.abs(correlations - l2_weights[:, None] * coefs).max(axis=1)
    scale = l1_weights / np.maximum(max_correlation, l1_weights) if l1_ratio > 0 else 0
    dual = scale * residual_dot_y - scale**2 * augmented_mse / 2
    if l1_ratio < 1:
        excess = np.maximum(np.abs(correlations) - l1_weights[:, None], 0)
        conjugate = (excess**2).sum(axis=1) / (2 * l2_weights)
        dual = np.maximum(dual, residual_dot_y - mse / 2 - conjugate)
    return (primal - dual) / (y @ y / (2 * row_count))


def compute_lasso_gaps(X, y, lambdas, coefs):
    """Return the duality gaps of the standardized lasso, from `X` and `coefs` in any units."""
    std = X.std(axis=0)
    is_constant = np.ptp(X, axis=0) == 0
    standardized = (X - X.mean(axis=0)) / np.where(is_constant, np.inf, std)
    return compute_duality_gaps(standardized, y - y.mean(), np.asarray(lambdas), coefs * std)


def _load_real_data(name):
    if name in ("riboflavin", "gasoline"):
        with np.load(get_data_path(f"{name}.npz")) as arrays:
            return arrays["X"].astype(float), arrays["y"].astype(float)
    import pandas as pd

    if name == "ames":
        table = pd.read_csv(get_data_path("ames.csv"), keep_default_na=False, na_values=[""])
        table = table.drop(columns=["Order", "PID"])
        prices = table.pop("SalePrice")
    else:
        table = pd.read_csv(get_data_path("kc_house.csv"), dtype={"zipcode": str})
        table = table.drop(columns=["id", "date"])
        prices = table.pop("price")
    features = pd.get_dummies(table, dtype=float)
    return features.fillna(features.median()).to_numpy(float), np.log(prices.to_numpy(float))
