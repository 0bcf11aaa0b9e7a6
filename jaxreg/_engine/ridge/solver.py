"""Ridge for all targets at any λ, from one factorization of one training set."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.standardization import Standardization
from jaxreg._core.statistics import SufficientStatistics
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.lambda_grid import make_automatic_grid
from jaxreg._engine.ridge.svd import RidgeSVD
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg.losses import ResidualStatistics
from jaxreg.penalties import L2

MAX_FACTORIZATION_SIZE = 10_000  # rows or columns, whichever are fewer


class RidgeSolver:
    """The targets ``Y`` ``(n, T)`` on the rows of ``data`` that have weight.

    `RidgeSVD` works with alpha, which is λ in the units of the loss RSS / 2n. This class converts
    λ, and treats λ = 0 apart: least squares has its own factorization, of standardized columns.
    """

    def __init__(
        self,
        data: TrainingData,
        Y: np.ndarray,
        config: SolverConfig,
        statistics: SufficientStatistics | None = None,
    ) -> None:
        if min(data.X.shape) > MAX_FACTORIZATION_SIZE:
            raise ValueError(
                f"folds='loo' factorizes X, which may not have more than "
                f"{MAX_FACTORIZATION_SIZE:,} of both rows and columns, but has shape "
                f"{data.X.shape}: give a count of folds"
            )
        self.data = data
        self.Y = Y
        self.config = config
        self.target_count = Y.shape[1]
        self._statistics = statistics
        self._svds: dict[bool, RidgeSVD] = {}

    def get_svd(self, is_penalized: bool) -> RidgeSVD:
        """Return the factorization for λ > 0, or else for λ = 0. It is computed on first use."""
        if is_penalized not in self._svds:
            self._svds[is_penalized] = RidgeSVD(
                self.data, self.Y, self.config, is_penalized, self._statistics
            )
        return self._svds[is_penalized]

    def compute_curvature(self, weight_sum: Any) -> Any:
        """Return the loss on rows of total weight ``weight_sum``, as a multiple of RSS / 2n."""
        gram_form = self.config.loss.gram_form
        assert gram_form is not None
        return 2 * gram_form.value(ResidualStatistics(1.0, None, weight_sum))

    def evaluate_at_lambdas(
        self, lambdas: np.ndarray, compute: Callable[[RidgeSVD, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return ``compute(svd, alphas)``, of shape ``(..., T, L)``, where any λ may be 0."""
        is_zero = lambdas == 0
        alphas = lambdas / self.compute_curvature(self.data.weights.sum())
        if is_zero.all():
            return compute(self.get_svd(is_penalized=False), alphas)
        table = compute(self.get_svd(is_penalized=True), np.where(is_zero, alphas.max(), alphas))
        if is_zero.any():
            least_squares = compute(
                self.get_svd(is_penalized=False), np.zeros_like(alphas[..., :1])
            )
            np.copyto(table, least_squares, where=is_zero)
        return table

    def compute_gaps(self, lambdas: np.ndarray) -> np.ndarray:
        """Return the certificates ``(T, L)``, for ``lambdas`` of shape ``(L,)`` or ``(T, L)``."""
        return self.evaluate_at_lambdas(self.broadcast_lambdas(lambdas), RidgeSVD.compute_gaps)

    def compute_coefficients(self, lambdas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients ``(T, L, p)`` and the intercepts ``(T, L)``."""

        def compute_by_feature(svd: RidgeSVD, alphas: np.ndarray) -> np.ndarray:
            return svd.compute_coefs(alphas).transpose(2, 0, 1)

        by_feature = self.evaluate_at_lambdas(self.broadcast_lambdas(lambdas), compute_by_feature)
        coefs, svd = by_feature.transpose(1, 2, 0), self.get_svd(bool(lambdas.any()))
        return coefs, svd.y_mean[:, None] - coefs @ svd.standardization.center[:-1]

    def broadcast_lambdas(self, lambdas: np.ndarray) -> np.ndarray:
        """Return a new ``(T, L)`` array, from a grid that may be shared by all targets."""
        return lambdas * np.ones((self.target_count, 1))

    def describe_features(self, lambdas: np.ndarray) -> FeatureTransformer:
        """Return the features, from a factorization that ``lambdas`` already needed."""
        mean_square = self.get_svd(bool(lambdas.any())).standardization.mean_square
        return FeatureTransformer.from_training_data(self.data, np.sqrt(mean_square[:-1]))

    def make_grid(self, count: int) -> np.ndarray:
        """Return the automatic grid of the target that needs the largest λ.

        Ridge's λ has no units of y, so all targets can share a grid.
        """
        svd = self.get_svd(is_penalized=True)
        penalized = np.flatnonzero(svd.factors) if svd.factors.any() else np.arange(1)
        factors = np.where(svd.factors > 0, svd.factors, 1)[penalized]
        xty = svd.xty[penalized] * np.sqrt(factors)[:, None]
        xty /= np.sqrt(np.where(svd.null_mse > 0, svd.null_mse, 1))
        # A grid depends only on the gradient and the curvatures at zero, and one row can have both.
        row = xty.T[[np.einsum("jt,jt->t", xty, xty).argmax()]]
        mean_square = np.append(svd.standardization.diagonal[penalized], 1)
        identity = Standardization(np.zeros_like(mean_square), np.ones(len(penalized)), mean_square)
        problem = DesignProblem.from_arrays(
            row, np.ones(1), np.array([svd.weight_sum]), identity, self.config.loss, False
        )
        with jax.enable_x64(True):
            return make_automatic_grid(problem, L2(factors), self.data, count)
