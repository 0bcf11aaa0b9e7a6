"""Reference objectives in CVXPY, which shares no code with jaxreg."""

import cvxpy as cp
import numpy as np


def compute_squared_loss(residuals):
    return cp.square(residuals) / 2


def make_huber_loss(delta):
    return lambda residuals: cp.huber(residuals, delta) / 2


def make_quantile_loss(q):
    return lambda residuals: cp.maximum(q * residuals, (q - 1) * residuals)


def make_elastic_net_penalty(l1_ratio, factors=1):
    def compute_penalty(coef):
        terms = l1_ratio * cp.abs(coef) + (1 - l1_ratio) * cp.square(coef) / 2
        return cp.sum(cp.multiply(factors, terms))

    return compute_penalty


def make_group_penalty(labels, factors):
    def compute_penalty(coef):
        return sum(factor * cp.norm(coef[labels == label]) for label, factor in enumerate(factors))

    return compute_penalty


def compute_suboptimality(
    model,
    X,
    y,
    loss=compute_squared_loss,
    penalty=None,
    *,
    bounds=None,
    weights=None,
    standardize=True,
    intercept=True,
):
    """Return |objective of ``model`` - minimum| over the intercept-only objective.

    The default ``penalty`` is the lasso. This also asserts that ``model`` is within ``bounds``.
    """
    weights = np.ones(len(y)) if weights is None else weights
    weights = weights / weights.sum()
    center = weights @ X if intercept else 0
    scale = np.sqrt(weights @ (X - center) ** 2) if standardize else 1
    penalty = penalty or make_elastic_net_penalty(1)

    coef = cp.Variable(X.shape[1])
    offset = cp.Variable()
    objective = weights @ loss(y - X @ coef - offset)
    objective += model.lam * penalty(cp.multiply(scale, coef))
    constraints = [] if intercept else [offset == 0]
    null_problem = cp.Problem(cp.Minimize(objective), [*constraints, coef == 0])
    null_objective = null_problem.solve(cp.CLARABEL)

    if bounds is not None:
        lower, upper = (np.broadcast_to(bound, coef.shape) for bound in bounds)
        assert (lower <= model.coef).all()
        assert (model.coef <= upper).all()
        has_lower = np.isfinite(lower)
        has_upper = np.isfinite(upper)
        constraints += [coef[has_lower] >= lower[has_lower], coef[has_upper] <= upper[has_upper]]
    minimum = cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)

    coef.value = model.coef
    offset.value = model.intercept
    return abs(objective.value - minimum) / null_objective


def assert_path_is_optimal(path, lambda_indices, X, y, **objective):
    """Assert a suboptimality below 1e-6 at each of ``lambda_indices``."""
    for index in lambda_indices:
        assert compute_suboptimality(path[index], X, y, **objective) < 1e-6, index
