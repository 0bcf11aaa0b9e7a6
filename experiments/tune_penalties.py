"""Can gradient descent on validation error tune one penalty per feature, which no grid can?

`solve` is differentiable, so the 60 ridge factors are ordinary parameters for Optax.
"""

from functools import partial

import colors
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import record

import jaxreg

FEATURE_COUNT = 60
SUPPORT_SIZE = 8
NOISE_STD = 1.5
ROW_COUNTS = {"training": 80, "validation": 300, "test": 5000}


def generate_data():
    """Return the true coefficients, and X and y of each split."""
    rng = np.random.default_rng(0)
    is_in_support = np.arange(FEATURE_COUNT) < SUPPORT_SIZE
    true_coef = np.where(is_in_support, rng.uniform(0.5, 1.5, FEATURE_COUNT), 0)
    designs = {name: rng.normal(size=(count, FEATURE_COUNT)) for name, count in ROW_COUNTS.items()}
    splits = {
        name: (X, X @ true_coef + NOISE_STD * rng.normal(size=len(X)))
        for name, X in designs.items()
    }
    return true_coef, splits


def compute_errors(splits, log_lambdas):
    """Return the validation MSE and the test MSE of ridge with one λ for each feature."""
    penalty = jaxreg.penalties.L2(jnp.exp(log_lambdas))
    solution = jaxreg.solve(*splits["training"], 1.0, penalty=penalty)

    def compute_mse(X, y):
        return jaxreg.metrics.mse(y, X @ solution.coef + solution.intercept)

    return compute_mse(*splits["validation"]), compute_mse(*splits["test"])


@partial(jax.jit, static_argnames="steps")
def tune_log_lambdas(splits, steps):
    """Return the best single log λ, the tuned log λ of each feature, and the errors by step."""
    grid = jnp.linspace(-6, 3, 100)[:, None] * jnp.ones(FEATURE_COUNT)
    grid_errors, _ = jax.vmap(partial(compute_errors, splits))(grid)
    initial = grid[grid_errors.argmin()]
    optimizer = optax.adam(0.1)
    compute_errors_and_gradient = jax.value_and_grad(partial(compute_errors, splits), has_aux=True)

    def take_step(carry, _):
        log_lambdas, state = carry
        (validation_error, test_error), gradient = compute_errors_and_gradient(log_lambdas)
        updates, state = optimizer.update(gradient, state)
        errors = {"validation": validation_error, "test": test_error}
        return (optax.apply_updates(log_lambdas, updates), state), errors

    (tuned, _), errors = jax.lax.scan(take_step, (initial, optimizer.init(initial)), length=steps)
    return initial[0], tuned, errors


def draw_errors(ax, errors):
    ax.plot(errors["test"], "-", color=colors.BLUE, label="test")
    ax.plot(errors["validation"], "--", color=colors.ORANGE, label="validation")
    ax.axhline(NOISE_STD**2, color="0.5", linestyle=":", label="noise")
    ax.set(xlabel="step of Adam, from the best single λ", ylabel="MSE")
    ax.legend(frameon=False)


def draw_lambdas(ax, lambdas, best_single_lambda, true_coef):
    support = np.flatnonzero(true_coef != 0)
    complement = np.flatnonzero(true_coef == 0)
    ax.semilogy(support, lambdas[support], "s", color=colors.BLUE, label="useful")
    ax.semilogy(complement, lambdas[complement], "o", color=colors.ORANGE, label="noise")
    ax.axhline(best_single_lambda, color="0.5", linestyle=":", label="best single λ")
    ax.set(xlabel="feature", ylabel="tuned λ")
    ax.legend(frameon=False, loc="lower right")


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    true_coef, splits = generate_data()
    with jax.enable_x64(True):
        tuning = tune_log_lambdas(splits, steps=3 if args.quick else 100)
        best_single_log_lambda, log_lambdas, errors = jax.device_get(tuning)
    for name, mse in errors.items():
        print(f"{name} MSE: {mse[0]:.2f} with the best single λ, {mse[-1]:.2f} with one for each")

    lambdas = np.exp(log_lambdas)
    figure, (error_ax, lambda_ax) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    draw_errors(error_ax, errors)
    draw_lambdas(lambda_ax, lambdas, np.exp(best_single_log_lambda), true_coef)
    record.save_results("tune_penalties", args, {"errors": errors, "lambdas": lambdas}, figure)


if __name__ == "__main__":
    main()
