"""Simulate training sets from a known true function."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxreg._core.config import Options
from jaxreg._data.training_data import TrainingData, read_training_data
from jaxreg._data.validation import check_matrix, check_vector
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._stats.batched_fits import TrainingSets
from jaxreg._stats.error_decomposition import ResampledBatch, ResamplingPlan
from jaxreg._tabular.dataframes import is_tabular
from jaxreg._utils.arguments import check_positive
from jaxreg._utils.types import MatrixLike

MIN_SAMPLED_TEST_ROWS = 1_000

type RowSampler = Callable[[np.random.Generator], MatrixLike]
type TrueFunction = Callable[[Any], ArrayLike]  # from an array or a data frame to the mean of y


class _Population:
    """Encodes the user's rows like ``first_rows``, and evaluates the true function on them."""

    def __init__(self, first_rows: Any, true_function: TrueFunction, options: Options) -> None:
        row_count = len(first_rows) if is_tabular(first_rows) else len(check_matrix(first_rows))
        self.template = TrainingData.from_arrays(
            first_rows, np.zeros(row_count), options["weights"], None
        )
        self._first_rows = first_rows
        self._true_function = true_function
        unused_scale = np.ones(self.template.X.shape[1])
        self._transformer = FeatureTransformer.from_training_data(self.template, unused_scale)
        encoder = self.template.encoder
        self._is_numeric = encoder is None or (encoder.is_identity and "date" not in encoder.kinds)

    def evaluate_rows(self, rows: MatrixLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the encoded ``rows``, and the true mean of y for each."""
        X = check_matrix(self._transformer.transform(rows)).astype(float)
        with jax.enable_x64(True):  # the true function may be written in JAX
            y_mean = self._true_function(X.copy() if self._is_numeric else rows)
        return X, check_vector("y(X)", y_mean, len(X))

    def sample_rows(
        self, sampler: RowSampler, rngs: list[np.random.Generator]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows with each generator, and stack the results of `evaluate_rows`."""
        expected_shape = np.shape(self._first_rows)
        samples = []
        for rng in rngs:
            rows: Any = sampler(rng)
            if np.shape(rows) != expected_shape:
                raise ValueError(
                    f"X must always return one shape, but returned {expected_shape} "
                    f"and {np.shape(rows)}"
                )
            samples.append(self.evaluate_rows(rows))
        return np.array([X for X, _ in samples]), np.array([y_mean for _, y_mean in samples])


def plan_simulation(
    X: MatrixLike | RowSampler,
    true_function: TrueFunction,
    noise: float | None,
    X_test: MatrixLike | None,
    options: Options,
    rng: np.random.Generator,
) -> tuple[TrainingData, ResamplingPlan]:
    """Return one simulated training set, and the plan that draws more.

    The arguments are those of `bias_variance`, with ``true_function`` as ``y``.
    """
    if noise is None:
        raise ValueError(
            "noise must be given if y is a function: it is the standard deviation about y(X)"
        )
    noise_std = check_positive("noise", noise, zero=True)
    sampler = X if callable(X) else None
    first_rows = X(rng) if callable(X) else X
    population = _Population(first_rows, true_function, options)
    if sampler is not None and population.template.has_imputed_values:
        raise ValueError("X returned a data frame with missing values, where y(X) is undefined")
    first_X, first_y_mean = population.evaluate_rows(first_rows)
    first_y = rng.normal(first_y_mean, noise_std)
    data = read_training_data(first_X, first_y, population.template.names, options)
    row_count = len(first_X)

    if X_test is not None:
        test_rows, test_targets = population.evaluate_rows(X_test)
        test_weights = np.ones(len(test_rows))
    elif sampler is not None:
        sample_count = math.ceil(MIN_SAMPLED_TEST_ROWS / row_count)
        sampled_rows, sampled_means = population.sample_rows(sampler, [rng] * sample_count)
        test_rows = np.concatenate(sampled_rows)
        test_targets = np.concatenate(sampled_means)
        test_weights = np.ones(len(test_rows))
    else:
        test_rows = first_X
        test_targets = first_y_mean
        test_weights = data.weights

    def draw_batch(rngs: list[np.random.Generator]) -> ResampledBatch:
        if sampler is None:
            batch_X, y_mean = first_X, first_y_mean
        else:
            batch_X, y_mean = population.sample_rows(sampler, rngs)
        errors = np.array([rng.normal(0, noise_std, row_count + len(test_rows)) for rng in rngs])
        return ResampledBatch(
            training_sets=TrainingSets(batch_X, y_mean + errors[:, :row_count], data.weights),
            test_noise=errors[:, row_count:],
            test_mask=np.ones((len(rngs), len(test_rows))),
        )

    return data, ResamplingPlan(test_rows, test_targets, test_weights, draw_batch)
