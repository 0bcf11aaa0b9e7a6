"""Differentiate a solution through its optimality condition, not through the solver's steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.problem import Params, ParamsPenalty, bind_penalty
from jaxreg._core.step_size import compute_coordinate_steps
from jaxreg._utils.arrays import PyTree
from jaxreg.penalties import Penalty

type LinearMap = Callable[[Array], Array]

# A zero coefficient counts as inactive if it stays zero when the input of prox shrinks by this.
INACTIVE_TEST_FACTOR = 0.999


def attach_implicit_gradient(
    problem: DesignProblem, penalty: Penalty, lam: Array, solution: Params
) -> Params:
    """Return ``solution``, with derivatives with respect to all arrays in the other arguments.

    The solution is a fixed point of the proximal gradient step: w = prox(w - t·∇loss(w)).
    """
    if not problem.loss.is_smooth:
        return _forbid_derivative(solution, (problem, penalty, lam))
    penalty = bind_penalty(penalty, problem, lam)
    flat_solution, unravel = ravel_pytree(lax.stop_gradient(solution))
    steps = lax.stop_gradient(compute_coordinate_steps(problem, penalty))
    flat_steps, _ = ravel_pytree(jax.tree.map(jnp.full_like, solution, steps))
    # With masking, the derivative with respect to a weight of 0 would be 0.
    problem = replace(problem, mask_zero_weight_rows=False)

    def take_gradient_step(w: Array) -> Array:
        return w - flat_steps * jax.grad(lambda w: problem.value(unravel(w)))(w)

    def apply_prox(z: Array) -> Array:
        result = ParamsPenalty(penalty).prox(unravel(z), optax.tree.scale(lam, steps))
        return ravel_pytree(result)[0]

    # A zero that is exactly at its threshold, such as the copy of an active column, stays zero.
    tiny_offset = jnp.finfo(flat_solution.dtype).tiny ** 0.5
    test_point = INACTIVE_TEST_FACTOR * take_gradient_step(flat_solution) + tiny_offset
    is_inactive = (flat_solution == 0) & (apply_prox(test_point) == 0)

    def apply_active_prox(z: Array) -> Array:
        return jnp.where(is_inactive, 0, apply_prox(z))

    def compute_fixed_point_residual(w: Array) -> Array:
        return w - apply_active_prox(take_gradient_step(w))

    def solve_tangent_system(jacobian: LinearMap, right_side: Array) -> Array:
        z, gradient_step_jvp = jax.linearize(take_gradient_step, flat_solution)
        _, prox_jvp = jax.linearize(apply_active_prox, z)
        inverse, inverse_transpose = _invert_jacobian(gradient_step_jvp, prox_jvp, flat_steps)
        return lax.custom_linear_solve(
            jacobian,
            right_side,
            solve=_add_residual_check(inverse, flat_steps**-0.5),
            transpose_solve=_add_residual_check(inverse_transpose, flat_steps**0.5),
        )

    root = lax.custom_root(
        compute_fixed_point_residual,
        flat_solution,
        solve=lambda _, initial_guess: initial_guess,  # It is already the root.
        tangent_solve=solve_tangent_system,
    )
    return unravel(root)


@jax.custom_jvp
def _forbid_derivative(solution: Params, inputs: PyTree) -> Params:
    """Return ``solution``, and raise if it is differentiated with respect to ``inputs``."""
    return solution


@_forbid_derivative.defjvp
def _raise_not_differentiable(primals: PyTree, tangents: PyTree) -> NoReturn:
    raise TypeError(
        "the solution is discontinuous when the loss is nonsmooth: "
        "to differentiate it, use loss='huber'"
    )


def _add_residual_check(solve: LinearMap, scale: Array) -> Callable[[LinearMap, Array], Array]:
    """Make ``solve`` return NaN if its residual is large, as when the solution is not unique.

    Multiplying by ``scale`` gives all entries of the residual the same units.
    """

    def solve_and_check(matvec: LinearMap, right_side: Array) -> Array:
        x = solve(right_side)
        residual_norm = jnp.abs((matvec(x) - right_side) * scale).max()
        right_side_norm = jnp.abs(right_side * scale).max()
        tol = jnp.finfo(right_side.dtype).eps ** (1 / 7)
        return jnp.where(residual_norm <= tol * right_side_norm, x, jnp.nan)

    return solve_and_check


def _invert_jacobian(
    gradient_step_jvp: LinearMap, prox_jvp: LinearMap, steps: Array
) -> tuple[LinearMap, LinearMap]:
    """Invert I - DQ and its transpose.

    Q = I - tH is the Jacobian of the gradient step, and D is that of prox. Substituting
    x = b + Du into (I - DQ)x = b gives (D - DQD)u = DQb. Divided by t, that system is symmetric
    and positive semidefinite, so conjugate gradients solve it without a p × p matrix. D is 0 for
    inactive coefficients, so there x is exactly b.
    """

    def multiply_symmetric(u: Array) -> Array:
        active_u = prox_jvp(u)
        return (active_u - prox_jvp(gradient_step_jvp(active_u))) / steps

    def solve_symmetric(right_side: Array) -> Array:
        solution, _ = jax.scipy.sparse.linalg.cg(
            multiply_symmetric,
            right_side,
            tol=jnp.finfo(right_side.dtype).eps ** 0.8,
            maxiter=20 * len(right_side) + 100,
            M=lambda residual: steps * residual,
        )
        return solution

    def apply_inverse(b: Array) -> Array:
        return b + prox_jvp(solve_symmetric(prox_jvp(gradient_step_jvp(b)) / steps))

    def apply_inverse_transpose(b: Array) -> Array:
        return b + gradient_step_jvp(prox_jvp(solve_symmetric(prox_jvp(b)))) / steps

    return apply_inverse, apply_inverse_transpose
