"""The estimators, compared with scikit-learn's and run through its estimator checks."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from helpers import make_regression_data
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxreg.sklearn

ESTIMATOR_NAMES = jaxreg.sklearn.__all__
COORDINATE_DESCENT_NAMES = {"ElasticNet", "ElasticNetCV", "Lasso", "LassoCV"}
SOLVER_SPECIFIC_ATTRIBUTES = {"n_iter_", "dual_gap_", "solver_"}

ROW_COUNT = 62  # not a multiple of the fold count, so the folds differ in size
X, Y = make_regression_data(ROW_COUNT, 8)
TWO_TARGETS = np.column_stack([Y, X[:, 5] + np.sin(np.arange(ROW_COUNT))])
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, ROW_COUNT)
ALPHAS = np.geomspace(0.01, 1000, 12)
DEPENDENT_X = np.column_stack([X, 10 * X[:, 0] + X[:, 1]])
# With 40 columns, it is not padded to a dense array.
SPARSE_X = scipy.sparse.csc_array(
    np.tile(X, 5) * (np.random.default_rng(0).random((ROW_COUNT, 40)) < 0.3)
)

# The estimator's name, its parameters, and the arguments of `fit`.
CASES = [
    *((name, {}, {}) for name in ESTIMATOR_NAMES),
    *((name, {}, {"sample_weight": WEIGHTS}) for name in ESTIMATOR_NAMES),
    ("LinearRegression", {"fit_intercept": False}, {"sample_weight": WEIGHTS}),
    ("RidgeCV", {"fit_intercept": False}, {"sample_weight": WEIGHTS}),
    *(
        (name, {}, {"y": y})
        for name in ["LinearRegression", "Ridge", "Lasso", "RidgeCV"]
        for y in [TWO_TARGETS, Y[:, None]]
    ),
    ("LinearRegression", {}, {"X": DEPENDENT_X}),
    ("LinearRegression", {}, {"X": X[:5], "y": Y[:5]}),
    ("LinearRegression", {"positive": True}, {}),
    ("Lasso", {"alpha": 0.1, "positive": True}, {}),
    ("Lasso", {"alpha": 0.1}, {"X": SPARSE_X}),
    ("Lasso", {}, {"X": pd.DataFrame(X, columns=list("abcdefgh"))}),
    ("Ridge", {"alpha": np.array([1, 30.0])}, {"y": TWO_TARGETS}),
    ("ElasticNetCV", {"l1_ratio": [0.2, 0.9, 1]}, {}),
    ("RidgeCV", {"alphas": ALPHAS[::3], "cv": 3}, {}),
    ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True}, {"y": TWO_TARGETS}),
    (
        "RidgeCV",
        {"alphas": ALPHAS, "store_cv_results": True},
        {"y": TWO_TARGETS, "sample_weight": WEIGHTS},
    ),
    (
        "RidgeCV",
        {"alphas": ALPHAS, "scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {},
    ),
]


def fit_with_reference(name, parameters, X=X, y=Y, **fit_arguments):
    """Return jaxreg's fitted estimator, and scikit-learn's at a tight tolerance."""
    actual = getattr(jaxreg.sklearn, name)(**parameters)
    expected = getattr(linear_model, name)(**parameters)
    if name in COORDINATE_DESCENT_NAMES:
        expected.set_params(tol=1e-13, max_iter=10**5)
    return actual.fit(X, y, **fit_arguments), expected.fit(X, y, **fit_arguments)


def run_grid_search(lasso_class):
    pipeline = make_pipeline(StandardScaler(), lasso_class(tol=1e-12))
    return GridSearchCV(pipeline, {"lasso__alpha": [0.01, 0.1, 1]}, cv=3).fit(X, Y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_with_defaults_passes_sklearn_checks(name):
    results = check_estimator(getattr(jaxreg.sklearn, name)(), on_fail=None)
    failures = {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
    }
    assert len(results) > 40
    assert not failures


@pytest.mark.parametrize(("name", "parameters", "fit_arguments"), CASES)
def test_estimator_fitted_attributes_match_sklearn(name, parameters, fit_arguments):
    estimator, reference = fit_with_reference(name, parameters, **fit_arguments)
    fitted_attributes = [attribute for attribute in vars(reference) if attribute.endswith("_")]
    for attribute in fitted_attributes:
        actual = getattr(estimator, attribute)
        expected = getattr(reference, attribute)
        if attribute == "feature_names_in_":
            assert list(actual) == list(expected)
        elif attribute not in SOLVER_SPECIFIC_ATTRIBUTES:
            assert np.shape(actual) == np.shape(expected), attribute
            assert_allclose(actual, expected, rtol=1e-4, atol=1e-6, err_msg=attribute)
    assert estimator.coef_.any()
    assert ((estimator.coef_ == 0) == (reference.coef_ == 0)).all()


def test_lasso_in_pickled_grid_search_matches_sklearn():
    actual = pickle.loads(pickle.dumps(run_grid_search(jaxreg.sklearn.Lasso)))
    expected = run_grid_search(linear_model.Lasso)
    assert type(actual.best_estimator_[-1]) is jaxreg.sklearn.Lasso
    assert actual.best_params_ == expected.best_params_
    assert_allclose(actual.predict(X), expected.predict(X), atol=1e-7)


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_pickle_names_only_the_public_module(name):
    pickled = pickle.dumps(getattr(jaxreg.sklearn, name)())
    assert b"jaxreg.sklearn" in pickled
    assert b"jaxreg.sklearn._" not in pickled


def test_lasso_cv_with_metadata_routing_passes_groups_to_splitter():
    groups = np.arange(ROW_COUNT) % 7
    with sklearn.config_context(enable_metadata_routing=True):
        actual, expected = fit_with_reference("LassoCV", {"cv": GroupKFold(5)}, groups=groups)
    assert_allclose(actual.mse_path_, expected.mse_path_, rtol=1e-6)


def test_elastic_net_with_gap_above_tol_warns_at_the_caller():
    collinear_X = X[:, :1] + 1e-6 * X
    with pytest.warns(ConvergenceWarning, match="not converged") as records:
        jaxreg.sklearn.ElasticNet(1e-9, max_iter=1, tol=0).fit(collinear_X, Y)
    assert records[0].filename == __file__


def test_linear_regression_with_float32_proportions_detects_dependence():
    rng = np.random.default_rng(0)
    columns = [rng.normal(size=(ROW_COUNT, 2)), rng.dirichlet([1, 1, 1], ROW_COUNT)]
    float32_X = np.hstack(columns).astype(np.float32)
    actual, expected = fit_with_reference("LinearRegression", {}, X=float32_X)
    assert actual.rank_ == expected.rank_ == 4
    assert_allclose(actual.coef_, expected.coef_, atol=1e-4)


def test_linear_regression_with_offset_copy_of_long_column_detects_dependence():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    actual, expected = fit_with_reference("LinearRegression", {}, np.column_stack([x, x + 1e4]), y)
    assert actual.rank_ == expected.rank_ == 1
    assert_allclose(actual.coef_, expected.coef_, rtol=1e-6)


@pytest.mark.parametrize("row_count", [5, ROW_COUNT])
def test_linear_regression_with_sparse_x_has_min_norm_without_qr(row_count, monkeypatch):
    monkeypatch.setattr("jaxreg.sklearn._single.reduce_least_squares", None)
    dense_X = DEPENDENT_X[:row_count]
    y = TWO_TARGETS[:row_count]
    weights = WEIGHTS[:row_count]
    actual = jaxreg.sklearn.LinearRegression().fit(scipy.sparse.csr_array(dense_X), y, weights)
    expected = linear_model.LinearRegression().fit(dense_X, y, weights)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-6)
    assert not hasattr(actual, "rank_")
