"""The ridge path of many targets, or of very wide data, from one factorization."""

from dataclasses import dataclass

import numpy as np

from jaxreg._engine.fit_data import FitData
from jaxreg._engine.request import FitRequest
from jaxreg._engine.ridge.solver import RidgeSolver
from jaxreg._engine.ridge.tables import RidgeTables
from jaxreg._engine.solution import PathSolution


@dataclass(frozen=True)
class RidgePath:
    """A `Shortcut` for `fit` and `path`."""

    def solve(self, request: FitRequest, data: FitData) -> PathSolution | None:
        solver = RidgeSolver(data.training.validate_range(), data.targets.Y, request.config)
        grids = request.grids.grids
        if grids[0].values is None:
            lambdas = solver.make_grid(grids[0].size)
        else:
            lambdas = np.array([grid.values for grid in grids])
        gaps = solver.compute_gaps(lambdas)
        if not (gaps <= request.config.tol).all():
            return None
        return RidgeTables(solver, solver.broadcast_lambdas(lambdas)).build_solution(gaps[:, None])
