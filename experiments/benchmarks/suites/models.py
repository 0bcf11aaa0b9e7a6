"""Other penalties and losses, and sparse X. A case is MODEL:SHAPE, such as `mcp:800x400`."""

from dataclasses import replace

import numpy as np

from benchmarks import peers, tables, workloads
from benchmarks.harness import Suite, list_worker_variants
from benchmarks.peers import CVProblem, ModelSpec
from benchmarks.timing import Timer

DENSE_SHAPES = ["500x20", "3000x150x0.8", "800x400", "150x3000"]
NONSMOOTH_SHAPES = ["500x20", "1000x40x0.8"]
SPARSE_SHAPES = ["50000x1000x0.01", "500x10000x0.02", "20000x50000x0.001"]
NONSMOOTH_LAMBDA_COUNT = 20  # scikit-learn solves each λ without a warm start
UNPENALIZED_COUNT = 3
MODELS = {  # the model, the peers that implement it, and the shapes
    "unpenalized": (ModelSpec(), ["glmnet", "skglm"], DENSE_SHAPES),
    "nonnegative": (ModelSpec(nonnegative=True), ["scikit-learn", "glmnet"], DENSE_SHAPES),
    "mcp": (ModelSpec(nonconvex_penalty="MCPenalty", gamma=3.0), ["skglm"], DENSE_SHAPES),
    "scad": (ModelSpec(nonconvex_penalty="SCAD", gamma=3.7), ["skglm"], DENSE_SHAPES),
    "huber": (ModelSpec(huber_delta=0.67), ["skglm"], DENSE_SHAPES),
    "group": (ModelSpec(group_size=5), ["skglm"], DENSE_SHAPES),
    "mae": (ModelSpec(quantile=0.5, lambda_scale=0.5), ["scikit-learn"], NONSMOOTH_SHAPES),
    "quantile": (ModelSpec(quantile=0.9), ["scikit-learn"], NONSMOOTH_SHAPES),
    "sparse": (ModelSpec(), ["glmnet", "scikit-learn", "skglm"], SPARSE_SHAPES),
}


def generate_sparse_data(shape):
    """Return normal entries in columns of standard deviation 1, and a standardized y."""
    from scipy import sparse

    row_count, column_count, density = workloads.parse_shape(shape)
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (row_count, column_count), density=density, rng=rng, data_sampler=rng.standard_normal
    )
    std = np.sqrt((X**2).mean(axis=0) - X.mean(axis=0) ** 2)
    X = (X / np.where(std > 0, std, 1)).tocsr()
    support_size = max(min(row_count, column_count) / 100, 10)
    coef = rng.normal(size=column_count) * (rng.permutation(column_count) < support_size)
    signal = X @ coef
    noise_std = signal.std() / np.sqrt(workloads.SIGNAL_TO_NOISE_RATIO)
    y = signal + rng.normal(size=row_count) * noise_std
    return X, (y - y.mean()) / y.std()


def load_problem(model_name, shape, lambdas=()):
    if model_name == "sparse":
        X, y = generate_sparse_data(shape)
    else:
        workload = workloads.load_workload(shape)
        X, y = workload.X, workload.y
    model, _, _ = MODELS[model_name]
    model = replace(model, needs_full_path=True)
    if model_name == "unpenalized":
        is_penalized = np.arange(X.shape[1]) >= UNPENALIZED_COUNT
        model = replace(model, penalty_factors=is_penalized.astype(float))
    return CVProblem(X, y, np.array(lambdas), workloads.make_fold_labels(len(y)), model)


def build_penalty(problem, lam=1.0):
    """Return jaxreg's penalty for `problem`. Only the nonconvex penalties depend on `lam`."""
    from jaxreg import penalties

    model = problem.model
    if model.group_size is not None:
        return penalties.GroupLasso(np.arange(problem.X.shape[1]) // model.group_size)
    if model.nonconvex_penalty is not None:
        penalty_class = {"MCPenalty": penalties.MCP, "SCAD": penalties.SCAD}
        return penalty_class[model.nonconvex_penalty](model.gamma, lam=lam)
    return penalties.L1(model.penalty_factors, lower=0 if model.nonnegative else None)


def build_loss(model):
    from jaxreg import losses

    if model.huber_delta is not None:
        return losses.huber(model.huber_delta)
    if model.quantile is None:
        return losses.squared
    return losses.mae if model.quantile == 0.5 else losses.quantile(model.quantile)


def build_options(problem):
    return {"loss": build_loss(problem.model), "penalty": build_penalty(problem)}


def prepare_worker(case, contender):
    if contender.library == "skglm":
        peers.compile_skglm(load_problem(case["model_name"], "50x20x0.5", case["lambdas"]))


def measure(case, contender, timer):
    """The result is the path on all rows, with the intercept last."""
    problem = load_problem(**case)
    if contender.library != "jaxreg":
        timing = peers.time_peer(problem, contender, timer)
        return timing.with_result(timing.result.path)
    import jaxreg

    options = build_options(problem)
    arguments = problem.X, problem.y, problem.lambdas, problem.fold_labels
    timing = timer.time_call(lambda: jaxreg.cross_validate(*arguments, **options))
    cv = timing.result
    assert cv.converged.all() and cv.path.converged.all(), "a fit has not converged"
    return timing.with_result(np.column_stack([cv.path.coefs, cv.path.intercepts]))


def compute_relative_objectives(problem, path):
    """Return the objective at each λ, relative to the intercept-only objective."""
    import jax

    loss = build_loss(problem.model)
    loss_values = []
    penalty_values = []
    for lam, parameters in zip(problem.lambdas, np.array(path), strict=True):
        coef, intercept = parameters[:-1], parameters[-1]
        loss_values.append(loss(problem.y, problem.X @ coef + intercept))
        with jax.enable_x64(True):
            penalty_values.append(float(build_penalty(problem, lam).value(coef)))
    return (np.array(loss_values) + problem.lambdas * penalty_values) / loss_values[0]


def compute_excess_objectives(problem, timings):
    """Return how far jaxreg and the fastest peer rise above the best contender's objective."""
    finished = [timing for timing in timings.peers.values() if not timing.timed_out]
    paths = [timing.result for timing in [timings.jaxreg, *finished]]
    best = np.min([compute_relative_objectives(problem, path) for path in paths], axis=0)
    return [
        (compute_relative_objectives(problem, timing.result) - best).max()
        for timing in timings.pair
    ]


def run_case(harness, case):
    import jaxreg

    model_name, shape = case.split(":")
    problem = load_problem(model_name, shape)
    is_nonsmooth = problem.model.quantile is not None
    lambda_count = NONSMOOTH_LAMBDA_COUNT if is_nonsmooth else workloads.LAMBDA_COUNT
    [lambda_max] = jaxreg.path(problem.X, problem.y, 1, **build_options(problem)).lambdas
    lambdas = workloads.make_lambda_grid(lambda_max, problem.X.shape, lambda_count)

    _, libraries, _ = MODELS[model_name]
    contenders = list_worker_variants(libraries, parallel_first=problem.X.size > 50_000)
    request = {"model_name": model_name, "shape": shape, "lambdas": lambdas.tolist()}
    timings = harness.measure_against_peers(measure, request, contenders)
    excess = compute_excess_objectives(problem._replace(lambdas=lambdas), timings)
    row = tables.build_comparison_row(case, timings)
    return [row | {"Excess": tables.format_values(excess, ".0e")}]


SUITES = [
    Suite(
        name="models",
        method="Cross-validation on 10 folds and 100 λ, or 20 λ for `mae` and `quantile`, against "
        "glmnet, scikit-learn, and skglm with warm starts. A shape ends with ρ or, if sparse, the "
        "density. `unpenalized` has 3 factors of 0, `nonnegative` has `lower=0`, `huber` has δ = "
        "0.67, `group` has groups of 5, and `quantile` has q = 0.9. A warm time is the median of "
        'up to 5 calls. "Excess" is how far the objective rises above the best of all contenders, '
        "relative to the intercept-only objective. For MCP and SCAD, the larger values are "
        "different local minima.",
        run_case=run_case,
        cases=[f"{name}:{shape}" for name, (_, _, shapes) in MODELS.items() for shape in shapes],
        quick_cases=[f"nonnegative:{workloads.QUICK_WORKLOAD}"],
        unpublished_columns=["Added MB"],
        timer=Timer(max_repeats=5, budget_seconds=1),
    )
]
