"""The contract that every proximal optimizer satisfies, then the behavior specific to each."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_coefs

from jaxreg import optim
from jaxreg.penalties import L1, ElasticNet

TARGET = np.array([2.0, 0.2, -3, -0.1])
CURVATURE = np.array([1.0, 2, 4, 0.5])
LAM = 0.5
OPTIMUM = np.array([1.5, 0, -2.875, 0])  # the soft threshold of TARGET at LAM / CURVATURE

pytestmark = pytest.mark.usefixtures("x64")


def compute_quadratic(params):
    w = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params)])
    return jnp.sum(CURVATURE * (w - TARGET) ** 2) / 2


def run_optimizer(optimizer, params=None, step_count=1500, value_fn=compute_quadratic):
    def take_step(_, carry):
        params, state = carry
        grads = jax.grad(value_fn)(params)
        updates, state = optimizer.update(grads, state, params, value_fn=value_fn)
        return optax.apply_updates(params, updates), state

    @jax.jit
    def run_steps(params, step_count):
        params, _ = jax.lax.fori_loop(0, step_count, take_step, (params, optimizer.init(params)))
        return params

    return run_steps(np.ones(4) if params is None else params, step_count)


@pytest.mark.parametrize("factory", [optim.proximal_gradient, optim.fista, optim.proximal_adam])
class TestContract:
    def test_lasso_converges_with_exact_zeros(self, factory):
        assert_coefs(run_optimizer(factory(0.1, L1(), LAM)), OPTIMUM)

    def test_elastic_net_with_factors_converges(self, factory):
        factors = np.array([1, 4, 2, 1])
        thresholded = np.sign(TARGET) * np.maximum(np.abs(CURVATURE * TARGET) - factors / 2, 0)
        expected = thresholded / (CURVATURE + factors / 2)
        assert_coefs(run_optimizer(factory(0.1, ElasticNet(0.5, factors), 1.0)), expected)

    def test_pytree_parameters_converge(self, factory):
        initial_params = {"a": np.ones(()), "b": (np.ones((1, 3)),)}
        params = run_optimizer(factory(0.1, L1(), LAM), initial_params)
        assert_coefs(np.append(params["a"], params["b"][0]), OPTIMUM)

    def test_weight_decay_earlier_in_chain_takes_effect(self, factory):
        chain = optax.chain(optax.add_decayed_weights(1.0), factory(0.1, L1(), LAM))
        assert_coefs(run_optimizer(chain), OPTIMUM * CURVATURE / (CURVATURE + 1))

    def test_clipping_earlier_in_chain_preserves_optimum(self, factory):
        chain = optax.chain(optax.clip_by_global_norm(1.0), factory(0.1, L1(), LAM))
        assert_coefs(run_optimizer(chain), OPTIMUM)

    def test_learning_rate_schedule_is_followed(self, factory):
        schedules = [optax.constant_schedule(0.0), optax.linear_schedule(0.1, 0.05, 100)]
        optimizer = factory(optax.join_schedules(schedules, [5]), L1(), LAM)
        run_steps = jax.jit(lambda step_count: run_optimizer(optimizer, step_count=step_count))
        assert_coefs(run_steps(5), np.ones(4))
        assert_coefs(run_steps(1500), OPTIMUM)

    def test_injected_lambda_takes_effect(self, factory):
        optimizer = optax.inject_hyperparams(factory)(learning_rate=0.1, penalty=L1(), lam=9.0)

        def init_with_other_lambda(params):
            state = optimizer.init(params)
            state.hyperparams["lam"] = jnp.array(LAM)
            return state

        assert_coefs(run_optimizer(optimizer._replace(init=init_with_other_lambda)), OPTIMUM)

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_dtype_of_parameters_is_preserved(self, factory, dtype):
        optimizer = factory(np.float64(0.1), L1(np.ones(4)), np.float64(LAM))
        params = run_optimizer(optimizer, np.ones(4, dtype))
        assert params.dtype == dtype
        assert_coefs(params, OPTIMUM, rtol=1e-4)

    def test_repeated_steps_trace_once(self, factory):
        chex.clear_trace_counter()
        optimizer = factory(0.1, L1(), LAM)

        @jax.jit
        @chex.assert_max_traces(1)
        def take_step(params, state):
            grads = jax.grad(compute_quadratic)(params)
            updates, state = optimizer.update(
                grads, state, params, value_fn=compute_quadratic, grad=grads
            )
            return optax.apply_updates(params, updates), state

        params = jnp.ones(4)
        state = optimizer.init(params)
        for _ in range(3):
            params, state = take_step(params, state)
        assert compute_quadratic(params) < compute_quadratic(jnp.ones(4))

    def test_update_without_parameters_raises(self, factory):
        optimizer = factory(0.1, L1(), LAM)
        with pytest.raises(ValueError, match="needs the parameters"):
            optimizer.update(jnp.ones(4), optimizer.init(jnp.ones(4)))


@jax.jit
def run_fista(learning_rate):
    return run_optimizer(optim.fista(learning_rate, L1(), LAM), step_count=300)


@pytest.mark.parametrize("learning_rate", [1.0, 1e3, 1e12])
def test_fista_converges_at_any_learning_rate(learning_rate):
    assert_coefs(run_fista(learning_rate), OPTIMUM)


def test_fista_recovers_from_overflow():
    optimizer = optim.fista(1e4, L1(), 1.0)
    params = run_optimizer(optimizer, value_fn=lambda w: jnp.sum(jnp.exp(w) - 9 * w))
    assert_coefs(params, np.full(4, np.log(8)))


def test_fista_is_faster_than_proximal_gradient_when_ill_conditioned():
    def compute_ill_conditioned_quadratic(w):
        return jnp.sum(np.array([1, 1e-1, 1e-2, 1e-4]) * (w - 5) ** 2) / 2

    def compute_final_error(factory):
        params = run_optimizer(factory(1.0, L1(), 0.0), value_fn=compute_ill_conditioned_quadratic)
        return np.abs(np.asarray(params) - 5).max()

    assert compute_final_error(optim.fista) < 1e-3
    assert compute_final_error(optim.proximal_gradient) > 1


def test_fista_without_value_fn_raises():
    optimizer = optim.fista(0.1, L1(), LAM)
    params = jnp.ones(4)
    with pytest.raises(TypeError, match="value_fn"):
        optimizer.update(params, optimizer.init(params), params)


def test_proximal_adam_at_zero_lambda_equals_adam():
    actual = run_optimizer(optim.proximal_adam(0.1, L1(), 0.0), step_count=30)
    expected = run_optimizer(optax.adam(0.1), step_count=30)
    assert_coefs(actual, expected, rtol=1e-10)
