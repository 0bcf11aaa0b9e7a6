"""Growth curves, Gaussian processes and symbolic regression.

A case is `growth:SERIESxPOINTS`, `process:ROWSxCOLUMNS` or `candidates:ROWSxCOLUMNS`.
"""

import warnings

import numpy as np

from benchmarks import tables
from benchmarks.harness import Suite
from benchmarks.timing import Timer
from benchmarks.worker import Contender

OPERATORS = "+ - * / sqrt exp log sin cos"
PEER_LIBRARIES = {"growth": "scipy", "process": "scikit-learn", "candidates": "gplearn"}


def compute_logistic(t, capacity, rate, midpoint):
    return capacity / (1 + np.exp(-rate * (t - midpoint)))


def generate_surface(row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (row_count, column_count))
    interaction = np.cos(X[:, 1:] / np.arange(1, column_count)).prod(axis=1) * X[:, 0]
    return X, np.sin(2 * X[:, 0]) + interaction + 0.2 * rng.normal(size=row_count)


def time_growth(library, series_count, point_count, timer):
    """The result is the total RSS. SciPy gets a good initial guess."""
    rng = np.random.default_rng(0)
    t = np.linspace(0, 20, point_count)
    true_params = rng.uniform([50, 0.4, 7], [150, 0.9, 13], (series_count, 3))
    noise = 2 * rng.normal(size=(point_count, series_count))
    Y = compute_logistic(t[:, None], *true_params.T) + noise
    if library == "jaxreg":
        from jaxreg.nonlinear import logistic_growth

        return timer.time_call(lambda: np.sum(logistic_growth(t, Y).rss))
    from scipy.optimize import curve_fit

    def fit_all_series():
        params = [curve_fit(compute_logistic, t, y, (y.max(), 0.65, 10))[0] for y in Y.T]
        return ((compute_logistic(t[:, None], *np.transpose(params)) - Y) ** 2).sum()

    return timer.time_call(fit_all_series)


def time_gaussian_process(library, row_count, column_count, timer):
    """The result is the log marginal likelihood."""
    X, y = generate_surface(row_count, column_count)
    if library == "jaxreg":
        from jaxreg.nonlinear import gaussian_process

        return timer.time_call(lambda: gaussian_process(X, y).log_likelihood)

    def fit_sklearn_process():
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        kernel = 1 * kernels.RBF(np.ones(column_count)) + kernels.WhiteKernel()
        model = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
        return model.log_marginal_likelihood_value_ - row_count * np.log(y.std())

    return timer.time_call(fit_sklearn_process)


def build_gplearn_regressor(seed, **options):
    """Return gplearn at its defaults, on `OPERATORS`, with an exp that cannot overflow."""
    from gplearn.functions import make_function
    from gplearn.genetic import SymbolicRegressor

    exp = make_function(
        function=lambda x: np.exp(np.minimum(x, 50)), name="exp", arity=1, wrap=False
    )
    operators = ["add", "sub", "mul", "div", "sqrt", exp, "log", "sin", "cos"]
    return SymbolicRegressor(function_set=operators, random_state=seed, **options)


def time_candidates(library, row_count, column_count, timer):
    """The result is the number of candidates. Both libraries score each one on all rows."""
    X, y = generate_surface(row_count, column_count)
    if library == "jaxreg":
        from jaxreg.nonlinear import symbolic_regression

        options = {"generations": 30, "operators": OPERATORS, "rows": row_count}
        return timer.time_call(lambda: symbolic_regression(X, y, **options).evaluations)

    def count_gplearn_candidates():
        model = build_gplearn_regressor(seed=0, generations=5).fit(X, y)
        return model.population_size * len(model.run_details_["generation"])

    return timer.time_call(count_gplearn_candidates)


def measure(case, contender, timer):
    task, shape = case.split(":")
    time_task = {
        "growth": time_growth,
        "process": time_gaussian_process,
        "candidates": time_candidates,
    }[task]
    warnings.simplefilter("ignore")
    return time_task(contender.library, *map(int, shape.split("x")), timer)


def run_case(harness, case):
    task = case.partition(":")[0]
    timings = harness.measure_against_peers(measure, case, [Contender(PEER_LIBRARIES[task])])
    results = [timing.result for timing in timings.pair]
    row = tables.build_comparison_row(case, timings)
    row["Result"] = tables.format_values(results, ",.10g")
    if task == "candidates" and timings.fastest_peer is not None:
        jaxreg_count, peer_count = results
        row["Speed-up"] = tables.Ratio(row["Speed-up"] * jaxreg_count / peer_count)
    return [row]


SUITES = [
    Suite(
        name="nonlinear",
        method="`growth` (series × points) is `logistic_growth`, with no initial guess and with "
        "its test of the capacity, against a loop of SciPy's `curve_fit` from a good guess; the "
        "result is the total RSS. `process` is `gaussian_process` at its defaults, against "
        "`GaussianProcessRegressor` with the same kernel from one start; the result is the "
        "log-likelihood. `candidates` is 30 generations of `symbolic_regression`, with tuning and "
        "simplification, against 5 of gplearn on one worker; the result is the number of "
        "candidates scored on all rows, and the speed-up is per candidate. First calls exclude "
        "imports.",
        run_case=run_case,
        cases=["growth:1000x30", "process:1000x4", "candidates:100x2"],
        untuned_cases=[
            *["growth:5000x12", "growth:200x400", "growth:1x50"],
            *["process:60x2", "process:500x10", "candidates:25x1", "candidates:1000x5"],
        ],
        quick_cases=["process:20x1"],
        unpublished_columns=["Peer", "Warm MB"],
        timer=Timer(budget_seconds=1),
    )
]
