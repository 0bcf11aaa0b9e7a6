"""Dispatch to the warm starts that solve an entire λ grid at once."""

from typing import cast

import jax.numpy as jnp
from jax import Array

from jaxreg._core.config import SolverConfig
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.problem import Params, Problem
from jaxreg._core.solver_plan import WarmStartMethod, select_problem_warm_start
from jaxreg._core.warm_starts.interior_point import solve_by_interior_point
from jaxreg._core.warm_starts.lasso_variants import solve_huber_lasso_path, solve_lasso_path
from jaxreg._core.warm_starts.ridge import solve_ridge_path
from jaxreg.penalties import ElasticNetBase


def compute_exact_start(problem: Problem, config: SolverConfig, lambdas: Array) -> Params:
    """Return the solutions ``(L, p)`` at the positive, descending ``lambdas``, up to rounding.

    The warm start method for ``problem`` must be exact. Coefficients are 0 where it fails.
    """
    method = select_problem_warm_start(problem, config)
    penalty = cast(ElasticNetBase, config.penalty)
    if method is WarmStartMethod.INTERIOR_POINT:
        return solve_by_interior_point(cast(DesignProblem, problem), penalty, lambdas, config.tol)

    factors = penalty.get_factors(problem.diagonal) * jnp.ones_like(problem.diagonal)
    if method is WarmStartMethod.HUBER_PATH:
        return solve_huber_lasso_path(cast(DesignProblem, problem), factors, lambdas)
    if method is WarmStartMethod.RIDGE:
        coefs = solve_ridge_path(problem, factors, config.unpenalized_indices, lambdas)
    else:
        has_factors = penalty.factors is not None
        coefs = solve_lasso_path(problem, factors, lambdas, config.tol, has_factors=has_factors)
    return Params(jnp.where(jnp.isfinite(coefs) & (problem.diagonal > 0), coefs, 0))
