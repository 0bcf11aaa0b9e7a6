"""Choose how a request is solved. All rules that choose between strategies are in this file.

`GridSearch` solves every request. The other strategies are shortcuts for one kind of request,
and each stays only while it is at least 1.5 times as fast there.
"""

import logging
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._data.sparse_utils import is_sparse
from jaxreg._engine.fit_data import FitData
from jaxreg._engine.grid_plan import GridPlan, plan_grid
from jaxreg._engine.grid_search import GridSearch
from jaxreg._engine.request import FitRequest, ValidationSettings
from jaxreg._engine.ridge.cross_validation import RidgeCrossValidation
from jaxreg._engine.ridge.fold_scores import is_mean_error
from jaxreg._engine.ridge.path import RidgePath
from jaxreg._engine.ridge.solver import MAX_FACTORIZATION_SIZE
from jaxreg._engine.single_fit import SingleFitWorkingSet
from jaxreg._engine.solution import PathSolution
from jaxreg.penalties import get_bounds, get_structure

GRID_SOLVER_PRODUCT_COUNT = 10_000  # about what the grid solver costs, in products with X
NEGLIGIBLE_FACTORIZATION_FLOPS = 10**10
WIDE_RIDGE_MIN_FEATURES_PER_ROW = 8  # from here, the product of the rows is most of the work
SINGLE_FIT_MIN_FEATURES = 400  # below this, the Gram matrix costs less than more passes over X

logger = logging.getLogger("jaxreg")


class Strategy(Protocol):
    """A way to solve a request."""

    def solve(self, request: FitRequest, data: FitData) -> PathSolution: ...


class Shortcut(Protocol):
    """A faster way to solve some requests. It returns None if a fit does not converge."""

    def solve(self, request: FitRequest, data: FitData) -> PathSolution | None: ...


@dataclass(frozen=True)
class WithFallback:
    """Try ``shortcut``, and use ``fallback`` if that gives no solution."""

    shortcut: Shortcut
    fallback: Strategy

    def solve(self, request: FitRequest, data: FitData) -> PathSolution:
        solution = self.shortcut.solve(request, data)
        if solution is not None:
            return solution
        logger.debug("%r gave no solution; using %r", self.shortcut, self.fallback)
        return self.fallback.solve(request, data)


def select_strategy(request: FitRequest, data: FitData) -> Strategy:
    """Return the strategy for ``request`` on ``data``, and log it at the level DEBUG."""
    plans = {ratio: plan_grid(config, data.training) for ratio, config in request.configs.items()}
    general = GridSearch(plans)
    shortcut = _select_shortcut(request, data, general.plans)
    strategy = general if shortcut is None else WithFallback(shortcut, general)
    logger.debug("strategy for X of shape %s: %r", data.training.X.shape, strategy)
    return strategy


def _select_shortcut(
    request: FitRequest, data: FitData, plans: dict[float | None, GridPlan]
) -> Shortcut | None:
    if request.tunes_l1_ratio or request.blends is not None:
        return None
    if not request.config.loss.is_builtin:  # only `GridSearch` traces a loss, to notice changes
        return None
    if not _is_plain_ridge(request.config):
        return SingleFitWorkingSet() if _is_large_sparse_fit(request, data, plans[None]) else None
    if request.validation is not None:
        return (
            _select_ridge_validation(request.validation, data) if request.grids.is_shared else None
        )
    if data.target_count > 1:
        return RidgePath() if _is_factorization_affordable(data) else None
    return RidgePath() if _is_wide_penalized_path(request, data) else None


def _select_ridge_validation(validation: ValidationSettings, data: FitData) -> Shortcut | None:
    training = data.training
    has_leverages = validation.holds_out_single_rows and not training.has_imputed_values
    if has_leverages and np.count_nonzero(training.weights) > 1:
        return RidgeCrossValidation(use_leverages=True)
    if data.source_scorer is not None or not is_mean_error(validation.scorer.fold_metric):
        return None
    # Wide folds gain even with one target, because their scores need no coefficients.
    row_count, column_count = training.X.shape
    gains = data.target_count > 1 or column_count > row_count
    if gains and _is_factorization_affordable(data):
        return RidgeCrossValidation(use_leverages=False)
    return None


def _is_plain_ridge(config: SolverConfig) -> bool:
    """Whether one factorization of X gives the solution at every λ, for any y."""
    gram_form = config.loss.gram_form
    if gram_form is None or gram_form.homogeneity_degree != 2 or gram_form.is_relative:
        return False
    is_ridge = get_structure(config.penalty).is_ridge and get_bounds(config.penalty) is None
    return is_ridge and config.allow_exact_start


def _is_factorization_affordable(data: FitData) -> bool:
    """Whether a factorization costs less than the grid solver, which gains from a sparse X."""
    X = data.training.X
    factorization_flops = min(X.shape) * X.shape[0] * X.shape[1]
    grid_solver_flops = GRID_SOLVER_PRODUCT_COUNT * data.target_count * X.size
    max_flops = max(grid_solver_flops, NEGLIGIBLE_FACTORIZATION_FLOPS)
    return factorization_flops <= max_flops and min(X.shape) <= MAX_FACTORIZATION_SIZE


def _is_wide_penalized_path(request: FitRequest, data: FitData) -> bool:
    X, lambdas = data.training.X, request.grids.get_grid(0).values
    row_count, column_count = X.shape
    is_penalized = lambdas is None or bool(lambdas.all())
    is_wide = column_count >= WIDE_RIDGE_MIN_FEATURES_PER_ROW * row_count
    return is_penalized and is_wide and row_count <= MAX_FACTORIZATION_SIZE and not is_sparse(X)


def _is_large_sparse_fit(request: FitRequest, data: FitData, plan: GridPlan) -> bool:
    """Whether this is one fit that selects features, and would form a large Gram matrix."""
    X, config, lambdas = data.training.X, request.config, request.grids.get_grid(0).values
    if X.shape[1] < SINGLE_FIT_MIN_FEATURES or is_sparse(X) or not plan.use_gram:
        return False
    if request.validation is not None or data.target_count > 1:
        return False
    if lambdas is None or len(lambdas) > 1 or lambdas[0] == 0:
        return False
    structure, gram_form = get_structure(config.penalty), config.loss.gram_form
    is_quadratic = gram_form is not None and gram_form.homogeneity_degree == 2
    has_l1_term = structure.is_lasso or structure.is_elastic_net
    is_unbounded = get_bounds(config.penalty) is None
    return config.allow_exact_start and is_quadratic and has_l1_term and is_unbounded
