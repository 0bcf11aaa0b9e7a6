"""Training sets that each impute missing values and center polynomial terms on their own rows.

A penalized fit depends on both steps, so one shared matrix would leak the held-out rows.
"""

from dataclasses import replace

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.standardization import Standardization
from jaxreg._data.fold_statistics import FoldStatistics
from jaxreg._data.folds import FoldPlan
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.fold_problems import FoldProblem, FoldProblems
from jaxreg._engine.grid_plan import GridPlan

MAX_CACHED_ELEMENTS = 2**22  # in the matrices of all training sets; past it, each is rebuilt


def needs_per_fold_preprocessing(data: TrainingData, folds: FoldPlan) -> bool:
    """Whether each training set needs its own matrix."""
    return data.differs_by_fold and len(folds) > 0


class PerFoldPreprocessedProblems(FoldProblems):
    """Each training set has its own matrix, and its solutions are in its own centered terms."""

    shares_X = False

    def __init__(
        self,
        data: TrainingData,
        folds: FoldPlan,
        config: SolverConfig,
        plan: GridPlan | None = None,
    ) -> None:
        self._data_by_fold = {len(folds): data}
        super().__init__(data, folds, config, plan, _make_lazy_statistics(data, folds))

    def get_fold_data(self, fold: int) -> TrainingData:
        data = self._data_by_fold.get(fold)
        if data is None:
            data = self.data.refit_preprocessing(self.compute_row_weights(fold))
        self.polynomials[fold] = data.polynomial
        if data.X.size * len(self.folds) <= MAX_CACHED_ELEMENTS:
            self._data_by_fold[fold] = data
        return data

    def get_scoring_statistics(self, fold: int) -> FoldStatistics:
        return _make_lazy_statistics(self.get_fold_data(fold), self.folds)

    def build_design_problem(self, fold: int, standardization: Standardization) -> DesignProblem:
        return self._isolate_fold(fold).build_design_problem(0, standardization)

    def solve_least_squares(self, fold: int, standardization: Standardization) -> np.ndarray:
        return self._isolate_fold(fold).solve_least_squares(0, standardization)

    def _build_problem(self, fold: int) -> FoldProblem:
        return self._isolate_fold(fold).full_data_problem

    def _isolate_fold(self, fold: int) -> FoldProblems:
        """Return one training set as a data set of its own, with no folds."""
        data = replace(self.get_fold_data(fold), weights=self.compute_row_weights(fold))
        no_folds = FoldPlan.without_folds(len(data.y))
        return FoldProblems(data, no_folds, self.requested_config, self.plan)


def _make_lazy_statistics(data: TrainingData, folds: FoldPlan) -> FoldStatistics:
    """Return statistics that read no row until they are used."""
    return FoldStatistics(data, folds, with_cross_products=False, precompute_partitions=False)
