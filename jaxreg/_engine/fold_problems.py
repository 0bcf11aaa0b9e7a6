"""Turn each training set into a problem for the solver."""

from dataclasses import replace

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.custom_loss import validate_loss
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.gram_problem import GramProblem
from jaxreg._core.least_squares import compute_rank_cutoff
from jaxreg._core.objective_checks import check_custom_penalty, check_null_loss
from jaxreg._core.polynomial_features import PolynomialFeatures
from jaxreg._core.standardization import Standardization
from jaxreg._core.statistics import SufficientStatistics
from jaxreg._data.fold_statistics import CACHE_BLOCK_ELEMENTS, FoldStatistics
from jaxreg._data.folds import FoldPlan
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.grid_plan import GridPlan, plan_grid
from jaxreg._engine.shifted_matrix import ShiftedMatrix
from jaxreg._linalg import qr
from jaxreg._linalg.least_squares import solve_min_norm
from jaxreg._utils.arrays import safe_divide
from jaxreg._utils.parallel import get_worker_count, parallel_map
from jaxreg.penalties import get_bounds

MAX_PRECOMPUTED_ELEMENTS = 2**24  # in the statistics of all training sets together

type FoldProblem = tuple[GramProblem | DesignProblem, Standardization]


class FoldProblems:
    """Builds each training set's problem on request, so that few exist at the same time.

    The training sets are numbered as in `FoldPlan`: the K folds, and then all rows. Searches over
    several targets or penalties pass ``statistics`` and ``shifted_matrix``, to compute them once.
    """

    shares_X = True  # whether all training sets have the same matrix

    def __init__(
        self,
        data: TrainingData,
        folds: FoldPlan,
        config: SolverConfig,
        plan: GridPlan | None = None,
        statistics: FoldStatistics | None = None,
        shifted_matrix: ShiftedMatrix | None = None,
    ) -> None:
        uses_weights = bool(len(folds) or np.ptp(data.weights))  # a fold is a mask of weights
        loss = validate_loss(config.loss, len(data.y), float, uses_weights)
        check_custom_penalty(config, data.X.shape[1])
        self.data = data
        self.folds = folds
        self.requested_config = config
        self.config = replace(config, loss=loss)
        self.plan = plan or plan_grid(config, data)
        self.statistics = statistics or FoldStatistics(
            data, folds, with_cross_products=self.plan.use_gram
        )
        self.polynomials: dict[int, PolynomialFeatures | None] = {}  # of sets that have their own
        self._shifted_matrix = shifted_matrix or ShiftedMatrix(data, config.intercept)
        self._precomputed = self._precompute_statistics()
        self.full_data_problem = self._build_problem(len(folds))
        check_null_loss(self.full_data_problem[0])

    def get_fold_data(self, fold: int) -> TrainingData:
        """Return all rows, with the preprocessing that one training set learned."""
        return self.data

    def compute_row_weights(self, fold: int) -> np.ndarray:
        """Return the weight of each row in one training set."""
        return self.statistics.compute_row_weights(self.folds.train[fold])

    def get_scoring_statistics(self, fold: int) -> FoldStatistics:
        """Return the statistics that the solutions of one training set are scored on."""
        return self.statistics

    def get_problem(self, fold: int) -> FoldProblem:
        """Return the problem of one training set, and its map back to the user's units."""
        return self.full_data_problem if fold == len(self.folds) else self._build_problem(fold)

    def build_design_problem(self, fold: int, standardization: Standardization) -> DesignProblem:
        """Return the problem of one training set on the rows, even if it has a Gram form."""
        X, shift = self._shifted_matrix.get_matrix_and_shift()
        shifted = standardization._replace(center=standardization.center - np.append(shift, 0))
        weights = self.compute_row_weights(fold)
        return DesignProblem.from_arrays(
            X, self.data.y, weights, shifted, self.config.loss, self.config.intercept
        )

    def solve_least_squares(self, fold: int, standardization: Standardization) -> np.ndarray:
        """Return the unpenalized coefficients of one training set, in the solver's units."""
        weights = self.compute_row_weights(fold)
        column_count = len(standardization.inverse_scale)
        design, target = qr.reduce_least_squares(
            self.data, weights, standardization.center, column_count
        )
        std = np.sqrt(standardization.mean_square[:-1])
        cutoff = compute_rank_cutoff(self.data.count_rows(weights), column_count)
        coef = solve_min_norm(design, target, cutoff, column_scale=std).coef[:, 0]
        return safe_divide(coef, standardization.inverse_scale)

    def _build_problem(self, fold: int) -> FoldProblem:
        if self._precomputed:
            statistics, standardization = self._precomputed[fold]
        else:
            statistics, standardization = self._compute_fold_statistics(fold)
        if not self.plan.use_gram:
            return self.build_design_problem(fold, standardization), standardization
        problem = GramProblem.from_statistics(statistics, standardization, self.config.loss)
        return problem, standardization

    def _compute_fold_statistics(self, fold: int) -> tuple[SufficientStatistics, Standardization]:
        statistics = self.statistics.compute_union(self.folds.train[fold])
        self.data = self.data.validate_range(statistics)  # the set of all rows is built first
        standardization = self.config.make_standardization(
            statistics, self.data.y, lambda: self.compute_row_weights(fold)
        )
        return statistics, standardization

    def _precompute_statistics(self) -> list[tuple[SufficientStatistics, Standardization]]:
        """Merge the statistics of all training sets in one read of the partitions, if they fit."""
        set_count, partition_count = self.folds.train.shape
        width = self.data.X.shape[1] + 1
        element_count = set_count * width * (width + partition_count)
        if not self.plan.use_gram or self.statistics.partitions is None:
            return []
        if element_count > MAX_PRECOMPUTED_ELEMENTS:
            return []
        thread_count = get_worker_count() if element_count > CACHE_BLOCK_ELEMENTS else 1
        groups = np.array_split(self.folds.train, min(thread_count, set_count))
        stacks = parallel_map(self.statistics.compute_union, groups)
        self.data = self.data.validate_range(stacks[-1].get_slice(-1))
        config, precomputed = self.config, []
        for stack in stacks:
            standardizations = Standardization.from_statistics(
                stack, config.standardize, config.intercept, get_bounds(config.penalty)
            )
            for index in range(len(stack.weight_sum)):
                precomputed.append((stack.get_slice(index), standardizations.get_slice(index)))
        return precomputed
