"""Access the optional attributes of any penalty.

`get_structure` decides whether an attribute exists, so an attribute of a custom penalty that has
the same name is never read.
"""

from typing import cast

import numpy as np

from jaxreg._utils.arrays import AnyArray
from jaxreg.penalties._elastic_net import Bounds, ElasticNetBase
from jaxreg.penalties._group import GroupLasso
from jaxreg.penalties._nonconvex import NonconvexPenalty
from jaxreg.penalties._protocol import Penalty
from jaxreg.penalties._separable import SeparablePenalty
from jaxreg.penalties._structure import get_structure
from jaxreg.penalties._validation import is_concrete


def bind_lambda(penalty: Penalty, lam: AnyArray) -> Penalty:
    """Return ``penalty`` with its field ``lam`` set, if its shape depends on λ."""
    if get_structure(penalty).is_convex:
        return penalty
    return cast(NonconvexPenalty, penalty).with_lambda(lam)


def get_bounds(penalty: Penalty) -> Bounds | None:
    """Return the lower and upper bounds of a built-in penalty, or ``None`` if it has neither."""
    if not get_structure(penalty).is_elastic_net_family:
        return None
    return cast(ElasticNetBase, penalty).bounds


def get_penalty_factors(penalty: Penalty) -> AnyArray:
    """Return the per-feature factors ``(p,)`` of a built-in penalty, or ``None``."""
    if not get_structure(penalty).is_builtin:
        return None
    return cast(SeparablePenalty | GroupLasso, penalty).factors


def get_unpenalized_indices(penalty: Penalty) -> np.ndarray | None:
    """Return the indices of the factors that are 0. ``None`` if none is, or if they are traced."""
    factors = get_penalty_factors(penalty)
    if not is_concrete(factors) or np.all(factors):
        return None
    return np.flatnonzero(factors == 0).astype(np.int32)
