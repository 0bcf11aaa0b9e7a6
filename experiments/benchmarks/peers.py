"""Cross-validation by other libraries, on standardized data and at jaxreg's values of λ."""

import multiprocessing
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import workloads
from benchmarks.timing import Timing

GLMNET_SCRIPT_PATH = Path(__file__).with_name("glmnet.R")

_forked_problem = None  # pool workers inherit this when they fork, so no data is sent to them


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """The model that a peer fits. The defaults describe the lasso."""

    l1_ratio: float | list[float] = 1
    penalty_factors: np.ndarray | None = None
    nonnegative: bool = False
    group_size: int | None = None
    nonconvex_penalty: str | None = None  # the name of a class in `skglm.penalties`
    gamma: float | None = None
    huber_delta: float | None = None
    quantile: float | None = None
    lambda_scale: float = 1  # converts jaxreg's λ to the quantile regressor's alpha
    leave_one_out: bool = False
    relax: bool = False
    standardize: bool = True  # in each fold; only glmnet can
    tight_tolerance: bool = False
    needs_full_path: bool = False  # fit all rows at every λ, even if the search does not


class CVProblem(NamedTuple):
    X: object  # an array or a sparse matrix
    y: np.ndarray  # (n,), or (n, T) for glmnet, himalaya and scikit-learn's own searches
    lambdas: np.ndarray
    fold_labels: np.ndarray
    model: ModelSpec


class CVResult(NamedTuple):
    errors: object  # the minimum held-out MSE of each target
    lambdas: object  # the values of λ at which all rows were fitted
    path: object  # those fits, (L, p + 1), with the intercept last


def time_peer(problem, contender, timer):
    """Return a `Timing` whose result is a `CVResult`. The variant is the worker count."""
    time_library = {
        "scikit-learn": _time_sklearn,
        "glmnet": _time_glmnet,
        "himalaya": _time_himalaya,
        "adelie": partial(_time_fold_loop, _fit_adelie_path),
        "skglm": partial(_time_fold_loop, _fit_skglm_path),
    }[contender.library]
    return time_library(problem, contender.variant or 1, timer)


def compile_skglm(problem):
    """Trigger Numba's compilation, which takes seconds, outside every timing."""
    _fit_skglm_path(problem.model, problem.X[:50], problem.y[:50], problem.lambdas[:20:19])


def _time_sklearn(problem, worker_count, timer):
    if problem.model.quantile is not None:
        return _time_fold_loop(_fit_quantile_path, problem, worker_count, timer)
    if problem.model.leave_one_out:
        return _time_sklearn_leave_one_out(problem, timer)
    if problem.model.l1_ratio == 0:
        return _time_fold_loop(_fit_ridge_path, problem, worker_count, timer)
    return _time_sklearn_elastic_net(problem, worker_count, timer)


def _time_sklearn_leave_one_out(problem, timer):
    from sklearn.linear_model import RidgeCV

    row_count = len(problem.X)
    search = RidgeCV((row_count - 1) * problem.lambdas, alpha_per_target=problem.y.size > row_count)
    timing = timer.time_call(lambda: search.fit(problem.X, problem.y))
    result = _build_search_result(search, -search.best_score_, search.alpha_ / row_count)
    return timing.with_result(result)


def _time_sklearn_elastic_net(problem, worker_count, timer):
    from sklearn.linear_model import ElasticNetCV, Lasso
    from sklearn.model_selection import PredefinedSplit

    options = {"positive": problem.model.nonnegative}
    if problem.model.tight_tolerance:
        options |= {"tol": 5e-7, "max_iter": 100_000}
    search = ElasticNetCV(
        l1_ratio=problem.model.l1_ratio,
        alphas=problem.lambdas,
        cv=PredefinedSplit(problem.fold_labels),
        n_jobs=worker_count,
        **options,
    )
    fold_weights = np.bincount(problem.fold_labels) / len(problem.y)
    targets = problem.y.reshape(len(problem.y), -1).T

    def cross_validate_targets():
        return [(search.fit(problem.X, y).mse_path_ @ fold_weights).min() for y in targets]

    timing = timer.time_call(cross_validate_targets)
    if not problem.model.needs_full_path:
        return timing.with_result(_build_search_result(search, timing.result, search.alpha_))
    lasso = Lasso(warm_start=True, **options)
    path = [
        _get_parameters(lasso.set_params(alpha=lam).fit(problem.X, problem.y))
        for lam in problem.lambdas
    ]
    return timing.with_result(CVResult(timing.result, problem.lambdas, np.array(path)))


def _time_himalaya(problem, worker_count, timer):
    from himalaya.kernel_ridge import KernelRidgeCV
    from himalaya.ridge import RidgeCV
    from sklearn.model_selection import PredefinedSplit

    row_count, column_count = problem.X.shape
    is_tall = row_count > column_count
    search_class = RidgeCV if is_tall else KernelRidgeCV  # as himalaya's warnings advise
    search = search_class(
        np.count_nonzero(problem.fold_labels) * problem.lambdas,
        fit_intercept=True,
        cv=PredefinedSplit(problem.fold_labels),
        solver_params={"n_alphas_batch": 5},
    )
    timing = timer.time_call(lambda: search.fit(problem.X, problem.y))
    if not is_tall:
        search.coef_ = problem.X.T @ search.dual_coef_
    result = _build_search_result(search, -search.cv_scores_, search.best_alphas_ / row_count)
    return timing.with_result(result)


def _get_parameters(estimator):
    return np.append(estimator.coef_, estimator.intercept_)


def _build_search_result(search, errors, best_lambda):
    """Return the result of a search that refits at one λ. Multiple targets have only errors."""
    if np.size(errors) > 1:
        return CVResult(errors, lambdas=None, path=None)
    return CVResult(errors, np.ravel(best_lambda), _get_parameters(search)[None])


def _build_glmnet_inputs(problem):
    """Return the arrays that glmnet.R reads.

    glmnet divides its L2 term by the standard deviation of y. That is 1 here, so its λ is jaxreg's.
    """
    model = problem.model
    inputs = {
        "y": problem.y,
        "lambdas": problem.lambdas,
        "fold_labels": problem.fold_labels,
        "l1_ratios": model.l1_ratio,
        "standardize": model.standardize,
        "relax": model.relax,
        "nonnegative": model.nonnegative,
        "tight_tolerance": model.tight_tolerance,
    }
    if model.penalty_factors is not None:
        inputs["penalty_factors"] = model.penalty_factors
        inputs["lambdas"] = problem.lambdas * model.penalty_factors.mean()  # glmnet rescales them
    if isinstance(problem.X, np.ndarray):
        inputs["X"] = problem.X
    else:
        matrix = problem.X.tocoo()
        inputs["triplets"] = np.column_stack([matrix.row + 1, matrix.col + 1, matrix.data])
        inputs["column_count"] = matrix.shape[1]
    return inputs


def _time_glmnet(problem, worker_count, timer):
    with tempfile.TemporaryDirectory() as directory:
        for name, array in _build_glmnet_inputs(problem).items():
            np.ascontiguousarray(array, float).tofile(Path(directory, name))
        limits = [timer.max_repeats, timer.budget_seconds, timer.single_call_seconds]
        command = ["Rscript", GLMNET_SCRIPT_PATH, directory, *map(str, [worker_count, *limits])]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()  # R prints one line before its first call, and one after
            with timer.enforce_timeout():
                process.stdout.readline()
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        measurements = np.fromfile(Path(directory, "measurements"))
        errors = np.fromfile(Path(directory, "errors"))
        path = np.fromfile(Path(directory, "path")).reshape(len(problem.lambdas), -1)
    first_seconds, warm_seconds, first_added_mb, peak_mb = measurements
    return Timing(
        first_seconds=first_seconds,
        warm_seconds=warm_seconds,
        first_added_mb=first_added_mb,
        peak_mb=peak_mb,
        result=CVResult(errors, problem.lambdas, np.roll(path, -1, axis=1)),  # intercept last
    )


def _fit_fold(fit_path, fold_index):
    """Return the held-out sum of squared errors at each λ, and the path, for one fold."""
    problem = _forked_problem
    is_held_out = problem.fold_labels == fold_index
    X_train, y_train = problem.X[~is_held_out], problem.y[~is_held_out]
    path = fit_path(problem.model, X_train, y_train, problem.lambdas)
    y_pred = problem.X[is_held_out] @ path[:, :-1].T + path[:, -1]
    return ((problem.y[is_held_out, None] - y_pred) ** 2).sum(axis=0), path


def _time_fold_loop(fit_path, problem, worker_count, timer):
    """Time `fit_path` on each training set and on all rows, with one fold per task."""
    from threadpoolctl import threadpool_limits

    global _forked_problem
    _forked_problem = problem
    fold_indices = range(workloads.FOLD_COUNT + 1)  # no row has the last label: it fits all rows

    def cross_validate(map_function):
        fold_results = map_function(partial(_fit_fold, fit_path), fold_indices)
        squared_errors, paths = zip(*fold_results, strict=True)
        return CVResult(sum(squared_errors).min() / len(problem.y), problem.lambdas, paths[-1])

    if worker_count == 1:
        return timer.time_call(partial(cross_validate, map))
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool(worker_count) as pool:
        return timer.time_call(partial(cross_validate, pool.imap))


def _fit_quantile_path(model, X, y, lambdas):
    from sklearn.linear_model import QuantileRegressor

    alphas = lambdas * model.lambda_scale
    estimators = [QuantileRegressor(quantile=model.quantile, alpha=alpha) for alpha in alphas]
    return np.array([_get_parameters(estimator.fit(X, y)) for estimator in estimators])


def _fit_ridge_path(model, X, y, lambdas):
    """Repeat y for each λ, so that one SVD serves the grid. `RidgeCV` would refit for each λ."""
    from sklearn.linear_model import Ridge

    ridge = Ridge(len(y) * lambdas, solver="svd").fit(X, np.tile(y[:, None], len(lambdas)))
    return np.column_stack([ridge.coef_, ridge.intercept_])


def _fit_adelie_path(model, X, y, lambdas):
    """Run what `cv_grpnet` runs for one fold. That function accepts neither folds nor a grid."""
    import adelie

    options = {"alpha": model.l1_ratio, "early_exit": False, "progress_bar": False}
    if model.tight_tolerance:
        options["tol"] = 1e-14
    state = adelie.grpnet(
        np.asfortranarray(X), adelie.glm.gaussian(y), lmda_path=lambdas, **options
    )
    return np.column_stack([state.betas.toarray(), state.intercepts])


def _build_skglm_solver(model, column_count):
    """Return skglm's solver, datafit and penalty for `model`."""
    from skglm import datafits, penalties, solvers
    from skglm.utils.data import grp_converter

    options = {"fit_intercept": True, "warm_start": True}
    if model.tight_tolerance:
        options["tol"] = 1e-7
    if model.group_size is not None:
        indices, offsets = grp_converter(model.group_size, column_count)
        penalty = penalties.WeightedGroupL2(1.0, np.sqrt(np.diff(offsets)), offsets, indices)
        return solvers.GroupBCD(**options), datafits.QuadraticGroup(offsets, indices), penalty

    if model.nonconvex_penalty is not None:
        penalty = getattr(penalties, model.nonconvex_penalty)(1.0, model.gamma)
    elif model.penalty_factors is not None:
        penalty = penalties.WeightedL1(1.0, model.penalty_factors)
    elif model.l1_ratio < 1:
        penalty = penalties.L1_plus_L2(1.0, model.l1_ratio)
    else:
        penalty = penalties.L1(1.0)
    is_huber = model.huber_delta is not None
    datafit = datafits.Huber(model.huber_delta) if is_huber else datafits.Quadratic()
    return solvers.AndersonCD(**options), datafit, penalty


def _fit_skglm_path(model, X, y, lambdas):
    column_count = X.shape[1]
    solver, datafit, penalty = _build_skglm_solver(model, column_count)
    X = np.asfortranarray(X) if isinstance(X, np.ndarray) else X.tocsc()
    parameters = np.zeros(column_count + 1)
    y_pred = np.zeros(len(y))  # the solver updates this in place
    path = []
    for lam in lambdas:
        penalty.alpha = lam
        parameters = solver.solve(X, y, datafit, penalty, parameters, y_pred)[0]
        path.append(parameters.copy())
    return np.array(path)
