"""With several targets, each gets the result of fitting it separately."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit_sklearn_reference, log_cosh
from multi_target_helpers import WEIGHTS, make_multi_target_data
from scipy import sparse

from jaxreg import ConvergenceWarning, cross_validate, evaluate, fit, path
from jaxreg._data import accumulator
from jaxreg._engine import multi_target

LAMBDA_AXIS_BY_FIELD = {
    "lambdas": 0,
    "scores": 1,
    "mean": 0,
    "se": 0,
    "fold_coefs": 1,
    "best_lambda": None,
    "lambda_1se": None,
}


def assert_matches_separate_targets(X, Y, lambdas, rtol=1e-7, **options):
    cv = cross_validate(X, Y, lambdas, **options)
    assert cv.converged.all()
    assert cv.converged.shape == cv.scores.shape
    for index, y in enumerate(Y.T):
        separate = cross_validate(X, y, lambdas, **options)
        selected = cv.target(index)
        # A shorter grid is padded with its last λ.
        padding = np.minimum(np.arange(len(selected.lambdas)), len(separate.lambdas) - 1)
        for name, lambda_axis in LAMBDA_AXIS_BY_FIELD.items():
            expected = getattr(separate, name)
            if lambda_axis is not None:
                expected = expected.take(padding, lambda_axis)
            for actual in getattr(cv, name)[index], getattr(selected, name):
                np.testing.assert_allclose(actual, expected, rtol, rtol * np.abs(expected).max())
        atol = rtol * y.std()
        for actual in cv.path.predict(X)[:, index], selected.path.predict(X):
            np.testing.assert_allclose(actual, separate.path.predict(X)[:, padding], rtol, atol)
        for actual in cv.model.predict(X)[:, index], selected.model.predict(X):
            np.testing.assert_allclose(actual, separate.model.predict(X), rtol, atol)


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("lasso", 1), ("ridge", 0)])
@pytest.mark.parametrize("lam", [0.002, [0.003, 0, 20]])
def test_fit_accepts_shared_or_per_target_lambda(penalty, l1_ratio, lam):
    X, Y = make_multi_target_data()
    model = fit(X, Y, lam, penalty=penalty, weights=WEIGHTS)
    for index, target_lam in enumerate(np.broadcast_to(lam, 3)):
        ratio = l1_ratio if target_lam else 0
        coef, intercept = fit_sklearn_reference(X, Y[:, index], target_lam, ratio, WEIGHTS)
        np.testing.assert_allclose(model.coef[index], coef, 1e-6)
        assert model.intercept[index] == pytest.approx(intercept)
        assert model.lam[index] == target_lam
    assert model.converged.all()
    assert model.gap.shape == model.steps.shape == (3,)
    np.testing.assert_allclose(model.predict(X), X @ model.coef.T + model.intercept)


@pytest.mark.parametrize(
    "options", [{"weights": WEIGHTS, "rule": "1se"}, {"groups": np.arange(60) // 4, "metric": "r2"}]
)
def test_cross_validate_chooses_grid_and_lambda_per_target(options):
    assert_matches_separate_targets(*make_multi_target_data(), 10, folds=3, **options)


def test_cross_validate_ridge_with_degree_matches_separate_targets():
    X, Y = make_multi_target_data(60, 3, 2)
    assert_matches_separate_targets(X, Y, [0.1, 10], penalty="ridge", folds=3, degree=2)


def test_fit_with_custom_loss_matches_separate_target():
    X, Y = make_multi_target_data()
    options = {"loss": log_cosh, "tol": 1e-9}
    model = fit(X, Y[:, :2], [0.01, 0.1], **options)
    np.testing.assert_allclose(model.coef[1], fit(X, Y[:, 1], 0.1, **options).coef, 1e-6)
    assert model.coef[0].any()
    assert model.certificate == "optimality residual"


def test_ridge_grid_is_that_of_target_with_largest_lambda():
    X, Y = make_multi_target_data()
    separate = np.array([path(X, y, 10, penalty="ridge").lambdas for y in Y.T])
    shared = path(X, Y, 10, penalty="ridge").lambdas
    np.testing.assert_allclose(shared, np.tile(separate[separate[:, 0].argmax()], (3, 1)))


def test_less_extended_grid_is_padded_with_its_last_lambda():
    X, Y = make_multi_target_data()
    Y[:, 0] = X @ np.geomspace(1, 1e-4, 8)
    cv = cross_validate(X, Y, 10, 3)
    separate = cross_validate(X, Y[:, 1], 10, 3)
    assert cv.lambdas.shape[1] > len(separate.lambdas)
    assert cv.lambdas[1, -1] == separate.lambdas[-1]
    assert cv.best_lambda[1] == separate.best_lambda
    np.testing.assert_array_equal(cv.target(1).fold_coefs, cv.fold_coefs[1])
    np.testing.assert_allclose(path(X, Y, cv.lambdas[:, :10]).coefs, cv.path.coefs[:, :10], 0, 1e-8)
    ridge = cross_validate(X, Y, 10, 3, penalty="ridge")
    assert ridge.best_lambda[0] < 1e-6
    assert ridge.best_lambda[2] > 1e-3


def test_statistics_are_computed_once_per_batch_of_targets(monkeypatch):
    X, Y = make_multi_target_data(target_count=20)
    expected = cross_validate(X, Y, 10, 3).scores
    compute_statistics = accumulator.compute_statistics
    calls = []

    def record_call(*arguments, **keywords):
        calls.append(None)
        return compute_statistics(*arguments, **keywords)

    monkeypatch.setattr(accumulator, "compute_statistics", record_call)
    monkeypatch.setattr(multi_target, "TARGET_BATCH_SIZE", 1)  # the batch size is then p = 8
    np.testing.assert_allclose(cross_validate(X, Y, 10, 3).scores, expected)
    assert len(calls) == 3 * 3  # batches × folds


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_cross_validate_on_sparse_matrix_matches_dense(penalty):
    X, Y = make_multi_target_data()
    X *= np.random.default_rng(0).random(X.shape) < 0.4
    expected = cross_validate(X, Y + 1e6, 10, 3, penalty=penalty)
    actual = cross_validate(sparse.csr_array(X), Y + 1e6, 10, 3, penalty=penalty)
    np.testing.assert_allclose(actual.scores, expected.scores, 1e-6)
    np.testing.assert_allclose(actual.model.coef, expected.model.coef, 1e-6)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_results_print_plot_and_evaluate_by_target_name(penalty):
    X, Y = make_multi_target_data(target_count=16)
    frame = pd.DataFrame(Y, columns=["$price$", "rent\x1b", *"abcdefghijklmn"])
    cv = cross_validate(X, frame, 10, 3, penalty=penalty)
    for result in cv, cv.path, cv.model:
        for text in ["$price$", "rent\\x1b", "and 4 more"]:
            assert text in repr(result)
    for result in cv, cv.path:
        labels = [text.get_text() for text in result.plot().get_legend().get_texts()]
        assert labels[0] == "$price$"
        assert "2 others" in labels
    assert "best" in repr(cv.target("a"))
    assert cv.target("a").best_lambda == cv.best_lambda[2]
    scores = evaluate(cv, X, frame[frame.columns[::-1]])
    assert scores["r2"][2] == pytest.approx(evaluate(cv.target(2), X, Y[:, 2])["r2"])


def test_unconverged_targets_give_one_warning():
    X, Y = make_multi_target_data()
    with pytest.warns(ConvergenceWarning, match="2 of 3 fits") as caught:
        model = fit(X, Y, [1e-4, 1e9, 1], optimizer="fista", max_steps=1)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.converged.tolist() == [False, True, False]
    assert "NOT converged" in repr(model)


def test_invalid_targets_or_lambdas_raise_before_compiling(compile_events):
    X, Y = make_multi_target_data()
    with_missing = pd.DataFrame(Y, columns=list("abc"), copy=True)
    with_missing.iloc[4, 1] = np.nan
    calls_by_message = {
        r"y has NaN at row 4, column 1 \('b'\)": lambda: fit(X, with_missing, 1),
        "y has 59 rows, but X has 60": lambda: fit(X, Y[1:], 1),
        "one for each of 3 targets, but has 2": lambda: fit(X, Y, [1, 2]),
        "entry 2 is -1": lambda: fit(X, Y, [1, 2, -1]),
        "penalty=None has no λ": lambda: fit(X, Y, [0, 0, 1], penalty=None),
        "one grid, or 3 of equal length": lambda: path(X, Y, np.ones((2, 5))),
        "row 2 of lambdas.*entry 0 is -1": lambda: path(X, Y, [[1], [1], [-1]]),
    }
    for message, call in calls_by_message.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert not compile_events
