"""Formulas as rows of arrays, with their nodes in prefix order."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

# The opcodes of the nodes. Those of the operators follow in the order of an `operators` tuple.
PADDING, CONSTANT, COLUMN, FIRST_OPERATOR = range(4)
MAX_TUNED_CONSTANTS = 4  # in one formula; its other constants change only by mutation

# No operator is protected, so each has its usual meaning. A formula that fails on a row ranks last.
BINARY_OPERATORS: dict[str, Callable[..., Array]] = {
    "+": jnp.add,
    "-": jnp.subtract,
    "*": jnp.multiply,
    "/": jnp.divide,
}
UNARY_OPERATORS: dict[str, Callable[..., Array]] = {
    "square": jnp.square,
    "sqrt": jnp.sqrt,
    "exp": jnp.exp,
    "log": jnp.log,
    "sin": jnp.sin,
    "cos": jnp.cos,
    "tanh": jnp.tanh,
    "abs": jnp.abs,
}
OPERATORS = BINARY_OPERATORS | UNARY_OPERATORS


class Programs(NamedTuple):
    """P formulas of up to L nodes. Node 0 is the root, and operands follow their operator."""

    opcodes: np.ndarray  # (P, L), padded at the end
    values: np.ndarray  # (P, L): the value of a constant, the index of a column, or 0

    @property
    def program_count(self) -> int:
        """P, the number of formulas."""
        return len(self.opcodes)

    @property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each formula."""
        return np.count_nonzero(self.opcodes, axis=1)

    def take(self, indices: np.ndarray | int) -> Programs:
        """Return the formulas at ``indices``."""
        return Programs(self.opcodes[indices], self.values[indices])

    def concatenate(self, *others: Programs) -> Programs:
        """Return these formulas, followed by ``others``."""
        batches = (self, *others)
        return Programs(
            np.concatenate([batch.opcodes for batch in batches]),
            np.concatenate([batch.values for batch in batches]),
        )

    def build_constant_masks(self) -> np.ndarray:
        """Return a mask ``(P, L, MAX_TUNED_CONSTANTS)`` of the first, second, … constant."""
        is_constant = self.opcodes == CONSTANT
        ordinals = is_constant * is_constant.cumsum(axis=1)
        return ordinals[..., None] == np.arange(1, MAX_TUNED_CONSTANTS + 1)


def get_arity(operator: str) -> int:
    """Return the number of operands of ``operator``."""
    return 2 if operator in BINARY_OPERATORS else 1


def build_arity_table(operators: tuple[str, ...]) -> np.ndarray:
    """Return the number of operands of each opcode."""
    return np.array([0] * FIRST_OPERATOR + [get_arity(name) for name in operators], np.int8)
