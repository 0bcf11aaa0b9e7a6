"""One lasso or elastic-net fit on many columns, from the Gram matrix of a working set.

The whole Gram matrix costs p products with X. Here a few columns are solved, and one product
checks the others. Once none of those would enter, the gap on the set is the gap on all columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.convergence import has_duality_gap
from jaxreg._core.gram_problem import GramProblem
from jaxreg._core.standardization import Standardization
from jaxreg._core.statistics import SufficientStatistics, compute_cross_products, compute_statistics
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.batching import solve_batch
from jaxreg._engine.fit_data import FitData
from jaxreg._engine.grid_fits import GridFits
from jaxreg._engine.grid_search import Trial, build_solution
from jaxreg._engine.request import FitRequest, replace_penalty
from jaxreg._engine.solution import Diagnostics, PathSolution
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._results.path_segment import PathSegment
from jaxreg._utils.arrays import safe_divide
from jaxreg._utils.slices import iter_slices
from jaxreg.losses import ResidualStatistics

ROW_BLOCK_ELEMENTS = 2**20  # of X that are read at a time
MAX_MEAN_TO_STD_RATIO = 100  # above it, a column's uncentered sums lose too much precision
MIN_JOINING_KKT_RATIO = 0.7  # columns this close to entering join the set with those that enter
MAX_ROUNDS = 8


@dataclass(frozen=True)
class SingleFitWorkingSet:
    """A `Shortcut`. It gives no solution if the fit needs more than half of the columns."""

    def solve(self, request: FitRequest, data: FitData) -> PathSolution | None:
        config, lambdas = request.config, request.grids.get_grid(0).values
        assert lambdas is not None
        working_set = _WorkingSet(data.training)
        check = _OptimalityCheck(data.training, working_set, config, lambdas[0])
        if np.isinf(check.curvature):  # a relative loss with a constant y
            return None
        segment = _grow_working_set(working_set, check, config, lambdas)
        if segment is None:
            return None

        column_count = data.training.X.shape[1]
        fits = GridFits(lambdas, np.arange(1), [[segment]], np.empty((0, 1)), column_count, {})
        mean_square = check.standardization.mean_square[:-1]
        precise = Standardization.from_statistics(
            working_set.statistics, config.standardize, config.intercept
        )
        mean_square[working_set.columns] = precise.mean_square[1:]
        features = FeatureTransformer.from_training_data(data.training, np.sqrt(mean_square))
        trial = Trial(fits, features, has_duality_gap(config.loss, config.penalty))
        return build_solution([trial], Diagnostics(fits.gaps, fits.steps))


def get_initial_capacity(column_count: int) -> int:
    """Return the compiled width of the first set. Its Gram matrix costs about as much as
    the passes over X.
    """
    return 32 * round((column_count / 8) ** 0.5)


def _grow_working_set(
    working_set: _WorkingSet, check: _OptimalityCheck, config: SolverConfig, lambdas: np.ndarray
) -> PathSegment | None:
    """Add columns and solve, until no other column would enter."""
    kkt_ratios = check.compute_null_kkt_ratios()
    column_count = len(kkt_ratios)
    capacity = get_initial_capacity(column_count)
    # A failed attempt is expensive, so none is made where most columns are likely to enter.
    is_likely_dense = 3 * capacity > column_count and np.mean(kkt_ratios > 1) > 0.8
    if is_likely_dense or np.isinf(kkt_ratios).mean() > 0.5:
        return None
    max_joining_count = 3 * capacity // 4
    for _ in range(MAX_ROUNDS):
        joining_count = min(np.count_nonzero(kkt_ratios > MIN_JOINING_KKT_RATIO), max_joining_count)
        working_set.add_columns(np.sort(np.argsort(-kkt_ratios)[: max(joining_count, 1)]))
        segment = _solve_working_set(working_set, capacity, config, lambdas)
        if not segment.gaps[0] <= config.tol:
            return None
        kkt_ratios = check.compute_kkt_ratios(segment.coefs[0])
        entering_count = np.count_nonzero(~(kkt_ratios < 1 - 1e-8))
        if entering_count == 0:
            return segment
        needed_size = len(working_set.columns) + entering_count
        if needed_size > column_count / 2:
            return None
        if needed_size > capacity:
            capacity *= 2
        max_joining_count = min(capacity, column_count // 2) - len(working_set.columns)
    return None


def _solve_working_set(
    working_set: _WorkingSet, capacity: int, config: SolverConfig, lambdas: np.ndarray
) -> PathSegment:
    columns, statistics = working_set.columns, working_set.pad_statistics(capacity)
    standardization = Standardization.from_statistics(
        statistics, config.standardize, config.intercept
    )
    penalty: Any = config.penalty
    padded_columns = np.pad(columns, (0, capacity - len(columns)), "edge")
    set_config = replace_penalty(config, penalty.take_columns(padded_columns))
    problem = GramProblem.from_statistics(statistics, standardization, config.loss)
    with jax.enable_x64(True):
        [result] = solve_batch([problem], set_config, lambdas)
    segment = PathSegment.from_result(0, result, standardization)
    return segment._replace(columns=columns, coefs=segment.coefs[:, : len(columns)])


class _WorkingSet:
    """A growing set of columns, with their statistics and their centered, weighted copy.

    In `statistics`, y comes first, and the columns follow in the order in which they joined.
    """

    def __init__(self, data: TrainingData) -> None:
        self._X = data.X
        self.weights = data.weights if (data.weights != 1).any() else None
        self.columns = np.empty(0, int)
        self.blocks = [data.y[:, None].copy()]  # `compute_statistics` centers and weights each
        self.statistics = compute_statistics(self.blocks[0], self.weights)

    def add_columns(self, columns: np.ndarray) -> None:
        """Border the statistics with those of ``columns``."""
        X, old = self._X, self.statistics
        block = X.take(columns, axis=1) if X.flags.c_contiguous else X[:, columns]
        block = block.astype(float, copy=False)
        new = compute_statistics(block, self.weights)
        border = np.vstack([earlier.T @ block for earlier in self.blocks])
        self.statistics = SufficientStatistics(
            weight_sum=old.weight_sum,
            mean_high=np.append(old.mean_high, new.mean_high),
            mean_low=np.append(old.mean_low, new.mean_low),
            scatter=np.block([[old.scatter, border], [border.T, new.scatter]]),
        )
        self.columns = np.append(self.columns, columns)
        self.blocks.append(block)

    def pad_statistics(self, capacity: int) -> SufficientStatistics:
        """Return the statistics of the columns, of zeros up to ``capacity``, and then of y."""
        statistics, size = self.statistics, len(self.columns)

        def pad_vector(vector: np.ndarray) -> np.ndarray:
            return np.concatenate([vector[1:], np.zeros(capacity - size), vector[:1]])

        scatter = np.zeros((capacity + 1, capacity + 1))
        scatter[:size, :size] = statistics.scatter[1:, 1:]
        scatter[-1] = scatter[:, -1] = pad_vector(statistics.scatter[0])
        mean_high, mean_low = pad_vector(statistics.mean_high), pad_vector(statistics.mean_low)
        return SufficientStatistics(statistics.weight_sum, mean_high, mean_low, scatter)

    def compute_residuals(self, coef: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the centered residuals times the roots of the weights, and the residuals' mean."""
        combination = np.append(1, -coef)
        block_ends = np.cumsum([block.shape[1] for block in self.blocks])
        parts = zip(self.blocks, np.split(combination, block_ends[:-1]), strict=True)
        centered = np.sum([block @ part for block, part in parts], axis=0)
        return centered, combination @ (self.statistics.mean_high + self.statistics.mean_low)


class _OptimalityCheck:
    """Measures how close each column outside a working set is to entering.

    It multiplies the user's X as it is, with no centered copy. A column whose mean is too large
    for that gets an infinite ratio, and so joins the set, where it is centered.
    """

    def __init__(
        self, data: TrainingData, working_set: _WorkingSet, config: SolverConfig, lam: float
    ) -> None:
        self._data = data
        self._working_set = working_set
        self._intercept = config.intercept
        with np.errstate(over="ignore", invalid="ignore"):  # the check of the range reports it
            self._statistics, self._xty = self._measure_columns()
        statistics = self._statistics
        data.validate_range(statistics)
        self.standardization = Standardization.from_statistics(
            statistics, config.standardize, config.intercept
        )
        assert config.loss.gram_form is not None
        unit_error = ResidualStatistics(1.0, statistics.variance[-1], statistics.weight_sum)
        self.curvature = 2 * config.loss.gram_form.value(unit_error)  # relative to RSS / 2n
        penalty: Any = config.penalty
        factors = 1 if penalty.factors is None else penalty.factors
        self._thresholds = lam * penalty.l1_ratio * factors
        self._mean = statistics.mean_high[:-1]
        std = np.sqrt(statistics.variance[:-1])
        self._is_imprecise = np.abs(self._mean) > MAX_MEAN_TO_STD_RATIO * std

    def compute_null_kkt_ratios(self) -> np.ndarray:
        """Return `compute_kkt_ratios` at zero coefficients, with no further pass over X."""
        return self._to_kkt_ratios(self._xty, self._statistics.mean_high[-1])

    def compute_kkt_ratios(self, coef: np.ndarray) -> np.ndarray:
        """Return each gradient over the threshold at which its column enters; 0 within the set."""
        residuals, mean_residual = self._working_set.compute_residuals(coef)
        residuals *= np.sqrt(self._data.weights)
        products = np.sum([residuals[rows] @ block for rows, block in self._iter_blocks()], axis=0)
        return self._to_kkt_ratios(products - residuals.sum() * self._mean, mean_residual)

    def _to_kkt_ratios(self, centered_products: np.ndarray, mean_residual: float) -> np.ndarray:
        weight_sum, products = self._statistics.weight_sum, centered_products
        if not self._intercept:
            products = products + weight_sum * mean_residual * self._mean
        gradient = products * (self.standardization.inverse_scale * (self.curvature / weight_sum))
        ratios = safe_divide(np.abs(gradient), self._thresholds, np.inf)
        ratios[self._is_imprecise] = np.inf
        ratios[self._working_set.columns] = 0
        return ratios

    def _measure_columns(self) -> tuple[SufficientStatistics, np.ndarray]:
        """Return approximate statistics of all columns, and their products with the centered y."""
        weights, of_y = self._data.weights, self._working_set.statistics
        weighted_y = self._working_set.blocks[0][:, 0] * np.sqrt(weights)
        sums, xty, squares = np.zeros((3, self._data.X.shape[1]))
        for rows, block in self._iter_blocks():
            sums += weights[rows] @ block
            xty += weighted_y[rows] @ block
            block_weights = None if self._working_set.weights is None else weights[rows]
            squares += compute_cross_products(block, block_weights, with_cross_products=False)
        X_mean = sums / of_y.weight_sum
        mean = np.append(X_mean, of_y.mean_high + of_y.mean_low)
        scatter = np.append(np.maximum(squares - sums * X_mean, 0), of_y.scatter)
        statistics = SufficientStatistics(of_y.weight_sum, mean, np.zeros_like(mean), scatter)
        return statistics, xty - weighted_y.sum() * X_mean

    def _iter_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        X = self._data.X
        for rows in iter_slices(len(X), ROW_BLOCK_ELEMENTS // X.shape[1]):
            yield rows, np.asarray(X[rows], float)
