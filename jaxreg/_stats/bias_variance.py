"""Decompose the test error into bias², variance and noise, over many training sets."""

from collections.abc import Iterable
from dataclasses import replace

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxreg._core.config import Options, SolverConfig
from jaxreg._core.custom_loss import validate_loss
from jaxreg._data.folds import FoldPlan
from jaxreg._data.training_data import TrainingData, read_training_data
from jaxreg._engine.diagnostics import warn_if_not_converged
from jaxreg._engine.fold_problems import FoldProblems
from jaxreg._engine.grid_argument import parse_lambda_grid
from jaxreg._engine.lambda_grid import make_automatic_grid
from jaxreg._stats.batched_fits import TrainingSets
from jaxreg._stats.curve_results import BiasVariance
from jaxreg._stats.error_decomposition import (
    ResampledBatch,
    ResamplingPlan,
    check_memory_use,
    decompose_error,
)
from jaxreg._stats.parameter_grid import ParameterGrid
from jaxreg._stats.simulation import RowSampler, TrueFunction, plan_simulation
from jaxreg._utils.arguments import check_integer, make_rng
from jaxreg._utils.parallel import limit_blas_threads
from jaxreg._utils.types import MatrixLike
from jaxreg.losses import LossLike
from jaxreg.optim._registry import LearningRateLike, OptimizerLike
from jaxreg.penalties import PenaltyLike

DEFAULT_LAMBDA_COUNT = 30
MAX_REPEATS = 1_000_000


def bias_variance(
    X: MatrixLike | RowSampler,
    y: ArrayLike | TrueFunction,
    degrees: int | Iterable[int] | None = None,
    lambdas: ArrayLike | None = None,
    *,
    noise: float | None = None,
    X_test: MatrixLike | None = None,
    lam: float | None = None,
    repeats: int = 200,
    seed: int | None = 0,
    loss: LossLike = "squared",
    penalty: PenaltyLike = "auto",
    optimizer: OptimizerLike = "auto",
    learning_rate: LearningRateLike = "auto",
    weights: ArrayLike | None = None,
    standardize: bool = True,
    intercept: bool = True,
    degree: int = 1,
    tol: float | None = None,
    max_steps: int | None = None,
) -> BiasVariance:
    """Fit many training sets at each degree or λ, and decompose the mean squared error.

    If ``y`` is the true function, the training sets are simulated. If it is an array, they are
    bootstrap samples, each is tested on its out-of-bag rows, and bias² and noise cannot be
    separated.

    Args:
        X: The ``(n, p)`` training rows. If ``y`` is a function, ``X`` may be a function that takes
            a NumPy generator and returns new rows for each training set.
        y: The ``(n,)`` observed targets, or the true function from rows ``(n, p)`` to their mean
            y. If ``X`` is a data frame with categories, dates or missing values, the function
            receives the frame.
        degrees: A list of polynomial degrees, or the highest of 1, 2, and so on.
        lambdas: Instead of ``degrees``: an array of λ, or a count. The default is 30.
        noise: The standard deviation of the Gaussian noise that is added to the true function.
        X_test: The test rows of a simulation. The default is ``X``, or at least 1,000 rows drawn
            from it.
        lam: The λ of all fits, if ``degrees`` is given.
        repeats: The number of training sets, from 2 to 1,000,000.
        seed: The seed of the training sets.
        loss: A loss, its name, or a function. `Options` describes this and the following options.
        penalty: A penalty, its name, or None. ``"auto"`` means None if ``degrees`` is given
            without ``lam``, and otherwise ``"lasso"``.
        optimizer: An optimizer, or its name.
        learning_rate: ``"auto"``, a number or a schedule.
        weights: One non-negative weight for each row. They also weight the averages if the test
            rows are ``X``.
        standardize: Whether the penalty acts on standardized coefficients.
        intercept: Whether to fit an intercept.
        degree: Fit all products of up to this many columns. It must be 1 if ``degrees`` is given.
        tol: The convergence tolerance. The default is 1e-6.
        max_steps: The maximum number of optimizer steps for one fit. The default is 50,000.

    Returns:
        A `BiasVariance`.

    Raises:
        ValueError: If an argument is invalid, if both ``degrees`` and ``lambdas`` are given, if
            ``y`` is a function and ``noise`` is missing, or if the fits would exceed the memory.

    Examples:
        >>> import jaxreg
        >>> sine = jaxreg.datasets.noisy_sine()
        >>> jaxreg.bias_variance(sine.X, sine.truth, degrees=[1, 3], noise=0.5).best
        3
    """
    options = Options(
        loss=loss,
        penalty=penalty,
        optimizer=optimizer,
        learning_rate=learning_rate,
        weights=weights,
        standardize=standardize,
        intercept=intercept,
        degree=degree,
        tol=tol,
        max_steps=max_steps,
    )
    grid = ParameterGrid.from_arguments(degrees, lambdas, lam, options, DEFAULT_LAMBDA_COUNT)
    rng = make_rng(seed)
    repeats = check_integer("repeats", repeats, 2, MAX_REPEATS)
    if callable(y):
        data, plan = plan_simulation(X, y, noise, X_test, grid.options, rng)
    elif callable(X) or noise is not None or X_test is not None:
        raise ValueError(
            "noise, X_test and a callable X require the true function: pass a function as y"
        )
    else:
        data = read_training_data(X, y, None, grid.options)
        plan = _plan_bootstrap(data.source or data)

    with jax.enable_x64(True), limit_blas_threads():
        config = SolverConfig.from_options(grid.options, data.X.shape[1], float)
        lambda_values = _resolve_lambdas(data, plan, grid, config)
        # A bootstrap sample is represented by weights, so the loss must not ignore them.
        is_weighted = not callable(y) or bool(np.ptp(data.weights) > 0)
        config = replace(config, loss=validate_loss(config.loss, len(data.y), float, is_weighted))
        decomposition = decompose_error(data, plan, grid, config, lambda_values, repeats, rng)

    is_unconverged = warn_if_not_converged(decomposition.gaps, decomposition.steps, config)
    bias2 = np.maximum(decomposition.bias2, 0)
    noise_variance = None if noise is None else float(noise) ** 2
    return BiasVariance(
        against=grid.against,
        values=lambda_values if grid.degrees is None else grid.degrees,
        variance=decomposition.variance,
        bias2=None if noise_variance is None else bias2,
        noise=noise_variance,
        # The bootstrap measures the bias against the observed y, so that includes the noise.
        bias2_plus_noise=bias2 if noise_variance is None else bias2 + noise_variance,
        error=decomposition.error,
        error_se=decomposition.error_se,
        converged=~is_unconverged,
    )


def _resolve_lambdas(
    data: TrainingData, plan: ResamplingPlan, grid: ParameterGrid, config: SolverConfig
) -> np.ndarray:
    """Return the λ that the user listed, or an automatic grid for ``data``."""
    listed_lambdas, lambda_count = parse_lambda_grid(grid.lambdas, grid.options)
    if listed_lambdas is not None:
        return listed_lambdas
    check_memory_use(data, plan, lambda_count)
    problems = FoldProblems(data, FoldPlan.without_folds(len(data.y)), config)
    return make_automatic_grid(problems.full_data_problem[0], config.penalty, data, lambda_count)


def _plan_bootstrap(data: TrainingData) -> ResamplingPlan:
    """Plan bootstrap samples as row weights. Each is tested on its out-of-bag rows."""
    active_rows = np.flatnonzero(data.weights)
    row_count = len(active_rows)
    if row_count < 2:
        raise ValueError(
            f"the bootstrap needs at least 2 rows with positive weight, but X has {row_count}"
        )
    X = data.X[active_rows].astype(float)
    y = data.y[active_rows]
    weights = data.weights[active_rows]
    imputed_indices = None
    if data.encoder is not None and data.has_imputed_values:  # each sample imputes its own means
        X = data.encoder.restore_missing(X)
        imputed_indices = data.encoder.imputed_indices.astype(np.int32)

    def draw_batch(rngs: list[np.random.Generator]) -> ResampledBatch:
        samples = (rng.integers(row_count, size=row_count) for rng in rngs)
        counts = np.array([np.bincount(sample, minlength=row_count) for sample in samples])
        return ResampledBatch(
            training_sets=TrainingSets(X, y, weights * counts, imputed_indices),
            test_noise=np.zeros(counts.shape),
            test_mask=(counts == 0).astype(float),
        )

    return ResamplingPlan(X_test=X, test_targets=y, test_weights=weights, draw=draw_batch)
