"""``jaxreg fit``: split, cross-validate, refit and test."""

from dataclasses import dataclass, replace

import numpy as np

from jaxreg._api import cross_validate
from jaxreg._cli.column_analysis import ColumnAnalysis
from jaxreg._cli.evaluation import ModelEvaluator
from jaxreg._cli.options import Objective
from jaxreg._results.cross_validation import CrossValidation
from jaxreg._results.model import Model
from jaxreg._stats.holdout import train_test_split
from jaxreg._tabular.encoder import TableEncoder

DEFAULT_FOLD_COUNT = 10
LAMBDA_COUNT = 100
MIN_USABLE_ROWS = 3


@dataclass(frozen=True)
class FitSettings:
    """How to split the rows and select λ."""

    test_fraction: float
    fold_count: int | None
    rule: str
    seed: int

    def validate(self, source_name: str, usable_row_count: int) -> None:
        """Check the settings for a file with this many rows that have a target and a weight."""
        if not 0 <= self.test_fraction < 1:
            raise ValueError(
                f"--test must be a fraction from 0 to below 1, not {self.test_fraction:g}"
            )
        if usable_row_count < MIN_USABLE_ROWS:
            raise ValueError(f"{source_name} has {usable_row_count} usable rows: too few to fit")

    def resolve_fold_count(self, unit_count: int) -> int:
        """Return the number of folds for `unit_count` training rows or groups."""
        return self.fold_count or max(min(DEFAULT_FOLD_COUNT, unit_count), 2)


@dataclass(frozen=True, eq=False)
class FitReport:
    """The result of ``jaxreg fit``. With no test rows, `evaluator` has the training rows."""

    analysis: ColumnAnalysis
    objective: Objective
    settings: FitSettings
    fold_count: int
    cv: CrossValidation
    evaluator: ModelEvaluator
    train_row_count: int
    test_row_count: int
    zero_weight_row_count: int

    @property
    def model(self) -> Model:
        """The model to save. Unlike ``cv.model``, it inverts ``--log-target``."""
        return self.evaluator.model


def fit_in_memory(
    analysis: ColumnAnalysis, objective: Objective, settings: FitSettings
) -> FitReport:
    """Fit and test a model on the rows of `analysis`."""
    rows = analysis.rows
    usable_indices = np.flatnonzero(rows.weights)
    settings.validate(rows.table.source_name, len(usable_indices))

    def select_groups(indices: np.ndarray) -> np.ndarray | None:
        return None if rows.groups is None else rows.groups.codes[indices]

    if settings.test_fraction:
        train_indices, evaluation_indices = train_test_split(
            usable_indices,
            test_size=settings.test_fraction,
            groups=select_groups(usable_indices),
            seed=settings.seed,
        )
    else:
        train_indices = evaluation_indices = usable_indices

    X = analysis.X[train_indices]
    weights = rows.weights[train_indices]
    groups = select_groups(train_indices)
    unit_count = len(train_indices) if groups is None else len(np.unique(groups))
    fold_count = settings.resolve_fold_count(unit_count)
    options = objective.to_options(TableEncoder.from_table(X, weights))
    options["weights"] = weights
    cv = cross_validate(
        X,
        rows.fitted_y[train_indices],
        lambdas=LAMBDA_COUNT,
        folds=fold_count,
        groups=groups,
        metric=objective.select_metric(),
        rule=settings.rule,
        seed=settings.seed,
        **options,
    )

    model = replace(cv.model, log_target=analysis.log_target)
    evaluator = ModelEvaluator(model, rows.compute_target_sums(train_indices) / weights.sum())
    evaluator.add_batch(analysis, evaluation_indices)
    return FitReport(
        analysis=analysis,
        objective=objective,
        settings=settings,
        fold_count=fold_count,
        cv=cv,
        evaluator=evaluator,
        train_row_count=len(train_indices),
        test_row_count=len(usable_indices) - len(train_indices),
        zero_weight_row_count=len(rows.y) - len(usable_indices),
    )
