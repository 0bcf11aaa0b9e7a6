"""The methods of L1, L2 and ElasticNet, checked by a grid search on each coordinate."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg.penalties import L1, L2, ElasticNet

FACTORS = np.array([0.5, 1, 3])
Z = np.array([2.0, -0.2, -4])
SEARCH_GRID = np.linspace(-30, 30, 600_001)[:, None]
PENALTIES_BY_L1_RATIO = {1: L1(FACTORS), 0: L2(FACTORS), 0.3: ElasticNet(0.3, FACTORS)}

pytestmark = pytest.mark.usefixtures("x64")


def compute_terms_on_grid(l1_ratio):
    return FACTORS * (l1_ratio * np.abs(SEARCH_GRID) + (1 - l1_ratio) * SEARCH_GRID**2 / 2)


@jax.jit
def apply_prox(penalty, z, step):
    return penalty.prox(z, step)


@pytest.mark.parametrize(("l1_ratio", "penalty"), PENALTIES_BY_L1_RATIO.items())
class TestAgainstGridSearch:
    def test_value_equals_sum_of_terms(self, l1_ratio, penalty):
        expected = compute_terms_on_grid(l1_ratio)[1234].sum()
        assert penalty.value(jnp.full(3, SEARCH_GRID[1234, 0])) == pytest.approx(expected)

    @pytest.mark.parametrize("step", [0.7, np.array([0.1, 1, 2])], ids=["scalar", "vector"])
    def test_prox_minimizes_its_objective(self, l1_ratio, penalty, step):
        objectives = step * compute_terms_on_grid(l1_ratio) + (SEARCH_GRID - Z) ** 2 / 2
        expected = SEARCH_GRID[objectives.argmin(axis=0), 0]
        np.testing.assert_allclose(apply_prox(penalty, Z, step), expected, atol=1e-4)

    @pytest.mark.parametrize("v", [Z, Z / 5], ids=["large", "small"])
    def test_conjugate_equals_supremum(self, l1_ratio, penalty, v):
        objectives = SEARCH_GRID * v - compute_terms_on_grid(l1_ratio)
        is_unbounded = np.isin(objectives.argmax(axis=0), [0, len(SEARCH_GRID) - 1]).any()
        expected = np.inf if is_unbounded else objectives.max(axis=0).sum()
        assert penalty.conjugate(jnp.array(v)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_lambda_max_is_where_first_feature_enters(l1_ratio):
    penalty = PENALTIES_BY_L1_RATIO[l1_ratio]
    lambda_max = float(penalty.lambda_max(jnp.array(Z)))
    assert not apply_prox(penalty, Z, lambda_max * 1.001).any()
    assert apply_prox(penalty, Z, lambda_max * 0.999).any()


def test_lambda_max_of_ridge_is_infinite():
    assert L2().lambda_max(jnp.array(Z)) == np.inf


def test_prox_propagates_nan():
    assert np.isnan(apply_prox(L1(), np.array([np.nan]), 1.0)).all()


def test_elastic_net_accepts_traced_l1_ratio():
    def compute_value(l1_ratio):
        return ElasticNet(l1_ratio).value(jnp.array([4.0]))

    assert jax.jit(jax.vmap(compute_value))(np.array([0.0, 1])).tolist() == [8, 4]


@pytest.mark.parametrize(
    ("make_penalty", "message"),
    [
        (lambda: L1([1, -1]), "entry 1 is -1"),
        (lambda: L2([np.nan]), "entry 0 is nan"),
        (lambda: L1(0.5), "one number per feature"),
        (lambda: ElasticNet(1.5), "l1_ratio"),
    ],
)
def test_constructor_with_invalid_field_raises(make_penalty, message):
    with pytest.raises(ValueError, match=message):
        make_penalty()
