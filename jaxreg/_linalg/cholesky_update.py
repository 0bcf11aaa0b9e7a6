"""Least squares on each support of a regularization path.

Consecutive supports differ in few columns, so one factorization is updated along the path.
"""

import numpy as np

# A column is rejected if less than this fraction of its variance is outside the others' span.
MIN_SQUARED_PIVOT = 1e-6


class _InverseFactor:
    """A square matrix M such that ``M.T @ M`` is the inverse Gram matrix of the active columns.

    Adding or removing a column takes time proportional to the number of elements of M.
    """

    def __init__(self, gram: np.ndarray, xty: np.ndarray, max_active_count: int) -> None:
        self._gram = gram
        self._xty = xty
        self._active_count = 0
        self._columns = np.zeros(max_active_count, int)
        # Column 0 holds M @ xty, and M follows it, so that one row operation updates both.
        self._augmented = np.zeros((max_active_count, max_active_count + 1))

    @property
    def active_columns(self) -> np.ndarray:
        """The index in the Gram matrix of each column of M."""
        return self._columns[: self._active_count]

    def add_columns(self, columns: np.ndarray) -> bool:
        """Border M as in a Cholesky factorization. Return False if ``columns`` are dependent."""
        from scipy.linalg import lapack

        old_count = self._active_count
        new_count = old_count + len(columns)
        old_rows = self._augmented[:old_count]
        gram_rows = self._gram[columns]
        off_diagonal = gram_rows[:, self.active_columns] @ old_rows[:, 1 : old_count + 1].T
        schur_complement = gram_rows[:, columns] - off_diagonal @ off_diagonal.T
        cholesky, error_code = lapack.dpotrf(schur_complement, lower=True)
        if error_code or cholesky.diagonal().min() ** 2 < MIN_SQUARED_PIVOT:
            return False

        inverse, _ = lapack.dtrtri(cholesky, lower=True)
        new_rows = self._augmented[old_count:new_count]
        new_rows[:, : old_count + 1] = -(inverse @ off_diagonal) @ old_rows[:, : old_count + 1]
        new_rows[:, 0] += inverse @ self._xty[columns]
        new_rows[:, old_count + 1 : new_count + 1] = inverse
        old_rows[:, old_count + 1 : new_count + 1] = 0
        self._columns[old_count:new_count] = columns
        self._active_count = new_count
        return True

    def remove_column(self, index: int) -> None:
        """Remove column ``index`` of M, and move the last column to that index.

        A Householder reflection zeroes the column in all rows but the last, which is discarded.
        """
        augmented = self._augmented[: self._active_count, : self._active_count + 1]
        reflector = augmented[:, index + 1].copy()
        reflector[-1] += np.copysign(np.sqrt(reflector @ reflector), reflector[-1])
        augmented -= reflector[:, None] * (reflector @ augmented * (2 / (reflector @ reflector)))
        self._active_count -= 1
        augmented[:, index + 1] = augmented[:, -1]
        self._columns[index] = self._columns[self._active_count]

    def solve(self) -> np.ndarray:
        """Return the least-squares coefficients of `active_columns`."""
        rows = self._augmented[: self._active_count]
        return rows[:, 0] @ rows[:, 1 : self._active_count + 1]


def solve_nested_supports(gram: np.ndarray, xty: np.ndarray, supports: np.ndarray) -> np.ndarray:
    """Solve the normal equations on each row of the boolean ``supports`` ``(L, p)``.

    ``gram`` must have a unit diagonal. A support with nearly dependent columns gets NaN.
    """
    factor = _InverseFactor(gram, xty, supports.sum(axis=1).max())
    coefs = np.zeros(supports.shape)
    for coef, support in zip(coefs, supports, strict=True):
        (leaving_indices,) = (~support[factor.active_columns]).nonzero()
        for index in leaving_indices[::-1]:  # descending, since a removal moves the last column
            factor.remove_column(index)
        is_entering = support.copy()
        is_entering[factor.active_columns] = False
        (entering_columns,) = is_entering.nonzero()
        if len(entering_columns) == 0 or factor.add_columns(entering_columns):
            coef[factor.active_columns] = factor.solve()
        else:
            coef[:] = np.nan
    return coefs
