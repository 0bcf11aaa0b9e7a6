"""The independent duality gap, and jaxreg's defaults on the full-size workloads without x64."""

import jax
import numpy as np
import pytest
from benchmarks import workloads
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxreg import cross_validate


@pytest.mark.filterwarnings("ignore:.*l1 regularization")
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_duality_gap_bounds_suboptimality_and_vanishes_at_optimum(l1_ratio):
    X, y, lambdas, _ = workloads.load_workload("60x8")
    lam = lambdas[30]
    optimum = ElasticNet(lam, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**4).fit(X, y).coef_
    coefs = optimum + np.random.default_rng(0).normal(size=(4, 8)) * [[0], [1e-3], [0.1], [1]]
    penalties = l1_ratio * np.abs(coefs).sum(axis=1) + (1 - l1_ratio) * (coefs**2).sum(axis=1) / 2
    objectives = ((y - coefs @ X.T) ** 2).mean(axis=1) + 2 * lam * penalties
    gaps = workloads.compute_duality_gaps(X, y, np.full(4, lam), coefs, l1_ratio)
    assert abs(gaps[0]) < 1e-10
    assert (gaps[1:] >= objectives[1:] - objectives[0]).all()


@pytest.mark.parametrize("name", workloads.REAL_WORKLOADS)
def test_cross_validate_on_real_data_converges_and_matches_pipeline(name, data_directory):
    assert not jax.config.jax_enable_x64
    X, y = workloads.load_raw_data(name)
    fold_labels = np.random.default_rng(0).permutation(len(y)) % 10
    cv = cross_validate(X, y, folds=fold_labels)
    assert workloads.compute_lasso_gaps(X, y, cv.lambdas, cv.path.coefs).max() <= 1e-6
    for fold_index, coefs in enumerate(cv.fold_coefs):
        is_training = fold_labels != fold_index
        assert (
            workloads.compute_lasso_gaps(X[is_training], y[is_training], cv.lambdas, coefs).max()
            <= 1e-6
        )
    is_tall = len(X) > X.shape[1]
    for fold_index, lambda_index in [(0, 10), (4, 30), (9, 50)]:
        is_training = fold_labels != fold_index
        lasso = Lasso(cv.lambdas[lambda_index], tol=1e-12, max_iter=10**6, precompute=is_tall)
        pipeline = make_pipeline(StandardScaler(), lasso).fit(X[is_training], y[is_training])
        expected_mse = np.mean((y - pipeline.predict(X))[~is_training] ** 2)
        assert cv.scores[fold_index, lambda_index] == pytest.approx(expected_mse, rel=1e-5)


@pytest.mark.parametrize("name", ["small", "tall", "medium", "ames"])
def test_fista_without_warm_starts_converges_at_every_lambda(name, request):
    if name in workloads.REAL_WORKLOADS:
        request.getfixturevalue("data_directory")
    X, y, lambdas, fold_labels = workloads.load_workload(name)
    cv = cross_validate(X, y, lambdas, fold_labels, optimizer="fista")
    assert cv.converged.all()
    assert cv.steps[:, 1:].mean() > 5
    assert workloads.compute_lasso_gaps(X, y, lambdas, cv.path.coefs).max() <= 1e-6
    # Where a column's gradient is clearly below λ, its coefficient must be exactly zero.
    kkt_ratios = np.abs((y - cv.path.coefs @ X.T) @ X) / len(y) / lambdas[:, None]
    assert (kkt_ratios < 0.9).any()
    assert not cv.path.coefs[kkt_ratios < 0.9].any()
