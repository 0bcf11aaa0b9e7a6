"""The arguments ``lam`` and ``lambdas``, validated."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from jaxreg._core.config import Options, check_lambda
from jaxreg._data.validation import check_nonnegative_vector
from jaxreg._utils.arguments import check_integer

MAX_LAMBDA_COUNT = 100_000


class LambdaGrid(NamedTuple):
    """The values of λ for one target."""

    values: np.ndarray | None  # (L,) in the user's order, or None for an automatic grid
    size: int  # how many values there are. An automatic grid may be extended later


class TargetGrids(NamedTuple):
    """One grid that all targets share, or one for each target."""

    grids: tuple[LambdaGrid, ...]
    argument_name: str
    is_per_target: bool

    @classmethod
    def from_lam(cls, lam: Any, options: Options) -> TargetGrids:
        """Validate ``lam``: one number, or one number for each target."""
        is_per_target = bool(np.ndim(lam))
        values = check_nonnegative_vector(
            "lam", lam if is_per_target else check_lambda(lam, options)
        )
        check_lambda(values.max(), options)
        return cls(tuple(LambdaGrid(row, 1) for row in values[:, None]), "lam", is_per_target)

    @classmethod
    def from_lambdas(cls, lambdas: Any, options: Options) -> TargetGrids:
        """Validate ``lambdas``: a count, an array, or an array with a row for each target."""
        if not _has_rows(lambdas):
            return cls((parse_lambda_grid(lambdas, options),), "lambdas", is_per_target=False)
        grids = []
        for index, row in enumerate(lambdas):
            values = check_nonnegative_vector(f"row {index} of lambdas", row)
            grids.append(parse_lambda_grid(values, options))
        return cls(tuple(grids), "lambdas", is_per_target=True)

    @property
    def is_shared(self) -> bool:
        """Whether all targets have the same values of λ."""
        first = np.asarray(self.grids[0].values)
        return all(np.array_equal(np.asarray(grid.values), first) for grid in self.grids[1:])

    def check_target_count(self, target_count: int) -> None:
        """Raise a ValueError unless the grids suit a y with ``target_count`` columns."""
        if not self.is_per_target:
            return
        grid_count, sizes = len(self.grids), {grid.size for grid in self.grids}
        if self.argument_name == "lam":
            if target_count == 1:
                raise ValueError(
                    f"lam must be one number, not shape ({grid_count},): use path or vmap"
                )
            if grid_count not in (1, target_count):
                raise ValueError(
                    f"lam must be one number, or one for each of {target_count} targets, "
                    f"but has {grid_count}"
                )
        elif target_count == 1:
            raise ValueError(
                f"lambdas must be a flat, non-empty list, but has shape {grid_count, max(sizes)}"
            )
        elif grid_count != target_count or len(sizes) > 1:
            raise ValueError(
                f"lambdas must be one grid, or {target_count} of equal length: one per target"
            )

    def get_grid(self, target_index: int) -> LambdaGrid:
        """Return the grid of one target."""
        return self.grids[target_index if len(self.grids) > 1 else 0]


def _has_rows(lambdas: Any) -> bool:
    if hasattr(lambdas, "ndim") and getattr(lambdas, "dtype", None) != np.dtype(object):
        return lambdas.ndim == 2 and len(lambdas) > 0
    return np.iterable(lambdas) and any(np.ndim(entry) for entry in lambdas)


def parse_lambda_grid(lambdas: Any, options: Options) -> LambdaGrid:
    """Validate one grid: a count of automatic values, or an array."""
    if isinstance(lambdas, numbers.Number | str | None):
        grid = LambdaGrid(None, check_integer("lambdas, unless it is an array,", lambdas, 1))
    else:
        values = check_nonnegative_vector("lambdas", lambdas)
        grid = LambdaGrid(values, len(values))
    if grid.size > MAX_LAMBDA_COUNT:
        raise ValueError(
            f"lambdas asks for {grid.size:,} values, and the limit is {MAX_LAMBDA_COUNT:,}"
        )
    if options.get("penalty", "lasso") is not None:
        return grid
    if grid.values is None:
        return LambdaGrid(np.zeros(1), 1)
    if grid.values.any():
        raise ValueError("lambdas has positive values, but penalty=None has no λ")
    return grid
