"""`ols`, the error curves and `bias_variance`. A case is TASK:SHAPE, such as `ols:100000x100`."""

import warnings
from functools import partial

import numpy as np

from benchmarks import tables, workloads
from benchmarks.harness import Suite, list_worker_variants
from benchmarks.worker import Contender

LAMBDAS = np.geomspace(1, 1e-3, 30)
LEARNING_CURVE_LAMBDA = 0.05
TRAINING_SIZE_COUNT = 10
TRAINING_SET_COUNT = 200
OLS_TASKS = ["ols", "robust"]


def get_max_degree(X):
    return {1: 12, 2: 7}.get(X.shape[1], 5)


def compute_true_function(X):
    return np.sin(X[:, 0]) + X[:, -1]


def run_jaxreg(task, X, y, fold_labels):
    """Run `task`, and return values that the peer's must equal."""
    import jaxreg

    match task:
        case "ols" | "robust":
            inference = jaxreg.ols(X, y, robust=task == "robust")
            inference.summary()
            return inference.t
        case "degrees":
            return jaxreg.complexity_curve(X, y, get_max_degree(X), folds=fold_labels).held_out
        case "lambdas" | "lambdas_path":
            return jaxreg.complexity_curve(X, y, lambdas=LAMBDAS, folds=fold_labels).held_out
        case "learning" | "learning_lasso":
            lam = LEARNING_CURVE_LAMBDA if task == "learning_lasso" else None
            curve = jaxreg.learning_curve(X, y, lam, TRAINING_SIZE_COUNT, folds=fold_labels)
            return curve.held_out[-1:]  # the libraries draw different subsets, except the last
        case "bootstrap_lasso":
            return jaxreg.bias_variance(X, y, lambdas=LAMBDAS, repeats=TRAINING_SET_COUNT).variance
        case "simulated":
            options = {"degrees": get_max_degree(X)}
        case "simulated_ridge":
            options = {"lambdas": LAMBDAS, "penalty": "ridge"}
        case _:
            raise ValueError(f"unknown task {task!r}")
    decomposition = jaxreg.bias_variance(
        lambda rng: rng.normal(size=X.shape),
        compute_true_function,
        noise=1,
        X_test=X,
        repeats=TRAINING_SET_COUNT,
        **options,
    )
    return decomposition.variance


def run_statsmodels(task, X, y, method):
    import statsmodels.api as sm

    covariance_type = "HC3" if task == "robust" else "nonrobust"
    design = np.column_stack([np.ones(len(y)), X])
    result = sm.OLS(y, design, hasconst=True).fit(method, cov_type=covariance_type, use_t=True)
    str(result.summary())
    return result.tvalues


def predict_lasso_path(X, y, X_test):
    """Return (L, n) predictions from one warm-started path, scikit-learn's fastest method."""
    from sklearn.linear_model import lasso_path

    mean, std = X.mean(axis=0), X.std(axis=0)
    _, coefs, _ = lasso_path((X - mean) / std, y - y.mean(), alphas=LAMBDAS)
    return (((X_test - mean) / std) @ coefs + y.mean()).T


def compute_fold_errors(X, y, train_rows, test_rows):
    """Return the training and the held-out MSE at each λ, as `complexity_curve` computes both."""
    squared_errors = (predict_lasso_path(X[train_rows], y[train_rows], X) - y) ** 2
    return squared_errors[:, train_rows].mean(axis=1), squared_errors[:, test_rows].mean(axis=1)


def predict_from_new_training_set(task, X, y, rng):
    """Return the predictions at X, (models, n), from one resampled or simulated training set."""
    from sklearn.linear_model import LinearRegression, Ridge
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    if task == "bootstrap_lasso":
        sampled_rows = rng.integers(len(y), size=len(y))
        predictions = predict_lasso_path(X[sampled_rows], y[sampled_rows], X)
        predictions[:, sampled_rows] = np.nan
        return predictions
    X_train = rng.normal(size=X.shape)
    y_train = compute_true_function(X_train) + rng.normal(size=len(y))
    if task == "simulated_ridge":  # y is repeated for each λ, so that one SVD serves the grid
        scaler = StandardScaler().fit(X_train)
        ridge = Ridge(LAMBDAS * len(y), solver="svd")
        ridge.fit(scaler.transform(X_train), np.tile(y_train[:, None], len(LAMBDAS)))
        return ridge.predict(scaler.transform(X)).T
    predictions = []
    model = LinearRegression(fit_intercept=False, tol=1e-15)
    for degree in range(1, get_max_degree(X) + 1):
        polynomial = PolynomialFeatures(degree).fit(X_train)
        model.fit(polynomial.transform(X_train), y_train)
        predictions.append(model.predict(polynomial.transform(X)))
    return predictions


def run_sklearn(task, X, y, fold_labels, worker_count):
    from joblib import Parallel, delayed
    from sklearn.linear_model import Lasso, LinearRegression
    from sklearn.model_selection import PredefinedSplit, learning_curve, validation_curve
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    split = PredefinedSplit(fold_labels)
    options = {"cv": split, "scoring": "neg_mean_squared_error", "n_jobs": worker_count}

    def compute_validation_errors(model, name, values):
        _, scores = validation_curve(model, X, y, param_name=name, param_range=values, **options)
        return -scores.mean(axis=1)

    def compute_final_learning_error(model):
        sizes = np.arange(1, TRAINING_SIZE_COUNT + 1) / TRAINING_SIZE_COUNT
        _, _, scores = learning_curve(model, X, y, train_sizes=sizes, **options)
        return -scores.mean(axis=1)[-1:]

    match task:
        case "degrees":
            model = make_pipeline(PolynomialFeatures(), LinearRegression(tol=1e-15))
            degrees = range(1, get_max_degree(X) + 1)
            return compute_validation_errors(model, "polynomialfeatures__degree", degrees)
        case "lambdas":
            model = make_pipeline(StandardScaler(), Lasso())
            return compute_validation_errors(model, "lasso__alpha", LAMBDAS)
        case "lambdas_path":
            jobs = (delayed(compute_fold_errors)(X, y, *fold) for fold in split.split())
            _, held_out_errors = np.mean(Parallel(worker_count)(jobs), axis=0)
            return held_out_errors
        case "learning":
            return compute_final_learning_error(LinearRegression())
        case "learning_lasso":
            model = make_pipeline(StandardScaler(), Lasso(LEARNING_CURVE_LAMBDA))
            return compute_final_learning_error(model)
    rngs = np.random.default_rng(0).spawn(TRAINING_SET_COUNT)
    jobs = (delayed(predict_from_new_training_set)(task, X, y, rng) for rng in rngs)
    return np.nanvar(Parallel(worker_count)(jobs), axis=0, ddof=1).mean(axis=1)


def measure(case, contender, timer):
    task, shape = case.split(":")
    row_count, column_count, correlation = workloads.parse_shape(shape)
    X, y = workloads.generate_synthetic_data(
        row_count, column_count, correlation, min(column_count, 5)
    )
    fold_labels = np.arange(row_count) % workloads.FOLD_COUNT
    if contender.library == "statsmodels":
        return timer.time_call(partial(run_statsmodels, task, X, y, contender.variant))
    if contender.library == "scikit-learn":
        return timer.time_call(partial(run_sklearn, task, X, y, fold_labels, contender.variant))
    warnings.simplefilter("error", UserWarning)
    return timer.time_call(partial(run_jaxreg, task, X, y, fold_labels))


def run_case(harness, case):
    if case.partition(":")[0] in OLS_TASKS:
        contenders = [Contender("statsmodels", "pinv"), Contender("statsmodels", "qr")]
    else:
        contenders = list_worker_variants(["scikit-learn"])
    timings = harness.measure_against_peers(measure, case, contenders)
    difference = tables.format_relative_difference([timing.result for timing in timings.pair])
    return [tables.build_comparison_row(case, timings) | {"Difference": difference}]


SUITES = [
    Suite(
        name="assessment",
        method="`ols` and `robust` (HC3) fit and summarize, against the faster of statsmodels' "
        "two methods. `degrees` (5 to 12) and `lambdas` (30, of the lasso) are `complexity_curve` "
        "on 10 folds, against `validation_curve` or, in `lambdas_path`, one `lasso_path` for each "
        "fold. `learning` is `learning_curve` on 10 folds × 10 sizes, against scikit-learn's. "
        "`simulated` is `bias_variance` by degree on 200 training sets, against a loop of "
        "`LinearRegression`. `simulated_ridge` and `bootstrap_lasso` have 30 λ, against one SVD "
        "`Ridge` or one `lasso_path` for each set.",
        run_case=run_case,
        cases=[
            *["ols:100000x100", "robust:100000x100", "degrees:200x1", "degrees:20000x3"],
            *["lambdas:2000x50", "lambdas_path:2000x50"],
            *["learning:2000x20", "learning_lasso:2000x20"],
            *["simulated:50x1", "simulated_ridge:200x20", "bootstrap_lasso:300x20"],
        ],
        untuned_cases=[
            *["ols:1000000x8", "ols:6000x700", "ols:400x12", "robust:30000x40", "degrees:1500x2"],
            *["lambdas:300x12", "lambdas_path:30000x80", "learning:40000x35", "learning:250x6"],
            *["learning_lasso:700x60", "simulated:400x2", "simulated_ridge:1000x40"],
            "bootstrap_lasso:1200x8",
        ],
        quick_cases=[f"ols:{workloads.QUICK_WORKLOAD}"],
        unpublished_columns=["Warm MB"],
        startup_seconds=10,  # joblib's worker processes start slowly
    )
]
