"""A user's script, which mypy checks. A stub exports a name only as ``import name as name``."""

from typing import assert_type

import numpy as np

import jaxreg
from jaxreg import nonlinear, penalties

X, y = jaxreg.datasets.sharks()
cv = jaxreg.cross_validate(X, y, penalty=penalties.ElasticNet(0.5), metric=jaxreg.metrics.r2)
assert_type(cv, jaxreg.CrossValidation)
assert_type(cv.model.predict(X), np.ndarray)
assert_type(jaxreg.fit(X, y, 0.1, loss=jaxreg.losses.quantile(0.9)), jaxreg.Model)
assert_type(jaxreg.path(X, y, penalty=penalties.MCP()), jaxreg.Path)
assert_type(jaxreg.ols(X, y).r2, float)
assert_type(nonlinear.gaussian_process(X, y), nonlinear.GaussianProcess)
