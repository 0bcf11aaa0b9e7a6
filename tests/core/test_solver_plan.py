"""The validation of options, and the algorithms that they select. Nothing here compiles."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import log_cosh

from jaxreg._core.config import SolverConfig
from jaxreg._core.solver_plan import (
    WarmStartMethod,
    select_warm_start,
    should_use_gram,
    should_use_working_sets,
)
from jaxreg.penalties import L1, MCP, ElasticNet

TALL = (1000, 10)
WIDE = (100, 1000)


def make_config(*, first_attempt=False, **options):
    config = SolverConfig.from_options(options)
    return replace(config, first_attempt=first_attempt)


@pytest.mark.parametrize(
    ("options", "shape", "expected"),
    [
        ({}, TALL, "LASSO_PATH"),
        ({}, (100, 2000), "EXTRAPOLATION"),
        ({"optimizer": "fista"}, TALL, "EXTRAPOLATION"),
        ({"loss": "rmse"}, TALL, "LASSO_PATH"),
        ({"loss": "rmse", "penalty": L1(lower=0)}, TALL, "EXTRAPOLATION"),
        ({"penalty": "ridge"}, WIDE, "RIDGE"),
        ({"penalty": ElasticNet(0.5)}, TALL, "DOUGLAS_RACHFORD"),
        ({"loss": "mae", "first_attempt": True}, TALL, "INTERIOR_POINT"),
        ({"loss": "huber"}, TALL, "INTERIOR_POINT"),
        ({"loss": "huber", "first_attempt": True}, TALL, "MAJORIZATION"),
        ({"loss": "huber", "first_attempt": True}, WIDE, "HUBER_PATH"),
        ({"loss": "huber", "first_attempt": True, "max_steps": 100}, TALL, "EXTRAPOLATION"),
        ({"loss": "huber", "penalty": MCP()}, TALL, "EXTRAPOLATION"),
        ({"loss": log_cosh}, TALL, "EXTRAPOLATION"),
    ],
)
def test_select_warm_start_follows_documented_table(options, shape, expected):
    assert select_warm_start(make_config(**options), *shape) is WarmStartMethod[expected]


def test_gram_form_is_used_only_for_squared_error_on_tall_data():
    assert should_use_gram(make_config(), *TALL)
    assert not should_use_gram(make_config(), *WIDE)
    assert not should_use_gram(make_config(loss="huber"), *TALL)


def test_working_sets_are_used_only_for_sparse_solutions_on_wide_data():
    assert should_use_working_sets(make_config(), *WIDE)
    assert not should_use_working_sets(make_config(), *TALL)
    assert not should_use_working_sets(make_config(penalty="ridge"), *WIDE)
    assert not should_use_working_sets(make_config(optimizer="ista"), *WIDE)


def test_from_options_without_column_count_defers_only_the_size_check():
    with pytest.raises(ValueError, match="tol must be"):
        SolverConfig.from_options({"tol": -1})
    config = SolverConfig.from_options({"penalty": L1(np.ones(2))})
    config.check_column_count(2, degree=1)
    with pytest.raises(ValueError, match="factors has 2 entries, but X has 3 columns"):
        config.check_column_count(3, degree=1)
