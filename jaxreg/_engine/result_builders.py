"""Build `Path` and `CrossValidation` from the `PathSolution` of any strategy."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from jaxreg._core.convergence import DUALITY_GAP, OPTIMALITY_RESIDUAL
from jaxreg._engine.request import FitRequest
from jaxreg._engine.solution import PathSolution, SolutionTables
from jaxreg._results.convergence import join_certificate_names
from jaxreg._results.cross_validation import CrossValidation
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._results.model import CenteredCoefficients
from jaxreg._results.path import Path

# Each kind of certificate has one bit, so that the kinds of several targets combine by OR.
RESIDUAL_BIT, GAP_BIT, RELAXED_GAP_BIT = 1, 2, 4
CERTIFICATE_NAMES = {
    RESIDUAL_BIT: OPTIMALITY_RESIDUAL,
    GAP_BIT: DUALITY_GAP,
    RELAXED_GAP_BIT: f"{DUALITY_GAP} and {OPTIMALITY_RESIDUAL}",  # the larger of the two fits'
}


@dataclass(frozen=True, eq=False)
class ResultTables:
    """Builds the public `Path` and fold tables on request. It holds no reference to the user's X.

    Its arrays have the target axis. What it builds has that axis only if ``target_names`` is set.
    """

    lambdas: np.ndarray  # (T, L)
    gaps: np.ndarray  # (T, L) of the fits on all rows
    steps: np.ndarray  # (T, L)
    certificate_bits: np.ndarray  # (T, L)
    blends: np.ndarray | None  # (T,)
    tables: SolutionTables
    features: FeatureTransformer
    tol: float
    target_names: tuple[str, ...] | None
    origin: np.ndarray | None  # (p + T,) as in `FitData`

    @classmethod
    def from_solution(cls, solution: PathSolution, tol: float) -> ResultTables:
        """Keep the parts of ``solution`` that describe the fits on all rows."""
        gap_bits = np.where(solution.has_duality_gap, GAP_BIT, RESIDUAL_BIT)
        if solution.blends is not None:
            gap_bits[solution.has_duality_gap & (solution.blends != 1)] = RELAXED_GAP_BIT
        return cls(
            lambdas=solution.lambdas,
            gaps=solution.gaps[:, -1],
            steps=solution.steps[:, -1],
            certificate_bits=np.where(solution.lambdas > 0, gap_bits[:, None], RESIDUAL_BIT),
            blends=solution.blends,
            tables=solution.tables,
            features=solution.features,
            tol=tol,
            target_names=solution.target_names,
            origin=solution.origin,
        )

    def squeeze_targets(self, array: np.ndarray | None) -> Any:
        """Drop the target axis if y had one column. A single number becomes a Python scalar."""
        if array is None or self.target_names:
            return array
        return array[0] if array.ndim > 1 else array[0].item()

    def build_path(self, indices: np.ndarray | None = None) -> Path:
        """Return the path on all rows, at the λ ``indices`` ``(T, M)`` or else at every λ."""

        def select_lambdas(table: np.ndarray) -> np.ndarray:
            return table if indices is None else np.take_along_axis(table, indices, axis=1)

        coefs, intercepts = self.tables.build_coefficients(indices)
        if self.origin is not None:
            X_origin, y_origin = np.split(self.origin, [coefs.shape[-1]])
            intercepts = intercepts - coefs @ X_origin + y_origin[:, None]
        centered = None
        if self.features.terms is not None:
            centered = CenteredCoefficients(*map(self.squeeze_targets, (coefs, intercepts)))
            flat_coefs, flat_intercepts = self.features.terms.to_monomial_basis(
                coefs.reshape(intercepts.size, -1), intercepts.ravel()
            )
            coefs = flat_coefs.reshape(coefs.shape)
            intercepts = flat_intercepts.reshape(intercepts.shape)
        gaps = self.squeeze_targets(select_lambdas(self.gaps))
        certificate_bits = np.bitwise_or.reduce(select_lambdas(self.certificate_bits), axis=0)
        return Path(
            lambdas=self.squeeze_targets(select_lambdas(self.lambdas)),
            coefs=self.squeeze_targets(coefs),
            intercepts=self.squeeze_targets(intercepts),
            gaps=gaps,
            certificates=tuple(map(_get_certificate_name, certificate_bits.tolist())),
            converged=gaps <= self.tol,
            steps=self.squeeze_targets(select_lambdas(self.steps)),
            features=self.features,
            centred=centered,
            blend=self.squeeze_targets(self.blends),
            targets=self.target_names,
        )

    def build_scores(self) -> np.ndarray:
        """Return the held-out scores of each fold."""
        return self.squeeze_targets(self.tables.build_scores())

    def build_fold_coefs(self) -> np.ndarray:
        """Return the coefficients of each fold."""
        return self.squeeze_targets(self.tables.build_fold_coefs())

    def select_target(self, target_index: int) -> ResultTables:
        """Return the tables of one target."""
        origin, rows = self.origin, [target_index]
        if origin is not None:
            X_origin, y_origin = np.split(origin, [len(self.features.scale)])
            origin = np.append(X_origin, y_origin[target_index])
        return replace(
            self,
            lambdas=self.lambdas[rows],
            gaps=self.gaps[rows],
            steps=self.steps[rows],
            certificate_bits=self.certificate_bits[rows],
            blends=None if self.blends is None else self.blends[rows],
            tables=self.tables.select_target(target_index),
            target_names=None,
            origin=origin,
        )


@cache
def _get_certificate_name(bits: int) -> str:
    return join_certificate_names(name for bit, name in CERTIFICATE_NAMES.items() if bits & bit)


def build_path(solution: PathSolution, tol: float) -> Path:
    """Return the result of `path`."""
    return ResultTables.from_solution(solution, tol).build_path()


def build_cross_validation(solution: PathSolution, request: FitRequest) -> CrossValidation:
    """Return the result of `cross_validate`."""
    selection, validation = solution.selection, request.validation
    assert selection is not None and validation is not None
    tables = ResultTables.from_solution(solution, request.config.tol)
    squeeze = tables.squeeze_targets
    target_indices = np.arange(len(solution.lambdas))
    chosen = selection.one_se_indices if validation.use_one_se_rule else selection.best_indices
    candidates = tuple(
        candidate._replace(
            lambdas=squeeze(candidate.lambdas),
            mean=squeeze(candidate.mean),
            se=squeeze(candidate.se),
        )
        for candidate in selection.candidates
    )
    certificate_bits = np.bitwise_or.reduce(tables.certificate_bits, axis=None)
    return CrossValidation(
        lambdas=squeeze(solution.lambdas),
        metric=validation.scorer.metric.name,
        mean=squeeze(selection.mean),
        se=squeeze(selection.se),
        best_lambda=squeeze(solution.lambdas[target_indices, selection.best_indices]),
        lambda_1se=squeeze(solution.lambdas[target_indices, selection.one_se_indices]),
        model=tables.build_path(chosen[:, None])[0],
        l1_ratio=squeeze(selection.l1_ratios),
        blend=squeeze(solution.blends),
        candidates=candidates,
        _fold_count=selection.fold_count,
        _gaps=squeeze(solution.gaps),
        _steps=squeeze(solution.steps),
        _tol=tables.tol,
        _certificate=_get_certificate_name(int(certificate_bits)),
        _tables=tables,
    )
