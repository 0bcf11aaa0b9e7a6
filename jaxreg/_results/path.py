"""The models along a grid of λ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from jaxreg._plotting.paths import plot_coefficient_paths, plot_target_curves
from jaxreg._results.chunked_predict import predict_out_of_core
from jaxreg._results.convergence import format_convergence_summary, join_certificate_names
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._results.model import MAX_DISPLAY_ROWS, Model, format_target_table, get_target_index
from jaxreg._results.model_record import (
    CenteredCoefficients,
    PerTarget,
    select_optional_entry,
    unwrap_scalar,
)
from jaxreg._utils.arrays import safe_divide
from jaxreg._utils.formatting import format_table
from jaxreg._utils.public import set_module
from jaxreg._utils.types import MatrixLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Indices = Sequence[int] | np.ndarray


@set_module("jaxreg")
@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """The models at each λ of a grid, in the units of the data.

    ``path[i]`` is the `Model` at ``lambdas[i]``, ``len(path)`` is L, and iteration yields each
    model in turn. A path holds NumPy arrays and can be pickled. If ``y`` has T columns, each array
    has a leading axis of length T.

    Attributes:
        lambdas: ``(L,)`` values of λ.
        coefs: ``(L, p)`` coefficients, whose columns are labeled by ``features.names``.
        intercepts: ``(L,)`` intercepts.
        gaps: ``(L,)`` values of the certificate.
        certificates: For each λ, what its gap measures: ``"duality gap"`` or
            ``"optimality residual"``.
        converged: ``(L,)`` booleans, true where the gap is at most ``tol``.
        steps: ``(L,)`` numbers of optimizer steps.
        features: The features of the models. ``features.names`` has the name of each.
        centred: With ``degree > 1``, the ``coef`` ``(L, p)`` and ``intercept`` ``(L,)`` of the
            polynomials in centered columns, as in `Model`. Otherwise None.
        blend: With ``relax=True``, the weight of the penalized fit. Otherwise None.
        targets: The names of the columns of ``y``, or None for a single target.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> path = jaxreg.path(X, y, lambdas=[1.0, 0.5])
        >>> path.coefs.round(6).tolist()
        [[1.0, 0.0], [1.5, 0.0]]
        >>> path[1].lam
        0.5
    """

    lambdas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    gaps: np.ndarray
    certificates: tuple[str, ...]
    converged: np.ndarray
    steps: np.ndarray
    features: FeatureTransformer
    centred: CenteredCoefficients | None = None
    blend: PerTarget = None
    targets: tuple[str, ...] | None = None

    def __len__(self) -> int:
        """Return L, the number of values of λ."""
        return self.lambdas.shape[-1]

    def __getitem__(self, index: int) -> Model:
        """Return the `Model` at ``lambdas[index]``. A negative ``index`` counts from the end."""
        lambda_axis = self.lambdas.ndim - 1

        def select_entry(array: np.ndarray) -> PerTarget:
            return unwrap_scalar(array.take(index, lambda_axis))

        centered = None
        if self.centred is not None:
            centered = CenteredCoefficients(
                select_entry(self.centred.coef), select_entry(self.centred.intercept)
            )
        return Model(
            coef=select_entry(self.coefs),
            intercept=select_entry(self.intercepts),
            lam=select_entry(self.lambdas),
            gap=select_entry(self.gaps),
            certificate=self.certificates[index],
            converged=select_entry(self.converged),
            steps=select_entry(self.steps),
            features=self.features,
            centred=centered,
            blend=self.blend,
            targets=self.targets,
        )

    def take(self, places: Indices) -> Path:
        """Select some values of λ.

        Args:
            places: Indices into the grid, in any order and possibly repeated.

        Returns:
            The path at ``lambdas[places]``.

        Raises:
            IndexError: If an index is out of range.

        Examples:
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> jaxreg.path(X, y, lambdas=[1.0, 0.5]).take([1]).lambdas.tolist()
            [0.5]
        """
        selected = self._index_arrays((slice(None), places) if self.targets else places)
        return replace(selected, certificates=tuple(self.certificates[index] for index in places))

    def target(self, which: int | str) -> Path:
        """Select one target of a multi-target path.

        Args:
            which: The index or the name of a column of ``y``.

        Returns:
            The single-target path.

        Raises:
            ValueError: If the path has a single target, or if not exactly one is named ``which``.
            IndexError: If the index ``which`` is out of range.

        Examples:
            >>> import jaxreg
            >>> X, Y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [[-2, -1], [-2, 1], [2, -1], [2, 1]]
            >>> path = jaxreg.path(X, Y, lambdas=[1.0, 0.5])
            >>> path.coefs.shape, path.target(0).coefs.shape
            ((2, 2, 2), (2, 2))
        """
        index = get_target_index(self.targets, which)
        blend = select_optional_entry(self.blend, index)
        return replace(self._index_arrays(index), blend=blend, targets=None)

    def _index_arrays(self, index: int | Indices | tuple[slice, Indices]) -> Path:
        """Return a copy in which each array with a λ axis is indexed by ``index``."""
        centered = None
        if self.centred is not None:
            centered = CenteredCoefficients(self.centred.coef[index], self.centred.intercept[index])
        return replace(
            self,
            lambdas=self.lambdas[index],
            coefs=self.coefs[index],
            intercepts=self.intercepts[index],
            gaps=self.gaps[index],
            converged=self.converged[index],
            steps=self.steps[index],
            centred=centered,
        )

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict the target of each row of ``X`` at every λ.

        Args:
            X: New rows, in any form that `Model.predict` accepts.

        Returns:
            ``(n, L)`` predictions, or ``(n, T, L)`` for T targets. A Dask collection gives a lazy
            Dask array, and chunks give an iterator of arrays.

        Raises:
            ValueError: If ``X`` lacks a column, has the wrong number of columns, or has an
                invalid value.
            TypeError: If the path has categorical or date columns and ``X`` is not a data frame.

        Examples:
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> jaxreg.path(X, y, lambdas=[1.0, 0.5]).predict([[2, 0]]).round(6).tolist()
            [[2.0, 3.0]]
        """
        row_shape = self.gaps.shape
        out_of_core = predict_out_of_core(self.predict, X, row_shape)
        if out_of_core is not None:
            return out_of_core
        fitted = self.centred or CenteredCoefficients(self.coefs, self.intercepts)
        coefs = fitted.coef.reshape(self.gaps.size, -1)
        predictions = self.features.transform(X) @ coefs.T + fitted.intercept.ravel()
        return predictions.reshape(len(predictions), *row_shape)

    def plot(self, ax: "Axes | None" = None, standardize: bool = True) -> "Axes":
        """Plot the coefficients against log λ, and mark any fit that did not converge.

        The largest coefficients are labeled, and the others are gray. With several targets, each
        has one line: the norm of its coefficients, relative to its maximum along the path.

        Args:
            ax: The Matplotlib axes to draw on. The default is a new figure.
            standardize: Whether to multiply each coefficient by the scale of its feature. If
                false, the coefficients are in the units of the data.

        Returns:
            The axes.

        Examples:
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> jaxreg.path(X, y, lambdas=[1.0, 0.5]).plot().get_xscale()
            'log'
        """
        coefs = self.coefs
        label = "coefficient"
        if standardize:
            coefs = (self.centred.coef if self.centred else self.coefs) * self.features.scale
            label = "standardised coefficient"
        if not self.targets:
            return plot_coefficient_paths(
                self.lambdas, coefs, self.converged, names=self.features.names, label=label, ax=ax
            )
        norms = np.linalg.norm(coefs, axis=2)
        return plot_target_curves(
            self.lambdas,
            safe_divide(norms, norms.max(axis=1, keepdims=True)),
            self.converged,
            names=self.targets,
            label="relative norm of the coefficients",
            ax=ax,
        )

    def __repr__(self) -> str:
        certificate = join_certificate_names(self.certificates)
        status = format_convergence_summary(self.converged, self.gaps, certificate)
        title = "Path" if self.blend is None else "Relaxed path"
        table = self._format_targets(self.targets) if self.targets else self._format_lambdas()
        return (
            f"{title} over {len(self)} values of λ and {self.coefs.shape[-1]} features: {status}\n"
            f"{table}"
        )

    def _format_targets(self, targets: tuple[str, ...]) -> str:
        support_sizes = np.count_nonzero(self.coefs[:MAX_DISPLAY_ROWS], axis=2)
        columns = {
            "largest λ": self.lambdas.max(axis=1),
            "smallest λ": self.lambdas.min(axis=1),
            "features": support_sizes.max(axis=1),
        }
        return format_target_table(targets, columns)

    def _format_lambdas(self) -> str:
        """Format one row for each of some evenly spaced indices of the grid."""
        indices = np.linspace(0, len(self) - 1, MAX_DISPLAY_ROWS).round().astype(int)
        rows: list[tuple[object, ...]] = [("λ", "features", "gap", "steps")]
        for index in np.unique(indices):
            support_size = np.count_nonzero(self.coefs[index])
            gap = f"{self.gaps[index]:.1e}"
            rows.append((self.lambdas[index], support_size, gap, self.steps[index]))
        return format_table(rows)
