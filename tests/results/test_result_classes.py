"""Printing, plotting, predicting with and pickling `Model`, `Path` and `CrossValidation`."""

import io
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from helpers import make_regression_data

from jaxreg import cross_validate, path
from jaxreg._utils import parallel

NAMES = ["area", r"$\bad{$", "_hidden", "red\x1b[31m", "e", "f", "g", "h"]
ESCAPED_NAME = r"red\x1b[31m"
X, Y = make_regression_data()
FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.fixture(scope="module")
def cv():
    return cross_validate(FRAME, Y, folds=3)


def get_legend_texts(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_repr_shows_choice_convergence_and_escaped_names(cv):
    assert f"{cv.best_lambda:.6g}" in str(cv)
    assert "all 400 fits converged" in str(cv)
    assert "area" in str(cv.model)
    assert f"{cv.model.coef[0]:.6g}" in str(cv.model)
    assert ESCAPED_NAME in str(cv.path[-1])
    assert len(str(cv.path).splitlines()) < 20


def test_path_plot_labels_each_feature_with_literal_text(cv):
    ax = cv.path.plot()
    labels = get_legend_texts(ax)
    assert ax.get_xscale() == "log"
    assert sorted(labels) == sorted([*NAMES[:3], ESCAPED_NAME, *NAMES[4:]])
    line = ax.lines[labels.index("area")]
    np.testing.assert_allclose(line.get_ydata()[::-1], cv.path.coefs[:, 0] * X[:, 0].std())


def test_cross_validation_plot_shows_both_chosen_lambdas(cv):
    ax = cv.plot()
    assert [line.get_xdata()[0] for line in ax.lines[1:]] == [cv.best_lambda, cv.lambda_1se]
    assert "± 1 standard error" in get_legend_texts(ax)
    assert ax.get_ylabel() == "held-out mse"


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
def test_path_plot_marks_unconverged_fits_and_includes_lambda_zero():
    ax = path(*make_regression_data(60, 30), [1, 0.1, 0], optimizer="fista", max_steps=1).plot()
    assert get_legend_texts(ax)[-2:] == ["16 others", "not converged"]
    assert ax.get_xlim()[0] <= 0


def test_predict_on_frame_matches_columns_by_name(cv):
    expected = X @ cv.model.coef + cv.model.intercept
    np.testing.assert_allclose(cv.model.predict(FRAME[NAMES[::-1]].assign(id="x")), expected)
    with pytest.raises(ValueError, match="column named 'area'"):
        cv.model.predict(FRAME.rename(columns={"area": "size"}))


def test_predict_on_zero_rows_returns_empty_array():
    assert cross_validate(X, Y, folds=3).model.predict(X[:0]).shape == (0,)


def test_pickled_cross_validation_keeps_float64(cv):
    restored = pickle.loads(pickle.dumps(cv))
    np.testing.assert_array_equal(restored.model.predict(X), cv.model.predict(X))
    assert restored.fold_coefs.dtype == np.float64
    assert restored.fold_coefs.shape == (3, 100, 8)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_bar_appears_only_on_terminal(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(parallel, "PROGRESS_DELAY_SECONDS", 0)

    def score_slowly(y, y_pred, weights):
        time.sleep(0.01)
        return 0

    cross_validate(X, Y, 10, 3, metric=score_slowly)
    assert ("40/40" in stream.getvalue()) == is_terminal
