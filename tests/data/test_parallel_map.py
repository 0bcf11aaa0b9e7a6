"""The thread pool that folds run on."""

import jax
import pytest

from jaxreg._utils import parallel
from jaxreg._utils.parallel import parallel_map


@pytest.fixture(autouse=True)
def _use_eight_workers(monkeypatch):
    monkeypatch.setattr(parallel, "get_worker_count", lambda: 8)


def test_parallel_map_nested_calls_keep_order_and_enable_x64():
    def compute_row(i):
        return parallel_map(lambda j: (i * j, jax.config.jax_enable_x64), range(20))

    expected = [[(i * j, True) for j in range(20)] for i in range(20)]
    assert parallel_map(compute_row, range(20), oversubscribe=True) == expected


def test_parallel_map_several_failures_raise_the_first():
    values = {0: 0, 1: 1, 2: 2}
    with pytest.raises(KeyError, match="3"):
        parallel_map(lambda key: values[key], range(20))
