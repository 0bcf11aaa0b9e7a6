"""`compare`: run several optimizers over learning rates, λ values and seeds on one problem."""

import numbers
from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxreg._comparison.learning_rates import LearningRatesLike, check_rate_names, make_rate_grid
from jaxreg._comparison.optimizer_specs import OptimizerEntry, OptimizersLike, parse_optimizers
from jaxreg._comparison.results import Comparison
from jaxreg._comparison.runner import ComparisonRunner
from jaxreg._comparison.traces import RECORD_NAMES
from jaxreg._core.config import Options, SolverConfig, check_lambda
from jaxreg._data.folds import FoldPlan
from jaxreg._data.training_data import read_training_data
from jaxreg._engine.diagnostics import warn_if_not_converged
from jaxreg._engine.fold_problems import FoldProblems
from jaxreg._engine.grid_argument import LambdaGrid, parse_lambda_grid
from jaxreg._engine.grid_search import Trial, build_solution
from jaxreg._engine.grid_solver import build_fold_problems, solve_grid
from jaxreg._engine.result_builders import build_path
from jaxreg._engine.solution import Diagnostics
from jaxreg._results.path import Path
from jaxreg._utils.arguments import check_boolean, check_integer
from jaxreg._utils.parallel import show_progress
from jaxreg._utils.types import MatrixLike
from jaxreg.losses import LossLike
from jaxreg.penalties import PenaltyLike

MAX_TRACE_ELEMENTS = 500_000_000  # 4 GB in float64
# The reference optimum is solved to this fraction of `tol`, unless that is below the minimum.
OPTIMUM_TOL_FRACTION = 1e-4
MIN_OPTIMUM_TOL = 1e-12


def compare(
    X: MatrixLike,
    y: ArrayLike,
    optimizers: OptimizersLike,
    lambdas: ArrayLike | None = None,
    learning_rates: LearningRatesLike = "auto",
    steps: int = 1000,
    *,
    seeds: int = 3,
    iterates: bool = False,
    loss: LossLike = "squared",
    penalty: PenaltyLike = "lasso",
    weights: ArrayLike | None = None,
    standardize: bool = True,
    intercept: bool = True,
    degree: int = 1,
    tol: float | None = None,
) -> Comparison:
    """Run each optimizer from the intercept-only model, at every learning rate and λ.

    Every run takes the same number of steps, and is measured against an optimum that is solved to
    ``tol / 10_000``. `Options` describes the arguments from ``loss`` on in full.

    Args:
        X: The features ``(n, p)``: an array, a data frame or a sparse matrix.
        y: The targets ``(n,)``.
        optimizers: One entry, a list of entries, or a mapping from display names to entries. An
            entry is any value of the option ``optimizer`` except ``"auto"``, a `Minibatch`, or
            ``"sgd"``, which is gradient descent on 32 rows per step.
        lambdas: One λ as a float, an array, or an integer count of automatic values. Required
            unless ``penalty=None``.
        learning_rates: ``"auto"``, an array, or a mapping from a subset of the optimizers' names to
            arrays. The 13 automatic rates double from 2⁻⁹ to 8 times 1 / L, where L is the largest
            curvature, or for Adam from 2⁻¹¹ to 2 times the scale of y. A custom factory gets a grid
            that covers both ranges, L-BFGS gets the rate 1, and a transformation that is already
            built keeps its rate.
        steps: The number of steps in each run.
        seeds: The number of runs for each minibatch optimizer. The others are deterministic, and
            run once.
        iterates: Whether to record the coefficients at every step.
        loss: The name of a loss, a loss object, or a JAX function ``(y, y_pred, weights)``.
        penalty: ``"lasso"``, ``"ridge"``, ``None`` or a penalty object.
        weights: One non-negative weight per row.
        standardize: Whether the penalty acts on the coefficients of standardized columns.
        intercept: Whether to fit an unpenalized intercept.
        degree: The maximum degree of the polynomial features.
        tol: The default target suboptimality of the table and the plots. By default 1e-6.

    Returns:
        A `Comparison`, with one trace for each optimizer.

    Raises:
        ValueError: If an argument is invalid, an optimizer is incompatible with ``loss`` or
            ``penalty``, or the traces would hold more than 500 million elements.
        TypeError: If an entry of ``optimizers`` is a proximal factory that is not wrapped in
            `optim.Proximal`, or does not return an Optax transformation.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> comparison = jaxreg.compare(X, y, ["ista"], 0.5, [0.5, 1.0], steps=5)
        >>> [row] = comparison.table()
        >>> row.optimizer, row.rate, row.steps
        ('ista', 1.0, 1.0)
    """
    options = Options(
        loss=loss,
        penalty=penalty,
        weights=weights,
        standardize=standardize,
        intercept=intercept,
        degree=degree,
        tol=tol,
    )
    steps = check_integer("steps", steps, 1)
    seeds = check_integer("seeds", seeds, 1)
    iterates = check_boolean("iterates", iterates)
    data = read_training_data(X, y, None, options)
    lambdas = _parse_lambdas(lambdas, options)
    feature_count = data.X.shape[1]

    with jax.enable_x64(True):
        config = SolverConfig.from_options(options, feature_count, float)
        entries = parse_optimizers(optimizers, config, feature_count)
        check_rate_names(learning_rates, entries)

        optimum_tol = min(config.tol, max(OPTIMUM_TOL_FRACTION * config.tol, MIN_OPTIMUM_TOL))
        grid = parse_lambda_grid(lambdas, options)
        no_folds = FoldPlan.without_folds(len(data.y))
        problems = build_fold_problems(data, no_folds, replace(config, tol=optimum_tol))
        optimum = _solve_optimum(problems, grid)
        runner = ComparisonRunner(
            problems,
            optimum,
            step_count=steps,
            seed_count=seeds,
            record_iterates=iterates,
            target=config.tol,
        )

        rate_grids = [
            make_rate_grid(learning_rates, entry, runner.problem, optimum.lambdas)
            for entry in entries
        ]
        run_count = _count_runs(entries, rate_grids, seeds)
        _check_trace_size(run_count * (steps + 1), feature_count, iterates=iterates)
        with show_progress(run_count) as advance_progress:
            traces = {
                entry.name: runner.run_optimizer(entry, rates, advance_progress)
                for entry, rates in zip(entries, rate_grids, strict=True)
            }
    return Comparison(optimum.lambdas, traces, optimum, config.tol)


def _solve_optimum(problems: FoldProblems, grid: LambdaGrid) -> Path:
    """Return the path that suboptimality is measured against."""
    fits = solve_grid(problems, grid)
    warn_if_not_converged(fits.gaps, fits.steps, problems.config)
    solution = build_solution([Trial.from_fits(fits, problems)], Diagnostics(fits.gaps, fits.steps))
    return build_path(solution, problems.config.tol)


def _parse_lambdas(lambdas: ArrayLike | None, options: Options) -> ArrayLike:
    """Return a count or an array. Only an integer is a count; any other scalar is one λ."""
    if lambdas is None and options["penalty"] is not None:
        raise ValueError("lambdas is required unless penalty=None")
    if lambdas is None or (np.ndim(lambdas) == 0 and not isinstance(lambdas, numbers.Integral)):
        return [check_lambda(lambdas, options)]
    return lambdas


def _count_runs(
    entries: Sequence[OptimizerEntry], rate_grids: Sequence[np.ndarray], seed_count: int
) -> int:
    return sum(
        rates.size * entry.count_seeds(seed_count)
        for entry, rates in zip(entries, rate_grids, strict=True)
    )


def _check_trace_size(record_count: int, feature_count: int, *, iterates: bool) -> None:
    element_count = record_count * len(RECORD_NAMES)
    hint = "use fewer steps, lambdas or learning_rates"
    if iterates:
        element_count += record_count * feature_count
        hint += ", or iterates=False"
    if element_count > MAX_TRACE_ELEMENTS:
        raise ValueError(
            f"the traces would hold {element_count:,} elements, "
            f"and the limit is {MAX_TRACE_ELEMENTS:,}: {hint}"
        )
