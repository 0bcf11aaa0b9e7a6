"""Trace a user's loss before a fit, to validate it and to detect changes in what it computes."""

import copy
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr
from numpy.typing import DTypeLike

from jaxreg._utils.arrays import AnyArray
from jaxreg.losses import GramForm, Loss, NullModel, ResidualStatistics

_LOSS_SIGNATURE_MESSAGE = "loss must be a JAX function (y, y_pred, weights) -> scalar"


class _TracedLoss(Loss):
    """A user's loss, hashed and compared by what it computes.

    As a static argument of ``jit``, it finds no stale code after a global or an attribute changes.
    """

    def __init__(self, loss: Loss, cache_key: tuple[object, ...]) -> None:
        self.untraced_loss = copy.copy(loss)  # Later assignments must not change a cached loss.
        self.cache_key = cache_key
        self.name = loss.name
        self.gram_form = loss.gram_form
        self.bounded_slopes = loss.bounded_slopes

    @property
    def is_shift_invariant(self) -> bool:
        return self.untraced_loss.is_shift_invariant

    def value(self, y: AnyArray, y_pred: AnyArray, weights: AnyArray) -> AnyArray:
        return self.untraced_loss.value(y, y_pred, weights)

    def compute_center(self, y: AnyArray, get_weights: Callable[[], AnyArray]) -> AnyArray | None:
        return self.untraced_loss.compute_center(y, get_weights)

    def fit_null_model(self, *args: Any, **kwargs: Any) -> NullModel:
        return self.untraced_loss.fit_null_model(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return self.cache_key == getattr(other, "cache_key", None)

    def __hash__(self) -> int:
        return hash(self.cache_key)


def validate_loss(loss: Loss, row_count: int, dtype: DTypeLike, weighted: bool) -> Loss:
    """Validate ``loss``, and return it in a form that is safe as a key of the compile cache.

    If ``weighted``, the loss must use its weights.
    """
    if loss.is_maximized:
        raise ValueError(
            f"loss is minimized, but {loss.name} must be maximized: use 'rse', which is 1 − R², "
            "or another loss"
        )
    if loss.is_builtin:
        return loss
    loss = getattr(loss, "untraced_loss", loss)
    _check_declared_structure(loss)

    vector = jax.ShapeDtypeStruct((row_count,), dtype)
    program = _trace_scalar_function(loss.value, vector, vector, vector)
    if weighted and not _uses_weights(program):
        raise ValueError(
            "loss ignores its third argument, weights, which is also how folds hold rows out: "
            "end it with jnp.average(terms, weights=weights)"
        )
    cache_key: tuple[object, ...] = (
        # A printed program omits custom derivative rules, so the definition is part of the key.
        loss.definition,
        _fingerprint_program(program),
        None if loss.gram_form is None else _fingerprint_gram_form(loss.gram_form, dtype),
        loss.bounded_slopes,
        loss.is_shift_invariant,
    )
    return _TracedLoss(loss, cache_key)


def _check_declared_structure(loss: Loss) -> None:
    """Raise if the attributes of ``loss`` contradict each other, or its Gram form's degree."""
    if loss.gram_form is not None and loss.bounded_slopes is not None:
        raise ValueError(f"loss {loss.name} sets both gram_form and bounded_slopes: set only one")
    if loss.bounded_slopes is None and not loss.is_smooth:
        raise ValueError(f"loss {loss.name} has is_smooth=False, which requires bounded_slopes")
    if loss.gram_form is None:
        return
    # With a wrong degree, the duality gap would report convergence at a wrong solution.
    degree = loss.gram_form.homogeneity_degree
    mse = np.array([0.25, 1.0, 4.0])
    with jax.ensure_compile_time_eval():
        values = loss.gram_form.value(ResidualStatistics(mse, np.float64(2), np.float64(3)))
    if isinstance(values, jax.core.Tracer):
        return
    factors = np.asarray(values) / mse ** (degree / 2)
    if not (factors[0] > 0 and np.allclose(factors, factors[0], rtol=1e-5, atol=0)):
        raise ValueError(
            f"gram_form of loss {loss.name} has homogeneity_degree={degree}, so its value must be "
            f"a positive multiple of mse ** {degree / 2:g}; at mse={mse.tolist()} it is {values}"
        )


def _trace_scalar_function(function: Callable[..., Array], *arguments: object) -> ClosedJaxpr:
    """Trace ``function``, which must return one float scalar."""
    try:
        # Trace a new function object, or JAX would return the trace that it has cached.
        program = jax.make_jaxpr(lambda *tracers: function(*tracers))(*arguments)
    except TypeError as error:  # NumPy functions and Python branches also raise it on a tracer.
        raise TypeError(f"{_LOSS_SIGNATURE_MESSAGE}, but tracing it failed: {error}") from error
    outputs = program.out_avals
    if len(outputs) != 1 or outputs[0].shape != () or outputs[0].dtype.kind != "f":
        description = ", ".join(map(str, outputs)) if outputs else "None"
        raise TypeError(
            f"{_LOSS_SIGNATURE_MESSAGE}, but it returns {description}: "
            "reduce it, as in jnp.average(terms, weights=weights)"
        )
    return program


def _uses_weights(program: ClosedJaxpr) -> bool:
    weights = program.jaxpr.invars[2]
    return any(
        variable is weights for equation in program.jaxpr.eqns for variable in equation.invars
    )


def _fingerprint_gram_form(gram_form: GramForm, dtype: DTypeLike) -> Hashable:
    scalar = jax.ShapeDtypeStruct((), dtype)
    program = _trace_scalar_function(gram_form.value, ResidualStatistics(scalar, scalar, scalar))
    return _fingerprint_program(program), gram_form.homogeneity_degree, gram_form.is_relative


def _fingerprint_program(program: ClosedJaxpr) -> Hashable:
    return str(program), *map(_fingerprint_constant, program.consts)


def _fingerprint_constant(constant: AnyArray) -> Hashable:
    if isinstance(constant, jax.core.Tracer):
        return object()  # Its value is unknown, so it equals no other key.
    return np.asarray(constant).tobytes()
