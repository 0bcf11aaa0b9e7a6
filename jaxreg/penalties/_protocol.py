"""The interface of a penalty."""

from typing import Protocol

from jax import Array

from jaxreg._utils.arrays import PyTree
from jaxreg._utils.public import set_module


@set_module("jaxreg.penalties")
class Penalty(Protocol):
    """The protocol of a custom penalty: any object with the methods ``value`` and ``prox``.

    Two more methods are optional. ``lambda_max(gradient)`` returns the first λ of the automatic
    grid. ``conjugate(v)`` returns the convex conjugate, with which the solver measures convergence
    by a duality gap.

    Examples:
        >>> import jax.numpy as jnp
        >>> class NonNegative:
        ...     def value(self, coef):
        ...         return jnp.zeros(())
        ...
        ...     def prox(self, z, step):
        ...         return jnp.maximum(z, 0)
        >>> NonNegative().prox(jnp.array([3.0, -0.5]), 1.0).tolist()
        [3.0, 0.0]
    """

    def value(self, coef: PyTree) -> Array:
        """Evaluate the penalty.

        Args:
            coef: The coefficients.

        Returns:
            The scalar penalty, not multiplied by λ.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg import penalties
            >>> float(penalties.L1().value(jnp.array([3.0, -0.5])))
            3.5
        """

    def prox(self, z: PyTree, step: PyTree) -> PyTree:
        """Apply the proximal operator.

        Args:
            z: The point, with the shape of the coefficients.
            step: The step size times λ: a scalar, or one entry per coordinate.

        Returns:
            The w that minimizes ``step * value(w) + |w - z|² / 2``.

        Examples:
            >>> import jax.numpy as jnp
            >>> from jaxreg import penalties
            >>> penalties.L1().prox(jnp.array([3.0, -0.5]), 1.0).tolist()
            [2.0, 0.0]
        """
