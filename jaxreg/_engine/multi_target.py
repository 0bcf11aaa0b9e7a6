"""Share the passes over X among the searches for several targets or penalties."""

from dataclasses import replace

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.statistics import SufficientStatistics
from jaxreg._data.fold_statistics import FoldStatistics
from jaxreg._data.folds import FoldPlan
from jaxreg._data.targets import append_target_columns
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.fold_problems import FoldProblems
from jaxreg._engine.grid_plan import GridPlan
from jaxreg._engine.shifted_matrix import ShiftedMatrix

MAX_CACHED_ELEMENTS = 2**24  # in the statistics that are kept for the next target
TARGET_BATCH_SIZE = 64  # targets in one pass, or as many as X has columns if that is more


class MultiTargetCache:
    """Builds the `FoldProblems` of one target after another, and does their work on X once."""

    def __init__(self, data: TrainingData, Y: np.ndarray, folds: FoldPlan, intercept: bool) -> None:
        self._data = data
        self._Y = Y
        self._folds = folds
        self._shifted_matrix = ShiftedMatrix(data, intercept)
        self._batch_index = 0
        self._joint_statistics: dict[bool, _JointStatistics] = {}  # by `GridPlan.use_gram`

    def build_problems(
        self, target_index: int, config: SolverConfig, plan: GridPlan
    ) -> FoldProblems:
        """Return the problems of one target."""
        data = replace(self._data, y=np.ascontiguousarray(self._Y[:, target_index]))
        batch_size = max(data.X.shape[1], TARGET_BATCH_SIZE)
        batch_index, index_in_batch = divmod(target_index, batch_size)
        if batch_index != self._batch_index:
            self._batch_index, self._joint_statistics = batch_index, {}
        if plan.use_gram not in self._joint_statistics:
            Y = self._Y[:, batch_index * batch_size :][:, :batch_size]
            joint = _JointStatistics(append_target_columns(data, Y), self._folds, plan.use_gram)
            self._joint_statistics[plan.use_gram] = joint
        statistics = _TargetStatistics(self._joint_statistics[plan.use_gram], data, index_in_batch)
        return FoldProblems(data, self._folds, config, plan, statistics, self._shifted_matrix)


class _JointStatistics(FoldStatistics):
    """The statistics of X with several targets beside it. It caches those that fit in memory."""

    def __init__(self, data: TrainingData, folds: FoldPlan, has_cross_products: bool) -> None:
        super().__init__(data, folds, has_cross_products)
        self._cache: dict[tuple[str, int, bytes], SufficientStatistics] = {}

    def compute_union(self, counts: np.ndarray) -> SufficientStatistics:
        key = counts.dtype.char, counts.ndim, counts.tobytes()
        statistics = self._cache.get(key) or super().compute_union(counts)
        if len(self._cache) * (statistics.scatter.size + len(counts)) < MAX_CACHED_ELEMENTS:
            self._cache[key] = statistics
        return statistics


class _TargetStatistics(FoldStatistics):
    """The part of `_JointStatistics` that concerns X and one target."""

    def __init__(self, joint: _JointStatistics, data: TrainingData, target_index: int) -> None:
        super().__init__(data, joint.folds, joint.has_cross_products, precompute_partitions=False)
        self.partitions = joint.partitions
        self._joint = joint
        self._columns = np.append(np.arange(data.X.shape[1]), data.X.shape[1] + target_index)

    def compute_union(self, counts: np.ndarray) -> SufficientStatistics:
        joint, columns = self._joint.compute_union(counts), self._columns
        if self.has_cross_products:
            target_products = joint.scatter[..., columns[-1], columns]
            scatter = joint.scatter[..., : len(columns), : len(columns)].copy()
            scatter[..., -1, :] = target_products
            scatter[..., -1] = target_products
        else:
            scatter = joint.scatter[..., columns]
        mean_high, mean_low = joint.mean_high[..., columns], joint.mean_low[..., columns]
        return SufficientStatistics(joint.weight_sum, mean_high, mean_low, scatter)
