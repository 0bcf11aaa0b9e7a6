"""The job of `jaxreg fit` as a scikit-learn script without data leakage.

With the method "grid", `GridSearchCV` tunes a `Pipeline` on every core, as scikit-learn's guide
advises. It gets a fifth of the λ grid, because it refits everything for each value. With "path",
each fold fits its preprocessing once and then one warm-started path, which is the fastest method
that we found. `LassoCV` after the preprocessing would leak the held-out rows.
"""

import argparse
import base64
import io
import json
import math
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, lasso_path
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FOLDS = KFold(10, shuffle=True, random_state=0)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["grid", "path"])
    parser.add_argument("file")
    parser.add_argument("--target", required=True)
    parser.add_argument("--out", dest="output_directory", type=Path, required=True)
    parser.add_argument("--drop", required=True, help="comma-separated columns to ignore")
    parser.add_argument("--categorical", required=True, help="a column of numeric category codes")
    parser.add_argument("--date", help="a column of dates")
    return parser.parse_args()


def load_split(args):
    """Return X_train, X_test, y_train and y_test, with a fifth of the rows for testing."""
    table = pd.read_csv(
        args.file, keep_default_na=False, na_values=[""], dtype={args.categorical: str}
    )
    table = table.drop(columns=args.drop.split(","))
    if args.date:
        table[args.date] = (pd.to_datetime(table[args.date]) - pd.Timestamp(0)).dt.days
    y = table.pop(args.target).to_numpy(float)
    order = np.random.default_rng(0).permutation(len(table))
    test_rows, train_rows = np.split(order, [math.ceil(len(y) / 5)])
    return table.iloc[train_rows], table.iloc[test_rows], y[train_rows], y[test_rows]


def build_preprocessor(X):
    numeric_columns = X.select_dtypes("number").columns
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    transformer = make_column_transformer(
        (SimpleImputer(add_indicator=True), numeric_columns),
        (encoder, X.columns.drop(numeric_columns)),
    )
    return make_pipeline(transformer, StandardScaler())


def compute_errors_by_grid_search(preprocessor, X, y, alphas):
    search = GridSearchCV(
        make_pipeline(preprocessor, Lasso(precompute=True)),
        {"lasso__alpha": alphas},
        scoring="neg_mean_squared_error",
        cv=FOLDS,
        n_jobs=-1,
        refit=False,
    )
    return -search.fit(X, y).cv_results_["mean_test_score"]


def compute_errors_by_path(preprocessor, X, y, alphas):
    fold_errors = []
    for train_rows, test_rows in FOLDS.split(X):
        fold_preprocessor = clone(preprocessor)
        design = fold_preprocessor.fit_transform(X.iloc[train_rows])
        y_mean = y[train_rows].mean()
        _, coefs, _ = lasso_path(design, y[train_rows] - y_mean, alphas=alphas)
        y_pred = fold_preprocessor.transform(X.iloc[test_rows]) @ coefs + y_mean
        fold_errors.append(((y_pred - y[test_rows, None]) ** 2).mean(axis=0))
    return np.mean(fold_errors, axis=0)


def render_figure(draw):
    """Return an HTML image of the plot that `draw(ax)` makes."""
    figure = Figure(figsize=(9.5, 4.2))
    draw(figure.add_subplot())
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return f'<img src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'


def main():
    args = parse_arguments()
    X, X_test, y, y_test = load_split(args)
    preprocessor = build_preprocessor(X)
    design = preprocessor.fit_transform(X)
    alphas, coefs, _ = lasso_path(design, y - y.mean())
    if args.method == "grid":
        alphas, coefs = alphas[4::5], coefs[:, 4::5]
        errors = compute_errors_by_grid_search(preprocessor, X, y, alphas)
    else:
        errors = compute_errors_by_path(preprocessor, X, y, alphas)
    lasso = Lasso(alphas[errors.argmin()], precompute=True, warm_start=True)
    lasso.coef_ = coefs[:, errors.argmin()].copy()
    model = make_pipeline(preprocessor, lasso.fit(design, y))
    y_pred = model.predict(X_test)
    residuals = y_test - y_pred

    args.output_directory.mkdir(parents=True, exist_ok=True)
    joblib.dump(model, args.output_directory / "model.joblib")
    scaler = preprocessor[-1]
    coefficients = pd.Series(lasso.coef_ / scaler.scale_, preprocessor.get_feature_names_out())
    coefficients.to_csv(args.output_directory / "coefficients.csv")
    sections = [
        coefficients.to_frame().to_html(),
        X_test.iloc[np.argsort(-np.abs(residuals))[:10]].to_html(),
        render_figure(lambda ax: ax.semilogx(alphas, coefs.T)),
        render_figure(lambda ax: ax.semilogx(alphas, errors)),
        render_figure(lambda ax: ax.plot(y_pred, residuals, ".")),
    ]
    (args.output_directory / "report.html").write_text("\n".join(sections), encoding="utf-8")
    print(json.dumps({"test": {"rmse": metrics.root_mean_squared_error(y_test, y_pred)}}))


if __name__ == "__main__":
    main()
