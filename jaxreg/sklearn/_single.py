"""The estimators with a fixed ``alpha``."""

# Do not rename this module: pickle and joblib files written by release 0.1.0 refer to it.

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn import linear_model

from jaxreg._data.fold_statistics import compute_data_statistics
from jaxreg._data.sparse_utils import is_sparse
from jaxreg._data.targets import append_target_columns
from jaxreg._data.training_data import TrainingData
from jaxreg._linalg.least_squares import solve_min_norm
from jaxreg._linalg.qr import reduce_least_squares
from jaxreg._utils.parallel import limit_blas_threads
from jaxreg._utils.public import set_module
from jaxreg._utils.types import MatrixLike, TargetsLike
from jaxreg.sklearn._adapter import FitAdapter

LSQR_TOLERANCE = 1e-14
MIN_LSQR_ITERATIONS = 100


@set_module("jaxreg.sklearn")
class LinearRegression(linear_model.LinearRegression):
    """Least squares, with scikit-learn's parameters. Dependent columns get the minimum norm.

    Attributes:
        coef_: The coefficients, ``(p,)`` or ``(T, p)``.
        intercept_: The intercept of each target.
        rank_: The rank of the centered X, if it is dense. For float32, singular values below
            ``tol`` times the largest count as 0. For float64, only those at rounding level do.
        singular_: The singular values of the centered X, if it is dense.

    Examples:
        >>> from jaxreg.sklearn import LinearRegression
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> LinearRegression().fit(X, y).predict([[2, 0]]).round(6).tolist()
        [4.0]
    """

    def fit(self, X: MatrixLike, y: TargetsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model: by one QR factorization, unless X is sparse or ``positive`` is set.

        Args:
            X: An ``(n, p)`` array, numeric data frame or sparse matrix.
            y: The targets, ``(n,)`` or ``(n, T)``.
            sample_weight: One non-negative weight for each row, or one number for all.

        Returns:
            The fitted estimator.
        """
        adapter = FitAdapter(self, X, y, sample_weight, check_finite=False)
        has_sparse_X = is_sparse(adapter.X)
        if self.positive and has_sparse_X:
            raise TypeError("positive=True needs dense data, and X is sparse: pass X.toarray()")
        if not (self.positive or has_sparse_X):
            self._fit_by_qr(adapter)
            return self
        model = adapter.fit(0.0, penalty=adapter.make_penalty(l1_ratio=0))
        coef = model.coef[..., : adapter.X.shape[1]]
        if has_sparse_X:  # jaxreg minimizes the standardized norm, and scikit-learn the plain norm
            coef = _project_onto_row_space(adapter, coef)
        adapter.set_coefficients(coef, squeeze=False)
        return self

    def _fit_by_qr(self, adapter: FitAdapter) -> None:
        row_count, column_count = adapter.X.shape
        first_target_data = TrainingData.from_arrays(
            adapter.X, adapter.Y[:, 0], adapter.weights, None
        )
        data = append_target_columns(first_target_data, adapter.Y)
        statistics = compute_data_statistics(data, with_cross_products=False)
        means = statistics.mean_high + statistics.mean_low
        shift = means if self.fit_intercept else np.zeros_like(means)
        with limit_blas_threads():
            design, targets = reduce_least_squares(data, data.weights, shift, column_count)
        solution = solve_min_norm(
            design, targets, self._get_rank_cutoff(adapter), with_singular_values=True
        )
        self.rank_ = solution.rank
        # Rows of weight 0 were dropped, and contribute singular values of 0.
        missing_count = min(row_count, column_count) - len(solution.singular_values)
        self.singular_ = np.pad(solution.singular_values, (0, missing_count))
        intercepts = shift[column_count:] - shift[:column_count] @ solution.coef
        adapter.set_coefficients(solution.coef.T, intercepts, squeeze=False)

    def _get_rank_cutoff(self, adapter: FitAdapter) -> float:
        """Return the cutoff that defines ``rank_``, which must agree with scikit-learn's."""
        if adapter.X.dtype == np.float32:
            # Rounding to float32 gives dependent columns singular values far above float64's eps.
            return self.tol
        # NumPy's rule. For large n, `compute_rank_cutoff` is smaller, and would count a column
        # and its copy with a large offset as independent, which scikit-learn does not.
        return max(adapter.X.shape) * np.finfo(float).eps


def _project_onto_row_space(adapter: FitAdapter, coef: np.ndarray) -> np.ndarray:
    """Return the minimum-norm coefficients with the same fitted values, without densifying X."""
    X = adapter.X[np.flatnonzero(adapter.weights)].astype(float)
    center = adapter.compute_center(adapter.X)
    centered_X = LinearOperator(
        X.shape,
        matvec=lambda vector: X @ vector - center @ vector,
        rmatvec=lambda vector: vector @ X - center * vector.sum(),
        dtype=float,
    )
    coefs = np.atleast_2d(coef).astype(float)
    max_iterations = MIN_LSQR_ITERATIONS + 2 * min(X.shape)
    for target_coef in coefs:
        projected, _, iteration_count, *_ = lsqr(
            centered_X,
            centered_X @ target_coef,
            atol=LSQR_TOLERANCE,
            btol=LSQR_TOLERANCE,
            conlim=0,
            iter_lim=max_iterations,
        )
        if iteration_count < max_iterations:  # otherwise the original fit is more accurate
            target_coef[:] = projected
    return coefs


@set_module("jaxreg.sklearn")
class Ridge(linear_model.Ridge):
    """Minimize SSE + alpha·‖w‖², with scikit-learn's parameters.

    ``alpha`` may have one value for each target.

    Attributes:
        coef_: The coefficients, ``(p,)`` or ``(T, p)``.
        intercept_: The intercept of each target.
        n_iter_: The number of optimizer steps plus 1, for each target.
        solver_: ``"jaxreg"``.

    Examples:
        >>> from jaxreg.sklearn import Ridge
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> Ridge(alpha=4).fit(X, y).predict([[2, 0]]).round(6).tolist()
        [2.0]
    """

    def fit(self, X: MatrixLike, y: TargetsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Args:
            X: An ``(n, p)`` array, numeric data frame or sparse matrix.
            y: The targets, ``(n,)`` or ``(n, T)``.
            sample_weight: One non-negative weight for each row, or one number for all.

        Returns:
            The fitted estimator.
        """
        adapter = FitAdapter(self, X, y, sample_weight, check_finite=False)
        alphas = np.asarray(self.alpha, float).squeeze()
        target_count = adapter.Y.shape[1]
        if alphas.size not in (1, target_count):
            raise ValueError(f"alpha has {alphas.size} values, but y has {target_count} targets")
        # jaxreg's ridge penalty is ‖w‖² / 2, so λ is 2·alpha.
        model = adapter.fit(2 * alphas, loss="sse", penalty=adapter.make_penalty(l1_ratio=0))
        adapter.set_coefficients(model.coef, model.intercept)
        self.n_iter_ = np.atleast_1d(model.steps) + 1
        self.solver_ = "jaxreg"
        return self


class _ElasticNetMixin:
    """The ``fit`` of `ElasticNet` and `Lasso`."""

    alpha: float
    l1_ratio: float

    def fit(
        self,
        X: MatrixLike,
        y: TargetsLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the model.

        Args:
            X: An ``(n, p)`` array, numeric data frame or sparse matrix.
            y: The targets, ``(n,)`` or ``(n, T)``.
            sample_weight: One non-negative weight for each row, or one number for all.
            check_input: Ignored: the input is always validated.

        Returns:
            The fitted estimator.
        """
        adapter = FitAdapter(self, X, y, sample_weight, check_finite=False)
        model = adapter.fit(self.alpha, penalty=adapter.make_penalty(self.l1_ratio))
        adapter.set_elastic_net_attributes(model, self.alpha, self.l1_ratio)
        return self


@set_module("jaxreg.sklearn")
class ElasticNet(_ElasticNetMixin, linear_model.ElasticNet):
    """Minimize SSE / 2n + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖² / 2).

    The parameters are scikit-learn's, and the fitted attributes are those of `Lasso`.

    Examples:
        >>> from jaxreg.sklearn import ElasticNet
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> ElasticNet(alpha=2).fit(X, y).predict([[2, 0]]).round(6).tolist()
        [1.0]
    """


@set_module("jaxreg.sklearn")
class Lasso(_ElasticNetMixin, linear_model.Lasso):
    """Minimize SSE / 2n + alpha·‖w‖₁, with scikit-learn's parameters.

    Attributes:
        coef_: The coefficients, ``(p,)`` or ``(T, p)``.
        intercept_: The intercept of each target.
        dual_gap_: The duality gap of each target.
        n_iter_: The number of optimizer steps plus 1, for each target.

    Examples:
        >>> from jaxreg.sklearn import Lasso
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> Lasso(alpha=0.5).fit(X, y).predict([[2, 0]]).round(6).tolist()
        [3.0]
    """
