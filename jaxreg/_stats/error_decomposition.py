"""Fit many training sets in batches, and decompose the error from sums of their predictions."""

import math
from collections.abc import Callable
from itertools import batched
from typing import NamedTuple

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.polynomial_features import TERM_TABLE_COPIES
from jaxreg._data.training_data import TrainingData
from jaxreg._stats.batched_fits import BatchedFits, TrainingSets, fit_training_sets
from jaxreg._stats.parameter_grid import ParameterGrid
from jaxreg._utils.arrays import safe_divide
from jaxreg._utils.memory import get_memory_limit
from jaxreg._utils.parallel import get_worker_count, parallel_map, show_progress

BATCH_ELEMENTS = 2**19  # in the features and predictions of the training sets of one `vmap`
BYTES_PER_ELEMENT = 8


class ResampledBatch(NamedTuple):
    """B training sets, and how each is tested on the m test rows."""

    training_sets: TrainingSets
    test_noise: np.ndarray  # (B, m) added to the test targets
    test_mask: np.ndarray  # (B, m) 1.0 where the test y is not in the training set, and else 0.0


class ResamplingPlan(NamedTuple):
    """The m test rows, and a function that draws one training set from each generator."""

    X_test: np.ndarray  # (m, p)
    test_targets: np.ndarray  # (m,) the true mean of y, or the observed y
    test_weights: np.ndarray  # (m,)
    draw: Callable[[list[np.random.Generator]], ResampledBatch]


class ErrorDecomposition(NamedTuple):
    """The components of the error of L models."""

    bias2: np.ndarray  # (L,) relative to the test targets
    variance: np.ndarray  # (L,)
    error: np.ndarray  # (L,)
    error_se: np.ndarray  # (L,)
    gaps: np.ndarray  # (repeats, L)
    steps: np.ndarray  # (repeats, L)


class _DeviationSums(NamedTuple):
    """Sums over training sets of prediction − target, for each model and test row."""

    deviation_counts: np.ndarray  # (m,)
    deviations: np.ndarray  # (L, m)
    squared_deviations: np.ndarray  # (L, m)


class _RepeatResults(NamedTuple):
    """The results that are stored for each training set."""

    errors: np.ndarray  # (repeats, L)
    has_test_rows: np.ndarray  # (repeats,)
    gaps: np.ndarray  # (repeats, L)
    steps: np.ndarray  # (repeats, L)


def check_memory_use(data: TrainingData, plan: ResamplingPlan, model_count: int) -> int:
    """Return the number of array elements for one training set. Raise if memory is insufficient."""
    training_row_count, feature_count = data.X.shape
    test_row_count = len(plan.X_test)
    row_count = training_row_count + test_row_count
    element_count = row_count * feature_count + model_count * (test_row_count + feature_count)
    byte_count = BYTES_PER_ELEMENT * TERM_TABLE_COPIES * element_count * get_worker_count()
    if byte_count > get_memory_limit():
        raise ValueError(
            f"{model_count:,} models on {feature_count:,} features and {row_count:,} rows do not "
            "fit in memory: use fewer lambdas, degrees or rows"
        )
    return element_count


def decompose_error(
    data: TrainingData,
    plan: ResamplingPlan,
    grid: ParameterGrid,
    config: SolverConfig,
    lambdas: np.ndarray,
    repeats: int,
    rng: np.random.Generator,
) -> ErrorDecomposition:
    """Fit ``repeats`` training sets of the shape of ``data``, at ``lambdas`` or at each degree."""
    negated_lambdas, lambda_order = np.unique(-lambdas, return_inverse=True)
    descending_lambdas = 0.0 - negated_lambdas  # never -0.0
    feature_counts = tuple(grid.count_features_per_model(plan.X_test.shape[1]))
    degree = int(grid.options["degree"])
    model_order = lambda_order if grid.degrees is None else np.arange(len(feature_counts))
    model_count = len(model_order)
    factor_elements = len(feature_counts) * min(data.X.shape) ** 2
    elements_per_repeat = check_memory_use(data, plan, model_count) + factor_elements
    batch_size = _compute_batch_size(repeats, elements_per_repeat)

    def fit_batch(task: tuple[ResampledBatch, int]) -> tuple[_DeviationSums, _RepeatResults]:
        batch, repeat_count = task
        fits = fit_training_sets(
            batch.training_sets, plan.X_test, degree, feature_counts, config, descending_lambdas
        )
        return _summarize_batch(plan, batch, fits, repeat_count)

    sums = _DeviationSums(np.zeros(()), np.zeros(()), np.zeros(()))
    batch_results = []
    repeat_counts = [min(batch_size, repeats - start) for start in range(0, repeats, batch_size)]
    with show_progress(repeats * model_count) as advance_progress:
        for concurrent_counts in batched(repeat_counts, get_worker_count(), strict=False):
            # Drawing calls the user's functions, so it stays on this thread. The last batch is
            # padded to `batch_size`, so that all batches have one compiled shape.
            tasks = [(plan.draw(rng.spawn(batch_size)), count) for count in concurrent_counts]
            for batch_sums, results in parallel_map(fit_batch, tasks):
                sums = _DeviationSums(*map(np.add, sums, batch_sums, strict=True))
                batch_results.append(results)
                advance_progress(len(results.errors) * model_count)
    results = _RepeatResults(*map(np.concatenate, zip(*batch_results, strict=True)))
    decomposition = _compute_decomposition(sums, results, plan.test_weights)
    return ErrorDecomposition(*(array[..., model_order] for array in decomposition))


def _compute_batch_size(repeats: int, elements_per_repeat: int) -> int:
    """Return a batch size within `BATCH_ELEMENTS` that gives all threads equal work."""
    max_batch_size = max(BATCH_ELEMENTS // elements_per_repeat, 1)
    batches_per_thread = math.ceil(repeats / (get_worker_count() * max_batch_size))
    return math.ceil(repeats / (get_worker_count() * batches_per_thread))


def _summarize_batch(
    plan: ResamplingPlan, batch: ResampledBatch, fits: BatchedFits, repeat_count: int
) -> tuple[_DeviationSums, _RepeatResults]:
    """Reduce the predictions of the first ``repeat_count`` training sets; the rest are padding."""
    test_mask = batch.test_mask[:repeat_count]
    weights = test_mask * plan.test_weights
    with np.errstate(over="ignore", invalid="ignore"):  # a diverged fit is reported by its gap
        deviations = fits.predictions[:repeat_count] - plan.test_targets
        sums = _DeviationSums(
            deviation_counts=test_mask.sum(axis=0),
            deviations=np.einsum("rlm,rm->lm", deviations, test_mask),
            squared_deviations=np.einsum("rlm,rlm,rm->lm", deviations, deviations, test_mask),
        )
        residuals = np.subtract(deviations, batch.test_noise[:repeat_count, None], out=deviations)
        squared_errors = np.einsum("rlm,rlm,rm->rl", residuals, residuals, weights)
        errors = safe_divide(squared_errors, weights.sum(axis=1)[:, None])
    results = _RepeatResults(
        errors=errors,
        has_test_rows=np.asarray(weights.any(axis=1)),
        gaps=fits.gaps[:repeat_count],
        steps=fits.steps[:repeat_count],
    )
    return sums, results


def _compute_decomposition(
    sums: _DeviationSums, results: _RepeatResults, test_weights: np.ndarray
) -> ErrorDecomposition:
    is_usable = (sums.deviation_counts > 1) & (test_weights > 0)  # a variance needs two predictions
    if not is_usable.any():
        raise ValueError(
            f"with repeats={len(results.errors)}, no row was left out of two bootstrap samples: "
            "increase repeats"
        )
    counts = sums.deviation_counts[is_usable]
    deviations = sums.deviations[:, is_usable]
    squared_deviations = sums.squared_deviations[:, is_usable]
    normalized_weights = test_weights[is_usable] / test_weights[is_usable].sum()
    errors = results.errors[results.has_test_rows]
    with np.errstate(over="ignore", invalid="ignore"):
        variance = np.maximum(squared_deviations - deviations**2 / counts, 0) / (counts - 1)
        # The Monte Carlo variance of the mean prediction would otherwise inflate bias².
        bias2 = (deviations / counts) ** 2 - variance / counts
        return ErrorDecomposition(
            bias2=bias2 @ normalized_weights,
            variance=variance @ normalized_weights,
            error=errors.mean(axis=0),
            error_se=errors.std(axis=0, ddof=1) / np.sqrt(len(errors)),
            gaps=results.gaps,
            steps=results.steps,
        )
