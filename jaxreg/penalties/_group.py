"""The group lasso, which selects or drops entire groups of features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxreg._utils.arrays import (
    AnyArray,
    register_pytree_dataclass,
    replace_unchecked,
    safe_divide,
    safe_sqrt,
)
from jaxreg._utils.public import set_module
from jaxreg.penalties._structure import PenaltyStructure
from jaxreg.penalties._validation import check_factors, is_concrete

PROX_NEWTON_STEPS = 8

type GroupFactorsLike = ArrayLike | Mapping[str, float] | Mapping[int, float] | None


@set_module("jaxreg.penalties")
@register_pytree_dataclass
@dataclass(frozen=True, eq=False, init=False)
class GroupLasso:
    """The group lasso penalty, Σ factor·‖w of the group‖, on a vector of coefficients.

    Columns are standardized individually, and are not orthogonalized within a group.

    Args:
        groups: One label per feature: numbers or strings.
        factors: One non-negative number per group, in the sorted order of the labels, or a
            mapping from a subset of the labels. The default is the square root of the group's size.

    Attributes:
        groups: For each feature ``(p,)``, the index of the first feature in its group.
        factors: For each feature ``(p,)``, the factor of its group.

    Raises:
        ValueError: If a label is missing, or ``factors`` is invalid or does not match ``groups``.

    Examples:
        >>> from jaxreg.penalties import GroupLasso
        >>> GroupLasso(["a", "b", "a"], factors={"a": 2}).factors.tolist()
        [2.0, 1.0, 2.0]
    """

    _penalty_structure = PenaltyStructure(is_builtin=True, has_groups=True, selects_features=True)

    groups: AnyArray
    factors: AnyArray

    def __init__(self, groups: ArrayLike, factors: GroupFactorsLike = None) -> None:
        labels, first_indices, group_ids, group_sizes = np.unique(
            _check_labels(groups), return_index=True, return_inverse=True, return_counts=True
        )
        group_factors = _resolve_group_factors(factors, labels, group_sizes)
        object.__setattr__(self, "groups", first_indices[group_ids].astype(np.int32))
        object.__setattr__(self, "factors", group_factors[group_ids])

    def value(self, coef: Array) -> Array:
        """Evaluate the penalty.

        Args:
            coef: The coefficients ``(p,)``.

        Returns:
            The scalar penalty, not multiplied by λ.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import GroupLasso
            >>> float(GroupLasso([0, 0], [1]).value(jnp.array([3.0, 4.0])))
            5.0
        """
        is_first_in_group = self.groups == jnp.arange(len(coef))
        return (self.get_factors(coef) * is_first_in_group) @ self._compute_group_norms(coef)

    def prox(self, z: Array, step: AnyArray) -> Array:
        """Apply the proximal operator.

        Args:
            z: The point ``(p,)``.
            step: The step size times λ: a scalar, or ``(p,)``.

        Returns:
            The w ``(p,)`` that minimizes ``step * value(w) + |w - z|² / 2``.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import GroupLasso
            >>> GroupLasso([0, 0], [1]).prox(jnp.array([3.0, 4.0]), 2.5).tolist()
            [1.5, 2.0]
        """
        threshold = step * self.get_factors(z)
        if jnp.ndim(step) == 0:
            return z * jnp.maximum(1 - safe_divide(threshold, self._compute_group_norms(z)), 0)

        # The norm r of a group's result solves Σ (z / (r + threshold))² = 1. Newton's method on the
        # inverse square root of that sum increases monotonically from r = 0, and needs one step if
        # the group's thresholds are equal.
        def take_newton_step(_: int, norm: Array) -> Array:
            squares = safe_divide(z, norm + threshold) ** 2
            total = self._sum_by_group(squares)
            slope = self._sum_by_group(safe_divide(squares, norm + threshold))
            return jnp.maximum(norm + safe_divide(total * (safe_sqrt(total) - 1), slope), 0)

        norm = lax.fori_loop(0, PROX_NEWTON_STEPS, take_newton_step, jnp.zeros_like(z))
        return z * safe_divide(norm, norm + threshold, 1)

    def conjugate(self, v: Array) -> Array:
        """Evaluate the convex conjugate.

        Args:
            v: A vector ``(p,)``.

        Returns:
            0 if the norm of every group of ``v`` is at most its factor, and otherwise infinity.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import GroupLasso
            >>> float(GroupLasso([0, 0], [1]).conjugate(jnp.array([3.0, 4.0])))
            inf
        """
        is_feasible = self._sum_by_group(v**2) <= self.get_factors(v) ** 2
        return jnp.where(is_feasible.all(), 0, jnp.inf)

    def lambda_max(self, gradient: Array) -> Array:
        """Compute the smallest λ at which every penalized group is zero.

        Args:
            gradient: The gradient ``(p,)`` of the loss where those groups are zero.

        Returns:
            That λ, as a scalar.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import GroupLasso
            >>> float(GroupLasso([0, 0], [1]).lambda_max(jnp.array([3.0, 4.0])))
            5.0
        """
        return jnp.where(self.factors > 0, self.compute_kkt_ratio(gradient), 0).max()

    def compute_kkt_ratio(self, gradient: Array) -> Array:
        """Return, for each feature, the λ below which its group becomes non-zero."""
        return safe_divide(self._compute_group_norms(gradient), self.get_factors(gradient), jnp.inf)

    def get_factors(self, like: AnyArray) -> Array:
        """Return ``factors`` in the dtype of ``like``."""
        return jnp.asarray(self.factors, jnp.result_type(like))

    def take_columns(self, columns: Array) -> Self:
        """Return the penalty restricted to the features at the indices ``columns``."""
        old_groups = jnp.asarray(self.groups)[columns]
        first_indices = jnp.full(len(self.groups), len(columns))
        first_indices = first_indices.at[old_groups].min(jnp.arange(len(columns)))
        new_groups = first_indices[old_groups]
        return replace_unchecked(self, groups=new_groups, factors=self.factors[columns])

    def _sum_by_group(self, values: Array) -> Array:
        """Return, for each feature, the sum of ``values`` over its group."""
        return jnp.zeros_like(values).at[self.groups].add(values)[self.groups]

    def _compute_group_norms(self, values: Array) -> Array:
        return safe_sqrt(self._sum_by_group(values**2))


def _check_labels(groups: ArrayLike) -> np.ndarray:
    labels = np.array(groups, dtype=object)
    if labels.ndim != 1 or not labels.size or any(np.ndim(label) for label in labels):
        raise ValueError("groups must hold one label per feature, as in [0, 0, 1, 1, 1]")
    for index, label in enumerate(labels):
        if label is None or label != label:  # only NaN differs from itself
            raise ValueError(f"groups has a missing label at entry {index}")
    return np.array(labels.tolist())


def _resolve_group_factors(
    factors: GroupFactorsLike, labels: np.ndarray, group_sizes: np.ndarray
) -> np.ndarray | Array:
    """Return one validated factor for each of the sorted ``labels``."""
    if factors is None or isinstance(factors, Mapping):
        factors_by_label = dict(zip(labels.tolist(), np.sqrt(group_sizes), strict=True))
        for label, factor in (factors or {}).items():
            if label not in factors_by_label:
                raise ValueError(f"factors names {label!r}, which is not in groups")
            factors_by_label[label] = factor
        factors = list(factors_by_label.values())
    checked = check_factors(factors, "group") if is_concrete(factors) else jnp.asarray(factors)
    if len(checked) != len(labels):
        raise ValueError(f"factors has {len(checked)} entries for {len(labels)} groups")
    return checked
