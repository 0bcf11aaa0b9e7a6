"""Convert the option ``penalty`` to a pytree."""

from typing import Any

import jax

from jaxreg._utils.arguments import resolve_choice
from jaxreg.penalties._elastic_net import L1, L2, ElasticNet
from jaxreg.penalties._protocol import Penalty
from jaxreg.penalties._validation import is_concrete

type PenaltyLike = str | Penalty | None

PENALTIES_BY_NAME: dict[str, Penalty] = {"lasso": L1(), "ridge": L2()}


@jax.tree_util.register_static
class _StaticPenalty:
    """Passes a penalty that is not a pytree through ``jit``, as a static argument.

    Each wrapper is a new key in the compilation cache, so a mutated attribute always takes effect.
    """

    def __init__(self, penalty: Penalty) -> None:
        self.penalty = penalty

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "penalty"), name)


def resolve_penalty(penalty: PenaltyLike) -> Penalty:
    """Return the pytree for the option ``penalty``. ``None`` gives ridge, to be used at λ = 0."""
    if penalty is None:
        return PENALTIES_BY_NAME["ridge"]
    if isinstance(penalty, str):
        alternatives = "None, or an object such as penalties.ElasticNet(0.5)"
        return resolve_choice("penalty", penalty, PENALTIES_BY_NAME, alternatives)
    if isinstance(penalty, type):
        raise TypeError(f"penalty must be an object, not a class: write {penalty.__name__}()")
    if not (hasattr(penalty, "value") and hasattr(penalty, "prox")):
        raise TypeError(f"penalty needs the methods value(coef) and prox(z, step): {penalty!r}")
    if type(penalty) is ElasticNet:
        return _simplify_elastic_net(penalty)
    is_pytree = not jax.tree_util.all_leaves([penalty])
    return penalty if is_pytree else _StaticPenalty(penalty)


def _simplify_elastic_net(penalty: ElasticNet) -> Penalty:
    """Return `L1` or `L2` where ``l1_ratio`` is 1 or 0, since those have exact warm starts."""
    if not is_concrete(penalty.l1_ratio) or penalty.l1_ratio not in (0, 1):
        return penalty
    penalty_class = L1 if penalty.l1_ratio == 1 else L2
    return penalty_class(penalty.factors, lower=penalty.lower, upper=penalty.upper)
