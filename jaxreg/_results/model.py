"""A linear model at one λ."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from jaxreg._results.chunked_predict import predict_out_of_core
from jaxreg._results.convergence import format_convergence_flag
from jaxreg._results.model_record import CenteredCoefficients, ModelRecord, select_optional_entry
from jaxreg._results.serialization import read_model, to_json
from jaxreg._utils.atomic_write import write_atomically
from jaxreg._utils.formatting import format_table
from jaxreg._utils.public import set_module
from jaxreg._utils.types import MatrixLike

MAX_DISPLAY_ROWS = 12  # in a printed table


@set_module("jaxreg")
@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelRecord):
    """A linear model at one λ, in the units of the data.

    `fit`, `load`, ``path[i]`` and ``CrossValidation.model`` each give one. It holds NumPy arrays
    and can be pickled. If ``y`` has T columns, ``coef`` is ``(T, p)``, and ``intercept``, ``lam``,
    ``gap``, ``converged``, ``steps`` and ``blend`` are ``(T,)`` arrays.

    Attributes:
        coef: ``(p,)`` coefficients, labeled by ``features.names``.
        intercept: The intercept, which is 0 with ``intercept=False``.
        lam: The penalty strength λ.
        gap: The value of the certificate. It is 0 at the optimum.
        certificate: What ``gap`` measures: ``"duality gap"`` or ``"optimality residual"``. A
            relaxed model names both, and its ``gap`` is the larger.
        converged: Whether ``gap`` is at most ``tol``.
        steps: The number of optimizer steps. It is 0 if the warm start had already converged.
        features: The features of the model. ``features.names`` has the name of each.
        centred: With ``degree > 1``, the ``coef`` and ``intercept`` of the polynomial in centered
            columns, which is the form that is penalized. ``coef`` is its expansion in powers of
            the original columns. Otherwise None.
        blend: With ``relax=True``, the weight of the penalized fit; the unpenalized refit has
            weight ``1 - blend``. Otherwise None.
        targets: The names of the columns of ``y``, or None for a single target.
        log_target: Whether ``jaxreg fit --log-target`` fitted the model to log y, in which case
            `predict` applies ``exp``.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> model = jaxreg.fit(X, y, lam=0.5)
        >>> model.coef.round(6).tolist(), model.converged
        ([1.5, 0.0], True)
    """

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict the target of each row of ``X``.

        Args:
            X: ``(n, p)`` array, sparse matrix or data frame. A data frame's columns are matched
                by name, in any order, and the others are ignored. ``X`` may also be a memory map,
                a Dask collection or an iterable of chunks.

        Returns:
            ``(n,)`` predictions, or ``(n, T)`` for T targets. A Dask collection gives a lazy Dask
            array, and chunks give an iterator of arrays.

        Raises:
            ValueError: If ``X`` lacks a column, has the wrong number of columns, or has an
                invalid value.
            TypeError: If the model has categorical or date columns and ``X`` is not a data frame.

        Examples:
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> jaxreg.fit(X, y, lam=0.5).predict([[2, 0]]).round(6).tolist()
            [3.0]
        """
        out_of_core = predict_out_of_core(self.predict, X, self.coef.shape[:-1])
        if out_of_core is not None:
            return out_of_core
        fitted = self.centred or self
        # A fixed memory layout fixes the summation order, so a loaded model predicts identically.
        coef = np.ascontiguousarray(fitted.coef)
        predictions = self.features.transform(X) @ coef.T + fitted.intercept
        if not self.log_target:
            return predictions
        with np.errstate(over="ignore"):
            return np.exp(predictions)

    def flags(self, X: MatrixLike) -> list[str]:
        """Describe, for each row of ``X``, what makes its prediction less reliable.

        The flags are ``unseen category``, ``filled in`` for an imputed value, and ``far outside
        the training range`` for a value beyond that range by more than a tenth of its width.

        Args:
            X: New rows, as for `predict`.

        Returns:
            One string for each row, which is empty if the row has no flag.

        Raises:
            ValueError: If the model was not fitted on a data frame.

        Examples:
            >>> import jaxreg
            >>> import pandas as pd
            >>> X = pd.DataFrame({"a": [-1, -1, 1, 1], "b": [-1, 1, -1, 1]})
            >>> model = jaxreg.fit(X, [-2, -2, 2, 2], lam=0.5)
            >>> model.flags(pd.DataFrame({"a": [0, 5], "b": [0, 0]}))
            ['', 'far outside the training range: a=5']
        """
        return self.features.describe_flags(X)

    def save(self, file: str | PathLike[str]) -> None:
        """Write the model as JSON, for `load`.

        The file holds the coefficients, the certificate, any polynomial features, a format version
        and a checksum. For a data frame it also holds each column's range and mean, and each
        category's name and count.

        Args:
            file: The path to write. An existing file is replaced atomically.

        Raises:
            OSError: If ``file`` cannot be written.

        Examples:
            >>> import pathlib, tempfile
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     file = pathlib.Path(directory, "model.json")
            ...     jaxreg.fit(X, y, lam=0.5).save(file)
            ...     file.exists()
            True
        """
        write_atomically({Path(file): to_json(self)})

    def target(self, which: int | str) -> Model:
        """Select one target of a multi-target model.

        Args:
            which: The index or the name of a column of ``y``.

        Returns:
            The single-target model.

        Raises:
            ValueError: If the model has a single target, or if not exactly one is named ``which``.
            IndexError: If the index ``which`` is out of range.

        Examples:
            >>> import jaxreg
            >>> X, Y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [[-2, -1], [-2, 1], [2, -1], [2, 1]]
            >>> jaxreg.fit(X, Y, lam=0.5).target(1).coef.round(6).tolist()
            [0.0, 0.5]
        """
        index = get_target_index(self.targets, which)
        centered = None
        if self.centred is not None:
            centered = CenteredCoefficients(
                self.centred.coef[index], self.centred.intercept[index].item()
            )
        return replace(
            self,
            coef=self.coef[index],
            intercept=self.intercept[index].item(),
            lam=self.lam[index].item(),
            gap=self.gap[index].item(),
            converged=self.converged[index].item(),
            steps=self.steps[index].item(),
            centred=centered,
            blend=select_optional_entry(self.blend, index),
            targets=None,
        )

    def __repr__(self) -> str:
        status = format_convergence_flag(self.converged)
        if self.targets:
            return self._format_targets(self.targets, status)
        return self._format_coefficients(status)

    def _format_targets(self, targets: tuple[str, ...], status: str) -> str:
        columns: dict[str, np.ndarray] = {"λ": self.lam}
        if self.blend is not None:
            columns["blend"] = self.blend
        columns["features"] = np.count_nonzero(self.coef, axis=1)
        columns["converged"] = self.converged
        return (
            f"Model of {len(targets)} targets on {self.coef.shape[1]} features, "
            f"{status} ({self.certificate} up to {self.gap.max():.1e})\n"
            f"{format_target_table(targets, columns)}"
        )

    def _format_coefficients(self, status: str) -> str:
        """List the non-zero coefficients, in descending order of standardized magnitude."""
        support = np.flatnonzero(self.coef)
        standardized = (self.centred or self).coef * self.features.scale
        ranked = support[np.argsort(-np.abs(standardized[support]), kind="stable")]
        rows = [("", "coefficient", "standardised"), ("(intercept)", self.intercept, "")]
        for index in ranked[:MAX_DISPLAY_ROWS]:
            rows.append((self.features.names[index], self.coef[index], standardized[index]))
        relaxation = "" if self.blend is None else f", relaxed with blend {self.blend:g}"
        lines = [
            f"Model at λ = {self.lam:.4g}{relaxation}: {len(support)} of {len(self.coef)} "
            f"features, {status} ({self.certificate} {self.gap:.1e})",
            format_table(rows),
        ]
        if len(support) > MAX_DISPLAY_ROWS:
            lines.append(f"  and {len(support) - MAX_DISPLAY_ROWS} smaller")
        return "\n".join(lines)


def load(file: str | PathLike[str]) -> Model:
    """Read a model that `Model.save` or ``jaxreg fit`` wrote.

    No code from the file runs. Loading and predicting import JAX only if ``degree > 1``.

    Args:
        file: The path of the JSON file.

    Returns:
        The model. On the same machine, its predictions equal the saved model's bit for bit.

    Raises:
        ValueError: If ``file`` is not a model, is damaged or edited, or has a newer format version.
        OSError: If ``file`` cannot be read.

    Examples:
        >>> import pathlib, tempfile
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     file = pathlib.Path(directory, "model.json")
        ...     jaxreg.fit(X, y, lam=0.5).save(file)
        ...     model = jaxreg.load(file)
        >>> model.coef.round(6).tolist()
        [1.5, 0.0]
    """
    return read_model(file, Model)


def get_target_index(targets: tuple[str, ...] | None, which: int | str) -> int:
    """Return the non-negative index in ``targets`` of ``which``, an index or a name."""
    if targets is None:
        raise ValueError(
            f"cannot select target {which!r}: this result has only one target, "
            "because y was one column"
        )
    if not isinstance(which, str):
        return range(len(targets))[which]
    if targets.count(which) != 1:
        raise ValueError(
            f"y must have had exactly one column named {which!r}, but had {targets.count(which)}"
        )
    return targets.index(which)


def format_target_table(targets: tuple[str, ...], columns: dict[str, np.ndarray]) -> str:
    """Format one row for each of the first targets. ``columns`` maps headers to ``(T,)`` values."""
    rows = zip(targets[:MAX_DISPLAY_ROWS], *columns.values(), strict=False)
    table = format_table([("target", *columns), *rows])
    if len(targets) > MAX_DISPLAY_ROWS:
        return f"{table}\n  and {len(targets) - MAX_DISPLAY_ROWS} more"
    return table
