"""An argument has the same meaning and the same error message in every function."""

from functools import partial

import numpy as np
import pytest

import jaxreg
from jaxreg import datasets, losses, nonlinear

X, Y = datasets.noisy_sine()
CALLS_WITH_SEED = [
    partial(jaxreg.cross_validate, X, Y),
    partial(jaxreg.train_test_split, X, Y),
    partial(jaxreg.complexity_curve, X, Y, 2),
    partial(jaxreg.learning_curve, X, Y, folds=np.arange(30) % 3),
    partial(jaxreg.bias_variance, X, Y, 2),
    partial(nonlinear.gaussian_process, X, Y),
    partial(nonlinear.symbolic_regression, X, Y),
    datasets.sharks,
    datasets.study_time,
    datasets.noisy_sine,
    datasets.sparse_correlated,
]
CALLS_WITH_POSITIVE_ARGUMENT = [
    ("tol", partial(jaxreg.fit, X, Y, 1)),
    ("tol", partial(nonlinear.fit_curve, np.multiply, X, Y, [1])),
    ("tol", partial(nonlinear.gaussian_process, X, Y)),
    ("noise", partial(nonlinear.gaussian_process, X, Y)),
    ("noise", partial(jaxreg.bias_variance, X, np.ravel, 2)),
    ("noise", datasets.noisy_sine),
    ("delta", losses.huber),
]


@pytest.mark.parametrize("call", CALLS_WITH_SEED)
@pytest.mark.parametrize("seed", [-1, 0.5, "a"])
def test_invalid_seed_raises_with_parameter_name(call, seed):
    with pytest.raises(ValueError, match=r"seed must be an? .* of at least 0"):
        call(seed=seed)


@pytest.mark.parametrize(("name", "call"), CALLS_WITH_POSITIVE_ARGUMENT)
@pytest.mark.parametrize("value", [-1, np.nan, "1", [1], True])
def test_invalid_positive_argument_raises_with_parameter_name(name, call, value):
    with pytest.raises(ValueError, match=f"{name} must be a positive number"):
        call(**{name: value})


def test_warning_is_attributed_to_calling_file():
    curve = nonlinear.fit_curve(lambda p, x: p[0] / x, X[:, 0], Y, [1])
    with pytest.warns(RuntimeWarning, match="undefined") as caught:
        nonlinear.cross_validate(lambda x, y: curve, X[:, 0] - X[0], Y, folds=2)
    assert {warning.filename for warning in caught} == {__file__}
