"""Seeded calls, one for each strategy and warm start of release 0.1.0 (commit b124ea8).

``python tests/release/golden_cases.py`` writes ``golden.npz``. Run it only with that release on
the import path. Cases share the shape 60 x 8, 3 folds and 6 λ wherever the strategy allows,
because each new shape compiles.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import sparse

import jaxreg
from jaxreg import losses, penalties

GOLDEN_FILE = Path(__file__).with_name("golden.npz")

EXACT = 1e-8  # for a warm start or factorization that is accurate to rounding error
ITERATIVE = 2e-5  # a duality gap of `TOL` bounds the coefficients only to about its square root
TOL = 1e-12
LAMBDAS = np.geomspace(1.0, 0.02, 6)
ROBUST_LAMBDAS = np.geomspace(0.2, 0.01, 6)  # below λ_max, where the MAE intercept is not unique
WIDE_LAMBDAS = np.geomspace(1.5, 0.2, 6)


class GoldenCase(NamedTuple):
    """A call, and the error allowed in its arrays relative to each array's largest element."""

    compute_result: Callable[[], Any]
    tolerance: float = EXACT


def make_data(row_count=60, column_count=8, noise=1.0):
    """Return correlated columns with different scales and offsets, and y from the first three."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(row_count, column_count)) + 0.7 * rng.normal(size=(row_count, 1))
    y = 5 + Z[:, :3] @ [3.0, -2, 1] + noise * rng.normal(size=row_count)
    return Z * rng.uniform(0.2, 5, column_count) + rng.normal(0, 3, column_count), y


def make_sparse_data(column_count):
    """Return a CSR matrix of 60 rows in which 30% of the elements are non-zero, and y."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, column_count)) * (rng.uniform(size=(60, column_count)) < 0.3)
    return sparse.csr_array(X), 5 + X[:, :3] @ [6.0, -4, 3] + rng.normal(size=60)


def make_frame():
    """Return a frame that encodes to 8 features, one a missing-value indicator, and y."""
    X, y = make_data()
    frame = pd.DataFrame(X[:, :4], columns=list("abcd"))
    frame.loc[::7, "b"] = np.nan
    frame["town"] = np.resize(["Ames", "Boone", "Ames", "Perry", "Ames", "Boone"], len(y))
    return frame, y + 2 * (frame["town"] == "Boone").to_numpy()


def make_chunks(noise=1.0):
    """Return a list of three ``(X, y)`` chunks of unequal lengths."""
    X, y = make_data(300, noise=noise)
    return list(zip(np.split(X, [70, 200]), np.split(y, [70, 200]), strict=True))


def compute_log_cosh(y, y_pred, weights):
    return jnp.average(jnp.logaddexp(y - y_pred, y_pred - y) - jnp.log(2), weights=weights)


def cross_validate_memory_map():
    """Cross-validate a memory map with more than the 65,536 rows from which it is streamed."""
    X, y = make_data(66_000)
    with tempfile.TemporaryDirectory() as directory:
        np.save(file := Path(directory, "X.npy"), X)
        return cross_validate(np.load(file, mmap_mode="r"), y, LAMBDAS)


def solve_in_float64():
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, jaxreg.solve(X, y, 0.1))


X, y = make_data()
Y = np.column_stack([y, X[:, 3] - 0.5 * y, np.sin(y)])
WEIGHTS = np.resize([1.0, 2.0, 0.5, 0.0, 3.0], len(y))
FACTORS = np.array([0.0, 1, 2, 1, 0, 1, 0.5, 1])
RANK_DEFICIENT_X = np.column_stack([X[:, :6], X[:, 0] - 2 * X[:, 1], np.full(len(y), 3.0)])
OUTLIER_Y = y + 25 * (np.arange(len(y)) % 13 == 5)

cross_validate = partial(jaxreg.cross_validate, folds=3)
path = jaxreg.path

CASES = {
    # Homotopy on the Gram matrix
    "lasso": GoldenCase(lambda: cross_validate(X, y, 6)),
    "lasso_weighted_1se": GoldenCase(
        lambda: cross_validate(X, y, LAMBDAS, weights=WEIGHTS, metric="r2", rule="1se", seed=1)
    ),
    "lasso_bounds_zero_factors": GoldenCase(
        lambda: path(X, y, LAMBDAS, penalty=penalties.L1(FACTORS, lower=-0.3, upper=0.8))
    ),
    "lasso_210_columns": GoldenCase(lambda: path(*make_data(100, 210), WIDE_LAMBDAS)),
    "lasso_many_targets": GoldenCase(lambda: cross_validate(X, Y, LAMBDAS)),
    "square_root_lasso": GoldenCase(lambda: path(X, y, ROBUST_LAMBDAS, loss="rmse")),
    "relaxed_lasso": GoldenCase(lambda: cross_validate(X, y, LAMBDAS, relax=True)),
    "polynomial": GoldenCase(lambda: cross_validate(X[:, :3], y, LAMBDAS, degree=2)),
    "frame_missing_values": GoldenCase(lambda: cross_validate(*make_frame(), LAMBDAS)),
    # Douglas-Rachford
    "elastic_net": GoldenCase(
        lambda: cross_validate(X, y, 6, penalty=penalties.ElasticNet(0.5), tol=TOL), ITERATIVE
    ),
    "l1_ratios": GoldenCase(
        lambda: cross_validate(X, y, LAMBDAS, l1_ratios=[0.2, 0.9], tol=TOL), ITERATIVE
    ),
    # Factorizations
    "ridge_tridiagonal": GoldenCase(lambda: cross_validate(X, y, 6, penalty="ridge")),
    "ridge_wide_path": GoldenCase(lambda: path(*make_data(12, 100), 6, penalty="ridge")),
    "ridge_wide_cross_validation": GoldenCase(
        lambda: cross_validate(*make_data(30, 50), 10 * LAMBDAS, penalty="ridge")
    ),
    "ridge_many_targets": GoldenCase(lambda: cross_validate(X, Y, LAMBDAS, penalty="ridge")),
    "ridge_leave_one_out": GoldenCase(
        lambda: cross_validate(X, y, LAMBDAS, folds="loo", penalty="ridge")
    ),
    "least_squares": GoldenCase(lambda: jaxreg.fit(X, y, penalty=None)),
    "least_squares_rank_deficient": GoldenCase(
        lambda: jaxreg.fit(RANK_DEFICIENT_X, y, penalty=None)
    ),
    # Subsets of the columns
    "working_sets": GoldenCase(lambda: cross_validate(*make_data(60, 600), WIDE_LAMBDAS)),
    "screened_fit": GoldenCase(lambda: jaxreg.fit(*make_data(150, 400), 0.2)),
    "sparse_gram": GoldenCase(lambda: cross_validate(*make_sparse_data(8), LAMBDAS)),
    "sparse_working_sets": GoldenCase(lambda: path(*make_sparse_data(1100), WIDE_LAMBDAS)),
    # Robust losses
    "huber_path": GoldenCase(
        lambda: path(X[:30], OUTLIER_Y[:30], ROBUST_LAMBDAS, loss=losses.huber(1.0))
    ),
    "huber_majorization": GoldenCase(
        lambda: path(X, OUTLIER_Y, ROBUST_LAMBDAS, loss=losses.huber(1.0), tol=TOL), ITERATIVE
    ),
    "quantile_interior_point": GoldenCase(
        lambda: path(X, OUTLIER_Y, ROBUST_LAMBDAS / 2, loss=losses.quantile(0.73), tol=1e-9),
        ITERATIVE,
    ),
    # Optimizer steps with no exact warm start
    "fista": GoldenCase(lambda: path(X, y, LAMBDAS, optimizer="fista", tol=TOL), ITERATIVE),
    "user_loss": GoldenCase(
        lambda: path(X, y, ROBUST_LAMBDAS, loss=compute_log_cosh, tol=1e-9), ITERATIVE
    ),
    "group_lasso": GoldenCase(
        lambda: path(
            X, y, LAMBDAS, penalty=penalties.GroupLasso([0, 0, 1, 1, 2, 2, 2, 3]), tol=TOL
        ),
        ITERATIVE,
    ),
    # With this gamma the objective is convex on X, so the stationary point is unique.
    "mcp": GoldenCase(
        lambda: path(X, y, LAMBDAS, penalty=penalties.MCP(gamma=5.0), tol=1e-9), ITERATIVE
    ),
    # Streams
    "chunks_mse": GoldenCase(lambda: cross_validate(make_chunks(), lambdas=LAMBDAS)),
    "chunks_mae_second_pass": GoldenCase(
        lambda: cross_validate(make_chunks(), lambdas=LAMBDAS, metric="mae")
    ),
    "chunks_qr_second_pass": GoldenCase(
        lambda: cross_validate(make_chunks(noise=1e-5), lambdas=1e-5 * LAMBDAS)
    ),
    "memory_map": GoldenCase(cross_validate_memory_map),
    # Other entry points
    "solve": GoldenCase(solve_in_float64),
    "ols": GoldenCase(lambda: jaxreg.ols(X, y)),
    "ols_weighted_robust": GoldenCase(lambda: jaxreg.ols(X, y, WEIGHTS, robust=True)),
    "complexity_curve_degrees": GoldenCase(
        lambda: jaxreg.complexity_curve(X[:, :2], y, degrees=3, folds=3)
    ),
    "complexity_curve_lambdas": GoldenCase(
        lambda: jaxreg.complexity_curve(X, y, lambdas=LAMBDAS, folds=3)
    ),
    "learning_curve": GoldenCase(lambda: jaxreg.learning_curve(X, y, 0.1, [20, 30, 40], folds=3)),
    "bias_variance": GoldenCase(lambda: jaxreg.bias_variance(X, y, lambdas=LAMBDAS, repeats=8)),
}

# A dotted name is an attribute of an attribute. Attributes that are None are not recorded.
RECORDED_ATTRIBUTES = {
    "Model": "lam coef intercept converged steps blend",
    "Solution": "coef intercept converged steps",
    "Path": "lambdas coefs intercepts converged steps",
    "CrossValidation": (
        "lambdas scores mean se best_lambda lambda_1se l1_ratio blend converged steps fold_coefs "
        "path.coefs path.intercepts path.converged path.steps model.lam model.coef model.intercept"
    ),
    "Inference": (
        "params stderr t p covariance r2 adjusted_r2 f f_p log_likelihood aic bic rss ess sigma "
        "n df_model df_resid fitted residuals leverage"
    ),
    "ErrorCurve": (
        "values best train train_se held_out held_out_se train_scores held_out_scores converged"
    ),
    "BiasVariance": "values best variance bias2_plus_noise error error_se converged",
}


def extract_arrays(result):
    """Return the recorded attributes of ``result``, with ``steps`` as ``steps_are_zero``."""
    [names] = [
        names
        for class_name, names in RECORDED_ATTRIBUTES.items()
        if isinstance(result, getattr(jaxreg, class_name))
    ]
    arrays = {}
    for name in names.split():
        value = attrgetter(name)(result)
        if name.endswith("steps"):
            arrays[f"{name}_are_zero"] = np.asarray(not np.any(value))
        elif value is not None:
            arrays[name] = np.asarray(value)
    return arrays


def record_golden_results():
    """Write each case's arrays to `GOLDEN_FILE`, under the keys ``case/attribute``."""
    arrays = {
        f"{case_name}/{name}": array
        for case_name, case in CASES.items()
        for name, array in extract_arrays(case.compute_result()).items()
    }
    np.savez_compressed(GOLDEN_FILE, **arrays)


if __name__ == "__main__":
    record_golden_results()
