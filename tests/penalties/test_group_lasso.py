"""The group lasso."""

import convex
import jax
import numpy as np
import pytest
from helpers import assert_coefs, make_regression_data
from scipy.optimize import minimize

from jaxreg import cross_validate, fit, path
from jaxreg.penalties import GroupLasso

X, Y = make_regression_data()
LABELS = np.array([2, 0, 2, 1, 1, 1, 0, 3])


@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": False}, {"optimizer": "proximal_adam", "tol": 1e-7}],
    ids=["default", "unstandardized", "proximal_adam"],
)
def test_path_matches_cvxpy_and_selects_entire_groups(options):
    result = path(X, Y, 10, penalty=GroupLasso(LABELS), **options)
    convex.assert_path_is_optimal(
        result,
        [2, 7],
        X,
        Y,
        penalty=convex.make_group_penalty(LABELS, np.sqrt([2, 3, 2, 1])),
        standardize=options.get("standardize", True),
    )
    assert not result.coefs[0].any()
    assert result.certificates[1] == "duality gap"
    for label in range(4):
        is_nonzero = result.coefs[:, label == LABELS] != 0
        assert (is_nonzero.all(axis=1) == is_nonzero.any(axis=1)).all()


def test_cross_validate_on_wide_data_with_unpenalized_group_matches_cvxpy():
    X, y = make_regression_data(30, 220)
    labels = np.random.default_rng(0).permutation(220) % 44
    lambdas = np.geomspace(1, 0.03, 6)
    result = cross_validate(X, y, lambdas, 2, penalty=GroupLasso(labels, {7: 0}))
    factors = np.where(np.arange(44) == 7, 0, np.sqrt(5))
    penalty = convex.make_group_penalty(labels, factors)
    convex.assert_path_is_optimal(result.path, [0, 5], X, y, penalty=penalty)


def test_fit_with_float32_products_is_accurate_at_any_scale():
    X, y = make_regression_data(150, 100)  # wide enough for float32 products under "auto"
    penalty = GroupLasso(np.arange(100) // 4)
    expected = fit(X, y, 0.1, penalty=penalty, tol=1e-12, optimizer="fista")
    scaled = fit(X, y * 1e-60, 1e-61, penalty=penalty, tol=1e-12)
    assert_coefs(scaled.coef * 1e60, expected.coef, rtol=1e-7)


def test_string_labels_are_equivalent_to_integer_labels():
    named = GroupLasso(np.array(list("abcd"))[LABELS], {"b": 2, "d": 0.5})
    numbered = GroupLasso(LABELS, [2**0.5, 2, 2**0.5, 0.5])
    assert_coefs(path(X, Y, 10, penalty=named).coefs, path(X, Y, 10, penalty=numbered).coefs)


@pytest.mark.parametrize("step", [0.8, np.array([0.01, 3, 0.5, 0.2])], ids=["scalar", "vector"])
def test_prox_minimizes_its_objective(step, x64):
    z = np.array([2.0, -4, 1, 0.1])
    penalty = GroupLasso([0, 0, 0, 1], [1.5, 2])
    first_group_steps = np.broadcast_to(step, 4)[:3]

    def compute_first_group_objective(w):
        return 1.5 * np.linalg.norm(w) + ((w - z[:3]) ** 2 / first_group_steps).sum() / 2

    expected = minimize(compute_first_group_objective, z[:3], tol=1e-12).x
    np.testing.assert_allclose(jax.jit(penalty.prox)(z, step), [*expected, 0], atol=1e-5)


INVALID_CALLS = {
    "groups has 3 entries, but X has 8 columns": lambda: fit(
        X, Y, 1, penalty=GroupLasso([0, 0, 1])
    ),
    "one label per feature": lambda: GroupLasso([[0, 1], [2]]),
    "missing label at entry 1": lambda: GroupLasso([0, np.nan]),
    "3 entries for 2 groups": lambda: GroupLasso([0, 0, 1], [1, 1, 1]),
    "entry 1 is -1": lambda: GroupLasso([0, 0, 1], [1, -1]),
    "names 'c'": lambda: GroupLasso(["a", "b"], {"c": 1}),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_groups_raise_before_compiling(message, compile_events):
    with pytest.raises(ValueError, match=message):
        INVALID_CALLS[message]()
    assert not compile_events
