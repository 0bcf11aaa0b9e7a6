"""The inputs that are accepted, and the error message for each that is not."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.sparse
from helpers import DX, DY, assert_coefs, log_cosh, make_regression_data

from jaxreg import cross_validate, fit, ols, optim, path, solve
from jaxreg.penalties import L1

X, Y = make_regression_data(12, 3)

CONVERSIONS = {
    "list": np.ndarray.tolist,
    "int8": lambda array: array.astype(np.int8),
    "float16": lambda array: array.astype(np.float16),
    "float32": lambda array: array.astype(np.float32),
    "longdouble": lambda array: array.astype(np.longdouble),
    "object": lambda array: array.astype(object),
    "two-dimensional": lambda array: array.reshape(4, -1),
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
    "column-major": np.asfortranarray,
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "jax": jnp.asarray,
    "pandas": pd.DataFrame,
}


def replace_element(array, index, value):
    modified = np.array(array, dtype=object if isinstance(value, str) else float)
    modified[index] = value
    return modified


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
@pytest.mark.parametrize(
    ("loss", "expected_coef"), [("squared", 1.5), (log_cosh, 2 - np.arctanh(0.5))]
)
def test_fit_any_numeric_array_gives_float64_solution(convert, loss, expected_coef):
    model = fit(convert(DX), convert(DY), 0.5, loss=loss)
    assert_coefs(model.coef, [expected_coef, 0])
    assert model.coef.dtype == np.float64
    assert type(model.predict(convert(DX))) is np.ndarray


@pytest.mark.parametrize("function", [fit, solve])
def test_fit_boolean_vector_x_and_column_y_are_accepted(function):
    assert_coefs(function(DX[:, 0] > 0, DY[:, None], 0.5).coef, [3])


@pytest.mark.parametrize("options", [{}, {"loss": log_cosh}, {"penalty": None}])
def test_cross_validate_does_not_modify_inputs(options):
    X_copy = X.copy()
    y_copy = Y.copy()
    weights = np.arange(1.0, 13)
    cross_validate(X_copy, y_copy, lambdas=3, folds=3, weights=weights, **options)
    np.testing.assert_array_equal(X_copy, X)
    np.testing.assert_array_equal(y_copy, Y)
    np.testing.assert_array_equal(weights, np.arange(1, 13))


FRAME_WITH_INF = pd.DataFrame(replace_element(X, (4, 1), np.inf), columns=["a", "b", "c"])
# Each key is a pattern for the error message of its call.
INVALID_CALLS = {
    "X has NaN at row 4, column 1:": lambda: fit(replace_element(X, (4, 1), np.nan), Y, 1),
    r"X has inf at row 4, column 1 \('b'\)": lambda: fit(FRAME_WITH_INF, Y, 1),
    "X has NaN at row 0, column 0": lambda: fit(np.ma.masked_equal(X, X[0, 0]), Y, 1),
    "X has -inf at row 0, column 2": lambda: path(replace_element(X, (0, 2), -np.inf), Y),
    r"X has 1e\+200 at row 1, column 0: rescale": lambda: fit(
        replace_element(X, (1, 0), 1e200), Y, 1
    ),
    "X has .*e-200 at row 0, column 0: rescale": lambda: fit(DX * 1e-200, DY, 1),
    "X must hold numbers, but has 'two' at row 2, column 0": lambda: fit(
        replace_element(X, (2, 0), "two"), Y, 1
    ),
    "X must hold numbers, but has '-1.0' at row 0": lambda: fit(DX.astype(str), DY, 1),
    "metric must be a name or": lambda: cross_validate(X, Y, metric=lambda y, y_pred: 0),
    "metric is NaN at every": lambda: cross_validate(
        X, Y, 3, 3, metric=lambda y, y_pred, weights: np.nan
    ),
    "seed must be": lambda: cross_validate(X, Y, seed=-1),
    "ignores its third argument": lambda: solve(
        X, Y, 1, weights=Y, loss=lambda y, y_pred, weights: y @ y_pred
    ),
    "X must hold real numbers": lambda: fit(X * 1j, Y, 1),
    "X must have rows of equal length": lambda: fit([[1, 2], [3]], [1, 2], 1),
    "X must have one or two dimensions": lambda: fit(X[None], Y, 1),
    "X is empty: it has 0 rows": lambda: fit([], [], 1),
    "X is empty: .* 0 columns": lambda: fit(X[:, :0], Y, 1),
    "X is sparse": lambda: ols(scipy.sparse.csr_array(X), Y),
    "use jaxreg.solve": lambda: jax.jit(lambda y: fit(X, y, 1).coef)(Y),
    "y has inf at row 5:": lambda: fit(X, replace_element(Y, 5, np.inf), 1),
    "y has 11 rows, but X has 12": lambda: fit(X, Y[1:], 1),
    "y has 3 rows, but X has 12": lambda: solve(X, Y[:3], 1),
    "y must hold one value per row": lambda: fit(X, X[..., None], 1),
    "weights has 2 rows": lambda: fit(X, Y, 1, weights=[1, 2]),
    "weights must not be negative, but has -1.0 at row 3": lambda: fit(
        X, Y, 1, weights=replace_element(Y**2, 3, -1)
    ),
    "weights has NaN at row 3": lambda: fit(X, Y, 1, weights=replace_element(Y**2, 3, np.nan)),
    "weights are all zero": lambda: fit(X, Y, 1, weights=0 * Y),
    "lam is required": lambda: fit(X, Y),
    "lam must be finite and not negative, but it is -1": lambda: fit(X, Y, -1),
    "lam must be one number": lambda: fit(X, Y, [1, 2]),
    "lam is 1, but penalty=None": lambda: fit(X, Y, 1, penalty=None),
    "lambdas must be finite and not negative, but entry 1": lambda: path(X, Y, [1, np.nan]),
    "lambdas must be a flat, non-empty": lambda: path(X, Y, []),
    "lambdas, unless it is an array, must be an integer": lambda: path(X, Y, 0.1),
    "lambdas asks for": lambda: path(X, Y, 10**9),
    "folds is 13, but there are only 12 rows": lambda: cross_validate(X, Y, folds=13),
    "folds is 3, but there are only 2 groups": lambda: cross_validate(X, Y, 5, 3, Y > 5),
    "folds must be an integer of at least 2": lambda: cross_validate(X, Y, folds=1),
    "folds has 3 rows": lambda: cross_validate(X, Y, folds=[0, 1, 2]),
    "folds has a missing label at row 2": lambda: cross_validate(
        X, Y, folds=replace_element(Y, 2, np.nan)
    ),
    "fold 0 has no training rows": lambda: cross_validate(X, Y, folds=np.zeros(12)),
    "row 1 is in both": lambda: cross_validate(X, Y, folds=[([0, 1], [1, 2])]),
    "fold 0 lists row 12": lambda: cross_validate(X, Y, folds=[([0, 1], [12])]),
    "folds is empty": lambda: cross_validate(X, Y, folds=[]),
    "group 'a' is on both sides": lambda: cross_validate(
        X, Y, 5, np.arange(12) < 6, list("ab") * 6
    ),
    "metric 'r2' needs y to vary": lambda: cross_validate(X, Y, 3, 12, metric="r2"),
    "unknown loss 'l2': use one of 'squared'": lambda: fit(X, Y, 1, loss="l2"),
    "unknown penalty 'l1'": lambda: fit(X, Y, 1, penalty="l1"),
    "unknown optimizer 'adamw'": lambda: fit(X, Y, 1, optimizer="adamw"),
    "unknown metric 'auc'": lambda: cross_validate(X, Y, metric="auc"),
    "unknown rule 'min'": lambda: cross_validate(X, Y, rule="min"),
    "unexpected keyword argument 'alpha'": lambda: fit(X, Y, 1, alpha=1),
    "tol must be a positive": lambda: fit(X, Y, 1, tol=0),
    "max_steps must be an integer": lambda: fit(X, Y, 1, max_steps=-1),
    "learning_rate must be a positive": lambda: fit(X, Y, 1, learning_rate="fast"),
    "standardize must be True or False": lambda: fit(X, Y, 1, standardize="no"),
    "factors has 2 entries, but X has 3": lambda: fit(X, Y, 1, penalty=L1([1, 2])),
    "feature_names has 1 names": lambda: fit(X, Y, 1, feature_names=["a"]),
    r"write L1\(\)": lambda: fit(X, Y, 1, penalty=L1),
    "penalty needs the methods": lambda: fit(X, Y, 1, penalty=abs),
    r"optim.Proximal\(optim.fista\)": lambda: fit(X, Y, 1, optimizer=optim.fista),
    "pass its name": lambda: fit(X, Y, 1, optimizer=optax.chain(optim.fista(1, L1(), 1))),
    "already built": lambda: fit(X, Y, 1, optimizer=optax.sgd(1), learning_rate=1),
    r"returns float\d+\[12\]: reduce it": lambda: fit(
        X, Y, 1, loss=lambda y, y_pred, weights: y - y_pred
    ),
    "tracing it failed": lambda: solve(X, Y, 1, loss=lambda y, y_pred: y @ y_pred),
    "loss ignores its third": lambda: cross_validate(
        X, Y, loss=lambda y, y_pred, weights: jnp.var(y - y_pred)
    ),
    "loss is inf": lambda: fit(
        X, 1e6 * Y, 1, loss=lambda y, y_pred, weights: weights @ jnp.cosh(y - y_pred)
    ),
    "X has 2 columns, but the model has 3": lambda: fit(X, Y, 1).predict(X[:, :2]),
    r"for a single row, pass \[row\]": lambda: fit(X, Y, 1).predict(X[0]),
    "X has NaN at row 0, column 1": lambda: fit(X, Y, 1).predict([[1, np.nan, 1]]),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_input_error_names_the_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        INVALID_CALLS[message]()
