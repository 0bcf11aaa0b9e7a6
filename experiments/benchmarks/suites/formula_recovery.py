"""Recovery of Nguyen's formulas by symbolic regression. A case is a count of seeds."""

import time
import warnings

import numpy as np

from benchmarks.harness import JAXREG, Suite
from benchmarks.suites.nonlinear import OPERATORS, build_gplearn_regressor
from benchmarks.timing import Timing, time_once
from benchmarks.worker import Contender

SEARCH_SECONDS = 1.5
TRAINING_ROWS = 20
TEST_ROWS = 1000
TEST_SEED = 99
TOLERANCE = 1e-8
WARM_UP_FORMULAS = ["sqrt(x)", "x**y"]  # these compile for one column and for two


def search_formula(library, X, y, seed, seconds):
    if library == "jaxreg":
        from jaxreg.nonlinear import symbolic_regression

        # A tenth of the time is reserved for simplifying the Pareto front.
        return symbolic_regression(X, y, seed, time_budget=0.9 * seconds, operators=OPERATORS)
    # The formulas need no constants, so gplearn generates none. It completes its last generation.
    model = build_gplearn_regressor(seed, generations=0, const_range=None, warm_start=True)
    deadline = time.perf_counter() + seconds
    while True:
        model.set_params(generations=model.generations + 1).fit(X, y)
        if time.perf_counter() >= deadline or model._program.raw_fitness_ <= 1e-12:
            return model


def measure(case, contender, timer):
    """The result holds the recovery count of each formula, and the seconds of failed searches."""

    def warm_up():
        for dataset in case["warm_up_sets"]:
            search_formula(contender.library, *map(np.array, dataset), TEST_SEED, seconds=0.01)

    warnings.simplefilter("ignore")
    warm_up_seconds = time_once(warm_up).first_seconds
    recovery_counts = []
    failure_seconds = []
    for problem in case["problems"]:
        X_test, y_test = map(np.array, problem["test_set"])
        recovery_count = 0
        for seed, dataset in enumerate(problem["training_sets"]):
            X, y = map(np.array, dataset)
            start = time.perf_counter()
            model = search_formula(contender.library, X, y, seed, case["search_seconds"])
            seconds = time.perf_counter() - start
            if np.abs(model.predict(X_test) - y_test).max() < TOLERANCE * y_test.std():
                recovery_count += 1
            else:
                failure_seconds.append(seconds)
        recovery_counts.append(recovery_count)
    result = {"recovery_counts": recovery_counts, "failure_seconds": failure_seconds}
    return Timing(first_seconds=warm_up_seconds, result=result)


def build_request(seed_count, *, quick):
    """Sample all data here, because a peer's interpreter may lack JAX and SymPy."""
    import formulas

    def sample_lists(*arguments, **options):
        return [array.tolist() for array in formulas.sample_formula(*arguments, **options)]

    def build_problem(formula):
        seeds = range(seed_count)
        return {
            "training_sets": [sample_lists(formula, TRAINING_ROWS, seed) for seed in seeds],
            "test_set": sample_lists(formula, TEST_ROWS, TEST_SEED, range_scale=2),
        }

    if quick:
        return {"problems": [build_problem("x**y")], "warm_up_sets": [], "search_seconds": 0.01}
    return {
        "problems": [build_problem(formula) for formula in formulas.NGUYEN],
        "warm_up_sets": [sample_lists(text, TRAINING_ROWS, TEST_SEED) for text in WARM_UP_FORMULAS],
        "search_seconds": SEARCH_SECONDS,
    }


def run_case(harness, case):
    request = build_request(int(case), quick=harness.args.quick)
    contenders = [JAXREG, Contender("gplearn")] if harness.is_available("gplearn") else [JAXREG]
    rows = []
    for contender in contenders:
        timing = harness.measure(measure, request, contender)
        counts = timing.result["recovery_counts"]
        failure_seconds = timing.result["failure_seconds"]
        row = {"Formula": contender.library}
        row |= {str(number): count for number, count in enumerate(counts, start=1)}
        row[f"Of {len(counts) * int(case)}"] = sum(counts)
        row["Warm-up, s"] = f"{timing.first_seconds:.1f}"
        if failure_seconds:
            row["Mean failed search, s"] = f"{np.mean(failure_seconds):.2f}"
        rows.append(row)
    return rows


SUITES = [
    Suite(
        name="formula-recovery",
        method="Five seeds of Nguyen's 12 formulas, each on 20 exact points. A formula is "
        "recovered if it is matched to 1e-8 at 1,000 new points, over twice the training range. "
        "Both libraries have the same nine operators, 1,000 candidates a generation and 1.5 s a "
        "search. gplearn runs on one worker, and is told that no constants are needed. Compiling "
        "is outside the budget, in two warm-up calls, so a first search in a new process takes "
        "longer.",
        run_case=run_case,
        cases=["5"],
        quick_cases=["1"],
    )
]
