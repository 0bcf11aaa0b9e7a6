"""The compiled code of fits that are vmapped over training sets."""

import re

import jax
import jax.numpy as jnp
import pytest

from jaxreg import solve
from jaxreg._core.config import SolverConfig
from jaxreg._stats import batched_fits


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_vmapped_fits_batch_no_lapack_call(penalty, x64):
    """Batched calls wait on XLA's own threads, and several at once hang the process."""
    sets = batched_fits.TrainingSets(jnp.ones((7, 20, 4)), jnp.ones((7, 20)), jnp.ones(20))
    arguments = sets, jnp.ones((5, 4)), 1, (4,)
    config = SolverConfig.from_options({"penalty": penalty}, 4, float)
    lowered = [
        batched_fits._fit_penalized.lower(*arguments, config, jnp.ones(8)),
        batched_fits._fit_least_squares.lower(
            *arguments, intercept=True, assume_full_rank=penalty == "ridge"
        ),
        jax.jit(jax.vmap(lambda X, y: solve(X, y, 1.0, penalty=penalty))).lower(sets.X, sets.y),
    ]
    calls = re.findall(r"custom_call @lapack.*", "".join(code.as_text() for code in lowered))
    assert calls
    assert not [call for call in calls if "tensor<7x" in call]
