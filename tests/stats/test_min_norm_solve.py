"""The host least-squares solve, compared with the pseudoinverse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxreg._core.least_squares import compute_rank_cutoff
from jaxreg._linalg.least_squares import solve_min_norm

MATRIX = np.random.default_rng(0).normal(size=(7, 7))
DESIGNS = {
    "tall": MATRIX[:, :3],
    "tall_rank_deficient": MATRIX[:, [0, 1, 0]],
    "wide": MATRIX[:3],
    "wide_rank_deficient": MATRIX[[0, 1, 0]],
    "square": MATRIX,
    "triangular": np.triu(MATRIX),
    "triangular_rank_deficient": np.linalg.qr(MATRIX[:, [0, 1, 0]], mode="r"),
}


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("target_shape", [(), (2,)])
@pytest.mark.parametrize("is_scaled", [False, True])
def test_solve_min_norm_matches_pseudoinverse(name, target_shape, is_scaled):
    design = DESIGNS[name]
    row_count, column_count = design.shape
    targets = np.random.default_rng(1).normal(size=(row_count, *target_shape))
    scale = np.arange(1.0, column_count + 1) if is_scaled else np.ones(column_count)
    solution = solve_min_norm(
        design,
        targets,
        compute_rank_cutoff(row_count, column_count),
        column_scale=scale if is_scaled else None,
        with_singular_values=True,
    )
    scaled_design = design / scale
    expected_coef = (np.linalg.pinv(scaled_design, rtol=1e-12) / scale[:, None]) @ targets
    assert_allclose(solution.coef, expected_coef, rtol=1e-9)
    assert solution.rank == np.linalg.matrix_rank(scaled_design)
    assert_allclose(solution.singular_values, np.linalg.svdvals(scaled_design), atol=1e-12)


def test_solve_min_norm_with_zero_column_scale_excludes_the_column():
    design = MATRIX[:, :3]
    solution = solve_min_norm(design, MATRIX[:, 3], 1e-14, column_scale=np.array([1.0, 0, 1]))
    assert solution.coef[1] == 0
    assert_allclose(solution.coef[::2], np.linalg.lstsq(design[:, ::2], MATRIX[:, 3])[0])
