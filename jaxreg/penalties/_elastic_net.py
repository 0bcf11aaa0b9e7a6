"""The lasso, ridge and elastic net penalties, with optional bounds."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._utils.arrays import (
    AnyArray,
    PyTree,
    clip_to_bounds,
    register_pytree_dataclass,
    safe_abs,
    safe_divide,
)
from jaxreg._utils.public import set_module
from jaxreg.penalties._separable import SeparablePenalty
from jaxreg.penalties._structure import PenaltyStructure
from jaxreg.penalties._validation import check_bound, check_bounds_are_ordered, is_concrete

type Bounds = tuple[AnyArray, AnyArray]  # lower and upper

_FAMILY_STRUCTURE = PenaltyStructure(is_builtin=True, is_separable=True, is_elastic_net_family=True)


def _apply_soft_threshold(z: Array, threshold: Array) -> Array:
    # `where` gives the correct derivative, and this order of its branches propagates NaN.
    return jnp.where(jnp.abs(z) < threshold, 0, z - jnp.copysign(threshold, z))


class ElasticNetBase(SeparablePenalty):
    """Σ factor·(l1_ratio·|w| + (1 - l1_ratio)·w²/2), for w from ``lower`` to ``upper``."""

    l1_ratio: AnyArray
    lower: AnyArray
    upper: AnyArray

    def __post_init__(self) -> None:
        super().__post_init__()
        if is_concrete(self.lower):
            object.__setattr__(self, "lower", check_bound("lower", self.lower, -np.inf))
        if is_concrete(self.upper):
            object.__setattr__(self, "upper", check_bound("upper", self.upper, np.inf))
        if is_concrete(self.lower) and is_concrete(self.upper):
            check_bounds_are_ordered(self.lower, self.upper)

    @property
    def bounds(self) -> Bounds | None:
        """``(lower, upper)`` with ±inf for a missing bound, or ``None`` if both are missing."""
        if self.lower is None and self.upper is None:
            return None
        lower = -np.inf if self.lower is None else self.lower
        upper = np.inf if self.upper is None else self.upper
        return lower, upper

    def value(self, coef: PyTree) -> Array:
        """Evaluate the penalty.

        Args:
            coef: An array or a pytree of arrays, assumed to be within the bounds.

        Returns:
            The scalar penalty, not multiplied by λ.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import L1
            >>> float(L1().value(jnp.array([3.0, -0.5])))
            3.5
        """
        return self._sum_terms(self._compute_terms, coef)

    def prox(self, z: PyTree, step: PyTree) -> PyTree:
        """Apply the proximal operator.

        Args:
            z: An array or a pytree of arrays.
            step: The step size times λ: a scalar, or one entry per coordinate.

        Returns:
            The w within the bounds that minimizes ``step * value(w) + |w - z|² / 2``.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import L1
            >>> L1().prox(jnp.array([3.0, -0.5]), 1.0).tolist()
            [2.0, 0.0]
        """

        def apply_prox(leaf: Array, leaf_step: Array) -> Array:
            if not isinstance(self, L2):
                leaf = _apply_soft_threshold(leaf, self._mix_parts(lasso=leaf_step, ridge=0))
            return self._clip_to_bounds(leaf / (1 + self._mix_parts(lasso=0, ridge=leaf_step)))

        return self._map_prox(apply_prox, z, step)

    def conjugate(self, v: PyTree) -> Array:
        """Evaluate the convex conjugate.

        Args:
            v: An array or a pytree of arrays.

        Returns:
            The supremum of ``v @ w - value(w)`` over w within the bounds. It may be infinite.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import L2
            >>> float(L2().conjugate(jnp.array([3.0, -0.5])))
            4.625
        """

        def compute_terms(leaf: Array, factors: Array) -> Array:
            excess = _apply_soft_threshold(leaf, self._mix_parts(lasso=factors, ridge=0))
            maximizer_without_ridge = jnp.where(excess == 0, 0, excess * jnp.inf)
            ridge_weight = self._mix_parts(lasso=0, ridge=factors)
            maximizer = safe_divide(excess, ridge_weight, maximizer_without_ridge)
            maximizer = self._clip_to_bounds(maximizer)
            is_unbounded = jnp.isinf(maximizer)
            maximum = leaf * maximizer - self._compute_terms(maximizer, factors)
            return jnp.where(is_unbounded, jnp.inf, maximum)

        return self._sum_terms(compute_terms, v)

    def lambda_max(self, gradient: PyTree, coef: AnyArray = 0) -> Array:
        """Compute the smallest λ at which no penalized coefficient moves from ``coef``.

        Args:
            gradient: The gradient of the loss at ``coef``. Entries that only point out of the
                bounds are ignored.
            coef: The point within the bounds that is nearest to zero.

        Returns:
            That λ, as a scalar. It is infinite for ridge, unless the gradient is zero.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import L1
            >>> float(L1().lambda_max(jnp.array([3.0, -0.5])))
            3.0
        """
        projected = jax.tree.map(lambda leaf: self.project_gradient(leaf, coef), gradient)
        lasso_lambda_max = super().lambda_max(projected)
        return jnp.where(lasso_lambda_max == 0, 0, lasso_lambda_max / self.l1_ratio)

    def project_gradient(self, gradient: Array, coef: AnyArray = 0) -> Array:
        """Return ``gradient`` with 0 where a descent step from ``coef`` would leave the bounds."""
        if self.bounds is None:
            return gradient
        lower, upper = self.bounds
        is_blocked = jnp.where(gradient > 0, coef <= lower, coef >= upper)
        return jnp.where(is_blocked, 0, gradient)

    def compute_kkt_ratio(self, gradient: Array) -> Array:
        """Return the λ below which each feature becomes non-zero; infinite if it always is."""
        kkt_ratio = super().compute_kkt_ratio(self.project_gradient(gradient)) / self.l1_ratio
        is_zero_feasible = self._clip_to_bounds(jnp.zeros_like(gradient)) == 0
        return jnp.where(is_zero_feasible, kkt_ratio, jnp.inf)

    def _mix_parts(self, *, lasso: AnyArray, ridge: AnyArray) -> AnyArray:
        if isinstance(self.l1_ratio, int):  # `L1` or `L2`: keep the other part out of the program
            return lasso if self.l1_ratio else ridge
        return self.l1_ratio * lasso + (1 - self.l1_ratio) * ridge

    def _compute_terms(self, coef: Array, factors: Array) -> Array:
        return factors * self._mix_parts(lasso=safe_abs(coef), ridge=coef**2 / 2)

    def _clip_to_bounds(self, coef: Array) -> Array:
        if self.bounds is None:
            return coef
        return clip_to_bounds(coef, *self.bounds).astype(coef.dtype)


@set_module("jaxreg.penalties")
@register_pytree_dataclass
@dataclass(frozen=True, eq=False)
class L1(ElasticNetBase):
    """The lasso penalty, Σ factor·|w|. The name ``"lasso"`` means ``L1()``.

    The bounds apply to ``coef`` in the units of the data, in every fold, and need not include 0.
    They cannot be combined with the option ``degree``.

    Attributes:
        factors: One non-negative multiplier per feature, by default 1. 0 means unpenalized.
        lower: A lower bound, or one per feature with -inf for none. By default unbounded.
        upper: An upper bound, or one per feature with inf for none. By default unbounded.

    Raises:
        ValueError: If a factor is negative or not finite, or the bounds are NaN or reversed.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxreg.penalties import L1
        >>> L1(factors=[1, 0], upper=1.5).prox(jnp.array([3.0, -0.5]), 1.0).tolist()
        [1.5, -0.5]
    """

    _penalty_structure = replace(_FAMILY_STRUCTURE, selects_features=True, is_lasso=True)

    l1_ratio: ClassVar[int] = 1  # type: ignore[misc]
    factors: AnyArray = None
    _: KW_ONLY
    lower: AnyArray = None
    upper: AnyArray = None


@set_module("jaxreg.penalties")
@register_pytree_dataclass
@dataclass(frozen=True, eq=False)
class L2(ElasticNetBase):
    """The ridge penalty, ½ Σ factor·w². The name ``"ridge"`` means ``L2()``.

    Attributes:
        factors: One non-negative multiplier per feature, by default 1. 0 means unpenalized.
        lower: A lower bound, or one per feature, as in `L1`. By default unbounded.
        upper: An upper bound, or one per feature, as in `L1`. By default unbounded.

    Raises:
        ValueError: If a factor is negative or not finite, or the bounds are NaN or reversed.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxreg.penalties import L2
        >>> L2().prox(jnp.array([3.0, -0.5]), 1.0).tolist()
        [1.5, -0.25]
    """

    _penalty_structure = replace(_FAMILY_STRUCTURE, is_ridge=True)

    l1_ratio: ClassVar[int] = 0  # type: ignore[misc]
    factors: AnyArray = None
    _: KW_ONLY
    lower: AnyArray = None
    upper: AnyArray = None


@set_module("jaxreg.penalties")
@register_pytree_dataclass
@dataclass(frozen=True, eq=False)
class ElasticNet(ElasticNetBase):
    """The elastic net penalty, ``l1_ratio`` times `L1` plus ``1 - l1_ratio`` times `L2`.

    Attributes:
        l1_ratio: The weight of the lasso part, from 0 to 1. By default 0.5.
        factors: One non-negative multiplier per feature, by default 1. 0 means unpenalized.
        lower: A lower bound, or one per feature, as in `L1`. By default unbounded.
        upper: An upper bound, or one per feature, as in `L1`. By default unbounded.

    Raises:
        ValueError: If ``l1_ratio`` is out of range, a factor is negative or not finite, or the
            bounds are NaN or reversed.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxreg.penalties import ElasticNet
        >>> ElasticNet(0.5).prox(jnp.array([3.0, -0.5]), 2.0).tolist()
        [1.0, 0.0]
    """

    _penalty_structure = replace(_FAMILY_STRUCTURE, selects_features=True, is_elastic_net=True)

    l1_ratio: AnyArray = 0.5
    factors: AnyArray = None
    _: KW_ONLY
    lower: AnyArray = None
    upper: AnyArray = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.l1_ratio, jax.core.Tracer):
            return
        if np.ndim(self.l1_ratio) or not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}")
        object.__setattr__(self, "l1_ratio", float(self.l1_ratio))
