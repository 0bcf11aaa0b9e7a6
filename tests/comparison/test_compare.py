"""`compare`, its traces, and the table, plots and columns of its result."""

import pickle
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import DX, DY, assert_coefs, fit_sklearn_reference, log_cosh, make_regression_data

from jaxreg import Minibatch, compare, fit, optim
from jaxreg._core.config import SolverConfig
from jaxreg._core.minimize import count_evaluations, make_step_functions
from jaxreg._core.problem import Params

X, Y = make_regression_data()
ROW_COUNT, FEATURE_COUNT = X.shape
X_STD = X.std(axis=0)
Z = (X - X.mean(axis=0)) / X_STD
LAMBDAS = [0.5, 0.1]
GRADIENT_OPTIMIZERS = ["gd", "momentum", "nesterov", "sgd", "adam", "lbfgs"]
PROXIMAL_OPTIMIZERS = ["ista", "fista", "proximal_adam"]
OPTIMIZERS = GRADIENT_OPTIMIZERS + PROXIMAL_OPTIMIZERS


@pytest.fixture(scope="module")
def lasso_comparison():
    return compare(X, Y, OPTIMIZERS, LAMBDAS, steps=300)


def test_suboptimality_is_measured_against_true_optimum(lasso_comparison):
    trace = lasso_comparison["ista"]
    for lambda_index, lam in enumerate(lasso_comparison.lambdas):
        coef, intercept = fit_sklearn_reference(X, Y, lam)
        minimum = np.mean((Y - X @ coef - intercept) ** 2) / 2 + lam * np.abs(coef) @ X_STD
        run = 8, lambda_index, 0
        expected = (trace.objective[run] - minimum) / (Y.var() / 2)
        np.testing.assert_allclose(trace.suboptimality[run], expected, atol=1e-12)
        assert (trace.suboptimality[run] <= trace.gap[run] + 1e-14).all()


def test_only_proximal_optimizers_find_zeros_and_others_are_labeled(lasso_comparison):
    reference_coef, _ = fit_sklearn_reference(X, Y, 0.5)
    support_size = np.count_nonzero(reference_coef)
    assert support_size < FEATURE_COUNT
    rows = [row for row in lasso_comparison.table() if row.lam == 0.5]
    subgradient_labels = [f"{name} (subgradient)" for name in GRADIENT_OPTIMIZERS]
    assert [row.optimizer for row in rows] == subgradient_labels + PROXIMAL_OPTIMIZERS
    for row in rows:
        if row.optimizer in PROXIMAL_OPTIMIZERS:
            assert row.nonzeros == support_size
            assert 0 < row.seconds < np.inf
            assert row.compile_seconds > 0
        else:
            assert row.nonzeros == FEATURE_COUNT


def test_table_reports_rate_with_fewest_steps(lasso_comparison):
    trace = lasso_comparison["ista"]
    is_within_target = trace.suboptimality[:, 1, 0] <= 1e-9
    steps_by_rate = np.where(is_within_target.any(axis=1), is_within_target.argmax(axis=1), np.inf)
    row = lasso_comparison.table(1e-9)[len(OPTIMIZERS) + OPTIMIZERS.index("ista")]
    assert row.steps == row.evaluations == steps_by_rate.min() < 300
    assert not row.on_edge
    assert steps_by_rate[trace.rates[:, 1].tolist().index(row.rate)] == steps_by_rate.min()


def test_table_prints_and_converts_to_data_frame(lasso_comparison):
    assert "ista" in str(lasso_comparison)
    assert list(pd.DataFrame(lasso_comparison.table()))[:2] == ["optimizer", "lam"]


def test_minibatch_costs_its_fraction_of_rows_and_depends_on_seed(lasso_comparison):
    trace = lasso_comparison["sgd"]
    assert trace.evaluations[0, 0, 0, -1] == pytest.approx(300 * 32 / ROW_COUNT)
    assert len(set(trace.objective[5, 0, :, -1])) == 3
    assert lasso_comparison["gd"].objective.shape[2] == 1


def test_columns_of_unpickled_comparison_hold_every_record(lasso_comparison):
    frame = pd.DataFrame(pickle.loads(pickle.dumps(lasso_comparison)).columns())
    assert len(frame) == sum(trace.objective.size for trace in lasso_comparison.traces.values())
    best_run = frame.query("optimizer == 'fista' and lam == 0.1 and best_rate")
    assert best_run.step.tolist() == list(range(301))
    assert best_run.seconds.is_monotonic_increasing
    trace = lasso_comparison["fista"]
    best_rate_index = trace.find_best_rate_indices(1e-6)[1]
    assert (best_run.gap == trace.gap[best_rate_index, 1, 0]).all()


@pytest.mark.parametrize("by", ["steps", "evaluations", "seconds", "rate"])
def test_plot_labels_each_optimizer_and_axis(lasso_comparison, by):
    ax = lasso_comparison.plot(by, lam=0.5)
    ax.figure.canvas.draw()
    labels = [text.get_text().rstrip("*") for text in ax.get_legend().get_texts()]
    assert labels == [trace.label for trace in lasso_comparison.traces.values()] + ["target"]
    assert by.rstrip("s") in ax.get_xlabel()
    assert ax.get_title() == "λ = 0.5"


def compare_ridge_gradient_descent(learning_rates):
    return compare(X, Y, "gd", 0.1, learning_rates, steps=200, penalty="ridge", iterates=True)


def test_iterates_match_plain_loop_even_if_another_run_diverges():
    comparison = compare_ridge_gradient_descent([0.1, 1e3])
    w = np.zeros(FEATURE_COUNT)
    expected = []
    for _ in range(201):
        expected.append(w / X_STD)
        w = w - 0.1 * (Z.T @ (Z @ w - Y) / ROW_COUNT + 0.1 * w)
    trace = comparison["gd"]
    np.testing.assert_allclose(trace.coefs[0, 0, 0], expected, atol=1e-12)
    np.testing.assert_allclose(trace.intercepts[0, 0, 0], Y.mean() - expected @ X.mean(axis=0))
    assert trace.diverged.ravel().tolist() == [False, True]
    assert trace.label == "gd"
    assert "rate on edge" in str(comparison)


def test_table_reports_divergence_at_every_rate():
    assert "diverged" in str(compare_ridge_gradient_descent([50, 1e3]))


def make_backtracking_descent(learning_rate):
    return optax.chain(optax.sgd(learning_rate), optax.scale_by_backtracking_linesearch(20))


def make_clipped_fista(learning_rate, penalty, lam):
    return optax.chain(optax.clip(1.0), optim.fista(learning_rate, penalty, lam))


@pytest.mark.parametrize(
    ("optimizer", "learning_rate"),
    [
        pytest.param("lbfgs", 5.0, id="lbfgs"),
        pytest.param("fista", 5.0, id="fista"),
        pytest.param(make_backtracking_descent, 5.0, id="backtracking"),
        pytest.param(optim.Proximal(make_clipped_fista), 0.01, id="chained_fista"),
    ],
)
def test_count_evaluations_equals_actual_loss_evaluations(optimizer, learning_rate, x64):
    evaluated_points = []

    def compute_loss(params):
        jax.debug.callback(evaluated_points.append, params.coef)
        return jnp.mean((Y - Y.mean() - Z @ params.coef) ** 4)

    options = {"optimizer": optimizer, "penalty": "ridge"}
    config = SolverConfig.from_options(options, FEATURE_COUNT, float)
    problem = SimpleNamespace(value=compute_loss, bounds=None)
    initialize, take_step = make_step_functions(problem, config, 0.1, learning_rate)
    take_step = jax.jit(take_step)
    carry = initialize(Params(jnp.zeros(FEATURE_COUNT)))
    step_count = 6
    evaluation_count = 0
    for step_number in range(1, step_count + 1):
        carry = take_step(carry)
        _, optimizer_state = carry
        evaluation_count += int(count_evaluations(optimizer_state, step_number))
    jax.effects_barrier()

    if optimizer == "fista":
        # The callback keeps the gradient that FISTA ignores, which XLA otherwise eliminates.
        assert evaluation_count == len(evaluated_points) - step_count
    else:
        assert evaluation_count == len(evaluated_points) > step_count


def test_compare_accepts_custom_optimizers_loss_and_weights():
    prebuilt = optax.sgd(0.3)
    optimizers = [optax.rmsprop, prebuilt, Minibatch("proximal_adam", 64), prebuilt]
    options = {"loss": log_cosh, "penalty": "ridge", "weights": np.arange(ROW_COUNT) % 3}
    rates = {"proximal_adam, batch 64": [0.01]}
    comparison = compare(X, Y, optimizers, [0.1], rates, 600, iterates=True, tol=1e-2, **options)
    assert list(comparison.traces) == ["rmsprop", "custom", "proximal_adam, batch 64", "custom #2"]
    for row in comparison.table():
        assert row.steps < 600
        assert not row.on_edge

    model = fit(X, Y, 0.1, tol=1e-10, **options)
    trace = comparison["custom"]
    assert_coefs(trace.coefs[0, 0, 0, -1], model.coef, rtol=1e-4)
    # The reference objective includes the fitted intercept, so only the end of the run attains it.
    suboptimality = trace.suboptimality[0, 0, 0]
    objective = trace.objective[0, 0, 0]
    expected = (objective - objective[-1]) / (objective[0] - objective[-1])
    np.testing.assert_allclose(suboptimality / suboptimality[0], expected, atol=1e-6)


def test_compare_without_penalty_needs_no_lambdas():
    [row] = compare(DX, DY, ["gd"], penalty=None, steps=5).table()
    assert (row.optimizer, row.rate, row.steps) == ("gd", pytest.approx(1), 1)


class EuclideanNormPenalty:
    def value(self, coef):
        return jnp.linalg.norm(coef)

    def prox(self, z, step):
        return z * jnp.maximum(1 - jnp.reshape(step, ()) / jnp.linalg.norm(z), 0)


class NonNegativeConstraint:
    def value(self, coef):
        return 0 * coef.sum()

    def prox(self, z, step):
        return jnp.maximum(z, 0)


def compute_unreduced_loss(y, y_pred, weights):
    return weights * (y - y_pred) ** 2


INVALID_CALLS = {
    "no finite gradient at zero.*use 'fista'": lambda: compare(
        X, Y, "adam", 0.1, penalty=EuclideanNormPenalty()
    ),
    "a constraint.*use 'fista'": lambda: fit(
        X, Y, 1, optimizer="gd", penalty=NonNegativeConstraint()
    ),
    "one step per coordinate": lambda: compare(
        X, Y, "proximal_adam", 0.1, penalty=EuclideanNormPenalty()
    ),
    "reduce it": lambda: compare(X, Y, "gd", 0.1, loss=compute_unreduced_loss),
    "needs exact gradients": lambda: compare(X, Y, Minibatch("fista"), 0.1),
    "unknown optimizer 'auto'": lambda: compare(X, Y, ["auto"], 0.1),
    "pass its name": lambda: compare(X, Y, [optim.fista], 0.1),
    "optimizers is empty": lambda: compare(X, Y, [], 0.1),
    "lambdas is required": lambda: compare(X, Y, "gd"),
    "unexpected keyword argument 'max_steps'": lambda: compare(X, Y, "gd", 0.1, max_steps=5),
    "learning_rates must be positive": lambda: compare(X, Y, "gd", LAMBDAS, [0, 1]),
    "in learning_rates 'adam'": lambda: compare(X, Y, "gd", 0.1, {"adam": [1]}),
    "the traces would hold": lambda: compare(X, Y, "gd", LAMBDAS, steps=10**8),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_arguments_raise(message):
    with pytest.raises((ValueError, TypeError), match=message):
        INVALID_CALLS[message]()
