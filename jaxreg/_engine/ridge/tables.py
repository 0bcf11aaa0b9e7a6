"""The coefficients and scores of factorized ridge, computed when they are read."""

from dataclasses import dataclass, replace

import numpy as np

from jaxreg._data.folds import FoldPlan
from jaxreg._engine.ridge.fold_scores import build_fold_solver, score_rows, solve_leave_one_out
from jaxreg._engine.ridge.solver import RidgeSolver
from jaxreg._engine.ridge.svd import RidgeSVD
from jaxreg._engine.solution import Diagnostics, PathSolution, Selection
from jaxreg.losses import Loss


@dataclass(frozen=True, eq=False)
class RidgeTables:
    """The `SolutionTables` of a `RidgeSolver` on all rows."""

    solver: RidgeSolver
    lambdas: np.ndarray  # (T, L); with cross-validation, all rows are equal
    folds: FoldPlan | None = None  # None for leave-one-out, and without cross-validation
    metric: Loss | None = None  # kept only if needed, since a user's function may not pickle
    scores: np.ndarray | None = None  # (T, K, L), or None if `metric` is yet to give them

    def build_coefficients(self, indices: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if indices is None:
            return self.solver.compute_coefficients(self.lambdas)
        return self.solver.compute_coefficients(np.take_along_axis(self.lambdas, indices, axis=1))

    def build_scores(self) -> np.ndarray:
        if self.scores is not None:
            return self.scores
        assert self.metric is not None
        return score_rows(self.solver, self.metric, self.lambdas[0]).swapaxes(0, 1)

    def build_fold_coefs(self) -> np.ndarray:
        if self.folds is None:
            coefs = self.solver.evaluate_at_lambdas(self.lambdas[0], self._compute_row_coefs)
            return _to_user_columns(self.solver, coefs.transpose(2, 0, 3, 1))
        coefs_by_fold = []
        for fold in range(len(self.folds)):
            solver = build_fold_solver(self.solver, self.folds, fold)
            coefs, _ = solver.compute_coefficients(self.lambdas)
            coefs_by_fold.append(_to_user_columns(solver, coefs))
        return np.stack(coefs_by_fold, axis=1)

    def select_target(self, target_index: int) -> RidgeTables:
        solver, rows = self.solver, [target_index]
        return replace(
            self,
            solver=RidgeSolver(solver.data, solver.Y[:, rows], solver.config),
            lambdas=self.lambdas[rows],
            scores=None if self.scores is None else self.scores[rows],
        )

    def build_solution(self, gaps: np.ndarray, selection: Selection | None = None) -> PathSolution:
        """Return the solution whose training sets have the certificates ``gaps`` ``(T, S, L)``."""
        steps = np.zeros(gaps.shape, np.int32)
        return PathSolution(
            lambdas=self.lambdas.copy(),  # the user may change it before the tables are read
            gaps=gaps,
            steps=steps,
            has_duality_gap=np.ones(len(gaps), bool),  # unpenalized columns are projected out
            tables=self,
            features=self.solver.describe_features(self.lambdas),
            diagnostics=Diagnostics(gaps, steps),
            selection=selection,
        )

    def _compute_row_coefs(self, svd: RidgeSVD, alphas: np.ndarray) -> np.ndarray:
        return solve_leave_one_out(self.solver, svd, alphas).compute_coefs()


def _to_user_columns(solver: RidgeSolver, coefs: np.ndarray) -> np.ndarray:
    """Convert coefficients ``(..., p)`` of centered polynomial terms to those of monomials."""
    polynomial = solver.data.polynomial
    if polynomial is None:
        return coefs
    flat_coefs = coefs.reshape(-1, coefs.shape[-1])
    flat_coefs, _ = polynomial.to_monomial_basis(flat_coefs, np.zeros(len(flat_coefs)))
    return flat_coefs.reshape(coefs.shape)
