"""The interface between the solver loop and the data."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._utils.arrays import AnyArray, PyTree, broadcast_to_tree, replace_unchecked
from jaxreg.losses import Loss, NullModel
from jaxreg.penalties import Bounds, Penalty, bind_lambda


class Params(NamedTuple):
    """The variables of the optimizer."""

    coef: AnyArray  # (p,) for the solver's standardized columns
    offset: AnyArray = None  # the intercept minus the center of y; None if that is always 0
    dual: AnyArray = None  # (n,) the slope of a nonsmooth loss in each row; otherwise None


class Problem(Protocol):
    """The loss as a function of `Params`, as a pytree: a `GramProblem` or a `DesignProblem`."""

    @property
    def loss(self) -> Loss:
        """The loss, which is a static field."""

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the stored matrix: (n, p) for X, or (p, p) for a Gram matrix."""

    @property
    def is_sparse(self) -> bool:
        """Whether the stored matrix is sparse."""

    @property
    def is_gram(self) -> bool:
        """Whether the stored matrix is the Gram matrix."""

    @property
    def null_model(self) -> NullModel:
        """The intercept-only model."""

    @property
    def diagonal(self) -> Array:
        """The mean square of each column."""

    @property
    def bounds(self) -> Bounds | None:
        """The bounds on the coefficients, in standardized units."""

    @property
    def slope_bounds(self) -> Bounds | None:
        """The bounds on the slope of the loss in each row, if the loss has ``bounded_slopes``."""

    def cache_null_model(self) -> Self:
        """Return the problem with `null_model` precomputed, so that no loop recomputes it."""

    def value(self, params: Params) -> Array:
        """Evaluate the loss."""

    def smooth_value(self, params: Params) -> Array:
        """Evaluate the function to differentiate: the loss, or its Lagrangian if nonsmooth."""

    def gram_matvec(self, vector: Array) -> Array:
        """Multiply ``vector`` by the matrix of the columns' mean cross-products."""

    def bound_gradient_error(self, params: Params, gradient: Array) -> Array | None:
        """Bound the rounding error of each entry of ``gradient``; None if it is harmless."""

    def take_columns(self, columns: Array) -> Self:
        """Return the problem restricted to the indices ``columns``."""


def get_null_params(problem: Problem) -> Params:
    """Return the parameters of the intercept-only model, projected onto any bounds."""
    coef = jnp.zeros_like(problem.diagonal)
    if problem.bounds is not None:
        coef = jnp.clip(coef, *problem.bounds)
    null_model = problem.null_model
    return Params(coef, null_model.offset, null_model.dual)


def bind_penalty(penalty: Penalty, problem: Problem, lam: AnyArray) -> Penalty:
    """Return ``penalty`` bound to ``lam``, with its bounds in standardized units."""
    if problem.bounds is None:
        return bind_lambda(penalty, lam)
    lower, upper = problem.bounds
    return replace_unchecked(penalty, lower=lower, upper=upper)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ParamsPenalty:
    """A penalty on `Params`. The offset is unpenalized, and a dual stays in ``slope_bounds``."""

    penalty: Penalty
    slope_bounds: Bounds | None = None

    def value(self, params: Params) -> Array:
        return self.penalty.value(params.coef)

    def prox(self, z: Params, step: PyTree) -> Params:
        dual = z.dual
        if dual is not None and self.slope_bounds is not None:
            dual = jnp.clip(dual, *self.slope_bounds)
        coef_step = broadcast_to_tree(step, z).coef
        return Params(self.penalty.prox(z.coef, coef_step), z.offset, dual)
