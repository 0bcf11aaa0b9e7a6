"""Translate a scikit-learn ``fit`` call to jaxreg's API, and the result to fitted attributes."""

import numbers
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import exceptions
from sklearn.utils.validation import check_array, validate_data

from jaxreg._api import cross_validate, fit
from jaxreg._core.config import Options
from jaxreg._data.sparse_utils import to_dense
from jaxreg._results.convergence import ConvergenceWarning
from jaxreg._results.cross_validation import CrossValidation
from jaxreg._results.model import Model
from jaxreg._utils.formatting import warn_at_caller
from jaxreg._utils.types import FoldsLike, MatrixLike, TargetsLike
from jaxreg.losses import LossLike
from jaxreg.penalties import L1, L2, ElasticNet, Penalty

# The solver aims for this gap even if the estimator's `tol` is larger: from an exact start, that
# usually takes no extra steps.
TARGET_GAP = 1e-10
DEFAULT_TOL = 1e-6  # for an estimator without `tol`
MIN_TOL = 1e-14
STEPS_PER_ITERATION = 50  # optimizer steps for each coordinate-descent pass in `max_iter`
# A smaller X is padded to this shape, so that all small fits share their compiled code.
PADDED_ROW_COUNT = 256
PADDED_COLUMN_COUNT = 32
# Above these sizes of the active set, refining an elastic net would cost as much as fitting it.
MAX_REFINED_COLUMNS = 500
MAX_REFINED_ELEMENTS = 2**16
MIN_REFINED_L2_FRACTION = 1e-10  # of the trace: below it, the system may be nearly singular


class FitAdapter:
    """One call of an estimator's ``fit``, with its validated arguments.

    Attributes:
        estimator: The scikit-learn estimator.
        X: The ``(n, p)`` array or CSR matrix, in float64 or float32.
        y: The targets, ``(n,)`` or ``(n, T)`` as they were given.
        Y: ``y`` as ``(n, T)``.
        weights: The ``(n,)`` sample weights, which are 1 by default.
        is_weighted: Whether ``sample_weight`` was given.
    """

    def __init__(
        self,
        estimator: Any,
        X: MatrixLike,
        y: TargetsLike,
        sample_weight: ArrayLike | None,
        *,
        check_finite: bool = True,
    ) -> None:
        """Without ``check_finite``, jaxreg's own validation rejects NaN, with no extra pass."""
        estimator._validate_params()
        self.estimator = estimator
        self.X, validated_y = _validate_data(estimator, X, y, check_finite=check_finite)
        self.y = np.asarray(to_dense(validated_y), float)
        self.Y = self.y.reshape(len(self.y), -1)
        self.is_weighted = sample_weight is not None
        self.weights = _validate_sample_weight(sample_weight, len(self.y))

    def make_penalty(self, l1_ratio: float) -> Penalty:
        """Return the penalty with this ``l1_ratio``, bounded below if ``positive`` is set."""
        lower = 0.0 if getattr(self.estimator, "positive", False) else None
        if l1_ratio == 0:
            return L2(lower=lower)
        if l1_ratio < 1:
            return ElasticNet(float(l1_ratio), lower=lower)
        return L1(lower=lower)

    def fit(self, lam: ArrayLike, *, penalty: Penalty, loss: LossLike = "squared") -> Model:
        """Call `jaxreg.fit`. The model may have padding columns."""
        X, y, weights = self._pad_data()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = fit(X, y, lam, **self._make_options(loss, penalty, weights))
        self._warn_if_not_converged(model.gap)
        return model

    def cross_validate(
        self,
        lambdas: np.ndarray,
        folds: FoldsLike,
        *,
        penalty: Penalty | str,
        loss: LossLike = "squared",
        metric: LossLike = "mse",
    ) -> CrossValidation:
        """Call `jaxreg.cross_validate`. The models may have padding columns."""
        X, y, weights = self._pad_data()
        options = self._make_options(loss, penalty, weights)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = cross_validate(X, y, lambdas, folds, metric=metric, **options)
        self._warn_if_not_converged(np.append(result.gaps, result.model.gap))
        return result

    def compute_center(self, values: Any) -> np.ndarray:
        """Return the weighted column means of ``values``, or zeros without an intercept."""
        means = self.weights @ values / self.weights.sum()
        return means if self.estimator.fit_intercept else np.zeros_like(means)

    def set_coefficients(
        self, coef: np.ndarray, intercept: ArrayLike | None = None, *, squeeze: bool = True
    ) -> None:
        """Set ``coef_`` and ``intercept_``, in scikit-learn's shapes and the dtype of X.

        Args:
            coef: The coefficients of each target. Padding columns are dropped.
            intercept: The intercept of each target. By default it is computed from the means.
            squeeze: Whether a y of shape ``(n, 1)`` gets a ``coef_`` of shape ``(p,)``.
        """
        coef = np.atleast_2d(coef)[:, : self.X.shape[1]]
        is_vector = len(coef) == 1 and (squeeze or self.y.ndim == 1)
        self.estimator.coef_ = (coef[0] if is_vector else coef).astype(self.X.dtype)
        if not self.estimator.fit_intercept:
            self.estimator.intercept_ = 0.0
            return
        if intercept is None:
            intercept = self.compute_center(self.Y) - coef @ self.compute_center(self.X)
        intercepts = np.array(intercept, self.X.dtype, ndmin=1)
        self.estimator.intercept_ = intercepts[0] if self.y.ndim == 1 else intercepts

    def set_elastic_net_attributes(self, model: Model, alpha: float, l1_ratio: float) -> None:
        """Set ``coef_``, ``intercept_``, ``dual_gap_`` and ``n_iter_`` from ``model``."""
        coefs = np.atleast_2d(model.coef)
        refined_coefs = np.array(
            [
                self._refine_active_set(coef, y, l1=alpha * l1_ratio, l2=alpha * (1 - l1_ratio))
                for coef, y in zip(coefs, self.Y.T, strict=True)
            ]
        )
        is_unchanged = np.array_equal(refined_coefs, coefs)
        self.set_coefficients(refined_coefs, model.intercept if is_unchanged else None)
        # jaxreg's gap is relative to the null objective, and scikit-learn's is absolute.
        centered_Y = self.Y - self.compute_center(self.Y)
        null_objective = self.weights @ centered_Y**2 / self.weights.sum() / 2
        dual_gaps = model.gap * null_objective
        self.estimator.dual_gap_ = dual_gaps[0] if len(dual_gaps) == 1 else dual_gaps
        self.estimator.n_iter_ = np.add(model.steps, 1).tolist()  # the warm start counts as 1

    @property
    def _tol(self) -> float:
        return max(getattr(self.estimator, "tol", DEFAULT_TOL), MIN_TOL)

    def _make_options(
        self, loss: LossLike, penalty: Penalty | str, weights: np.ndarray | None
    ) -> Options:
        max_iter = getattr(self.estimator, "max_iter", None)
        return Options(
            loss=loss,
            penalty=penalty,
            weights=weights,
            standardize=False,
            intercept=self.estimator.fit_intercept,
            tol=min(self._tol, TARGET_GAP),
            max_steps=STEPS_PER_ITERATION * max_iter if max_iter else None,
        )

    def _pad_data(self) -> tuple[Any, np.ndarray, np.ndarray | None]:
        """Return X, y and the weights. Rows of weight 0 and columns of zeros change no fit."""
        row_count, column_count = self.X.shape
        if row_count > PADDED_ROW_COUNT or column_count > PADDED_COLUMN_COUNT:
            return self.X, self.y, self.weights if self.is_weighted else None
        X = np.zeros((PADDED_ROW_COUNT, PADDED_COLUMN_COUNT))
        X[:row_count, :column_count] = to_dense(self.X)
        Y = np.zeros((PADDED_ROW_COUNT, self.Y.shape[1]))
        Y[:row_count] = self.Y
        weights = np.zeros(PADDED_ROW_COUNT)
        weights[:row_count] = self.weights
        return X, Y, weights

    def _warn_if_not_converged(self, gaps: np.ndarray | float) -> None:
        """Warn with scikit-learn's category, against the estimator's ``tol``."""
        if not np.all(gaps <= self._tol):
            message = (
                f"The fit has not converged: its gap is {np.max(gaps):.1e}, and tol is "
                f"{self._tol:g}. Scale the features, or increase alpha or max_iter."
            )
            warn_at_caller(exceptions.ConvergenceWarning(message))

    def _refine_active_set(
        self, coef: np.ndarray, y: np.ndarray, l1: float, l2: float
    ) -> np.ndarray:
        """Solve the elastic net exactly for the signs of ``coef``, if that is inexpensive.

        A gap of `TARGET_GAP` determines the coefficients to only five digits.
        """
        active = np.flatnonzero(coef)
        is_inexpensive = (
            len(active) <= MAX_REFINED_COLUMNS and len(y) * len(active) <= MAX_REFINED_ELEMENTS
        )
        if l1 == 0 or l2 == 0 or len(active) == 0 or not is_inexpensive:
            return coef
        columns = to_dense(self.X[:, active]).astype(float)
        columns -= self.compute_center(columns)
        weighted_transpose = columns.T * (self.weights / self.weights.sum())
        hessian = weighted_transpose @ columns + l2 * np.eye(len(active))
        if l2 < MIN_REFINED_L2_FRACTION * hessian.trace():
            return coef
        signs = np.sign(coef[active])
        xty = weighted_transpose @ (y - self.compute_center(y))
        refined = np.zeros_like(coef)
        refined[active] = np.linalg.solve(hessian, xty - l1 * signs)
        return refined if (refined[active] * signs > 0).all() else coef


def _validate_data(estimator: Any, X: Any, y: Any, *, check_finite: bool) -> tuple[Any, Any]:
    """Validate X and y as scikit-learn does, which also sets ``n_features_in_``."""
    is_converted = _is_float64_array(X, ndim=2) and _is_float64_array(y, ndim=1)
    if not check_finite and is_converted and len(X) == len(y):
        # `check_array` would change nothing, and takes longer than a small fit.
        return validate_data(estimator, X, y, skip_check_array=True)
    return validate_data(
        estimator,
        X,
        y,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        y_numeric=True,
        multi_output=estimator.__sklearn_tags__().target_tags.multi_output,
        ensure_all_finite=check_finite,
    )


def _is_float64_array(values: Any, ndim: int) -> bool:
    if type(values) is not np.ndarray:
        return False
    return values.dtype == np.float64 and values.ndim == ndim and values.size > 0


def _validate_sample_weight(sample_weight: ArrayLike | None, row_count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(row_count)
    if isinstance(sample_weight, numbers.Number):
        sample_weight = np.full(row_count, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have shape {(row_count,)}, not {weights.shape}")
    return weights
