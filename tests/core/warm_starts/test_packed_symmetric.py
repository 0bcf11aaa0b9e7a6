"""The packed symmetric matrix, checked against dense arithmetic."""

import jax
import numpy as np
import pytest

from jaxreg._core.warm_starts.packed_symmetric import PackedSymmetricMatrix


def unpack_matrix(matrix):
    return jax.vmap(matrix.get_row)(np.arange(matrix.size, dtype=np.uint32))


@pytest.mark.parametrize("size", [7, 203, 451], ids=["1_strip", "3_strips", "5_strips"])
def test_rows_match_dense_matrix_after_packing_and_after_updates(size, x64):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(5, size))
    updates = rng.normal(size=(3, size))
    weights = rng.normal(size=3)
    mask = rng.integers(2, size=size).astype(float)

    @jax.jit
    def pack_and_unpack(vectors):
        packed = PackedSymmetricMatrix.from_dense(vectors.T @ vectors)
        gram = PackedSymmetricMatrix.from_outer_products(vectors)
        return unpack_matrix(packed), unpack_matrix(gram.apply_updates(mask, updates, weights))

    packed, updated = pack_and_unpack(vectors)
    dense = vectors.T @ vectors
    np.testing.assert_allclose(packed, dense, atol=1e-12)
    expected = dense * np.outer(mask, mask) - updates.T * weights @ updates
    np.testing.assert_allclose(updated, expected, atol=1e-12)
