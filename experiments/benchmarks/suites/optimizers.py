"""FISTA against JAXopt, and `compare` against a loop. A case is a shape."""

import warnings
from dataclasses import replace

import numpy as np

from benchmarks import tables, workloads
from benchmarks.harness import Suite
from benchmarks.timing import Timer, time_once
from benchmarks.worker import Contender

TARGET_GAP = 1e-6
JAXOPT_TOLERANCES = 10 ** -np.arange(4.5, 10, 0.5)
COMPARE_STEPS = 1000
QUICK_COMPARE_STEPS = 20


def compute_max_fold_gap(workload, fold_coefs):
    gaps = []
    for fold_index in range(workloads.FOLD_COUNT):
        is_training = workload.fold_labels != fold_index
        X, y = workload.X[is_training], workload.y[is_training]
        gaps.append(
            workloads.compute_lasso_gaps(X, y, workload.lambdas, fold_coefs[fold_index]).max()
        )
    return max(gaps)


def build_jaxopt_solver(lambdas):
    """Return `solve(X, y, row_masks, tol)`: JAXopt's FISTA, vmapped over λ and the masks.

    It standardizes in each fold, and uses the Gram matrix where that is less expensive.
    """
    import jax
    import jax.numpy as jnp

    with warnings.catch_warnings(action="ignore"):
        import jaxopt

    def solve_fold(X, y, row_mask, tol):
        weights = row_mask / row_mask.sum()
        X_centered = X - weights @ X
        std = jnp.sqrt(weights @ X_centered**2)
        A = X_centered / std * jnp.sqrt(weights)[:, None]
        b = (y - weights @ y) * jnp.sqrt(weights)
        gram = A.T @ A
        correlations = b @ A
        uses_gram = X.shape[1] <= 2 * len(X)

        def compute_loss(coef):
            if uses_gram:
                return coef @ gram @ coef / 2 - correlations @ coef
            return jnp.sum((b - A @ coef) ** 2) / 2

        # The fixed step 1 / L is faster than JAXopt's line search.
        step_size = 1 / jnp.linalg.eigvalsh(gram if uses_gram else A @ A.T)[-1]
        solver = jaxopt.ProximalGradient(
            compute_loss,
            prox=jaxopt.prox.prox_lasso,
            stepsize=lambda _: step_size,
            maxiter=50_000,
            tol=tol,
            implicit_diff=False,
            unroll=False,
        )
        return jax.vmap(lambda lam: solver.run(jnp.zeros(X.shape[1]), lam).params / std)(lambdas)

    return jax.jit(jax.vmap(solve_fold, (None, None, 0, None)))


def time_jaxopt(workload, timer):
    """Time JAXopt at the loosest tolerance at which every gap is at most `TARGET_GAP`."""
    solver = build_jaxopt_solver(workload.lambdas)
    # No row has the last label, so the last mask selects all rows.
    fold_indices = np.arange(workloads.FOLD_COUNT + 1)
    row_masks = (workload.fold_labels != fold_indices[:, None]).astype(float)

    def solve(tol):
        return np.asarray(solver(workload.X, workload.y, row_masks, float(tol)))

    first_seconds = time_once(lambda: solve(1e-4)).first_seconds
    for tol in JAXOPT_TOLERANCES:
        if compute_max_fold_gap(workload, solve(tol)) <= TARGET_GAP:
            break
    timer = replace(timer, single_call_seconds=np.inf)
    return replace(timer.time_call(lambda: solve(tol)), first_seconds=first_seconds)


def measure_fista(case, contender, timer):
    """The result is the maximum duality gap over all folds and λ."""
    import jax

    from jaxreg import cross_validate

    workload = workloads.load_workload(case)
    with jax.enable_x64(True):
        if contender.library == "jaxopt":
            timing = time_jaxopt(workload, timer)
        else:
            timing = timer.time_call(
                lambda: cross_validate(*workload, optimizer="fista").fold_coefs
            )
    return timing.with_result(compute_max_fold_gap(workload, timing.result))


def run_fista_case(harness, case):
    timings = harness.measure_against_peers(measure_fista, case, [Contender("jaxopt")])
    gaps = tables.format_values([timing.result for timing in timings.pair], ".0e")
    return [tables.build_comparison_row(case, timings) | {"Gap": gaps}]


def time_optax_loop(X, y, learning_rates, lambdas, steps, timer):
    import jax
    import jax.numpy as jnp
    import optax

    @jax.jit
    def run_momentum(X, y, learning_rate, lam):
        optimizer = optax.sgd(learning_rate, momentum=0.9)

        def compute_objective(coef):
            return (jnp.mean((y - X @ coef) ** 2) + lam * coef @ coef) / 2

        def take_step(carry, _):
            coef, state = carry
            objective, gradient = jax.value_and_grad(compute_objective)(coef)
            updates, state = optimizer.update(gradient, state)
            return (optax.apply_updates(coef, updates), state), objective

        coef = jnp.zeros(X.shape[1])
        _, objectives = jax.lax.scan(take_step, (coef, optimizer.init(coef)), length=steps + 1)
        return objectives

    X, y = jax.device_put((X, y))
    return timer.time_call(
        lambda: np.array([[run_momentum(X, y, r, lam) for lam in lambdas] for r in learning_rates])
    )


def measure_comparison(case, contender, timer):
    """The result is the objective at each learning rate, λ and step."""
    import jax

    from jaxreg import compare

    workload = workloads.load_workload(case["shape"])
    X, y, steps = workload.X, workload.y, case["steps"]
    lambdas = np.geomspace(1, 1e-3, 20)
    learning_rates = np.geomspace(0.01, 1, 8) / np.linalg.eigvalsh(X.T @ X / len(y))[-1]
    with jax.enable_x64(True):
        if contender.library == "optax":
            timer = replace(timer, single_call_seconds=np.inf)
            return time_optax_loop(X, y, learning_rates, lambdas, steps, timer)
        timing = timer.time_call(
            lambda: compare(X, y, "momentum", lambdas, learning_rates, steps, penalty="ridge")
        )
    return timing.with_result(timing.result["momentum"].objective[:, :, 0])


def run_comparison_case(harness, case):
    request = {"shape": case, "steps": QUICK_COMPARE_STEPS if harness.args.quick else COMPARE_STEPS}
    timings = harness.measure_against_peers(measure_comparison, request, [Contender("optax")])
    row = tables.build_comparison_row(case, timings)
    if timings.fastest_peer is not None:
        objectives = [timing.result for timing in timings.pair]
        row["Trace difference"] = f"{np.abs(np.subtract(*objectives)).max():.0e}"
    return [row]


SUITES = [
    Suite(
        name="fista",
        method='The lasso on 10 folds and 100 λ with `optimizer="fista"`, against JAXopt\'s '
        "`ProximalGradient` vmapped over λ and folds. JAXopt gets Gram matrices, the fixed step 1 "
        "/ L, and the loosest tolerance at which every gap is under 1e-6. It does no validation "
        "or scoring. First calls exclude importing JAX.",
        run_case=run_fista_case,
        cases=["small", "2000x100x0.7", "5000x50x0.9", "60x150x0.3"],
        quick_cases=[workloads.QUICK_WORKLOAD],
        unpublished_columns=["Peer", "Added MB", "Gap"],
        timer=Timer(),
    ),
    Suite(
        name="compare",
        method="`compare` on momentum and ridge, at 8 learning rates × 20 λ × 1,000 steps, "
        "against a Python loop over one jitted Optax run on the rows, which records only the "
        "objective. First calls exclude importing JAX.",
        run_case=run_comparison_case,
        cases=["small", "2000x100x0.7", "1000x200x0.3"],
        quick_cases=[workloads.QUICK_WORKLOAD],
        unpublished_columns=["Peer", "Added MB", "Trace difference"],
        timer=Timer(),
    ),
]
