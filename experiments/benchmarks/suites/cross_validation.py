"""Cross-validation of the lasso, the elastic net and ridge. A case is a workload or a shape."""

import json
import math
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import peers, tables, workloads
from benchmarks.harness import Suite, list_worker_variants
from benchmarks.peers import CVProblem, CVResult, ModelSpec
from benchmarks.worker import Contender

MODELS = {
    "lasso": ModelSpec(),
    "elastic-net": ModelSpec(l1_ratio=0.5),
    "ridge": ModelSpec(l1_ratio=0),
    "leave-one-out": ModelSpec(l1_ratio=0, leave_one_out=True),
}
COORDINATE_DESCENT_PEERS = ["scikit-learn", "glmnet", "adelie", "skglm"]
RIDGE_PEERS = ["himalaya", "scikit-learn", "glmnet", "adelie"]
JAXREG_VARIANTS = ["fista", "frame", "estimator"]
HIMALAYA_MAX_ROWS = 20_000  # it holds (held-out rows, training rows) matrices: 134 GB on tall
PARALLEL_MIN_ELEMENTS = 50_000  # above this size, 2 workers are expected to be faster than 1
LASSO_SCRIPT = """
import sys
import numpy as np
directory, library, *worker_count = sys.argv[1:]
names = "X", "y", "lambdas", "fold_labels"
X, y, lambdas, fold_labels = (np.load(f"{directory}/{name}.npy") for name in names)
if library == "jaxreg":
    import jaxreg
    cv = jaxreg.cross_validate(X, y, lambdas, fold_labels)
    errors, lam, coef = cv.mean, cv.best_lambda, cv.model.coef
else:
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import PredefinedSplit
    cv = LassoCV(alphas=lambdas, cv=PredefinedSplit(fold_labels), n_jobs=int(worker_count[0]))
    cv.fit(X, y)
    errors, lam, coef = np.average(cv.mse_path_, 1, np.bincount(fold_labels)), cv.alpha_, cv.coef_
print([float(errors.min()), [float(lam)], [[*coef.tolist(), 0]]])
"""


def save_workload(name, directory, timer):
    """Write a workload to `directory`. Return X's shape and, if X is tall, the seconds of XᵀX."""
    workload = workloads.load_workload(name)
    for field, array in workload._asdict().items():
        np.save(Path(directory, field), np.ascontiguousarray(array))
    X = workload.X
    if len(X) < max(10 * X.shape[1], 10_000):
        return X.shape, math.nan
    return X.shape, replace(timer, budget_seconds=0.2).time_call(lambda: X.T @ X).warm_seconds


def load_problem(case):
    fields = workloads.Workload._fields
    arrays = {field: np.load(Path(case["directory"], f"{field}.npy")) for field in fields}
    model = replace(MODELS[case["model"]], tight_tolerance=case["tight"])
    if model.l1_ratio == 0:
        arrays["lambdas"] = workloads.make_ridge_grid()
    else:
        arrays["lambdas"] /= model.l1_ratio
    return CVProblem(**arrays, model=model)


def time_jaxreg(problem, variant, timer):
    import jaxreg  # lazy, so the first call still imports JAX

    X = problem.X
    if variant == "frame":
        import pandas as pd

        X = pd.DataFrame(X)
    l1_ratio = problem.model.l1_ratio
    folds = "loo" if problem.model.leave_one_out else problem.fold_labels
    optimizer = "fista" if variant == "fista" else "auto"

    def cross_validate():
        penalty = {0: "ridge", 1: "lasso"}.get(l1_ratio) or jaxreg.penalties.ElasticNet(l1_ratio)
        cv = jaxreg.cross_validate(
            X, problem.y, problem.lambdas, folds, penalty=penalty, optimizer=optimizer
        )
        return cv, cv.model  # the refit is part of the timing

    timing = timer.time_call(cross_validate)
    cv, _ = timing.result
    assert cv.converged.all() and cv.path.converged.all(), "a fit has not converged"
    path = np.column_stack([cv.path.coefs, cv.path.intercepts])
    return timing.with_result(CVResult(cv.mean.min(), problem.lambdas, path))


def time_jaxreg_estimator(problem, timer):
    from sklearn.model_selection import PredefinedSplit

    from jaxreg.sklearn import ElasticNetCV, RidgeCV

    row_count = len(problem.X)
    l1_ratio = problem.model.l1_ratio
    split = PredefinedSplit(problem.fold_labels)
    if l1_ratio > 0:
        search = ElasticNetCV(l1_ratio=l1_ratio, alphas=problem.lambdas, cv=split)
    elif problem.model.leave_one_out:
        search = RidgeCV((row_count - 1) * problem.lambdas)
    else:
        search = RidgeCV(np.count_nonzero(problem.fold_labels) * problem.lambdas, cv=split)
    timing = timer.time_call(lambda: search.fit(problem.X, problem.y))
    lam = search.alpha_ if l1_ratio > 0 else search.alpha_ / row_count
    parameters = np.append(search.coef_, search.intercept_)
    return timing.with_result(CVResult(math.nan, [lam], [parameters]))


def compute_accuracy(problem, result):
    """Return the minimum held-out error of `result`, and its maximum duality gap."""
    coefs = np.array(result.path)[:, :-1]
    gaps = workloads.compute_duality_gaps(
        problem.X, problem.y, np.array(result.lambdas), coefs, problem.model.l1_ratio
    )
    return {"error": np.array(result.errors).item(), "gap": gaps.max()}


def prepare_worker(case, contender):
    if contender.library == "skglm":
        peers.compile_skglm(CVProblem(*workloads.load_workload("50x20"), MODELS[case["model"]]))


def measure_call(case, contender, timer):
    problem = load_problem(case)
    if contender.library != "jaxreg":
        timing = peers.time_peer(problem, contender, timer)
    elif contender.variant == "estimator":
        timing = time_jaxreg_estimator(problem, timer)
    else:
        timing = time_jaxreg(problem, contender.variant, timer)
    return timing.with_result(compute_accuracy(problem, timing.result))


def measure_script(case, contender, timer):
    timer = replace(
        timer, max_repeats=min(timer.max_repeats, 3), budget_seconds=6, single_call_seconds=5
    )
    script_arguments = [case["directory"], *str(contender).split()]
    command = [sys.executable, "-W", "ignore", "-c", LASSO_SCRIPT, *script_arguments]
    timing = timer.time_process(command)
    result = CVResult(*json.loads(timing.result))
    return timing.with_result(compute_accuracy(load_problem(case), result))


def order_peers(model_name, libraries, shape):
    """Return the contenders of `libraries` that can run at `shape`, expected fastest first."""
    row_count, column_count = shape
    if model_name == "leave-one-out":
        return [Contender(library) for library in libraries]
    if model_name == "ridge":
        if row_count > 10 * column_count:
            libraries = ["glmnet", "scikit-learn", "himalaya", "adelie"]
        if row_count > HIMALAYA_MAX_ROWS:
            libraries = [library for library in libraries if library != "himalaya"]
    elif column_count > row_count:
        libraries = sorted(libraries, key=lambda library: library == "scikit-learn")
    is_large = row_count * column_count > PARALLEL_MIN_ELEMENTS
    contenders = list_worker_variants(libraries, parallel_first=is_large)
    return [contender for contender in contenders if contender != Contender("himalaya", 2)]


def format_warm_time(timing):
    if timing is None:
        return "not run"
    return f"> {timing.warm_seconds:.3g}" if timing.timed_out else f"{timing.warm_seconds:.3g}"


def run_case(harness, workload_name, *, model_name, libraries, measure=measure_call):
    libraries_to_report = [library for library in libraries if harness.is_available(library)]
    with tempfile.TemporaryDirectory() as directory:
        shape, gram_seconds = save_workload(workload_name, directory, harness.timer)
        case = {"directory": directory, "model": model_name, "tight": harness.args.tight}
        contenders = order_peers(model_name, libraries, shape)
        timings = harness.measure_against_peers(measure, case, contenders)
        timing_by_column = {"jaxreg": timings.jaxreg}
        for variant in harness.args.also:
            contender = Contender("jaxreg", variant)
            timing_by_column[str(contender)] = harness.measure(measure, case, contender)
    timing_by_library = {peer.library: timing for peer, timing in timings.peers.items()}
    timing_by_column |= {name: timing_by_library.get(name) for name in libraries_to_report}

    pair = timings.pair
    row = {"Workload": workload_name, "n × p": tables.format_shape(shape)}
    row |= {column: format_warm_time(timing) for column, timing in timing_by_column.items()}
    shared_columns = tables.build_timing_columns(pair)
    row |= {column: shared_columns[column] for column in ["Speed-up", "First call, s", "Added MB"]}
    memory_limit_mb = (3 * 8 * math.prod(shape) + 1e9) / 2**20
    row |= {
        "Process MB": f"{timings.jaxreg.peak_mb:.0f} of {memory_limit_mb:.0f}",
        "Peak MB": tables.format_values([timing.peak_mb for timing in pair], ".0f"),
        "Gap": tables.format_values([timing.result["gap"] for timing in pair], ".0e"),
        "Over XᵀX": tables.Ratio(timings.jaxreg.warm_seconds / gram_seconds),
        "Time ratio": tables.format_values([1 / row["Speed-up"]], ".2f"),
        "Difference": tables.format_relative_difference([t.result["error"] for t in pair]),
    }
    return [row]


def define_suite(name, method, run_case, published_columns, **fields):
    """Return a suite that publishes the warm times and `published_columns`."""
    optional_columns = [
        *["Workload", "n × p", "Speed-up", "First call, s", "Added MB", "Process MB", "Peak MB"],
        *["Gap", "Over XᵀX", "Time ratio", "Difference"],
    ]
    fields.setdefault("cases", workloads.STANDARD_WORKLOADS)
    return Suite(
        name=name,
        method=method,
        run_case=run_case,
        quick_cases=[workloads.QUICK_WORKLOAD],
        unpublished_columns=set(optional_columns) - set(published_columns),
        timeout_factor=1,
        **fields,
    )


COMMON_COLUMNS = ["Workload", "Speed-up", "First call, s", "Added MB", "Gap"]
run_lasso_case = partial(run_case, model_name="lasso", libraries=COORDINATE_DESCENT_PEERS)
run_two_peer_lasso_case = partial(run_lasso_case, libraries=["scikit-learn", "glmnet"])

SUITES = [
    define_suite(
        "lasso",
        '"Over XᵀX" is the time of jaxreg over that of one `X.T @ X`, the lower bound.',
        run_lasso_case,
        [*COMMON_COLUMNS, "n × p", "Over XᵀX"],
        has_speedup_summary=True,
    ),
    define_suite(
        "elastic-net",
        "`l1_ratio` is 0.5.",
        partial(run_case, model_name="elastic-net", libraries=COORDINATE_DESCENT_PEERS),
        COMMON_COLUMNS,
        has_speedup_summary=True,
    ),
    define_suite(
        "ridge",
        "scikit-learn takes one SVD for each fold, and himalaya runs out of memory on tall.",
        partial(run_case, model_name="ridge", libraries=RIDGE_PEERS),
        COMMON_COLUMNS,
        has_speedup_summary=True,
    ),
    define_suite(
        "lasso-untuned",
        "The lasso, on shapes that were not used to tune jaxreg.",
        run_two_peer_lasso_case,
        COMMON_COLUMNS,
        cases=[
            *["1200x45x0.4", "120000x70x0.7", "15000x260x0.6", "2600x1150x0.3"],
            *["700x650x0.8", "130x2700x0.4", "320x7500x0.7", "450x1900x0.6"],
        ],
    ),
    define_suite(
        "lasso-large",
        'The lasso. "Process MB" is the peak of jaxreg, of a limit of three times X and 1 GB.',
        run_two_peer_lasso_case,
        ["Workload", "Speed-up", "First call, s", "Process MB", "Gap"],
        cases=["1000000x200", "20000x2000", "1000x20000"],
    ),
    define_suite(
        "leave-one-out",
        "Ridge by leave-one-out, against `RidgeCV`.",
        partial(run_case, model_name="leave-one-out", libraries=["scikit-learn"]),
        ["Workload", "Speed-up", "First call, s", "Added MB"],
    ),
    define_suite(
        "script",
        "A process that imports its library, loads the arrays and cross-validates one lasso, with "
        "no compile cache. Times are medians of up to 3 runs.",
        partial(run_lasso_case, libraries=["scikit-learn"], measure=measure_script),
        ["Workload", "Peak MB", "Time ratio"],
    ),
]
