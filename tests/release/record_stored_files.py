"""Write the files in ``stored/``. Run it only with release 0.1.0 (commit b124ea8) importable.

``expected.json`` holds, for each file, the name of its input in `NEW_INPUTS` and the record of the
object that was stored.
"""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from stored_attributes import (
    EXPECTED_FILE,
    NEW_INPUTS,
    STORED_DIRECTORY,
    convert_to_json,
    describe_result,
)
from stored_curves import evaluate_cooling, evaluate_decay

import jaxreg
from jaxreg import nonlinear
from jaxreg import sklearn as estimators
from jaxreg.nonlinear import RBF, Linear, Matern, Periodic

ROW_COUNT = 16
PROTOCOLS = {  # the others have the default of Python 3.14, which is 5
    "curve_many_starts": 2,
    "process_sum": 2,
    "sklearn_lasso": 2,
    "logistic_growth": 4,
    "symbolic_frame_cached": 4,
    "process_frame_cached": 4,
    "sklearn_ridge": 4,
}


def make_data():
    """Return three columns, y, a frame with every kind of column, and its prices."""
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (ROW_COUNT, 3))
    y = 2.5 * X[:, 0] ** 2 / X[:, 1] + 0.05 * rng.normal(size=ROW_COUNT)
    area, days = rng.uniform(60, 140, ROW_COUNT).round(), rng.integers(0, 365, ROW_COUNT)
    houses = pd.DataFrame(
        {
            "area": np.where(np.arange(ROW_COUNT) % 7 == 4, np.nan, area),
            "town": np.resize(np.array(["Ames", "Boone", "Ames", "Évry", None]), ROW_COUNT),
            "garage": rng.uniform(size=ROW_COUNT) < 0.5,
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        }
    )
    effects = 40 * (houses["town"] == "Boone") + 15 * houses["garage"] + 0.1 * days
    return X, y, houses, (2 * area + effects.to_numpy() + rng.normal(0, 3, ROW_COUNT)).round(1)


def run_fit_command(frame, model_file):
    """Run ``jaxreg fit --log-target`` on ``frame``, and copy its model to ``model_file``."""
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(csv_file := Path(directory, "houses.csv"), index=False)
        output_directory = Path(directory, "output")
        command = [sys.executable, "-m", "jaxreg", "fit", csv_file, "--out", output_directory]
        options = ["--target", "price", "--log-target", "--folds", "3", "--test", "0"]
        subprocess.run(command + options, check=True, stdout=subprocess.DEVNULL)
        shutil.copy(output_directory / "model.json", model_file)


def generate_models():
    """Yield the name, the input name and the `Model` of each variety of ``model.json``."""
    X, y, houses, prices = make_data()
    targets = pd.DataFrame({"first": y, "second": X[:, 2] - y})
    renamed = jaxreg.fit(houses, prices, 1.0, feature_names=["SIZE", "TOWN", "GARAGE", "SOLD"])
    yield "array", "three_columns", jaxreg.fit(X, y, 0.1)
    yield "array_named", "three_columns", jaxreg.fit(X, y, 0.1, feature_names=["a", "b", "c"])
    yield "frame", "houses", jaxreg.fit(houses, prices, 1.0)
    yield "frame_renamed", "houses", renamed
    yield "frame_renamed_new_names", "renamed_houses", renamed
    yield "polynomial", "two_columns", jaxreg.fit(X[:, :2], y, 0.05, degree=2)
    yield "relaxed", "three_columns", jaxreg.fit(X, y, 0.5, relax=True, blend=0.25)
    yield "many_targets", "three_columns", jaxreg.fit(X, targets, [0.1, 0.3])
    combined = jaxreg.fit(X[:, :2], targets, 0.05, degree=2, relax=True, blend=0.5)
    yield "many_targets_polynomial_relaxed", "two_columns", combined


def populate_caches(result, input_name):
    """Call the methods that set cached properties, so that the pickle includes their values."""
    describe_result(result, NEW_INPUTS[input_name])
    repr(result)
    result.plot()
    return input_name, result


def generate_curves():
    """Yield the name, the input name and the result of each variety of curve."""
    rng = np.random.default_rng(1)
    x, noise = np.linspace(0, 4, ROW_COUNT), 0.05 * rng.normal(size=ROW_COUNT)
    y, start = 3 * np.exp(-0.8 * x) + 1 + noise, {"excess": 1, "rate": 1, "room": 0}
    series, time_frame = pd.DataFrame({"tea": y, "soup": 2 * y - 1}), pd.DataFrame({"time": x})
    fit_cooling = partial(nonlinear.fit_curve, evaluate_cooling)
    yield "curve", "vector", fit_cooling(x, y, start)
    yield "curve_frame_cached", *populate_caches(fit_cooling(time_frame, y, start), "time_frame")
    yield "curve_many_series", "vector", fit_cooling(x, series, start)
    starts, weights = [[1, 1], [5, 0.2], [2, 3]], np.resize([1.0, 2.0, 0.0], ROW_COUNT)
    decay = partial(evaluate_decay, offset=1.0)
    yield "curve_many_starts", "vector", nonlinear.fit_curve(decay, x, y, starts, weights)
    yield "held_out_curve", "vector", nonlinear.cross_validate(fit_cooling, x, y, 3, start=start)

    exponential, logistic = 2 * np.exp(0.6 * x) + noise, 8 / (1 + np.exp(4 - 2 * x)) + noise
    yield "exponential_growth", "vector", nonlinear.exponential_growth(x, exponential)
    both = nonlinear.exponential_growth(x, np.column_stack([exponential, y]))
    yield "exponential_growth_many_series_cached", *populate_caches(both, "vector")
    yield "logistic_growth", "vector", nonlinear.logistic_growth(x, logistic)
    on_frame = nonlinear.logistic_growth(time_frame, logistic)
    yield "logistic_growth_frame_cached", *populate_caches(on_frame, "time_frame")
    with warnings.catch_warnings(action="ignore", category=jaxreg.ConvergenceWarning):
        unbounded = nonlinear.logistic_growth(x, exponential)
    assert not unbounded.capacity_fixed
    yield "logistic_growth_unbounded_capacity", "vector", unbounded


def generate_processes():
    """Yield the name, the input name and the result of each variety of process and kernel."""
    X, y, houses, prices = make_data()
    x, noise = X[:, 0], 0.1 * np.random.default_rng(2).normal(size=ROW_COUNT)
    wave = 0.5 * x + np.sin(2 * np.pi * x) + noise
    fit_process = nonlinear.gaussian_process
    fit_fixed = partial(fit_process, noise=0.2, optimize=False)
    periodic = Periodic(1.0, fixed="period")
    yield "process_rbf", "vector", fit_process(x, wave)
    yield "process_rbf_cached", *populate_caches(fit_process(x, wave), "vector")
    weights = np.resize([1.0, 2.0], ROW_COUNT)
    yield "process_matern", "two_columns", fit_fixed(X[:, :2], y, Matern(1.5), weights=weights)
    yield "process_periodic", "vector", fit_fixed(x, wave, periodic)
    yield "process_linear", "vector", fit_fixed(x, wave, "linear", mean=0.0)
    yield "process_sum", "vector", fit_fixed(x, wave, Linear() + periodic)
    yield "process_product", "vector", fit_fixed(x, wave, (RBF() + Linear()) * periodic)
    yield "process_frame", "houses", fit_fixed(houses, prices)
    yield "process_frame_cached", *populate_caches(fit_fixed(houses, prices), "houses")
    held_out = nonlinear.cross_validate(fit_fixed, x, wave, 3, metric="mae")
    yield "held_out_process", "vector", held_out
    yield "kernel_simple", None, RBF(length_scale=[1.0, 2.0], amplitude=3.0, fixed="amplitude")
    yield "kernel_composite", None, Linear(2.0) + Matern(0.5) * periodic


def generate_formulas():
    """Yield the name, the input name and the result of each variety of symbolic regression."""
    X, y, _, _ = make_data()
    search = partial(nonlinear.symbolic_regression, generations=5, population=200, max_size=10)
    on_array = search(X, y)
    yield "symbolic", "three_columns", on_array
    yield "formula", "three_columns", on_array.front[-1]
    on_frame = search(pd.DataFrame(X, columns=NEW_INPUTS["numeric_frame"].columns), y)
    yield "symbolic_frame_cached", *populate_caches(on_frame, "numeric_frame")


def generate_estimators():
    """Yield the name, the input name and the fitted estimator of each scikit-learn class."""
    X, y, _, _ = make_data()
    for name, estimator in {
        "linear_regression": estimators.LinearRegression(),
        "lasso": estimators.Lasso(0.1),
        "elastic_net": estimators.ElasticNet(0.1, l1_ratio=0.3),
        "ridge_cv": estimators.RidgeCV([0.01, 0.1, 1.0], store_cv_results=True),
        "elastic_net_cv": estimators.ElasticNetCV(l1_ratio=[0.3, 0.8], alphas=3, cv=3),
    }.items():
        yield f"sklearn_{name}", "three_columns", estimator.fit(X, y)
    targets = np.column_stack([y, X[:, 2] - y])
    yield "sklearn_ridge", "three_columns", estimators.Ridge(0.5).fit(X, targets)
    frame = pd.DataFrame(X, columns=NEW_INPUTS["numeric_frame"].columns)
    yield "sklearn_lasso_cv", "numeric_frame", estimators.LassoCV(alphas=3, cv=3).fit(frame, y)


def record_stored_files():
    """Write every model, every pickle and `EXPECTED_FILE`."""
    matplotlib.use("Agg")
    records = {}

    def add_record(file, input_name, result):
        attributes = convert_to_json(describe_result(result, NEW_INPUTS.get(input_name)))
        records[file.name] = {"input": input_name, "attributes": attributes}

    for name, input_name, model in generate_models():
        model.save(file := STORED_DIRECTORY / f"model_{name}.json")
        add_record(file, input_name, model)
    _, _, houses, prices = make_data()
    run_fit_command(houses.assign(price=prices), file := STORED_DIRECTORY / "model_log_target.json")
    add_record(file, "houses", jaxreg.load(file))

    for generate in generate_curves, generate_processes, generate_formulas, generate_estimators:
        for name, input_name, result in generate():
            # Pickle first, because `add_record` populates the cached properties.
            file = STORED_DIRECTORY / f"{name}.pickle"
            file.write_bytes(pickle.dumps(result, PROTOCOLS.get(name)))
            add_record(file, input_name, result)

    lines = [f"{json.dumps(name)}: {json.dumps(record)}" for name, record in records.items()]
    EXPECTED_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record_stored_files()
