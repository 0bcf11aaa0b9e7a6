"""What a request must satisfy to be solved from sufficient statistics alone."""

import numbers
from typing import Any

import numpy as np

from jaxreg._data.input_kinds import is_dask
from jaxreg._engine.request import FitRequest
from jaxreg._utils.arguments import check_integer


def find_unsupported_option(request: FitRequest) -> str | None:
    """Describe the first option that needs the rows themselves, or return None."""
    if request.config.loss.gram_form is None:
        return f"the loss {request.config.loss.name!r}"
    if check_integer("degree", request.options.get("degree", 1), 1) > 1:
        return "degree"
    if request.validation is None:
        return None
    folds, has_groups = request.validation.folds, request.validation.groups is not None
    if _lists_row_indices(folds):
        return "folds as a splitter or as pairs"
    if is_leave_one_out(folds) and not has_groups:
        return "folds='loo' without groups"
    if has_groups and not (is_leave_one_out(folds) or is_fold_count(folds)):
        return "checking labels of folds against groups"
    metric = request.validation.scorer.metric
    is_row_mean = metric.bounded_slopes is not None and metric.bounded_slopes.bounds is not None
    if metric.gram_form is None and not is_row_mean:
        return f"the metric {metric.name!r}"
    return None


def is_fold_count(folds: Any) -> bool:
    """Whether ``folds`` is a scalar, valid or not."""
    return isinstance(folds, numbers.Number | None) or getattr(folds, "ndim", 1) == 0


def is_leave_one_out(folds: Any) -> bool:
    """Whether ``folds`` is ``"loo"``. Any other string names a column of a stream."""
    return isinstance(folds, str) and folds == "loo"


def _lists_row_indices(folds: Any) -> bool:
    """Whether ``folds`` is a splitter, or pairs of row indices."""
    if isinstance(folds, str) or is_dask(folds) or is_fold_count(folds):
        return False
    if hasattr(folds, "split") or not hasattr(folds, "__len__"):
        return True
    first_entry = next(iter(folds), None)
    return isinstance(first_entry, tuple | list | np.ndarray) and len(first_entry) != 1
