"""Penalties for the option ``penalty``: pytrees with a value and a proximal operator.

``factors`` holds one non-negative number per feature, which multiplies that feature's entire term.
Factors are not rescaled, and a factor of 0 leaves the feature unpenalized. Every penalty except
`GroupLasso` accepts any pytree of arrays.

Examples:
    >>> import jax.numpy as jnp
    >>> from jaxreg.penalties import L1
    >>> L1().prox(jnp.array([3.0, -0.5]), 1.0).tolist()
    [2.0, 0.0]
"""

from jaxreg.penalties._attributes import bind_lambda as bind_lambda
from jaxreg.penalties._attributes import get_bounds as get_bounds
from jaxreg.penalties._attributes import get_penalty_factors as get_penalty_factors
from jaxreg.penalties._attributes import get_unpenalized_indices as get_unpenalized_indices
from jaxreg.penalties._elastic_net import L1, L2, ElasticNet
from jaxreg.penalties._elastic_net import Bounds as Bounds
from jaxreg.penalties._elastic_net import ElasticNetBase as ElasticNetBase
from jaxreg.penalties._group import GroupLasso
from jaxreg.penalties._nonconvex import MCP, SCAD
from jaxreg.penalties._nonconvex import NonconvexPenalty as NonconvexPenalty
from jaxreg.penalties._protocol import Penalty
from jaxreg.penalties._registry import PenaltyLike as PenaltyLike
from jaxreg.penalties._registry import resolve_penalty as resolve_penalty
from jaxreg.penalties._separable import SeparablePenalty as SeparablePenalty
from jaxreg.penalties._structure import PenaltyStructure as PenaltyStructure
from jaxreg.penalties._structure import get_structure as get_structure

__all__ = ["L1", "L2", "MCP", "SCAD", "ElasticNet", "GroupLasso", "Penalty"]
