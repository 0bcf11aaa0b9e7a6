"""Many targets, leave-one-out, the relaxed lasso and `l1_ratios`.

A case is TASK:SHAPE:TARGET_COUNT, such as `ridge:2000x500:1000`.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks import peers, tables, workloads
from benchmarks.harness import Suite, list_worker_variants
from benchmarks.peers import CVProblem, ModelSpec
from benchmarks.timing import Timer
from benchmarks.worker import Contender


class Task(NamedTuple):
    jaxreg_options: dict
    peer_model: ModelSpec
    peers: list[Contender]


L1_RATIOS = [0.1, 0.5, 0.7, 0.9, 0.95, 0.99, 1]
LASSO_PEERS = list_worker_variants(["scikit-learn", "glmnet"])
TASKS = {
    "ridge": Task({"penalty": "ridge"}, ModelSpec(l1_ratio=0), [Contender("himalaya")]),
    "loo": Task(
        {"penalty": "ridge", "folds": "loo"},
        ModelSpec(l1_ratio=0, leave_one_out=True),
        [Contender("scikit-learn")],
    ),
    "lasso": Task({}, ModelSpec(), LASSO_PEERS),
    "relax": Task(
        {"relax": True},
        ModelSpec(relax=True),
        list_worker_variants(["glmnet"], parallel_first=True),
    ),
    "ratios": Task({"l1_ratios": L1_RATIOS}, ModelSpec(l1_ratio=L1_RATIOS), LASSO_PEERS),
}


def generate_targets(X, y, target_count):
    """Return standardized targets: `y`, then sparse linear signals with different noise levels."""
    rng = np.random.default_rng(2)
    coef_shape = X.shape[1], target_count
    Y = X @ (rng.normal(size=coef_shape) * (rng.random(coef_shape) < 0.1))
    Y += rng.normal(size=Y.shape) * (Y.std(axis=0) + 0.1) * rng.uniform(0.3, 3, target_count)
    Y[:, 0] = y
    return (Y - Y.mean(axis=0)) / Y.std(axis=0)


def load_problem(task_name, workload_name, target_count):
    workload = workloads.load_workload(workload_name)
    lambdas, fold_labels = workload.lambdas, workload.fold_labels
    if task_name in ("ridge", "loo"):
        lambdas = workloads.make_ridge_grid(30 if task_name == "ridge" else 100)
        fold_labels = fold_labels % 5
    Y = generate_targets(workload.X, workload.y, target_count)
    model = replace(TASKS[task_name].peer_model, standardize=False)
    return CVProblem(workload.X, Y, lambdas, fold_labels, model)


def measure(case, contender, timer):
    """The result is the minimum held-out error of each target."""
    task_name, workload_name, target_count = case.split(":")
    problem = load_problem(task_name, workload_name, int(target_count))
    if contender.library != "jaxreg":
        timing = peers.time_peer(problem, contender, timer)
        return timing.with_result(np.ravel(timing.result.errors))
    import jaxreg

    warnings.simplefilter("error", jaxreg.ConvergenceWarning)
    options = {"folds": problem.fold_labels, "standardize": False} | TASKS[task_name].jaxreg_options

    def compute_min_errors():
        cv = jaxreg.cross_validate(problem.X, problem.y, problem.lambdas, **options)
        return cv.mean.min(axis=-1)

    return timer.time_call(compute_min_errors)


def run_case(harness, case):
    task = TASKS[case.partition(":")[0]]
    timings = harness.measure_against_peers(measure, case, task.peers)
    difference = tables.format_relative_difference([timing.result for timing in timings.pair])
    return [tables.build_comparison_row(case, timings) | {"Difference": difference}]


SUITES = [
    Suite(
        name="searches",
        method="A case is a task, a shape and a target count. `ridge` has 30 λ, 5 folds and a λ "
        "for each target, against himalaya's `RidgeCV` or, on wide data, `KernelRidgeCV`; "
        "scikit-learn has a λ for each target only under leave-one-out. `loo` is ridge on 100 λ, "
        "against scikit-learn's `RidgeCV`. The rest have 100 λ and 10 folds: `lasso` against a "
        "loop of `ElasticNetCV` or `cv.glmnet`, `relax` with 5 blends against `cv.glmnet(relax = "
        "TRUE)`, and `ratios` with 7 ratios from 0.1 to 1 against `ElasticNetCV` or a loop of "
        '`cv.glmnet`. "Difference" compares the minimum held-out error of each target.',
        run_case=run_case,
        cases=[
            *["ridge:2000x500:1000", "ridge:300x3000:1000"],
            *["loo:2000x500:1000", "loo:50000x100:1"],
            *["lasso:500x20:20", "lasso:10000x100:10"],
            *["relax:500x20:1", "relax:2000x100:1", "relax:riboflavin:1"],
            *["ratios:500x20:1", "ratios:5000x200:1", "ratios:100x1000:1"],
        ],
        untuned_cases=[
            *["ridge:200x30:50", "ridge:10000x60:200", "loo:700x1500:300", "loo:80x8:1"],
            *["lasso:100x800:5", "relax:600x250x0.7:1"],
        ],
        quick_cases=[f"loo:{workloads.QUICK_WORKLOAD}:3"],
        unpublished_columns=["Warm MB"],
        timer=Timer(max_repeats=11, budget_seconds=0.5),
    )
]
