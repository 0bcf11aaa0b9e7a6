"""The form in which the general solver sees each training set."""

from typing import NamedTuple

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.solver_plan import should_use_gram, should_use_working_sets
from jaxreg._data.sparse_utils import is_sparse
from jaxreg._data.training_data import TrainingData

# A sparse X gets a Gram matrix up to the first width, and up to the second if it is dense enough.
SPARSE_GRAM_MIN_FEATURES = 1024
SPARSE_GRAM_MAX_FEATURES = 4096
SPARSE_GRAM_ELEMENTS_PER_NONZERO = 16


class GridPlan(NamedTuple):
    """How one loss and penalty are solved on data of one shape."""

    use_gram: bool  # each training set is a `GramProblem`, and otherwise a `DesignProblem`
    use_sparse_design: bool  # the solver multiplies by a sparse X
    use_working_sets: bool  # it solves on a subset of the columns, and checks the others


def plan_grid(config: SolverConfig, data: TrainingData) -> GridPlan:
    """Apply the rules of `solver_plan` to the shape and the sparsity of ``data``."""
    row_count, column_count = data.X.shape
    use_gram = should_use_gram(config, row_count, column_count)
    if is_sparse(data.X):
        width = np.sqrt(SPARSE_GRAM_ELEMENTS_PER_NONZERO * data.X.nnz)
        max_width = np.clip(width, SPARSE_GRAM_MIN_FEATURES, SPARSE_GRAM_MAX_FEATURES)
        use_gram = use_gram and bool(column_count <= max_width)
    use_sparse_design = is_sparse(data.X) and not use_gram
    use_working_sets = should_use_working_sets(config, row_count, column_count, use_sparse_design)
    return GridPlan(use_gram, use_sparse_design, use_working_sets)
