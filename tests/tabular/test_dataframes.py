"""Data frames: their encoding, the absence of leakage, and the functions that accept them."""

import datetime
from decimal import Decimal

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import fit_sklearn_reference, make_house_columns
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

import jaxreg
from jaxreg import cross_validate, fit, ols
from jaxreg._data.training_data import TrainingData
from jaxreg._stats.batched_fits import _build_features
from jaxreg._stats.bias_variance import _plan_bootstrap

COLUMNS, Y = make_house_columns()
PANDAS_FRAME = pd.DataFrame(COLUMNS)
POLARS_FRAME = pl.DataFrame(COLUMNS)
FEATURE_NAMES = (
    "area",
    "lot",
    "lot=(blank)",
    "town=(blank)",
    "town=Ames",
    "town=Boone",
    "town=None",
    "garage",
    "sold",
)
LAMBDAS = [3000.0, 300.0]
FOLD_LABELS = np.arange(len(Y)) % 3

parametrize_frame_libraries = pytest.mark.parametrize(
    "frame", [PANDAS_FRAME, POLARS_FRAME], ids=["pandas", "polars"]
)


def encode_with_sklearn(training_frame, frame):
    """Encode `frame` with scikit-learn transformers that are fitted to `training_frame`."""

    def convert_columns(houses):
        days = (pd.to_datetime(houses.sold) - pd.Timestamp(0)).dt.days
        return houses.assign(sold=days, town=houses.town.fillna(""))

    transformer = make_column_transformer(
        ("passthrough", ["area"]),
        (SimpleImputer(add_indicator=True), ["lot"]),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["town"]),
        ("passthrough", ["garage", "sold"]),
    )
    transformer.fit(convert_columns(training_frame))
    return transformer.transform(convert_columns(frame)).astype(float)


EXPECTED_X = encode_with_sklearn(PANDAS_FRAME, PANDAS_FRAME)


def load_training_data(frame, y=Y, weights=None):
    return TrainingData.from_arrays(frame, y, weights, None)


def encode_features(frame):
    """Return the values of each feature of `frame`, by name."""
    data = load_training_data(frame, np.zeros(len(frame)))
    return dict(zip(data.names, data.X.T.tolist(), strict=True))


def replace_value(column_name, row_index, value):
    frame = PANDAS_FRAME.astype({column_name: object})
    frame.loc[row_index, column_name] = value
    return frame


@pytest.fixture(scope="module")
def model():
    return fit(PANDAS_FRAME, Y, 300, tol=1e-12)


EQUIVALENT_FRAMES = {
    "pandas": PANDAS_FRAME,
    "pandas nullable": PANDAS_FRAME.convert_dtypes(),
    "pandas object": PANDAS_FRAME.astype(object),
    "pandas categorical": PANDAS_FRAME.astype({"town": "category", "sold": "datetime64[ns]"}),
    "pandas time zone": PANDAS_FRAME.assign(
        sold=pd.to_datetime(PANDAS_FRAME.sold, utc=True).dt.tz_convert("Asia/Tokyo")
    ),
    "polars": POLARS_FRAME,
    "polars categorical": POLARS_FRAME.cast({"town": pl.Categorical, "sold": pl.Datetime}),
    "polars string": POLARS_FRAME.cast(pl.String),
}


@pytest.mark.parametrize("name", EQUIVALENT_FRAMES)
def test_encoding_common_dtypes_match_sklearn(name):
    data = load_training_data(EQUIVALENT_FRAMES[name])
    assert data.names == FEATURE_NAMES
    np.testing.assert_allclose(data.X, EXPECTED_X, rtol=1e-13)


def test_encoding_uncommon_dtypes_give_expected_features():
    frame = pd.DataFrame({0: [Decimal(1), None], "wait": pd.to_timedelta([12, 48], unit="h")})
    assert encode_features(frame) == {"0": [1, 1], "0=(blank)": [0, 1], "wait": [0.5, 2]}
    integers = pl.DataFrame({"a": [1, None, 3]})
    assert encode_features(integers) == {"a": [1, 2, 3], "a=(blank)": [0, 1, 0]}
    assert encode_features(pl.DataFrame({"a": [None, None]}))["a"] == [0, 0]
    assert list(encode_features(pd.Series(["x", "y "], name="kind"))) == ["kind=x", "kind=y"]
    postal_codes = pd.DataFrame({"zip": ["020", "30", "30"]})
    assert list(encode_features(postal_codes)) == ["zip=20", "zip=30"]


def test_encoding_repeated_digit_strings_require_explicit_dtype():
    frame = pd.DataFrame({"area": [str(900 + i % 20) for i in range(59)] + [np.nan]})
    with pytest.raises(ValueError, match=r"'900' at row 0, column 'area'.*convert it to numbers"):
        encode_features(frame)
    assert list(encode_features(frame.astype(float))) == ["area", "area=(blank)"]
    assert len(encode_features(frame.astype("category"))) == 21


def test_encoding_integer_weights_equal_repeated_rows():
    weights = np.arange(len(Y)) % 3
    frame = PANDAS_FRAME.copy()
    frame.loc[0, ["town", "area"]] = "Perry", np.nan  # of weight 0, so it must add no feature
    weighted = load_training_data(frame, weights=weights)
    row_indices = np.repeat(np.arange(len(Y)), weights)
    repeated = load_training_data(PANDAS_FRAME.iloc[row_indices], Y[row_indices])
    assert weighted.names == repeated.names
    np.testing.assert_allclose(weighted.X[row_indices], repeated.X)


def test_encoding_numeric_frame_is_not_copied_and_imputes_in_predict():
    X = np.random.default_rng(0).normal(size=EXPECTED_X.shape)
    frame = pd.DataFrame(X, columns=FEATURE_NAMES, copy=False)
    assert np.shares_memory(load_training_data(frame).X, X)
    frame_model = fit(frame, Y, 300)
    np.testing.assert_allclose(frame_model.predict(frame[:1] * np.nan), Y.mean())
    np.testing.assert_allclose(frame_model.predict(X), fit(X, Y, 300).predict(X))


def test_predict_new_rows_are_matched_by_name_and_flagged(model):
    new_rows = PANDAS_FRAME[1:6].assign(other="x").iloc[:, ::-1].reset_index(drop=True)
    new_rows["town"] = ["Ames", "Perry", "Ames", "Ames", "Ames"]
    new_rows["lot"] = [2e3, 2e3, None, 2e3, 2e3]
    new_rows.loc[3, "area"] = 10**5
    coef, intercept = fit_sklearn_reference(EXPECTED_X, Y, 300)
    expected = encode_with_sklearn(PANDAS_FRAME, new_rows) @ coef + intercept
    np.testing.assert_allclose(model.predict(new_rows), expected, rtol=1e-6)
    assert model.flags(new_rows.rename(columns=str.upper)) == [
        "",
        "unseen category: town=Perry",
        "filled in: lot",
        "far outside the training range: area=100000",
        "",
    ]


def test_predict_polars_frame_equals_pandas_frame(model):
    np.testing.assert_array_equal(model.predict(POLARS_FRAME), model.predict(PANDAS_FRAME))


@parametrize_frame_libraries
def test_predict_empty_frame_returns_empty_array(frame, model):
    assert model.predict(frame[:0]).shape == (0,)


def test_model_str_lists_encoded_features(model):
    assert "town=Boone" in str(model)


def test_predict_invalid_rows_raise_with_cause(model):
    with pytest.raises(ValueError, match=r"no column named 'area'\. Near matches: 'areas'"):
        model.predict(PANDAS_FRAME.rename(columns={"area": "areas"}))
    with pytest.raises(ValueError, match="at row 0, column 'area', which is not a number"):
        model.predict(PANDAS_FRAME.assign(area=datetime.date(2020, 1, 1)))
    with pytest.raises(TypeError, match="must be a data frame"):
        model.predict(np.zeros((1, 5)))


@pytest.mark.parametrize("names", [list("abcde"), list(COLUMNS)[::-1]], ids=["new", "permuted"])
def test_predict_with_feature_names_prefers_original_names(names, model, tmp_path):
    fit(PANDAS_FRAME, Y, 300, tol=1e-12, feature_names=names).save(tmp_path / "model.json")
    renamed = jaxreg.load(tmp_path / "model.json")
    assert renamed.features.names[0] == names[0]
    reversed_frame = PANDAS_FRAME.iloc[:, ::-1]
    np.testing.assert_allclose(renamed.predict(reversed_frame), model.predict(PANDAS_FRAME))
    if "a" in names:
        renamed_frame = PANDAS_FRAME.set_axis(names, axis=1)
        np.testing.assert_array_equal(renamed.predict(renamed_frame), renamed.predict(PANDAS_FRAME))


INVALID_FRAMES_BY_MESSAGE = {
    "'ca. 90' at row 7, column 'area', which is not a number": replace_value("area", 7, "ca. 90"),
    "'soon' at row 2, column 'sold', which is not a date": replace_value("sold", 2, "soon"),
    "'inf' at row 1, column 'lot', which is not finite": PANDAS_FRAME.assign(lot=[1, np.inf] * 30),
    "more than one column named 'a'": PANDAS_FRAME.set_axis(list("abcda"), axis=1),
    "column 'z' holds values of type List": POLARS_FRAME.with_columns(z=pl.concat_list("area")),
    "column 'z' holds values of type list": PANDAS_FRAME.assign(z=[[1], [2]] * 30),
    "column 'z' holds values of type bytes": PANDAS_FRAME.assign(z=[b"a", b"b"] * 30),
    "column 'z' holds values of type complex": PANDAS_FRAME.assign(z=[1j, 2j] * 30),
    "X is empty": PANDAS_FRAME[:0],
    "lazy frame": POLARS_FRAME.lazy(),
}


@pytest.mark.parametrize("message", INVALID_FRAMES_BY_MESSAGE)
def test_fit_invalid_frame_raises_with_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(INVALID_FRAMES_BY_MESSAGE[message], Y, 1)


def test_fit_category_with_too_many_levels_raises():
    frame = pd.DataFrame({"id": [f"house {i}" for i in range(6000)]})
    with pytest.raises(ValueError, match="'id' has 6,000 different values"):
        fit(frame, np.zeros(6000), 1)


@parametrize_frame_libraries
def test_cross_validate_encodes_each_fold_from_its_training_rows(frame):
    cv = cross_validate(frame, Y, LAMBDAS, FOLD_LABELS, tol=1e-12)
    for fold in range(3):
        is_held_out = fold == FOLD_LABELS
        training_frame = PANDAS_FRAME[~is_held_out]
        X_train = encode_with_sklearn(training_frame, training_frame)
        X_held_out = encode_with_sklearn(training_frame, PANDAS_FRAME[is_held_out])
        coef, intercept = fit_sklearn_reference(X_train, Y[~is_held_out], LAMBDAS[1])
        errors = X_held_out @ coef + intercept - Y[is_held_out]
        np.testing.assert_allclose(cv.scores[fold, 1], np.mean(errors**2), rtol=1e-6)


def test_cross_validate_held_out_row_does_not_affect_its_fold():
    changed_frame = PANDAS_FRAME.copy()
    changed_frame.loc[3, "lot"] = 1e9  # held out of fold 0
    original = cross_validate(PANDAS_FRAME, Y, LAMBDAS, FOLD_LABELS).fold_coefs
    changed = cross_validate(changed_frame, Y, LAMBDAS, FOLD_LABELS).fold_coefs
    np.testing.assert_allclose(changed[0], original[0], rtol=1e-9)
    assert not np.allclose(changed[1], original[1])


def test_cross_validate_leave_one_out_imputes_without_held_out_row():
    frame = PANDAS_FRAME[["lot"]][:12]
    y = Y[:12]
    cv = cross_validate(frame, y, [1.0], "loo", penalty="ridge")
    first_fold_model = fit(frame[1:], y[1:], 1.0, penalty="ridge")
    np.testing.assert_allclose(cv.scores[0], (first_fold_model.predict(frame[:1]) - y[0]) ** 2)


def test_ols_category_drops_first_level():
    result = ols(POLARS_FRAME, Y)
    without_first_level = np.delete(EXPECTED_X, FEATURE_NAMES.index("town=(blank)"), axis=1)
    design = np.column_stack([np.ones(len(Y)), without_first_level])
    np.testing.assert_allclose(result.params, np.linalg.lstsq(design, Y)[0], rtol=1e-6)
    assert not result.not_estimable
    assert "town=Boone" in result.summary()


def test_ols_unseen_level_predicts_training_mean():
    prediction = ols(PANDAS_FRAME[["town"]], Y).predict(pd.DataFrame({"town": ["Perry"]}))
    np.testing.assert_allclose(prediction, Y.mean())


@parametrize_frame_libraries
def test_ols_numeric_series_keeps_its_name(frame):
    result = ols(frame["area"], Y)
    assert "area" in result.summary()
    np.testing.assert_allclose(result.predict(frame), result.predict(COLUMNS["area"]))


@pytest.mark.parametrize("degree", [1, 2])
def test_complexity_curve_imputes_from_training_rows(degree):
    x = PANDAS_FRAME.lot.fillna(5000.0).to_numpy(copy=True)
    x[0] = np.nan  # held out, so the fold cannot estimate the coefficient of the indicator
    folds = [(np.arange(10, len(Y)), np.arange(10))]
    curve = jaxreg.complexity_curve(pd.DataFrame({"x": x}), Y, [degree], folds=folds)
    x[0] = x[10:].mean()
    errors = np.polynomial.Polynomial.fit(x[10:], Y[10:], degree)(x[:10]) - Y[:10]
    np.testing.assert_allclose(curve.held_out, np.mean(errors**2))


@parametrize_frame_libraries
def test_learning_curve_frame_matches_ols_on_each_fold(frame):
    curve = jaxreg.learning_curve(frame, Y, sizes=[40], folds=FOLD_LABELS)
    fold_errors = []
    for fold in range(3):
        is_held_out = fold == FOLD_LABELS
        result = ols(PANDAS_FRAME[~is_held_out], Y[~is_held_out])
        scores = jaxreg.evaluate(result, PANDAS_FRAME[is_held_out], Y[is_held_out])
        fold_errors.append(scores["mse"])
    np.testing.assert_allclose(curve.held_out, np.mean(fold_errors))


def test_bootstrap_imputes_from_each_sample(x64):
    plan = _plan_bootstrap(load_training_data(PANDAS_FRAME))
    training_sets = plan.draw([np.random.default_rng(0)])[0]
    sample_counts = training_sets.weights[0]
    sample = PANDAS_FRAME.iloc[np.repeat(np.arange(len(Y)), sample_counts.astype(int))]
    expected = encode_with_sklearn(sample, PANDAS_FRAME)
    build_matrices = jax.jit(
        lambda training_set: _build_features(training_set, plan.X_test, 1, True)
    )
    for matrix in build_matrices(training_sets._replace(weights=sample_counts)):
        np.testing.assert_allclose(matrix, expected)


def test_bias_variance_frame_gives_consistent_decomposition():
    result = jaxreg.bias_variance(POLARS_FRAME, Y, degrees=[1], repeats=20)
    assert 0 < result.variance[0] < result.error[0] < Y.var()


def test_bias_variance_true_function_receives_frame():
    def compute_true_y(frame):
        return frame.area + (frame.town == "Ames")

    frame = PANDAS_FRAME[["area", "town"]]
    result = jaxreg.bias_variance(frame, compute_true_y, [1], noise=0, repeats=2)
    assert result.error[0] < 1e-12


@parametrize_frame_libraries
def test_train_test_split_frame_keeps_its_type(frame):
    X_train, X_test, y_train, y_test = jaxreg.train_test_split(frame, Y)
    test_indices = np.sort(np.random.default_rng(0).permutation(len(Y))[:12])
    assert type(X_test) is type(frame)
    assert y_test.tolist() == Y[test_indices].tolist()
    assert jaxreg.evaluate(ols(X_train, y_train), X_test, y_test)["r2"] > 0.9


def test_compare_frame_gives_encoded_feature_names():
    comparison = jaxreg.compare(POLARS_FRAME, Y, ["fista"], 300.0, [0.1], steps=5)
    assert comparison.optimum.features.names == FEATURE_NAMES
