"""The relaxed lasso, and cross-validation over several values of l1_ratio."""

import shutil
import subprocess

import numpy as np
import pytest
from helpers import DX, DY, fit_sklearn_reference, log_cosh, make_regression_data
from scipy import optimize, sparse
from sklearn.linear_model import ElasticNetCV
from sklearn.model_selection import PredefinedSplit

from jaxreg import ConvergenceWarning, cross_validate, fit, path, penalties
from jaxreg._engine import relaxed_lasso
from jaxreg._linalg.cholesky_update import solve_nested_supports
from jaxreg._linalg.least_squares import LeastSquaresSolution

GRID = np.geomspace(3, 0.003, 10)
FOLD_LABELS = np.arange(60) % 3
WEIGHTS = 1.0 + np.arange(60) % 4
GLMNET_MISSING_STATUS = 77


def refit_support(X, y, support, weights=None, intercept=True):
    """Return the minimum-standardized-norm least squares on ``support``, the intercept last."""
    weights = np.ones(len(y)) if weights is None else weights
    x_mean = np.average(X, 0, weights) * intercept
    y_mean = np.average(y, 0, weights) * intercept
    design = (X - x_mean)[:, support] * np.sqrt(weights)[:, None]
    target = (y - y_mean) * np.sqrt(weights)
    norms = np.linalg.norm(design, axis=0)
    coef = np.zeros(X.shape[1])
    coef[support] = np.linalg.lstsq(design / norms, target, 1e-11)[0] / norms
    return np.append(coef, y_mean - x_mean @ coef)


def get_candidate_means(cv):
    return [candidate.mean for candidate in cv.candidates]


def test_relaxed_fit_on_orthonormal_columns_matches_closed_form():
    assert fit(DX, DY, 0.5, relax=True).coef.tolist() == [pytest.approx(2), 0]
    model = fit(DX, DY, 0.5, relax=True, blend=0.5)
    assert model.coef.tolist() == [pytest.approx(1.75), 0]
    assert model.blend == 0.5
    assert model.certificate == "duality gap and optimality residual"
    assert "blend 0.5" in repr(model)
    assert not fit(DX, DY, 3, relax=True).coef.any()
    assert fit(DX, np.ones_like(DY), 0.5, relax=True).converged


@pytest.mark.parametrize("seed", range(5))
def test_solve_nested_supports_with_reentering_columns_matches_direct_solve(seed):
    rng = np.random.default_rng(seed)
    gram = np.corrcoef(make_regression_data(40, 12, seed)[0].T)
    xty = rng.normal(size=12)
    supports = np.logical_xor.accumulate(rng.random((30, 12)) < 0.15)
    for coef, support in zip(solve_nested_supports(gram, xty, supports), supports, strict=True):
        expected = np.linalg.solve(gram[support][:, support], xty[support])
        np.testing.assert_allclose(coef[support], expected, 1e-9)
        assert not coef[~support].any()


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((60, 8), {"weights": WEIGHTS, "standardize": False}),
        ((60, 8), {"intercept": False}),
        ((20, 200), {"penalty": penalties.ElasticNet(0.9)}),  # the support can exceed the rows
    ],
)
def test_relaxed_path_blends_penalized_fit_with_least_squares(shape, options):
    X, y = make_regression_data(*shape)
    X[:, 5] = X[:, 0]
    penalized_path = path(X, y, GRID, **options)
    relaxed_path = path(X, y, GRID, relax=True, blend=0.3, **options)
    for relaxed, penalized in zip(relaxed_path, penalized_path, strict=True):
        refit = refit_support(
            X, y, penalized.coef != 0, options.get("weights"), options.get("intercept", True)
        )
        expected = 0.3 * np.append(penalized.coef, penalized.intercept) + 0.7 * refit
        np.testing.assert_allclose(np.append(relaxed.coef, relaxed.intercept), expected, 1e-7)
    assert relaxed_path.converged.all()
    assert penalized_path.coefs.any()


def test_relaxed_cross_validation_chooses_same_blend_as_brute_force():
    X, y = make_regression_data()
    options = {"weights": WEIGHTS, "standardize": False}
    cv = cross_validate(X, y, GRID, FOLD_LABELS, relax=True, **options)
    means = np.zeros((5, len(GRID)))
    for fold, lambda_index in np.ndindex(3, len(GRID)):
        test = fold == FOLD_LABELS
        train = ~test
        coef, intercept = fit_sklearn_reference(
            X[train], y[train], GRID[lambda_index], weights=WEIGHTS[train], standardize=False
        )
        refit = refit_support(X[train], y[train], coef != 0, WEIGHTS[train])
        for index, candidate in enumerate(cv.candidates):
            blended = candidate.blend * np.append(coef, intercept) + (1 - candidate.blend) * refit
            errors = y[test] - X[test] @ blended[:-1] - blended[-1]
            means[index, lambda_index] += WEIGHTS[test] @ errors**2 / WEIGHTS.sum()
            if candidate.blend == cv.blend:
                np.testing.assert_allclose(cv.fold_coefs[fold, lambda_index], blended[:-1], 1e-6)
    np.testing.assert_allclose(get_candidate_means(cv), means, 1e-7)
    assert cv.mean.min() == pytest.approx(means.min())
    assert cv.blend < 1
    expected = path(X, y, GRID, relax=True, blend=cv.blend, **options)[cv.mean.argmin()]
    np.testing.assert_allclose(cv.model.coef, expected.coef)
    assert f"blend {cv.blend:g}" in repr(cv)
    assert len(cv.plot().lines) == 5 + 2  # the candidates, and the two chosen λ


def test_relaxed_path_matches_glmnet(tmp_path):
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    X, y = make_regression_data()
    np.savetxt(tmp_path / "table", np.column_stack([y, X]))
    statements = [
        f'if (!requireNamespace("glmnet", quietly = TRUE)) quit(status = {GLMNET_MISSING_STATUS})',
        f'data <- as.matrix(read.table("table")); grid <- c({", ".join(map(str, GRID))})',
        "library(glmnet); X <- data[, -1]; y <- data[, 1]",
        "model <- glmnet(X, y, lambda = grid, relax = TRUE, thresh = 1e-20, standardize = F)",
        'write(as.matrix(coef(model, gamma = 0.25)), "coefs", 9)',
    ]
    process = subprocess.run(["Rscript", "-e", ";".join(statements)], cwd=tmp_path)
    if process.returncode == GLMNET_MISSING_STATUS:
        pytest.skip("needs glmnet")
    actual = path(X, y, GRID, relax=True, blend=0.25, standardize=False)
    expected = np.loadtxt(tmp_path / "coefs")
    np.testing.assert_allclose(np.column_stack([actual.intercepts, actual.coefs]), expected, 1e-5)


def test_relaxed_fit_with_custom_loss_refits_with_that_loss(x64):
    X, y = make_regression_data()
    model = fit(X, y, 0.1, relax=True, loss=log_cosh, tol=1e-9)
    support = fit(X, y, 0.1, loss=log_cosh, tol=1e-9).coef != 0
    A = np.column_stack([X[:, support], np.ones(60)])
    root = optimize.root(lambda w: A.T @ np.tanh(A @ w - y), np.linalg.lstsq(A, y)[0], tol=1e-12)
    np.testing.assert_allclose(np.append(model.coef[support], model.intercept), root.x, 1e-6)
    assert 0 < support.sum() < 8
    assert not model.coef[~support].any()
    assert model.steps > 0


def test_relaxed_fit_with_inaccurate_refit_falls_back_to_qr_then_warns(monkeypatch):
    monkeypatch.setattr(
        relaxed_lasso, "solve_nested_supports", lambda gram, xty, supports: 1.001 * xty * supports
    )
    assert fit(DX, DY, 0.5, relax=True).coef[0] == pytest.approx(2)
    inaccurate = LeastSquaresSolution(np.array([2.002]), 1, np.empty(0))
    monkeypatch.setattr(relaxed_lasso, "solve_min_norm", lambda *_, **__: inaccurate)
    with pytest.warns(ConvergenceWarning, match="1 of 1"):
        model = fit(DX, DY, 0.5, relax=True)
    assert not model.converged
    assert model.gap == pytest.approx(1e-3)


def test_relaxed_fit_with_bounds_keeps_them_in_refit():
    X, y = make_regression_data()
    penalty = penalties.L1(upper=0.7)
    support = fit(X, y, 0.3, penalty=penalty).coef != 0
    model = fit(X, y, 0.3, penalty=penalty, relax=True)
    design = (X - X.mean(0))[:, support]
    expected = optimize.lsq_linear(design, y - y.mean(), (-np.inf, 0.7), "bvls").x
    np.testing.assert_allclose(model.coef[support], expected, 1e-4)
    assert model.coef.max() == pytest.approx(0.7)
    assert not model.coef[~support].any()


def test_relaxed_cross_validation_with_degree_scores_least_squares():
    X, y = make_regression_data(60, 3)
    cv = cross_validate(X[:, 0], y, [1e-6], FOLD_LABELS, relax=True, blend=0, degree=2)
    powers = X[:, :1] ** [1, 2]
    for fold in range(3):
        test = fold == FOLD_LABELS
        *coef, intercept = refit_support(powers[~test], y[~test], [0, 1])
        errors = y[test] - powers[test] @ coef - intercept
        assert cv.scores[fold, 0] == pytest.approx(np.mean(errors**2), 1e-9)


def test_relaxed_cross_validation_on_sparse_matrix_matches_dense():
    X, y = make_regression_data()
    X *= np.random.default_rng(0).random(X.shape) < 0.4
    options = {"relax": True, "standardize": False}
    expected = cross_validate(X, y, GRID, FOLD_LABELS, **options)
    actual = cross_validate(sparse.csr_array(X), y, GRID, FOLD_LABELS, **options)
    np.testing.assert_allclose(get_candidate_means(actual), get_candidate_means(expected), 1e-6)


def test_l1_ratios_match_elasticnetcv_and_share_compiled_code(compile_events):
    X, y = make_regression_data()
    ratios = [1, 0.9, 0.5, 0.1]
    options = {"standardize": False, "tol": 1e-12}
    cv = cross_validate(X, y, GRID, FOLD_LABELS, l1_ratios=ratios, **options)
    reference = ElasticNetCV(
        l1_ratio=ratios, alphas=GRID, cv=PredefinedSplit(FOLD_LABELS), tol=1e-12, max_iter=10**5
    ).fit(X, y)
    np.testing.assert_allclose(get_candidate_means(cv), reference.mse_path_.mean(2), 1e-5)
    assert (cv.l1_ratio, cv.best_lambda) == (reference.l1_ratio_, reference.alpha_)
    np.testing.assert_allclose(cv.model.coef, reference.coef_, 1e-5)
    compile_events.clear()
    cross_validate(X, y, GRID, FOLD_LABELS, l1_ratios=[0.2, 0.3, 0.7], **options)
    assert not compile_events


def test_l1_ratios_each_have_separate_grid_and_keep_factors():
    X, y = make_regression_data()
    factors = np.linspace(0.5, 2, 8)
    cv = cross_validate(X, y, 10, FOLD_LABELS, l1_ratios=[0.2, 0.5], penalty=penalties.L1(factors))
    for candidate in cv.candidates:
        penalty = penalties.ElasticNet(candidate.l1_ratio, factors)
        expected = cross_validate(X, y, 10, FOLD_LABELS, penalty=penalty)
        np.testing.assert_allclose(candidate.lambdas, expected.lambdas)
        np.testing.assert_allclose(candidate.mean, expected.mean)
    assert cv.mean.min() == min(mean.min() for mean in get_candidate_means(cv))


def test_l1_ratios_and_blends_are_chosen_for_each_target():
    X, y = make_regression_data()
    Y = np.column_stack([y, (X / X.std(0)).sum(axis=1) + 5 * np.sin(y)])
    options = {"l1_ratios": [0.1, 1], "relax": True, "blend": [0, 1], "folds": FOLD_LABELS}
    options |= {"standardize": False, "tol": 1e-12}
    cv = cross_validate(X, Y, GRID, **options)
    for index in range(2):
        expected = cross_validate(X, Y[:, index], GRID, **options)
        actual = cv.target(index)
        assert actual.l1_ratio == expected.l1_ratio
        assert actual.blend == actual.model.blend == expected.blend
        np.testing.assert_allclose(actual.model.coef, expected.model.coef, 1e-6)
        np.testing.assert_allclose(actual.candidates[2].mean, expected.candidates[2].mean, 1e-6)
    assert cv.blend.tolist() == [0, 1]
    assert "l1_ratio" in repr(cv)
    model = fit(DX, np.column_stack([DY, DY]), 0.5, relax=True, blend=cv.blend)
    np.testing.assert_allclose(model.coef[:, 0], [2, 1.5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratios": [0.5, 1.5]}, "from 0 to 1, but entry 1 is 1.5"),
        ({"l1_ratios": []}, "l1_ratios must be a flat, non-empty list"),
        ({"l1_ratios": [0.5], "penalty": "ridge"}, "tunes the elastic net, but penalty is 'ridge'"),
        ({"l1_ratios": [0, 1], "relax": True}, "drop none"),
        ({"relax": True, "penalty": None}, "drop none"),
        ({"relax": 0.5}, "pass a fraction as blend"),
        ({"blend": 0.5}, "needs relax=True"),
        ({"relax": True, "blend": [0, np.nan]}, "entry 1 is nan"),
    ],
)
def test_invalid_candidates_raise_before_compiling(options, message, compile_events):
    with pytest.raises(ValueError, match=message):
        cross_validate(*make_regression_data(17, 5), **options)
    assert not compile_events


def test_fit_and_path_with_several_candidates_raise():
    with pytest.raises(TypeError, match="unexpected keyword argument 'l1_ratios'"):
        fit(DX, DY, 1, l1_ratios=[0.5])
    with pytest.raises(ValueError, match="blend must be one number"):
        path(DX, DY, relax=True, blend=[0, 1])
