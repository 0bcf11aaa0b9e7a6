"""Fit a batch of training sets under `vmap`, at each degree or λ, and predict the same rows."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.config import SolverConfig
from jaxreg._core.convergence import compute_gap
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.gram_problem import GramProblem
from jaxreg._core.path import solve_lambda_grid
from jaxreg._core.polynomial_features import PolynomialFeatures
from jaxreg._core.problem import Problem
from jaxreg._core.solve import build_design_problem
from jaxreg._core.solver_plan import plan_attempts, should_use_gram
from jaxreg._core.statistics import compute_statistics
from jaxreg._linalg.r_factor import fit_min_norm_model, fit_nested_models
from jaxreg._stats.parameter_grid import can_solve_by_qr
from jaxreg._tabular.encoder import compute_observed_means
from jaxreg._utils.arrays import AnyArray, call_sequentially


class TrainingSets(NamedTuple):
    """A batch of B training sets. An array without the leading batch axis is shared by all."""

    X: AnyArray  # (B, n, p) or (n, p)
    y: AnyArray  # (B, n) or (n,)
    weights: AnyArray  # (B, n) or (n,)
    imputed_indices: AnyArray = None  # the columns of X and the test rows that contain NaN

    @property
    def batch_axes(self) -> TrainingSets:
        """The ``in_axes`` of `jax.vmap`."""
        return TrainingSets(
            X=0 if self.X.ndim == 3 else None,
            y=0 if self.y.ndim == 2 else None,
            weights=0 if self.weights.ndim == 2 else None,
        )


class BatchedFits(NamedTuple):
    """The results of L models on each of B training sets."""

    predictions: AnyArray  # (B, L, test rows)
    gaps: AnyArray  # (B, L)
    steps: AnyArray  # (B, L)


def fit_training_sets(
    training_sets: TrainingSets,
    X_test: np.ndarray,
    degree: int,
    feature_counts: tuple[int, ...],
    config: SolverConfig,
    lambdas: np.ndarray,
) -> BatchedFits:
    """Fit each training set at several degrees or at several λ, and predict ``X_test``.

    Args:
        training_sets: The batch of training sets.
        X_test: The test rows, with the columns of ``training_sets.X``.
        degree: The highest polynomial degree.
        feature_counts: The number of leading polynomial features in each model.
        config: The solver configuration.
        lambdas: Distinct and descending. Either this or ``feature_counts`` has length 1.
    """
    arguments = (training_sets, X_test, degree, feature_counts)
    is_least_squares = (lambdas == 0) & can_solve_by_qr(config, 0)
    results = []
    if not is_least_squares.all():
        abstract_problem = _build_first_problem.eval_shape(training_sets, degree, config)
        attempts = (
            _fit_penalized(*arguments, attempt_config, lambdas[~is_least_squares])
            for attempt_config in plan_attempts(abstract_problem, config)
        )
        results.append(_run_until_converged(attempts, config.tol))
    if is_least_squares.any():
        # Rank deficiency is rare, so its code is compiled only if the first attempt fails.
        attempts = (
            _fit_least_squares(*arguments, intercept=config.intercept, assume_full_rank=is_first)
            for is_first in (True, False)
        )
        results.append(_run_until_converged(attempts, config.tol))
    if len(results) == 1:
        return results[0]
    return BatchedFits(*(np.hstack(arrays) for arrays in zip(*results, strict=True)))


def _run_until_converged(attempts: Iterable[BatchedFits], tol: float) -> BatchedFits:
    """Return the first of the lazy ``attempts`` in which all fits converge, or else the last."""
    for attempt in attempts:
        fits = BatchedFits(*map(np.asarray, attempt))
        if (fits.gaps <= tol).all():
            break
    return fits


def _build_features(
    training_set: TrainingSets, X_test: Array, degree: int, intercept: bool
) -> tuple[Array, Array]:
    """Return the training and test features, imputed and centered from one training set."""
    X = training_set.X
    imputed_indices = training_set.imputed_indices
    if imputed_indices is not None:
        means = compute_observed_means(X[:, imputed_indices], training_set.weights, jnp)
        imputed_values = jnp.zeros(X.shape[1]).at[imputed_indices].set(means)
        X = jnp.where(jnp.isnan(X), imputed_values, X)
        X_test = jnp.where(jnp.isnan(X_test), imputed_values, X_test)
    if degree == 1:
        return X, X_test
    polynomial, features = PolynomialFeatures.from_training_rows(
        X, training_set.weights, degree, intercept
    )
    return features, polynomial.expand(X_test)


@partial(jax.jit, static_argnames=["degree", "feature_counts", "intercept", "assume_full_rank"])
def _fit_least_squares(
    training_sets: TrainingSets,
    X_test: Array,
    degree: int,
    feature_counts: tuple[int, ...],
    intercept: bool,
    assume_full_rank: bool,
) -> BatchedFits:
    """Fit by QR. With ``assume_full_rank``, a rank-deficient model gets the gap NaN."""
    column_counts = [int(intercept) + count for count in feature_counts]

    def prepend_ones(matrix: Array) -> Array:
        return jnp.column_stack([jnp.ones((len(matrix), int(intercept))), matrix])

    def fit_training_set(training_set: TrainingSets) -> BatchedFits:
        features, test_features = _build_features(training_set, X_test, degree, intercept)
        row_count = len(features)
        augmented = jnp.column_stack([features, training_set.y])
        statistics = compute_statistics(augmented, training_set.weights, with_cross_products=False)
        shift = (statistics.mean_high + statistics.mean_low) * intercept
        weighted = prepend_ones(augmented - shift) * jnp.sqrt(training_set.weights)[:, None]
        r_factor = call_sequentially(partial(jnp.linalg.qr, mode="r"), weighted)
        if assume_full_rank:
            params, is_valid = fit_nested_models(r_factor, column_counts, row_count)
        else:
            fit_model = partial(
                fit_min_norm_model, r_factor, row_count=row_count, intercept=intercept
            )
            params = jnp.stack([fit_model(column_count) for column_count in column_counts])
            is_valid = jnp.isfinite(params).all(axis=1)
        return BatchedFits(
            predictions=params @ prepend_ones(test_features - shift[:-1]).T + shift[-1],
            gaps=jnp.where(is_valid, 0, jnp.nan),
            steps=jnp.zeros(len(feature_counts)),
        )

    return jax.vmap(fit_training_set, in_axes=(training_sets.batch_axes,))(training_sets)


def _select_problem(design_problem: DesignProblem, config: SolverConfig) -> Problem:
    if should_use_gram(config, *design_problem.X.shape):
        return design_problem.to_gram_problem()
    return design_problem


@partial(jax.jit, static_argnames="degree")
def _build_first_problem(training_sets: TrainingSets, degree: int, config: SolverConfig) -> Problem:
    """Build the first training set's problem, whose type and shape are those of all the others."""
    arrays_and_axes = zip(training_sets, training_sets.batch_axes, strict=True)
    first = TrainingSets(*(array if axis is None else array[0] for array, axis in arrays_and_axes))
    features, _ = _build_features(first, first.X, degree, config.intercept)
    design_problem, _ = build_design_problem(features, first.y, first.weights, config)
    return _select_problem(design_problem, config)


@partial(jax.jit, static_argnames=["degree", "feature_counts"])
def _fit_penalized(
    training_sets: TrainingSets,
    X_test: Array,
    degree: int,
    feature_counts: tuple[int, ...],
    config: SolverConfig,
    lambdas: Array,
) -> BatchedFits:
    """Fit with the iterative solver, for any loss and penalty."""
    has_several_degrees = len(feature_counts) > 1

    def fit_training_set(training_set: TrainingSets) -> BatchedFits:
        features, test_features = _build_features(training_set, X_test, degree, config.intercept)
        design_problem, standardization = build_design_problem(
            features, training_set.y, training_set.weights, config
        )
        full_problem = _select_problem(design_problem, config)

        def fit_leading_features(feature_count: Array) -> BatchedFits:
            # Masking the other features lets all degrees share one compiled shape.
            mask = jnp.arange(features.shape[1]) < feature_count
            masked_design = replace(
                design_problem,
                inverse_scale=design_problem.inverse_scale * mask,
                diagonal=design_problem.diagonal * mask,
            )
            problem: Problem
            if not isinstance(full_problem, GramProblem):
                problem = masked_design
            elif has_several_degrees:
                masked_gram = full_problem.gram * mask * mask[:, None]
                problem = replace(full_problem, gram=masked_gram, xty=full_problem.xty * mask)
            else:
                problem = full_problem
            result = solve_lambda_grid(problem, config, lambdas)
            gaps = result.gap
            if config.max_steps > 0 and problem is not masked_design:
                # The rows give a more precise gap than the Gram matrix does.
                compute_row_gap = partial(compute_gap, masked_design, config.penalty)
                gaps = jax.vmap(compute_row_gap)(lambdas, result.params)
            coefs, intercepts = standardization.to_original_units(
                result.params.coef * mask, result.params.offset
            )
            return BatchedFits(coefs @ test_features.T + intercepts[:, None], gaps, result.steps)

        if not has_several_degrees:
            return fit_leading_features(jnp.array(feature_counts[0]))
        fits = jax.vmap(fit_leading_features)(jnp.array(feature_counts))
        return jax.tree.map(lambda leaf: leaf[:, 0], fits)  # drop the λ axis, of length 1

    return jax.vmap(fit_training_set, in_axes=(training_sets.batch_axes,))(training_sets)
