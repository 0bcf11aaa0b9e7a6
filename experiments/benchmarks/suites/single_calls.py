"""One `fit`, `path` or `predict`, and recompilation. A case is a workload or a shape."""

from dataclasses import asdict
from functools import partial

import numpy as np

from benchmarks import tables, workloads
from benchmarks.harness import JAXREG, Suite
from benchmarks.timing import Timer, Timing, time_once
from benchmarks.worker import Contender

L1_RATIOS = {"Lasso": 1, "Elastic net": 0.5, "Ridge": 0, "Least squares": None}
INTERFACES = ["function", "estimator", "frame"]


def build_estimator(module, model_name, lam, row_count):
    """Return an estimator from `sklearn.linear_model` or `jaxreg.sklearn`."""
    match model_name:
        case "Lasso":
            return module.Lasso(lam)
        case "Elastic net":
            return module.ElasticNet(lam)
        case "Ridge":
            return module.Ridge(row_count * lam)
    return module.LinearRegression()


def fit_model(library, interface, model_name, X, y, lam):
    """Fit one model. The imports are here so that the first call includes them."""
    if library == "scikit-learn":
        from sklearn import linear_model

        return build_estimator(linear_model, model_name, lam, len(y)).fit(X, y)
    import jaxreg

    if interface == "estimator":
        return build_estimator(jaxreg.sklearn, model_name, lam, len(y)).fit(X, y)
    l1_ratio = L1_RATIOS[model_name]
    if l1_ratio is None:
        return jaxreg.fit(X, y, penalty=None)
    penalty = {0: "ridge", 1: "lasso"}.get(l1_ratio) or jaxreg.penalties.ElasticNet(l1_ratio)
    return jaxreg.fit(X, y, lam, penalty=penalty)


def fit_lasso_path(library, X, y, lambdas):
    if library == "scikit-learn":
        from sklearn.linear_model import lasso_path

        return lasso_path(X, y, alphas=lambdas)[1].T
    import jaxreg

    return jaxreg.path(X, y, lambdas).coefs


def get_parameters(model):
    if hasattr(model, "coef_"):
        return model.coef_, model.intercept_
    return model.coef, model.intercept


def compute_fit_error(X, y, lam, l1_ratio, model):
    """Return the duality gap or, for least squares, the fraction of y that a refit explains."""
    coef, _ = get_parameters(model)
    if l1_ratio is not None:
        return workloads.compute_duality_gaps(X, y, np.array([lam]), coef[None], l1_ratio).item()
    correlations = (y - X @ coef) @ X
    return correlations @ np.linalg.lstsq(X.T @ X, correlations)[0] / (y @ y)


def time_interface(library, interface, model_names, workload, timer):
    """Yield the name and the `Timing` of each call. The result is the call's error."""
    import pandas as pd

    X, y, lambdas = workload.X, workload.y, workload.lambdas
    lam = lambdas[len(lambdas) // 2]
    features = pd.DataFrame(X).add_prefix("x") if interface == "frame" else X
    fit = partial(fit_model, library, interface, X=features, y=y, lam=lam)
    for model_name in ["Lasso"] if interface == "frame" else model_names:
        if model_name == "Least squares" and len(X) < X.shape[1]:
            continue
        timing = timer.time_call(partial(fit, model_name))
        error = compute_fit_error(X, y, lam, L1_RATIOS[model_name], timing.result)
        yield model_name, timing.with_result(error)
    if interface != "estimator":
        timing = timer.time_call(partial(fit_lasso_path, library, features, y, lambdas))
        gaps = workloads.compute_duality_gaps(X, y, lambdas, timing.result)
        yield "`path`", timing.with_result(gaps.max())
    model = fit("Lasso")
    coef, intercept = get_parameters(model)
    timing = timer.time_call(partial(model.predict, features))
    yield "`predict`", timing.with_result(np.abs(timing.result - X @ coef - intercept).max())


def measure_calls(case, contender, timer):
    """Make all calls in one process. The result maps each call and interface to its timing."""
    workload = workloads.load_workload(case["workload"])
    result = {}
    for interface in INTERFACES:
        if interface == "estimator" and contender.library == "scikit-learn":
            continue  # its functions are its estimators
        timings = time_interface(contender.library, interface, case["models"], workload, timer)
        for call_name, timing in timings:
            result.setdefault(call_name, {})[interface] = asdict(timing)
    return Timing(result=result)


def format_speedups(jaxreg_timings, peer_timings):
    """Return the speed-up of one call through each interface."""
    speedups = []
    for interface in INTERFACES:
        if interface in jaxreg_timings:
            peer_timing = peer_timings.get(interface, peer_timings["function"])
            speedup = peer_timing["warm_seconds"] / jaxreg_timings[interface]["warm_seconds"]
            speedups.append(f"{speedup:.1f}")
        elif interface == "estimator":
            speedups.append(tables.MISSING_VALUE)
    return ", ".join(speedups)


def run_calls_case(harness, case):
    if not harness.is_available("scikit-learn"):
        return []
    request = {"workload": case, "models": ["Lasso"] if harness.args.quick else list(L1_RATIOS)}
    jaxreg_calls = harness.measure(measure_calls, request, JAXREG).result
    peer_calls = harness.measure(measure_calls, request, Contender("scikit-learn")).result
    harness.records.append({"case": case, "jaxreg": jaxreg_calls, "scikit-learn": peer_calls})
    pair = [Timing(**calls["Lasso"]["function"]) for calls in (jaxreg_calls, peer_calls)]
    row = {
        "Workload": case,
        "Lasso, ms": tables.format_values([1e3 * timing.warm_seconds for timing in pair], ".3g"),
    }
    for call_name, timings in jaxreg_calls.items():
        row[call_name] = format_speedups(timings, peer_calls[call_name])
    shared_columns = tables.build_timing_columns(pair)
    row |= {column: shared_columns[column] for column in ["First call, s", "Warm MB"]}
    row["Gap"] = tables.format_values([timing.result for timing in pair], ".0e")
    return [row]


def measure_recompilation(case, contender, timer):
    """Cross-validate on all rows and then on fewer. The result is the rows of the table."""
    import jax

    import jaxreg

    X, y = workloads.load_raw_data(case)
    compile_events = []

    def record_event(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            compile_events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    time_once(partial(jaxreg.cross_validate, X, y))
    rows = []
    for row_count in [len(y) - 1, len(y) * 2 // 3, max(len(y) // 7, 2 * workloads.FOLD_COUNT)]:
        compile_events.clear()
        timing = time_once(partial(jaxreg.cross_validate, X[:row_count], y[:row_count]))
        row = {"Workload": case, "Rows": f"{row_count:,}", "Compilations": len(compile_events)}
        rows.append(row | {"First call, s": f"{timing.first_seconds:.3g}"})
    jax.monitoring.unregister_event_duration_listener(record_event)
    return Timing(result=rows)


def run_recompilation_case(harness, case):
    return harness.measure(measure_recompilation, case, JAXREG).result


SUITES = [
    Suite(
        name="single-calls",
        method="Warm speed-ups over scikit-learn, as a function, as an estimator, and on a pandas "
        "frame. Under 1, scikit-learn is faster. λ is the middle of the grid: 0.03 of λ_max, or "
        "0.1 on wide. The estimators inherit scikit-learn's `predict`, so those figures show the "
        "noise.",
        run_case=run_calls_case,
        cases=["small", "2000x50", "10000x100", "medium", "tall", "square", "wide"],
        quick_cases=[workloads.QUICK_WORKLOAD],
        unpublished_columns=["First call, s", "Warm MB", "Gap"],
        timer=Timer(budget_seconds=0.1),
    ),
    Suite(
        name="recompilation",
        method="Cross-validation on fewer rows, after one call on all of them.",
        run_case=run_recompilation_case,
        cases=["tall"],
        quick_cases=[workloads.QUICK_WORKLOAD],
        unpublished_columns=["First call, s"],
    ),
]
