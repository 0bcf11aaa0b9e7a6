"""Reject combinations of options that cannot work, before anything is compiled."""

import numpy as np

from jaxreg.losses import Loss
from jaxreg.optim._registry import OPTIMIZERS_BY_NAME, GradientOptimizer, OptimizerSpec
from jaxreg.penalties import Penalty, get_bounds, get_penalty_factors, get_structure

PROXIMAL_OPTIMIZER_HINT = "use 'fista', 'proximal_gradient' or an optim.Proximal"


def check_penalty_sizes(penalty: Penalty, column_count: int, degree: int) -> None:
    """Raise unless each array of ``penalty`` has ``column_count`` entries.

    With ``degree > 1``, ``column_count`` is the number of polynomial features.
    """
    factors_name = "groups" if get_structure(penalty).has_groups else "factors"
    arrays_by_name = {factors_name: get_penalty_factors(penalty)}
    bounds = get_bounds(penalty)
    if bounds is not None:
        arrays_by_name["lower"], arrays_by_name["upper"] = bounds
    for name, array in arrays_by_name.items():
        if np.ndim(array) == 0 or len(array) == column_count:
            continue
        unit = "columns" if degree == 1 else "polynomial terms"
        message = f"{name} has {len(array)} entries, but X has {column_count} {unit}"
        if len(array) < column_count:
            message += ". In a data frame, each category counts as one"
        raise ValueError(message)


def check_bounds_with_degree(penalty: Penalty, degree: int) -> None:
    """Raise if ``penalty`` has bounds and the model has polynomial features."""
    if get_bounds(penalty) is not None and degree != 1:
        raise ValueError(
            f"bounds cannot go with degree={degree!r}: they would apply to the centered terms that "
            "are fitted, and not to coef. Add the terms to X instead"
        )


def check_compatibility(
    loss: Loss, penalty: Penalty, optimizer: OptimizerSpec, must_converge: bool = True
) -> None:
    """Raise if ``optimizer`` cannot run on this objective or, if required, converge on it."""
    is_primal_dual = optimizer == OPTIMIZERS_BY_NAME["primal_dual"]
    if loss.is_smooth and is_primal_dual:
        raise ValueError(
            "optimizer='primal_dual' is for the losses mae and quantile, which are nonsmooth; "
            f"got loss={loss.name!r}"
        )
    if not loss.is_smooth and not get_structure(penalty).is_convex:
        raise ValueError(
            f"loss={loss.name!r} is nonsmooth, and primal-dual steps converge only with a convex "
            f"penalty; got {type(penalty).__name__}. Use loss='huber', or the lasso"
        )
    if not loss.is_smooth and not is_primal_dual:
        needs_curvature = optimizer in (OPTIMIZERS_BY_NAME["fista"], OPTIMIZERS_BY_NAME["lbfgs"])
        if must_converge or needs_curvature:
            raise ValueError(
                f"loss={loss.name!r} is nonsmooth, so gradient steps do not converge: "
                "use optimizer='primal_dual' or 'auto', or loss='huber'"
            )
    if isinstance(optimizer, GradientOptimizer) and get_bounds(penalty) is not None:
        raise ValueError(
            "penalty has bounds, which an optimizer that sees only gradients cannot enforce: "
            f"{PROXIMAL_OPTIMIZER_HINT}"
        )
