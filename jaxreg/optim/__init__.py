"""Proximal optimizers as Optax transformations, for any pytree of parameters.

Each minimizes ``smooth(params) + lam * penalty.value(params)``. Pass it the gradient of the smooth
part only, and put it last in an ``optax.chain``. After ``optax.apply_updates`` the parameters
contain exact zeros.
"""

from jaxreg.optim._fista import fista
from jaxreg.optim._proximal import proximal_adam, proximal_gradient
from jaxreg.optim._registry import Proximal
from jaxreg.optim._scale_by_value import scale_by_value

__all__ = ["Proximal", "fista", "proximal_adam", "proximal_gradient", "scale_by_value"]
