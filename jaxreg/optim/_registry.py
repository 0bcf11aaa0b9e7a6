"""Hashable specifications of optimizers, from which the solver builds one for each λ.

Every new Optax object is a new key in the compilation cache, but equal specifications share a key.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import optax

from jaxreg._utils.arguments import resolve_choice
from jaxreg._utils.public import set_module
from jaxreg.optim._fista import FistaState, fista
from jaxreg.optim._primal_dual import primal_dual
from jaxreg.optim._proximal import (
    ProximalAdamState,
    ProximalState,
    proximal_adam,
    proximal_gradient,
)

type OptimizerFactory = Callable[..., optax.GradientTransformation]


@set_module("jaxreg.optim")
@dataclass(frozen=True)
class Proximal:
    """A value for the option ``optimizer`` whose transformation applies the penalty itself.

    Attributes:
        factory: A function ``(learning_rate, penalty, lam)``, such as `fista`, that returns an
            Optax transformation. It is called for each λ, and the transformation receives the
            gradient of the loss only.

    Examples:
        >>> import optax
        >>> from jaxreg import optim
        >>> def make_clipped_fista(learning_rate, penalty, lam):
        ...     return optax.chain(optax.clip(1.0), optim.fista(learning_rate, penalty, lam))
        >>> optimizer = optim.Proximal(make_clipped_fista)  # for fit(..., optimizer=optimizer)
    """

    factory: OptimizerFactory


@dataclass(frozen=True)
class GradientOptimizer:
    """``factory(learning_rate)``, which receives the (sub)gradient of loss plus penalty."""

    factory: OptimizerFactory


@dataclass(frozen=True)
class PrebuiltOptimizer:
    """A factory for a transformation that already has its learning rate."""

    transformation: optax.GradientTransformation

    def __call__(self, learning_rate: object) -> optax.GradientTransformation:
        return self.transformation


type OptimizerSpec = Proximal | GradientOptimizer
type OptimizerLike = str | optax.GradientTransformation | OptimizerFactory | OptimizerSpec
type LearningRateLike = str | float | optax.Schedule

OPTIMIZERS_BY_NAME: dict[str, OptimizerSpec] = {
    "auto": Proximal(fista),
    "fista": Proximal(fista),
    "ista": Proximal(proximal_gradient),
    "proximal_gradient": Proximal(proximal_gradient),
    "proximal_adam": Proximal(proximal_adam),
    "primal_dual": Proximal(primal_dual),
    "gd": GradientOptimizer(optax.sgd),
    "momentum": GradientOptimizer(partial(optax.sgd, momentum=0.9)),
    "nesterov": GradientOptimizer(partial(optax.sgd, momentum=0.9, nesterov=True)),
    "adam": GradientOptimizer(optax.adam),
    "lbfgs": GradientOptimizer(optax.lbfgs),
}

_PROXIMAL_USAGE_MESSAGE = (
    "the solver builds a proximal optimizer for each λ, so pass its name, as in optimizer='fista', "
    "or its factory, as in optimizer=optim.Proximal(optim.fista)"
)


def resolve_optimizer(optimizer: OptimizerLike) -> OptimizerSpec:
    """Return the specification for the option ``optimizer``."""
    if isinstance(optimizer, Proximal | GradientOptimizer):
        return optimizer
    if isinstance(optimizer, optax.GradientTransformation):
        return _wrap_gradient_factory(PrebuiltOptimizer(optimizer))
    if optimizer in (fista, proximal_gradient, proximal_adam):
        raise TypeError(_PROXIMAL_USAGE_MESSAGE)
    if callable(optimizer):
        return _wrap_gradient_factory(optimizer)
    alternatives = (
        "an Optax transformation, a function from a rate to one, or optim.Proximal(factory)"
    )
    return resolve_choice("optimizer", optimizer, OPTIMIZERS_BY_NAME, alternatives)


def _wrap_gradient_factory(factory: OptimizerFactory) -> GradientOptimizer:
    """Check that ``factory`` returns a transformation that does not apply a prox."""
    transformation = factory(1.0)
    if not isinstance(transformation, optax.GradientTransformation):
        raise TypeError(
            f"optimizer(learning_rate) must return an Optax transformation: {transformation!r}"
        )
    if _contains_proximal_optimizer(transformation):
        raise TypeError(_PROXIMAL_USAGE_MESSAGE)
    return GradientOptimizer(factory)


def _contains_proximal_optimizer(transformation: optax.GradientTransformation) -> bool:
    """Return whether a proximal optimizer of this package is anywhere in the chain."""

    def is_proximal_state(node: object) -> bool:
        return isinstance(node, FistaState | ProximalState | ProximalAdamState)

    state = jax.eval_shape(transformation.init, jax.ShapeDtypeStruct((1,), jnp.float32))
    nodes = jax.tree.leaves(state, is_leaf=is_proximal_state)
    return any(is_proximal_state(node) for node in nodes)
