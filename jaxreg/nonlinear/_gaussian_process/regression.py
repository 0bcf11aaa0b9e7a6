"""Gaussian process regression."""

import numbers
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._results.convergence import ConvergenceWarning
from jaxreg._utils.arguments import (
    check_boolean,
    check_integer,
    check_positive,
    make_rng,
    resolve_choice,
)
from jaxreg._utils.formatting import warn_at_caller
from jaxreg._utils.memory import get_memory_limit
from jaxreg._utils.types import FeatureNames, MatrixLike
from jaxreg.nonlinear._gaussian_process.hyperparameters import (
    LikelihoodObjective,
    OptimizationResult,
    Reparameterization,
    maximize_from_starts,
)
from jaxreg.nonlinear._gaussian_process.kernel_base import InitializationContext, Kernel
from jaxreg.nonlinear._gaussian_process.kernel_matrix import KernelLayout, flatten_hyperparameters
from jaxreg.nonlinear._gaussian_process.kernels import KERNELS_BY_NAME
from jaxreg.nonlinear._gaussian_process.marginal_likelihood import (
    MarginalLikelihood,
    configure_linear_algebra,
)
from jaxreg.nonlinear._gaussian_process.result import GaussianProcess
from jaxreg.nonlinear._validation import load_training_arrays

MAX_ROWS = 15_000
MAX_COLUMNS = 1_000
BYTES_PER_ROW_PAIR = 3 * 8  # three float64 matrices of n × n are alive at once
RESTART_THETA_STD = 1.5


class _StartFactors(NamedTuple):
    """A starting point, relative to the standard deviations of X and y."""

    length_scale: float
    noise: float


START_FACTORS = [
    _StartFactors(length_scale=1, noise=0.1),
    _StartFactors(length_scale=0.25, noise=0.1),  # random restarts are drawn around this one
    _StartFactors(length_scale=0.6, noise=1),
    _StartFactors(length_scale=0.04, noise=0.1),
]


class _Initializer(NamedTuple):
    """Computes starting hyperparameters from the user's values and the data."""

    kernel: Kernel
    noise: float | None
    X: np.ndarray
    y: np.ndarray  # centered
    weights: np.ndarray
    y_scale: float

    def initialize_kernel(self, factors: _StartFactors) -> Kernel:
        context = InitializationContext(self.X, self.y, self.y_scale, factors.length_scale)
        return self.kernel._initialize_from_data(context)

    def append_noise(self, kernel: Kernel, factors: _StartFactors) -> np.ndarray:
        """Return the hyperparameters of the initialized ``kernel``, followed by the noise."""
        noise = self.noise
        if noise is None:
            noise = factors.noise * self.y_scale * self.weights.mean() ** 0.5
        return np.append(flatten_hyperparameters(kernel), noise)


def _check_data_size(row_count: int, column_count: int, min_rows: int) -> None:
    if row_count < min_rows:
        raise ValueError(
            f"too few points: fitting a kernel needs {min_rows}, and X has {row_count}"
        )
    required_bytes = BYTES_PER_ROW_PAIR * row_count**2
    memory_limit = get_memory_limit()
    if row_count > MAX_ROWS or required_bytes > memory_limit:
        max_rows = min(MAX_ROWS, int((memory_limit / BYTES_PER_ROW_PAIR) ** 0.5))
        raise ValueError(
            f"X has {row_count:,} rows, too many for a Gaussian process: its time is cubic in "
            f"the rows, and it would need {required_bytes / 1e9:,.1f} GB of memory. The limit is "
            f"{max_rows:,}: fit a sample of the rows, or average neighboring ones and pass weights"
        )
    if column_count > MAX_COLUMNS:
        raise ValueError(
            f"X has {column_count:,} columns; the limit for a Gaussian process is {MAX_COLUMNS:,}"
        )


def _search_hyperparameters(
    objective: LikelihoodObjective,
    initializer: _Initializer,
    restarts: int,
    rng: np.random.Generator,
    tol: float,
    max_steps: int,
) -> OptimizationResult:
    """Maximize from `START_FACTORS`, and then from ``restarts`` random points."""
    starts = []
    for factors in START_FACTORS:
        hyperparameters = initializer.append_noise(initializer.initialize_kernel(factors), factors)
        starts.append(objective.reparameterization.to_theta(hyperparameters))
    best = maximize_from_starts(objective, starts, tol, max_steps)
    restart_center = starts[1]
    for offset in rng.normal(0, RESTART_THETA_STD, (restarts, len(restart_center))):
        result = objective.maximize(restart_center + offset, tol, max_steps)
        if result.log_likelihood > best.log_likelihood + tol:
            best = result
    return best


def gaussian_process(
    X: MatrixLike,
    y: ArrayLike,
    kernel: Kernel | str = "rbf",
    noise: float | None = None,
    *,
    weights: ArrayLike | None = None,
    mean: float | None = None,
    optimize: bool = True,
    restarts: int = 0,
    seed: int | None = 0,
    tol: float = 1e-8,
    max_steps: int = 500,
    feature_names: FeatureNames = None,
) -> GaussianProcess:
    """Model y as a constant mean, plus a random function with covariance `kernel`, plus noise.

    L-BFGS maximizes the marginal likelihood. It tries four starts on up to 256 rows, and continues
    from the best on all rows. The maximum is local. If the search does not reach one, there is a
    `ConvergenceWarning`.

    Args:
        X: The features, `(n, p)` or `(n,)`, with at most 15,000 rows and 1,000 columns.
        y: The target, `(n,)`.
        kernel: `"rbf"`, `"matern"`, `"periodic"`, `"linear"`, or a `Kernel`. Its hyperparameters
            are where the search starts, unless they are `fixed`.
        noise: The standard deviation of the noise, if it is known. By default it is fitted. It is
            never below 1e-5 of the kernel's amplitude.
        weights: Precisions: the noise at a row has the variance `noise² / weight`.
        mean: The prior mean. By default, the weighted mean of y.
        optimize: Whether to fit the hyperparameters. If false, `noise` is required.
        restarts: The number of additional searches on all rows, from random starts.
        seed: The seed of those starts.
        tol: The bound on the gain in log-likelihood that a Newton step predicts.
        max_steps: The maximum number of steps of each search.
        feature_names: A name for each column of X.

    Returns:
        The posterior, with the fitted kernel and noise.

    Raises:
        ValueError: If an argument is invalid, X has too few or too many rows, or the covariance
            matrix overflows or is singular.

    Examples:
        >>> import numpy as np
        >>> from jaxreg.nonlinear import gaussian_process
        >>> x = np.linspace(0, 6, 20)
        >>> gaussian_process(x, np.sin(x)).predict([np.pi / 2]).round(3).tolist()
        [1.0]
    """
    if not isinstance(kernel, Kernel):
        alternative = "an object such as RBF() + Linear()"
        kernel = resolve_choice("kernel", kernel, KERNELS_BY_NAME, alternative)
    if noise is not None:
        noise = check_positive("noise", noise, zero=True)
    optimize = check_boolean("optimize", optimize)
    if not optimize and noise is None:
        raise ValueError("with optimize=False nothing is fitted, so noise must be given")
    if mean is not None and not (isinstance(mean, numbers.Real) and np.isfinite(mean)):
        raise ValueError(f"mean must be a finite number or None, not {mean!r}")
    tol = check_positive("tol", tol)
    max_steps = check_integer("max_steps", max_steps, 1)
    restarts = check_integer("restarts", restarts, 0)
    rng = make_rng(seed)
    data = load_training_arrays(X, y, weights, feature_names)
    row_count, column_count = data.X.shape
    _check_data_size(row_count, column_count, min_rows=3 if optimize else 1)

    if mean is None:
        # Measured from one of its own values, a constant y has exactly that value as its mean.
        mean = data.y[0] + np.average(data.y - data.y[0], weights=data.weights)
    prior_mean = float(mean)
    centered_y = data.y - prior_mean
    y_scale = float(np.sqrt(np.mean(centered_y**2))) or 1e-16 * (abs(prior_mean) or 1)
    initializer = _Initializer(kernel, noise, data.X, centered_y, data.weights, y_scale)
    initial_kernel = initializer.initialize_kernel(START_FACTORS[0])
    hyperparameters = initializer.append_noise(initial_kernel, START_FACTORS[0])
    layout = KernelLayout.from_kernel(initial_kernel)
    likelihood = MarginalLikelihood(layout, data.X, centered_y, data.weights)
    coordinates = Reparameterization.from_layout(layout, hyperparameters, fit_noise=noise is None)

    # For a constant y, the likelihood has no maximum.
    should_search = bool(optimize and centered_y.any() and coordinates.is_fitted.any())
    gap, steps = 0.0, 0
    with configure_linear_algebra(row_count):
        if should_search:
            objective = LikelihoodObjective(likelihood, coordinates)
            result = _search_hyperparameters(objective, initializer, restarts, rng, tol, max_steps)
            hyperparameters = coordinates.to_hyperparameters(result.theta)
            gap, steps = result.gap, result.steps
        factorization = likelihood.factorize(hyperparameters, add_jitter=should_search)
    fitted_kernel = layout.build_kernel(hyperparameters[:-1])
    if factorization is None:
        raise ValueError(
            f"the covariance of {fitted_kernel} on X overflows or is singular: "
            "give hyperparameters nearer the scale of the data, or a larger noise"
        )
    converged = bool(gap <= tol)
    if not converged:
        message = (
            f"the marginal likelihood is not at a maximum: after {steps} steps, "
            f"its log could still increase by about {gap:.1e}"
        )
        warn_at_caller(ConvergenceWarning(message))
    return GaussianProcess(
        kernel=fitted_kernel,
        noise=float(factorization.noise_variance**0.5),
        mean=prior_mean,
        log_likelihood=factorization.log_likelihood,
        gap=gap,
        converged=converged,
        steps=steps,
        features=data.features,
        _likelihood=likelihood,
        _factorization=factorization,
    )
