"""The inputs and the documented attributes by which a stored result is compared with its record."""

import datetime
import re
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

import jaxreg
from jaxreg import nonlinear

STORED_DIRECTORY = Path(__file__).with_name("stored")
EXPECTED_FILE = STORED_DIRECTORY / "expected.json"

NEW_ARRAY = np.array([[1.2, 2.5, -0.3], [2.9, 1.1, 0.8], [2.0, 2.0, 0.0]])
# It has reordered columns, an unseen category, missing values and a value out of range.
NEW_HOUSES = pd.DataFrame(
    {
        "town": ["Boone", "Perry", None],
        "area": [90.0, 400.0, np.nan],
        "sold": pd.to_datetime([datetime.date(2020, 3, 1), datetime.date(2020, 9, 9), None]),
        "garage": [True, False, True],
    }
)
NEW_INPUTS = {
    "vector": NEW_ARRAY[:, 0],
    "two_columns": NEW_ARRAY[:, :2],
    "three_columns": NEW_ARRAY,
    "numeric_frame": pd.DataFrame(NEW_ARRAY, columns=["width", "floor space", "depth"]),
    "time_frame": pd.DataFrame({"time": NEW_ARRAY[:, 0]}),
    "houses": NEW_HOUSES,
    "renamed_houses": NEW_HOUSES.rename(columns=str.upper).rename(columns={"AREA": "SIZE"}),
}

CURVE_ATTRIBUTES = (
    "names params stderr covariance rss sigma df_resid gap certificate converged steps problem "
    "labels targets"
)
ATTRIBUTES = {
    jaxreg.Model: (
        "coef intercept lam gap certificate converged steps features centred blend targets "
        "log_target"
    ),
    nonlinear.CurveFit: CURVE_ATTRIBUTES,
    nonlinear.ExponentialGrowth: "rate doubling_time half_life initial origin",
    nonlinear.LogisticGrowth: "rate doubling_time half_life capacity midpoint capacity_fixed",
    nonlinear.GaussianProcess: (
        "kernel noise mean log_likelihood features gap certificate converged steps"
    ),
    nonlinear.Formula: "formula expression size rmse features",
    nonlinear.SymbolicFit: "front generations evaluations",
    nonlinear.HeldOut: "metric mean se scores converged model",
}
KERNEL_ATTRIBUTES = {
    nonlinear.RBF: "length_scale amplitude fixed",
    nonlinear.Matern: "length_scale amplitude fixed nu",
    nonlinear.Periodic: "length_scale amplitude fixed period",
    nonlinear.Linear: "length_scale amplitude fixed centre",
}
ESTIMATOR_ATTRIBUTES = (
    "coef_ intercept_ n_features_in_ feature_names_in_ rank_ singular_ n_iter_ solver_ dual_gap_ "
    "alpha_ alphas_ l1_ratio_ mse_path_ best_score_ cv_results_"
)


def convert_to_json(value):
    """Return ``value`` with its arrays and tuples as lists and its NumPy scalars as Python's."""
    if isinstance(value, dict):
        return {key: convert_to_json(element) for key, element in value.items()}
    if isinstance(value, list | tuple):
        return [convert_to_json(element) for element in value]
    return value.tolist() if hasattr(value, "tolist") else value


def read_attribute(result, name, X):
    """Return one attribute of ``result``, with any nested result replaced by its own record."""
    value = getattr(result, name)
    match name:
        case "features":
            return value.names
        case "centred" if value is not None:
            centre = result.features.terms.centre
            return {"coef": value.coef, "intercept": value.intercept, "centre": centre}
        case "expression":
            return sorted(map(str, value.free_symbols))  # `formula` and `predict` check the rest
        case "kernel" | "model":
            return describe_result(value, X)
        case "front":
            return [describe_result(formula, X) for formula in value]
    return value


def describe_kernel(kernel):
    """Return the parameters of each part of ``kernel``, and the operators between the parts."""
    parts = [
        {"class": type(part).__name__}
        | {name: getattr(part, name) for name in KERNEL_ATTRIBUTES[type(part)].split()}
        for part in kernel.parts
    ]
    return {"parts": parts, "operators": re.findall(r" ([+*]) ", repr(kernel))}


def describe_estimator(estimator, X):
    """Return the class, parameters, fitted attributes and predictions of ``estimator``."""
    names = [name for name in ESTIMATOR_ATTRIBUTES.split() if hasattr(estimator, name)]
    return {name: getattr(estimator, name) for name in names} | {
        "class": type(estimator).__name__,
        "is_public_class": type(estimator) is getattr(jaxreg.sklearn, type(estimator).__name__),
        "get_params": estimator.get_params(),
        "predict": estimator.predict(X),
    }


def describe_result(result, X):
    """Return the documented attributes of ``result``, and its methods' values at ``X``."""
    if isinstance(result, nonlinear.Kernel):
        return describe_kernel(result)
    if isinstance(result, BaseEstimator):
        return describe_estimator(result, X)
    record = {"class": type(result).__name__}
    for result_class, names in ATTRIBUTES.items():
        if isinstance(result, result_class):
            record |= {name: read_attribute(result, name, X) for name in names.split()}
    if not isinstance(result, nonlinear.HeldOut):
        record["predict"] = result.predict(X)
    if isinstance(result, nonlinear.CurveFit | nonlinear.GaussianProcess):
        record["prediction_interval"] = result.interval(X)
        record["confidence_interval"] = result.interval(X, "confidence", 0.1)
    if isinstance(result, nonlinear.GaussianProcess):
        record["std"] = result.predict(X, return_std=True)[1]
    if isinstance(result, nonlinear.CurveFit):
        record["conf_int"] = result.conf_int()
        if result.labels:
            record["second_fit"] = describe_result(result[1], X)
        if result.labels and not result.targets:
            record["best_params"] = result.best.params
    if isinstance(result, jaxreg.Model):
        if isinstance(X, pd.DataFrame):
            record["flags"] = result.flags(X)
        if result.targets:
            record["second_target"] = describe_result(result.target(1), X)
    return record
