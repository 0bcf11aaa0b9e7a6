"""How much faster is vmap than a Python loop, and `path` than vmap, as the grid of λ grows?

All methods solve the same lasso to the same duality gap. Times are warm.
"""

from functools import partial

import colors
import jax
import matplotlib.pyplot as plt
import numpy as np
import record
from benchmarks import workloads
from benchmarks.timing import Timer

import jaxreg


def build_methods(X, y):
    """Return functions from a grid of λ to the coefficients, by label."""
    device_data = jax.device_put((X, y))
    solve_one = jax.jit(lambda X, y, lam: jaxreg.solve(X, y, lam, optimizer="fista").coef)
    solve_batch = jax.jit(jax.vmap(solve_one, (None, None, 0)))

    def solve_in_loop(lambdas):
        return np.asarray([solve_one(*device_data, lam) for lam in lambdas])

    return {
        "Python loop over jit(solve), FISTA": solve_in_loop,
        "jit(vmap(solve)), FISTA": lambda lambdas: np.asarray(solve_batch(*device_data, lambdas)),
        "path, FISTA": lambda lambdas: jaxreg.path(X, y, lambdas, optimizer="fista").coefs,
        "path, exact starts": lambda lambdas: jaxreg.path(X, y, lambdas).coefs,
    }


def time_method(method, X, y, lambda_count, timer):
    lambdas = np.geomspace(0.003, 1, lambda_count)
    timing = timer.time_call(partial(method, lambdas))
    gap = workloads.compute_lasso_gaps(X, y, lambdas, timing.result).max()
    return {"first": timing.first_seconds, "warm": timing.warm_seconds, "gap": gap}


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    if args.quick:
        X, y = workloads.load_raw_data(workloads.QUICK_WORKLOAD)
        lambda_counts = [workloads.LAMBDA_COUNT]
        timer = Timer(max_repeats=0)
    else:
        X, y = workloads.generate_synthetic_data(2000, 100, correlation=0.5, support_size=10)
        lambda_counts = [1, 4, 16, 64, 256, 1024]
        timer = Timer()
    with jax.enable_x64(True):
        results = {
            label: {count: time_method(method, X, y, count, timer) for count in lambda_counts}
            for label, method in build_methods(X, y).items()
        }

    figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
    count_headings = [f"{count:8}" for count in lambda_counts]
    print(f"{'milliseconds for this many λ':36}", *count_headings, "worst gap")
    for (label, runs), color, marker in zip(results.items(), colors.PALETTE, "os^D", strict=True):
        warm_seconds = [run["warm"] for run in runs.values()]
        max_gap = max(run["gap"] for run in runs.values())
        milliseconds = [f"{1e3 * seconds:8.1f}" for seconds in warm_seconds]
        print(f"{label:36}", *milliseconds, f"{max_gap:9.0e}")
        ax.loglog(lambda_counts, warm_seconds, marker=marker, color=color, label=label)
    title = f"A lasso path on {X.shape[0]:,} × {X.shape[1]}"
    ax.set(xlabel="values of λ", ylabel="seconds", title=title)
    ax.legend(frameon=False)
    record.save_results("vectorization", args, results, figure)


if __name__ == "__main__":
    main()
