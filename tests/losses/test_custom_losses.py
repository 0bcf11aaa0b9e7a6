"""A user's losses. This file defines them with public names only, as a user's file would."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DX, DY, assert_coefs, make_regression_data

from jaxreg import cross_validate, fit, solve
from jaxreg.losses import BoundedSlopes, GramForm, Loss


@dataclass
class ScaledSquaredError(Loss):
    """Defines only its value. As a mutable dataclass, it is not hashable."""

    scale: float

    def value(self, y, y_pred, weights):
        return self.scale * jnp.average((y - y_pred) ** 2, weights=weights) / 2


class TripleMSE(Loss):
    gram_form = GramForm(lambda statistics: 3 * statistics.mse)


class AsymmetricHuber(Loss):
    bounded_slopes = BoundedSlopes((-0.5, 2.0), is_smooth=True)


class AsymmetricAbsoluteError(Loss):
    bounded_slopes = BoundedSlopes((-1.0, 3.0), is_smooth=False)


def test_subclass_with_only_a_value_fits_and_is_cached_by_what_it_computes(compile_events):
    loss = ScaledSquaredError(1.0)
    model = fit(DX, DY, 1, loss=loss)
    assert_coefs(model.coef, [1, 0])
    assert model.certificate == "optimality residual"

    compile_count = len(compile_events)
    assert_coefs(fit(DX, DY, 0.5, loss=ScaledSquaredError(1.0)).coef, [1.5, 0])
    assert len(compile_events) == compile_count

    loss.scale = 4.0
    assert_coefs(fit(DX, DY, 1, loss=loss).coef, [1.75, 0])


def test_subclass_with_gram_form_gets_exact_start_and_is_a_metric():
    X, y = make_regression_data()
    lambdas = np.array([1.0, 0.1])
    actual = cross_validate(X, y, 6 * lambdas, 3, loss=TripleMSE(), metric=TripleMSE())
    expected = cross_validate(X, y, lambdas, 3)
    assert actual.model.certificate == "duality gap" and not actual.steps.any()
    assert actual.metric == "TripleMSE"
    assert_coefs(actual.path.coefs, expected.path.coefs)
    assert_coefs(actual.scores, 3 * expected.scores)


@pytest.mark.parametrize("row_count", [60, 20])
def test_subclass_with_smooth_bounded_slopes_satisfies_kkt_conditions(row_count):
    X, y = make_regression_data(row_count)
    model = fit(X, y, 0.1, loss=AsymmetricHuber(), tol=1e-10)
    assert model.certificate == "duality gap" and model.coef.any()
    slopes = np.clip(y - model.predict(X), -0.5, 2.0)
    correlations = slopes @ (X - X.mean(axis=0)) / X.std(axis=0) / row_count
    is_active = model.coef != 0
    assert abs(slopes.mean()) < 1e-5 and np.abs(correlations).max() < 0.1 + 1e-5
    assert_coefs(correlations[is_active], 0.1 * np.sign(model.coef[is_active]), rtol=1e-3)


def test_subclass_with_nonsmooth_bounded_slopes_gets_interior_point_start():
    X, y = make_regression_data()
    model = fit(X, y, 0.01, loss=AsymmetricAbsoluteError())
    assert model.certificate == "duality gap" and model.steps == 0
    residuals = y - model.predict(X)
    assert np.mean(residuals < -1e-4) <= 0.75 <= np.mean(residuals < 1e-4)


class Incomplete(Loss):
    pass


class Unweighted(Loss):
    def value(self, y, y_pred, weights):
        return jnp.mean((y - y_pred) ** 2)


class Unreduced(Loss):
    def value(self, y, y_pred, weights):
        return weights * (y - y_pred) ** 2


class NotHomogeneous(Loss):
    gram_form = GramForm(lambda statistics: statistics.mse + 1)


class Contradictory(TripleMSE, AsymmetricHuber):
    pass


class Maximized(TripleMSE):
    is_maximized = True


@pytest.mark.parametrize(
    ("loss", "error_type", "message"),
    [
        (Incomplete(), NotImplementedError, "Incomplete must define value"),
        (Unweighted(), ValueError, "ignores its third argument"),
        (Unreduced(), TypeError, "reduce it"),
        (NotHomogeneous(), ValueError, "must be a positive multiple of mse"),
        (Contradictory(), ValueError, "sets both gram_form and bounded_slopes"),
        (Maximized(), ValueError, "Maximized must be maximized"),
        (TripleMSE, TypeError, r"write TripleMSE\(\)"),
    ],
)
def test_invalid_subclass_raises(loss, error_type, message):
    with pytest.raises(error_type, match=message):
        fit(DX, DY, 1, loss=loss, weights=[1, 2, 3, 4])


def test_invalid_structure_parameters_raise():
    with pytest.raises(ValueError, match="homogeneity_degree must be 1 or 2, not 4"):
        GramForm(lambda statistics: statistics.mse**2, homogeneity_degree=4)
    with pytest.raises(ValueError, match="lower < 0 < upper"):
        BoundedSlopes((1.0, 2.0), is_smooth=True)


@pytest.mark.parametrize("scale", [np.float64(1), np.ones(4)], ids=["scalar", "array"])
@pytest.mark.parametrize("fit_model", [fit, solve])
def test_function_is_recompiled_only_when_its_globals_change(fit_model, scale, compile_events):
    settings = {"scale": scale.copy()}

    def loss(y, y_pred, weights):
        return jnp.average(settings["scale"] * (y - y_pred) ** 2, weights=weights) / 2

    assert_coefs(fit_model(DX, DY, 1, loss=loss).coef, [1, 0])
    compile_count = len(compile_events)
    assert_coefs(fit_model(DX, DY, 0.5, loss=loss).coef, [1.5, 0])
    assert len(compile_events) == compile_count
    settings["scale"] = 4 * scale
    assert_coefs(fit_model(DX, DY, 1, loss=loss).coef, [1.75, 0])
