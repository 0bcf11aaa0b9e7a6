"""The structure that built-in, derived and custom penalties report."""

from dataclasses import asdict, dataclass

import jax
import pytest

from jaxreg._utils.arrays import register_pytree_dataclass
from jaxreg.penalties import (
    L1,
    L2,
    MCP,
    SCAD,
    ElasticNet,
    GroupLasso,
    PenaltyStructure,
    bind_lambda,
    get_bounds,
    get_penalty_factors,
    get_structure,
    resolve_penalty,
)

FAMILY = {"is_builtin", "is_separable", "is_convex", "is_elastic_net_family"}
NONCONVEX = {"is_builtin", "is_separable", "selects_features"}


@register_pytree_dataclass
@dataclass(frozen=True, eq=False)
class RegisteredSubclass(L1):
    pass


class UnregisteredSubclass(L1):
    pass


@jax.tree_util.register_static
class CustomPenalty:
    """Has attributes with the same names as those of the built-in penalties."""

    factors = bounds = with_lambda = _penalty_structure = "unrelated"

    def value(self, coef):
        return 0 * coef.sum()

    def prox(self, z, step):
        return z


def get_true_attributes(penalty):
    structure = get_structure(resolve_penalty(penalty))
    return {name for name, value in asdict(structure).items() if value}


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [
        (L1(), FAMILY | {"is_lasso", "selects_features"}),
        (ElasticNet(1), FAMILY | {"is_lasso", "selects_features"}),
        (L2(), FAMILY | {"is_ridge"}),
        (ElasticNet(0), FAMILY | {"is_ridge"}),
        (None, FAMILY | {"is_ridge"}),
        (ElasticNet(0.5), FAMILY | {"is_elastic_net", "selects_features"}),
        (GroupLasso([0, 1]), {"is_builtin", "is_convex", "has_groups", "selects_features"}),
        (MCP(), NONCONVEX),
        (SCAD(), NONCONVEX),
    ],
)
def test_structure_of_builtin_penalty_matches_its_formula(penalty, expected):
    assert get_true_attributes(penalty) == expected


def test_registered_subclass_inherits_interface_but_not_exact_algorithms():
    penalty = RegisteredSubclass([1, 2], lower=0)
    assert get_true_attributes(penalty) == FAMILY
    assert get_penalty_factors(penalty).tolist() == [1, 2]
    assert get_bounds(penalty) == (0, float("inf"))


@pytest.mark.parametrize("penalty", [CustomPenalty(), UnregisteredSubclass([1, 2], lower=0)])
def test_attributes_of_custom_penalty_are_ignored(penalty):
    resolved = resolve_penalty(penalty)
    assert get_structure(resolved) == PenaltyStructure()
    assert get_bounds(resolved) is None
    assert get_penalty_factors(resolved) is None
    assert bind_lambda(resolved, 2.0) is resolved
