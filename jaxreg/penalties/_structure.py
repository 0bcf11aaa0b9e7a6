"""The properties of a penalty from which the solver selects its algorithms."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class PenaltyStructure:
    """What the solver may assume about a penalty. The defaults describe a user's penalty.

    The structure depends on the class alone, so it is also known under ``jit``. `resolve_penalty`
    turns ``ElasticNet(0)`` into `L2` and ``ElasticNet(1)`` into `L1`; until then, both have the
    structure of `ElasticNet`.

    A subclass of a built-in penalty inherits the first group of attributes, which describe its
    interface. The second group is false for it: those select algorithms that depend on the exact
    formula, and a subclass may override ``value`` or ``prox``.

    Attributes:
        is_builtin: It has ``factors``, ``get_factors``, ``take_columns`` and ``compute_kkt_ratio``.
        is_separable: It is a sum of one term per coordinate.
        has_groups: It is a sum of one term per group of coordinates.
        is_convex: If false, it has ``with_lambda`` and ``compute_concavity``.
        is_elastic_net_family: It is `L1`, `L2` or `ElasticNet`, with ``l1_ratio`` and ``bounds``.

        selects_features: Its solutions have exact zeros, so working sets apply.
        is_lasso: It is `L1`.
        is_ridge: It is `L2`.
        is_elastic_net: It is `ElasticNet`, a mixture of the two.
    """

    is_builtin: bool = False
    is_separable: bool = False
    has_groups: bool = False
    is_convex: bool = True
    is_elastic_net_family: bool = False

    selects_features: bool = False
    is_lasso: bool = False
    is_ridge: bool = False
    is_elastic_net: bool = False


_CUSTOM_STRUCTURE = PenaltyStructure()


def get_structure(penalty: object) -> PenaltyStructure:
    """Return the structure that the class of ``penalty`` declares in ``_penalty_structure``."""
    # The lookup is on the class, so a wrapper that forwards attributes counts as a user's penalty.
    penalty_class = type(penalty)
    structure = getattr(penalty_class, "_penalty_structure", None)
    if not isinstance(structure, PenaltyStructure):
        return _CUSTOM_STRUCTURE
    if "_penalty_structure" in vars(penalty_class):
        return structure
    return replace(
        structure, selects_features=False, is_lasso=False, is_ridge=False, is_elastic_net=False
    )
