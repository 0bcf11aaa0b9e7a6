"""The base class of penalties that are a sum of one term per coordinate."""

from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._utils.arrays import AnyArray, PyTree, broadcast_to_tree, safe_divide
from jaxreg.penalties._validation import check_factors, is_concrete


class SeparablePenalty:
    """A sum of one term per coordinate, each multiplied by its entry of ``factors``."""

    factors: AnyArray

    def __post_init__(self) -> None:
        if is_concrete(self.factors):
            object.__setattr__(self, "factors", check_factors(self.factors))

    def get_factors(self, like: AnyArray) -> AnyArray:
        """Return ``factors`` in the dtype of ``like``, or 1 if there are none."""
        return 1 if self.factors is None else jnp.asarray(self.factors, jnp.result_type(like))

    def take_columns(self, columns: Array | slice) -> Self:
        """Return the penalty restricted to the features at the indices ``columns``."""
        return jax.tree.map(lambda leaf: leaf[columns] if jnp.ndim(leaf) else leaf, self)

    def compute_kkt_ratio(self, gradient: Array) -> Array:
        """Return the λ below which each feature becomes non-zero; infinite if it is unpenalized."""
        return safe_divide(jnp.abs(gradient), self.get_factors(gradient), jnp.inf)

    def lambda_max(self, gradient: PyTree) -> Array:
        """Compute the smallest λ at which every penalized coefficient is zero.

        Args:
            gradient: The gradient of the loss where those coefficients are zero.

        Returns:
            That λ, as a scalar.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg.penalties import MCP
            >>> float(MCP().lambda_max(jnp.array([3.0, -0.5])))
            3.0
        """
        leaf_maxima = [
            safe_divide(jnp.abs(leaf), self.get_factors(leaf)).max()
            for leaf in jax.tree.leaves(gradient)
        ]
        return jnp.array(leaf_maxima).max()

    def _sum_terms(self, compute_terms: Callable[[Array, Array], Array], tree: PyTree) -> Array:
        """Sum ``compute_terms(leaf, factors)`` over all entries of all leaves."""
        leaves = jax.tree.leaves(tree)
        total = sum(compute_terms(leaf, self.get_factors(leaf)).sum() for leaf in leaves)
        return jnp.asarray(total)

    def _map_prox(
        self, apply_prox: Callable[[Array, Array], Array], z: PyTree, step: PyTree
    ) -> PyTree:
        """Map ``apply_prox(leaf, step * factors)`` over the leaves of ``z``, keeping dtypes."""

        def apply_to_leaf(leaf: Array, leaf_step: Array) -> Array:
            return apply_prox(leaf, leaf_step * self.get_factors(leaf)).astype(leaf.dtype)

        return jax.tree.map(apply_to_leaf, z, broadcast_to_tree(step, z))
