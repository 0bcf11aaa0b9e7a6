"""The data that a strategy solves a request on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxreg._data.folds import FoldPlan, make_folds
from jaxreg._data.targets import Targets, read_targets
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.request import FitRequest, ValidationSettings
from jaxreg._results.path_segment import PathSegment

# The rows as one fold's training set preprocessed them, and the solutions that it found.
type FoldFits = tuple[TrainingData, Sequence[PathSegment]]
# (target index, fits of each fold) -> held-out scores (K, L)
type SourceScorer = Callable[[int, Sequence[FoldFits]], np.ndarray]


@dataclass(frozen=True, eq=False)
class FitData:
    """Validated rows in memory, with their targets and folds.

    A stream is first compressed to a few rows with the same sufficient statistics. The last two
    fields lead back from those rows to the stream.
    """

    training: TrainingData  # its y is the first target
    targets: Targets
    validation: ValidationSettings | None
    origin: np.ndarray | None = None  # (p + T,) what was subtracted from the columns of X and y
    source_scorer: SourceScorer | None = None  # for a metric that the compressed rows cannot give

    @classmethod
    def from_arrays(cls, X: Any, y: Any, request: FitRequest) -> FitData:
        """Validate an X and a y that are in memory."""
        training, targets = read_targets(X, y, request.feature_names, request.options)
        return cls(training, targets, request.validation)

    @property
    def target_count(self) -> int:
        """The number of columns of y."""
        return self.targets.Y.shape[1]

    @cached_property
    def folds(self) -> FoldPlan:
        """The folds. They are built on first use, because leave-one-out ridge needs none."""
        if self.validation is None:
            return FoldPlan.without_folds(len(self.training.y))
        validation = self.validation
        return make_folds(validation.folds, validation.groups, validation.seed, self.training)
