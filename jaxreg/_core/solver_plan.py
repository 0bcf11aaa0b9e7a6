"""All choices of algorithm in the core: the warm start, Gram or design form, and working sets.

The choices depend only on static information: the `SolverConfig` and the shape of the data. With
``optimizer="auto"`` in float64 on dense data, the first matching row selects the warm start:

    loss              penalty                     shape                       method
    ----------------  --------------------------  --------------------------  ----------------
    Gram, degree 2    lasso                       p <= max(3n, 1024)          LASSO_PATH
    Gram, degree 1    lasso, no bounds            p <= max(3n, 1024)          LASSO_PATH
    Gram, degree 2    ridge, no bounds                                        RIDGE
    Gram, degree 2    elastic net                                             DOUGLAS_RACHFORD
    nonsmooth         any of those, no bounds     p <= 1024                   INTERIOR_POINT
    Huber, on retry   any of those, no bounds     p <= 1024                   INTERIOR_POINT
    Huber             lasso, no bounds            n < 4p and n + p <= 2048    HUBER_PATH
    Huber             convex                      n >= 4p                     MAJORIZATION
    anything else                                                             EXTRAPOLATION
"""

from dataclasses import replace
from enum import Enum, auto

from jaxreg._core.config import SolverConfig
from jaxreg._core.problem import Problem
from jaxreg.losses import GramForm
from jaxreg.optim._registry import OPTIMIZERS_BY_NAME
from jaxreg.penalties import get_bounds, get_structure

# Up to this width, a Gram matrix costs less than working sets, however few rows there are.
GRAM_ALWAYS_MAX_FEATURES = 192
GRAM_MAX_FEATURES_PER_ROW = 2

# Up to either width, the lasso's path on all columns costs less than working sets.
LASSO_PATH_ALWAYS_MAX_FEATURES = 512
LASSO_PATH_MAX_FEATURES_PER_ROW = 3
# Where working sets do not apply, the path still beats the solver loop up to this width.
LASSO_PATH_MAX_FEATURES = 1024

# Up to this width, an interior-point start beats primal-dual steps.
INTERIOR_POINT_MAX_FEATURES = 1024
# An interior-point start costs about as much as the larger of these numbers of steps.
FIRST_ATTEMPT_MIN_STEPS = 1000
FIRST_ATTEMPT_STEPS_PER_FEATURE = 10

HUBER_PATH_MAX_ROWS_PLUS_FEATURES = 2048
# From this ratio, majorization is faster for Huber's loss than its path.
MAJORIZATION_MIN_ROWS_PER_FEATURE = 4
# The rounds of majorization can take this many steps in total, which `max_steps` must allow.
MAJORIZATION_MAX_TOTAL_STEPS = 800


class WarmStartMethod(Enum):
    """How the starting points of the solver loop are computed."""

    # These solve the whole grid at once, up to rounding error.
    LASSO_PATH = auto()
    HUBER_PATH = auto()
    RIDGE = auto()
    INTERIOR_POINT = auto()
    # This extrapolates from the solutions at the preceding λ.
    EXTRAPOLATION = auto()
    # These refine the extrapolated point with iterations of their own.
    DOUGLAS_RACHFORD = auto()
    MAJORIZATION = auto()

    @property
    def is_exact(self) -> bool:
        """Whether the method solves the whole grid at once."""
        return self in (
            WarmStartMethod.LASSO_PATH,
            WarmStartMethod.HUBER_PATH,
            WarmStartMethod.RIDGE,
            WarmStartMethod.INTERIOR_POINT,
        )

    @property
    def usually_converges(self) -> bool:
        """Whether the starting points usually meet the tolerance with no step of the loop."""
        return self.is_exact or self is WarmStartMethod.DOUGLAS_RACHFORD


def select_warm_start(config: SolverConfig, row_count: int, column_count: int) -> WarmStartMethod:
    """Select the warm start for dense data of this shape."""
    if not config.allow_exact_start:
        return WarmStartMethod.EXTRAPOLATION
    if config.loss.gram_form is not None:
        return _select_gram_form_warm_start(config, config.loss.gram_form, row_count, column_count)
    if config.loss.bounded_slopes is not None:
        return _select_bounded_slopes_warm_start(config, row_count, column_count)
    return WarmStartMethod.EXTRAPOLATION


def _select_gram_form_warm_start(
    config: SolverConfig, gram_form: GramForm, row_count: int, column_count: int
) -> WarmStartMethod:
    structure = get_structure(config.penalty)
    has_bounds = get_bounds(config.penalty) is not None
    is_quadratic = gram_form.homogeneity_degree == 2
    max_path_width = max(LASSO_PATH_MAX_FEATURES_PER_ROW * row_count, LASSO_PATH_MAX_FEATURES)

    if structure.is_lasso and (is_quadratic or not has_bounds) and column_count <= max_path_width:
        return WarmStartMethod.LASSO_PATH
    if structure.is_ridge and is_quadratic and not has_bounds:
        return WarmStartMethod.RIDGE
    if structure.is_elastic_net and is_quadratic:
        return WarmStartMethod.DOUGLAS_RACHFORD
    return WarmStartMethod.EXTRAPOLATION


def _select_bounded_slopes_warm_start(
    config: SolverConfig, row_count: int, column_count: int
) -> WarmStartMethod:
    structure = get_structure(config.penalty)
    has_bounds = get_bounds(config.penalty) is not None
    allows_interior_point = (
        structure.is_elastic_net_family
        and not has_bounds
        and column_count <= INTERIOR_POINT_MAX_FEATURES
    )
    # A smooth loss first tries the faster methods below. They fail if it is nearly nonsmooth.
    if allows_interior_point and not (config.loss.is_smooth and config.first_attempt):
        return WarmStartMethod.INTERIOR_POINT
    if not config.loss.is_smooth:
        return WarmStartMethod.EXTRAPOLATION

    if row_count >= MAJORIZATION_MIN_ROWS_PER_FEATURE * column_count:
        # Majorization rescales λ, which would change the shape of a nonconvex penalty.
        if structure.is_convex and config.max_steps >= MAJORIZATION_MAX_TOTAL_STEPS:
            return WarmStartMethod.MAJORIZATION
    elif (
        structure.is_lasso
        and not has_bounds
        and config.unpenalized_indices is None
        and row_count + column_count <= HUBER_PATH_MAX_ROWS_PLUS_FEATURES
        and _has_symmetric_slopes(config)
    ):
        return WarmStartMethod.HUBER_PATH
    return WarmStartMethod.EXTRAPOLATION


def _has_symmetric_slopes(config: SolverConfig) -> bool:
    assert config.loss.bounded_slopes is not None
    bounds = config.loss.bounded_slopes.bounds
    return bounds is None or bounds[0] == -bounds[1]


def select_problem_warm_start(problem: Problem, config: SolverConfig) -> WarmStartMethod:
    """Select the warm start for ``problem``."""
    if problem.is_sparse:
        return WarmStartMethod.EXTRAPOLATION
    return select_warm_start(config, *problem.shape)


def plan_attempts(problem: Problem, config: SolverConfig) -> list[SolverConfig]:
    """Return the configurations to try in order, until one converges."""
    first_config = replace(config, first_attempt=True)
    if select_problem_warm_start(problem, first_config).usually_converges:
        return [replace(first_config, max_steps=0), config]  # The first then compiles no loop.
    if select_problem_warm_start(problem, config) is WarmStartMethod.INTERIOR_POINT:
        # Stop the first attempt once its steps have cost as much as the interior-point start.
        _, column_count = problem.shape
        step_budget = max(FIRST_ATTEMPT_MIN_STEPS, FIRST_ATTEMPT_STEPS_PER_FEATURE * column_count)
        return [replace(first_config, max_steps=min(step_budget, config.max_steps)), config]
    return [config]


def should_use_gram(config: SolverConfig, row_count: int, column_count: int) -> bool:
    """Return whether a `GramProblem` applies, and costs less than a `DesignProblem`."""
    if config.loss.gram_form is None:
        return False
    method = select_warm_start(config, row_count, column_count)
    if method is WarmStartMethod.RIDGE:  # On wide data, it factorizes an n × n matrix instead.
        return column_count <= row_count
    if method is WarmStartMethod.LASSO_PATH:
        max_features_per_row = LASSO_PATH_MAX_FEATURES_PER_ROW
    else:
        max_features_per_row = GRAM_MAX_FEATURES_PER_ROW
    return column_count <= max(max_features_per_row * row_count, GRAM_ALWAYS_MAX_FEATURES)


def should_use_working_sets(
    config: SolverConfig, row_count: int, column_count: int, sparse: bool = False
) -> bool:
    """Return whether the solutions are sparse and the columns numerous enough for working sets.

    ``sparse`` is whether X is a sparse matrix.
    """
    if not get_structure(config.penalty).selects_features:
        return False
    if config.optimizer not in (OPTIMIZERS_BY_NAME["fista"], OPTIMIZERS_BY_NAME["primal_dual"]):
        return False  # Any other optimizer runs on the problem as the user posed it.
    if column_count <= GRAM_ALWAYS_MAX_FEATURES:
        return False
    if sparse:
        return True
    if column_count <= GRAM_MAX_FEATURES_PER_ROW * row_count:
        return False
    if should_use_gram(config, row_count, column_count):
        return False
    uses_path = select_warm_start(config, row_count, column_count) is WarmStartMethod.LASSO_PATH
    return not (uses_path and column_count <= LASSO_PATH_ALWAYS_MAX_FEATURES)
