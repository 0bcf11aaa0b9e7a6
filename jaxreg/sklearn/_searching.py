"""The estimators that select ``alpha`` by cross-validation, with scikit-learn's grids and rules."""

# Do not rename this module: pickle and joblib files written by release 0.1.0 refer to it.

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils.metadata_routing import process_routing

from jaxreg._engine.ridge.fold_scores import SIGNED_ERROR
from jaxreg._utils.public import set_module
from jaxreg._utils.types import MatrixLike, TargetsLike
from jaxreg.sklearn._adapter import FitAdapter
from jaxreg.sklearn._single import Ridge

MIN_ALPHA = 1e-15  # the lower limit of scikit-learn's automatic grid


def _make_splits(adapter: FitAdapter, params: dict[str, Any]) -> list[Any]:
    """Return the estimator's folds. ``params`` reach its splitter by metadata routing."""
    split_params = {}
    if params:
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(f"passing {sorted(params)} to fit needs enable_metadata_routing=True")
        split_params = process_routing(adapter.estimator, "fit", **params).splitter.split
    return list(check_cv(adapter.estimator.cv).split(adapter.X, adapter.y, **split_params))


class _ElasticNetCVMixin:
    """The ``fit`` of `ElasticNetCV` and `LassoCV`."""

    alphas: Any
    eps: float
    positive: bool

    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Cross-validate the grid, and keep the best model, refitted on all rows.

        Args:
            X: An ``(n, p)`` array, numeric data frame or sparse matrix.
            y: The targets, ``(n,)``.
            sample_weight: One non-negative weight for each row, or one number for all.
            **params: Metadata for the splitter, such as ``groups``. It requires scikit-learn's
                ``enable_metadata_routing``.

        Returns:
            The fitted estimator.
        """
        adapter = FitAdapter(self, X, y, sample_weight)
        if not adapter.weights.any():
            raise ValueError("sample_weight is all zero, so there is nothing to fit")
        splits = _make_splits(adapter, params)
        l1_ratios = np.atleast_1d(getattr(self, "l1_ratio", 1.0))
        grids = np.array([self._make_alpha_grid(adapter, l1_ratio) for l1_ratio in l1_ratios])
        results = [
            adapter.cross_validate(grid, splits, penalty=adapter.make_penalty(l1_ratio))
            for l1_ratio, grid in zip(l1_ratios, grids, strict=True)
        ]
        mse = np.array([result.scores.T for result in results])  # (l1_ratios, alphas, folds)
        # jaxreg's mean weights each fold by its rows, but scikit-learn's is unweighted.
        ratio_index, alpha_index = np.unravel_index(mse.mean(axis=2).argmin(), grids.shape)

        self.mse_path_ = mse.squeeze()
        self.alpha_ = grids[ratio_index, alpha_index]
        has_several_grids = len(l1_ratios) > 1 and isinstance(self.alphas, numbers.Integral)
        self.alphas_ = grids if has_several_grids else grids[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = l1_ratios[ratio_index]
        model = results[ratio_index].path[alpha_index]
        adapter.set_elastic_net_attributes(model, float(self.alpha_), float(l1_ratios[ratio_index]))
        return self

    def _make_alpha_grid(self, adapter: FitAdapter, l1_ratio: float) -> np.ndarray:
        """Return the descending alphas: those given, or scikit-learn's automatic grid."""
        if not isinstance(self.alphas, numbers.Integral):
            return np.sort(np.asarray(self.alphas, float))[::-1]
        if l1_ratio == 0:
            raise ValueError("l1_ratio=0 has no automatic grid: pass an array as alphas")
        centered_y = adapter.y - adapter.compute_center(adapter.y)
        xty = (adapter.weights * centered_y) @ adapter.X / adapter.weights.sum()
        max_alpha = (xty if self.positive else abs(xty)).max() / l1_ratio
        if max_alpha <= MIN_ALPHA:
            return np.full(int(self.alphas), MIN_ALPHA)
        return np.geomspace(max_alpha, max_alpha * self.eps, int(self.alphas))


@set_module("jaxreg.sklearn")
class LassoCV(_ElasticNetCVMixin, linear_model.LassoCV):
    """`Lasso` at the alpha with the smallest held-out squared error.

    The parameters are scikit-learn's. The fitted attributes include those of `Lasso`.

    Attributes:
        alpha_: The selected alpha.
        alphas_: The descending grid of alphas.
        mse_path_: The held-out squared error for each alpha and fold.

    Examples:
        >>> from jaxreg.sklearn import LassoCV
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> float(LassoCV(alphas=[1.0, 0.5], cv=4).fit(X, y).alpha_)
        0.5
    """


@set_module("jaxreg.sklearn")
class ElasticNetCV(_ElasticNetCVMixin, linear_model.ElasticNetCV):
    """`ElasticNet` at the alpha and ``l1_ratio`` with the smallest held-out squared error.

    The parameters are scikit-learn's. The fitted attributes include those of `LassoCV`.

    Attributes:
        l1_ratio_: The selected ``l1_ratio``.

    Examples:
        >>> from jaxreg.sklearn import ElasticNetCV
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> float(ElasticNetCV(alphas=[1.0, 0.5], cv=4).fit(X, y).alpha_)
        0.5
    """


class _IdentityRegressor(RegressorMixin, BaseEstimator):
    """Returns its input, so that a scikit-learn scorer can score precomputed predictions."""

    def predict(self, y_pred: np.ndarray) -> np.ndarray:
        return y_pred


@set_module("jaxreg.sklearn")
class RidgeCV(linear_model.RidgeCV):
    """`Ridge` at the best of ``alphas``: by exact leave-one-out, unless ``cv`` is given.

    The parameters are scikit-learn's.

    Attributes:
        coef_: The coefficients, ``(p,)`` or ``(T, p)``.
        intercept_: The intercept of each target.
        alpha_: The selected alpha, or one for each target with ``alpha_per_target``.
        best_score_: The score at ``alpha_``.
        cv_results_: With ``store_cv_results``, the leave-one-out squared error for each row,
            target and alpha; or the prediction, if ``scoring`` is given.

    Examples:
        >>> from jaxreg.sklearn import RidgeCV
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> float(RidgeCV(alphas=[1.0, 0.5]).fit(X, y).alpha_)
        0.5
    """

    def fit(
        self, X: MatrixLike, y: TargetsLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Cross-validate ``alphas``, and refit the best on all rows.

        Args:
            X: An ``(n, p)`` array, numeric data frame or sparse matrix.
            y: The targets, ``(n,)`` or ``(n, T)``.
            sample_weight: One non-negative weight for each row, or one number for all.
            **params: Metadata for the splitter, such as ``groups``. It requires scikit-learn's
                ``enable_metadata_routing``.

        Returns:
            The fitted estimator.
        """
        adapter = FitAdapter(self, X, y, sample_weight)
        alphas = np.array(self.alphas, float, ndmin=1)
        if self.cv is not None:
            self._select_by_grid_search(adapter, alphas, params)
        elif params:
            raise ValueError(f"cv=None is leave-one-out, which takes no {sorted(params)}")
        else:
            scores = self._score_leave_one_out(adapter, alphas)
            self.alpha_ = alphas[scores.argmax(axis=-1)]
            self.best_score_ = scores.max(axis=-1)
        ridge = Ridge(alpha=self.alpha_, fit_intercept=self.fit_intercept)
        ridge.fit(adapter.X, adapter.y, adapter.weights)
        adapter.set_coefficients(ridge.coef_, ridge.intercept_)
        return self

    def _select_by_grid_search(
        self, adapter: FitAdapter, alphas: np.ndarray, params: dict[str, Any]
    ) -> None:
        if self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need cv=None")
        ridge = Ridge(fit_intercept=self.fit_intercept)
        if get_config()["enable_metadata_routing"]:
            ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        splits = _make_splits(adapter, params)
        search = GridSearchCV(
            ridge, {"alpha": alphas}, scoring=self.scoring, cv=splits, refit=False
        )
        search.fit(adapter.X, adapter.y, **_get_weight_params(adapter))
        self.alpha_ = search.best_params_["alpha"]
        self.best_score_ = search.best_score_

    def _score_leave_one_out(self, adapter: FitAdapter, alphas: np.ndarray) -> np.ndarray:
        """Return the score of each alpha: ``(L,)``, or ``(T, L)`` with ``alpha_per_target``."""
        if not (alphas > 0).all():
            raise ValueError(f"alphas must be > 0 for leave-one-out, but has {alphas.min():g}")
        row_count, target_count = adapter.Y.shape
        if row_count == 1:
            raise ValueError("leave-one-out needs more than 1 sample")
        is_per_target = self.alpha_per_target and target_count > 1
        needs_residuals = self.scoring is not None or self.store_cv_results
        result = adapter.cross_validate(
            2 * alphas,  # jaxreg's ridge penalty is ‖w‖² / 2
            "loo",
            penalty="ridge",
            loss="sse",
            metric=SIGNED_ERROR if needs_residuals else "mse",
        )
        if not needs_residuals:
            scores = -result.mean.reshape(target_count, -1) * adapter.weights.mean()
            return scores if is_per_target else scores.mean(axis=0)

        has_weight = adapter.weights > 0
        residuals = np.zeros((row_count, target_count, len(alphas)))
        residuals_by_target = result.scores.reshape(target_count, has_weight.sum(), -1)
        residuals[has_weight] = residuals_by_target.swapaxes(0, 1)
        if self.scoring is None:
            squared_errors = adapter.weights[:, None, None] * residuals**2
            self.cv_results_ = squared_errors.reshape(*adapter.y.shape, -1)
            return -squared_errors.mean(axis=0 if is_per_target else (0, 1))

        predictions = adapter.Y[..., None] - residuals
        if self.store_cv_results:
            self.cv_results_ = predictions.reshape(*adapter.y.shape, -1)
        if not is_per_target:
            return self._apply_scorer(adapter, predictions, adapter.y)
        return np.array(
            [
                self._apply_scorer(adapter, predictions[:, target], adapter.Y[:, target])
                for target in range(target_count)
            ]
        )

    def _apply_scorer(
        self, adapter: FitAdapter, predictions: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """Score ``predictions``, whose last axis is alpha, by ``scoring``."""
        scorer = get_scorer(self.scoring)
        weight_params = _get_weight_params(adapter)
        scores = [
            scorer(_IdentityRegressor(), y_pred.reshape(y.shape), y, **weight_params)
            for y_pred in np.moveaxis(predictions, -1, 0)
        ]
        return np.array(scores)


def _get_weight_params(adapter: FitAdapter) -> dict[str, np.ndarray]:
    """Return the ``sample_weight`` keyword, only if it was given: a scorer may not accept it."""
    return {"sample_weight": adapter.weights} if adapter.is_weighted else {}
