"""MCP and SCAD: penalties that equal the lasso near zero and are constant far from it."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._utils.arrays import (
    AnyArray,
    PyTree,
    register_pytree_dataclass,
    replace_unchecked,
    safe_abs,
    safe_divide,
)
from jaxreg._utils.public import set_module
from jaxreg.penalties._separable import SeparablePenalty
from jaxreg.penalties._structure import PenaltyStructure
from jaxreg.penalties._validation import is_concrete

_NONCONVEX_STRUCTURE = PenaltyStructure(
    is_builtin=True, is_separable=True, is_convex=False, selects_features=True
)


class NonconvexPenalty(SeparablePenalty):
    """A penalty with slope 1 up to |w| = taper_start·λ, falling linearly to 0 at |w| = gamma·λ.

    Its shape depends on λ. The optimizers set the field ``lam`` through `with_lambda`.
    """

    taper_start: ClassVar[int]
    gamma: AnyArray
    lam: AnyArray

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_concrete(self.gamma):
            return
        lower_limit = self.taper_start + 1
        is_number = np.ndim(self.gamma) == 0 and np.asarray(self.gamma).dtype.kind in "iuf"
        if not (is_number and lower_limit < self.gamma < np.inf):
            raise ValueError(f"gamma must be a number above {lower_limit}, not {self.gamma!r}")
        object.__setattr__(self, "gamma", float(self.gamma))

    def value(self, coef: PyTree) -> Array:
        """Evaluate the penalty.

        Args:
            coef: An array or a pytree of arrays.

        Returns:
            The scalar penalty with the shape for the field ``lam``, but not multiplied by λ.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import MCP
            >>> float(MCP(gamma=2).value(jnp.array([3.0, -0.5])))
            1.4375
        """
        return self._sum_terms(
            lambda leaf, factors: factors * self._compute_terms(safe_abs(leaf)), coef
        )

    def prox(self, z: PyTree, step: PyTree) -> PyTree:
        """Apply the proximal operator.

        Args:
            z: An array or a pytree of arrays.
            step: The step size times λ: a scalar, or one entry per coordinate.

        Returns:
            The global minimizer w of ``step * value(w) + |w - z|² / 2``.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import MCP
            >>> MCP().prox(jnp.array([3.0, 0.5]), 1.0).tolist()
            [3.0, 0.0]
        """
        start = self.taper_start * self.lam
        end = self.gamma * self.lam

        def apply_prox(leaf: Array, threshold: Array) -> Array:
            # The minimizer within each of the three regions of the penalty.
            magnitude = jnp.abs(leaf)
            in_linear = jnp.clip(magnitude - threshold, 0, start)
            in_constant = jnp.maximum(magnitude, end)
            taper_slope = safe_divide(end - start, end - start - threshold)
            in_taper = start + (magnitude - threshold - start) * taper_slope
            firm_thresholded = jnp.where(
                magnitude <= start + threshold,
                in_linear,
                jnp.where(magnitude < end, in_taper, magnitude),
            )

            # From threshold = end - start on, the objective is concave in the taper region.
            def compute_objective(w: Array) -> Array:
                return threshold * self._compute_terms(w) + (w - magnitude) ** 2 / 2

            is_linear_better = compute_objective(in_linear) < compute_objective(in_constant)
            hard_thresholded = jnp.where(is_linear_better, in_linear, in_constant)
            is_convex = threshold < end - start
            return jnp.sign(leaf) * jnp.where(is_convex, firm_thresholded, hard_thresholded)

        return self._map_prox(apply_prox, z, step)

    def with_lambda(self, lam: AnyArray) -> Self:
        """Return a copy with the field ``lam`` replaced."""
        return replace_unchecked(self, lam=lam)

    def compute_concavity(self, like: Array) -> AnyArray:
        """Return the largest negative curvature of λ times the penalty, for each coordinate."""
        return self.get_factors(like) / (self.gamma - self.taper_start)

    def _compute_terms(self, magnitude: Array) -> Array:
        magnitude = jnp.minimum(magnitude, self.gamma * self.lam)
        excess = jnp.maximum(magnitude - self.taper_start * self.lam, 0)
        return magnitude - safe_divide(excess**2, 2 * (self.gamma - self.taper_start) * self.lam)


@set_module("jaxreg.penalties")
@register_pytree_dataclass
@dataclass(frozen=True, eq=False)
class MCP(NonconvexPenalty):
    """The minimax concave penalty of Zhang (2010).

    Its slope is the factor at 0, and falls linearly to 0 at |w| = gamma·λ. It is not convex, so a
    fit is a stationary point and not a proven minimum.

    Attributes:
        gamma: A number above 1, by default 3. It is relative to a loss curvature of 1.
        factors: One non-negative multiplier per feature, by default 1. 0 means unpenalized.
        lam: The λ that determines the shape, by default 1. Every fitting function and optimizer
            overrides it, so set it only to call ``value`` or ``prox`` directly.

    Raises:
        ValueError: If ``gamma`` is out of range, or a factor is negative or not finite.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxreg.penalties import MCP
        >>> MCP(gamma=3).prox(jnp.array([2.0, 4.0]), 1.0).tolist()
        [1.5, 4.0]
    """

    _penalty_structure = _NONCONVEX_STRUCTURE

    taper_start: ClassVar[int] = 0
    gamma: AnyArray = 3.0
    factors: AnyArray = None
    _: KW_ONLY
    lam: AnyArray = 1.0


@set_module("jaxreg.penalties")
@register_pytree_dataclass
@dataclass(frozen=True, eq=False)
class SCAD(NonconvexPenalty):
    """The smoothly clipped absolute deviation penalty of Fan and Li (2001).

    Its slope is the factor up to |w| = λ, and falls linearly to 0 at |w| = gamma·λ. It is not
    convex, so a fit is a stationary point and not a proven minimum.

    Attributes:
        gamma: A number above 2, by default 3.7. It is relative to a loss curvature of 1.
        factors: One non-negative multiplier per feature, by default 1. 0 means unpenalized.
        lam: The λ that determines the shape, by default 1. Every fitting function and optimizer
            overrides it, so set it only to call ``value`` or ``prox`` directly.

    Raises:
        ValueError: If ``gamma`` is out of range, or a factor is negative or not finite.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxreg.penalties import SCAD
        >>> SCAD().prox(jnp.array([2.0, 4.0]), 1.0).tolist()
        [1.0, 4.0]
    """

    _penalty_structure = _NONCONVEX_STRUCTURE

    taper_start: ClassVar[int] = 1
    gamma: AnyArray = 3.7
    factors: AnyArray = None
    _: KW_ONLY
    lam: AnyArray = 1.0
