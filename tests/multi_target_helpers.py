"""Data with several targets, for the tests of the engine."""

import numpy as np
from helpers import make_regression_data

WEIGHTS = 1.0 + np.arange(60) % 3


def make_multi_target_data(n=60, p=8, target_count=3):
    """Return X, and targets that differ in units, offset and noise level."""
    X, y = make_regression_data(n, p)
    rng = np.random.default_rng(1)
    indices = np.arange(target_count)
    mixing = rng.normal(size=(min(p, target_count), target_count))
    Y = y[:, None] + (X[:, :target_count] % 1) @ mixing
    Y += rng.normal(size=Y.shape) * (indices % 5)
    return X, Y * 100.0 ** (indices % 3 - 1) + indices
