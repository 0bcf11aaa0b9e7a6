"""The values, gradients and attributes of the built-in losses and metrics."""

import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from jaxreg import losses, metrics
from jaxreg.losses import resolve_loss
from jaxreg.metrics import resolve_metric

Y, Y_PRED = np.random.default_rng(0).normal(size=(2, 30))
WEIGHTS = np.random.default_rng(1).uniform(0, 3, 30)


def compute_expected_values(weights):
    mse = sklearn_metrics.mean_squared_error(Y, Y_PRED, sample_weight=weights)
    r2 = sklearn_metrics.r2_score(Y, Y_PRED, sample_weight=weights)
    return {
        "squared": mse / 2,
        "sse": mse * weights.sum(),
        "mse": mse,
        "rmse": sklearn_metrics.root_mean_squared_error(Y, Y_PRED, sample_weight=weights),
        "rse": 1 - r2,
        "r2": r2,
        "mae": sklearn_metrics.mean_absolute_error(Y, Y_PRED, sample_weight=weights),
    }


@pytest.mark.parametrize(
    "loss",
    [losses.squared, losses.sse, losses.mse, losses.rmse, losses.rse, metrics.r2, metrics.mae],
)
def test_value_matches_scikit_learn(loss):
    weighted = compute_expected_values(WEIGHTS)[loss.name]
    unweighted = compute_expected_values(np.ones(30))[loss.name]
    assert loss(Y, Y_PRED, WEIGHTS) == pytest.approx(weighted, rel=1e-12)
    assert loss(Y[:, None], list(Y_PRED)) == pytest.approx(unweighted, rel=1e-12)
    assert jax.jit(loss)(Y, Y_PRED, WEIGHTS) == pytest.approx(weighted, rel=1e-5)
    assert isinstance(loss(Y, Y_PRED), float)
    assert pickle.loads(pickle.dumps(loss)) is loss


class TestGradientVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_rmse_gradient_is_mse_gradient_over_twice_the_rmse(self):
        gradient = self.variant(jax.grad(losses.rmse, argnums=1))(jnp.array(Y), jnp.array(Y_PRED))
        chex.assert_shape(gradient, (30,))
        np.testing.assert_allclose(gradient, (Y_PRED - Y) / 30 / losses.rmse(Y, Y_PRED), rtol=1e-5)


@pytest.mark.parametrize("loss", [losses.rmse, metrics.mae])
def test_gradient_at_perfect_fit_is_zero(loss):
    y = np.array([1.0, 2, 3])
    assert jax.jit(jax.grad(loss, argnums=1))(y, y).tolist() == [0, 0, 0]


def test_unsigned_integers_do_not_wrap_around():
    assert metrics.mae(np.array([1], np.uint8), np.array([3], np.uint8)) == 2


def test_relative_metrics_with_constant_y_are_perfect_or_infinite():
    assert metrics.r2([0.1] * 3, [0.1] * 3) == 1
    assert metrics.rse([0.1] * 3, [0.1, 0.1, 0.2]) == np.inf


def test_mismatched_shapes_raise_instead_of_broadcasting():
    with pytest.raises(ValueError, match="y_pred has 1 rows, but y has 30"):
        metrics.mse(Y, [0.0])
    with pytest.raises(ValueError, match="y_pred must hold one number per row"):
        metrics.mse(Y, np.ones((30, 30)))


@pytest.mark.parametrize("make_loss", [losses.huber, losses.quantile])
def test_parametrized_losses_compare_by_value_and_survive_pickling(make_loss):
    loss = make_loss(0.25)
    assert loss == make_loss(0.25) and hash(loss) == hash(make_loss(0.25))
    assert loss != make_loss(0.25 + 1e-12)
    assert pickle.loads(pickle.dumps(loss)) == loss


def test_attributes_describe_each_loss():
    assert losses.squared.gram_form.homogeneity_degree == 2
    assert losses.rmse.gram_form.homogeneity_degree == 1
    assert losses.rse.gram_form.is_relative and not losses.mse.gram_form.is_relative
    assert metrics.r2.is_maximized and not metrics.rse.is_maximized
    assert losses.huber().is_smooth and losses.huber().bounded_slopes.bounds is None
    assert not losses.mae.is_smooth and losses.mae.gram_form is None
    assert losses.quantile(0.75).bounded_slopes.bounds == (-0.25, 0.75)


def test_plain_function_is_wrapped_once_and_keeps_its_name():
    def max_error(y, y_pred, weights):
        assert type(y) is type(y_pred) is type(weights) is np.ndarray
        return np.abs(y - y_pred).max()

    metric = resolve_metric(max_error)
    assert metric.name == "max_error" and metric.function is max_error
    assert resolve_metric(metric) is metric and resolve_loss(metric) is metric
    assert metric([1, 2], [1, 5]) == 3
    assert metric.is_smooth and not metric.has_conjugate


def test_metric_with_wrong_signature_raises():
    with pytest.raises(TypeError, match="metric must be a name or a function"):
        resolve_metric(lambda y, y_pred: 0.0)
