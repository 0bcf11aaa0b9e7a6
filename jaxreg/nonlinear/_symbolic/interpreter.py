"""One compiled interpreter that evaluates any batch of formulas."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._utils.parallel import parallel_map
from jaxreg.nonlinear._symbolic.programs import (
    COLUMN,
    CONSTANT,
    FIRST_OPERATOR,
    MAX_TUNED_CONSTANTS,
    OPERATORS,
    Programs,
    build_arity_table,
    get_arity,
)

BLOCK_ELEMENTS = 8_192  # formulas × rows in one compiled call
MIN_TILE_ROWS = 32
MAX_TILE_ROWS = 256
MIN_THREADED_BLOCKS = 4


def _apply_operator(operators: tuple[str, ...], opcode: Array, left: Array, right: Array) -> Array:
    """Evaluate every operator, and select the result of ``opcode``. Unary ones ignore ``right``."""
    is_selected = {name: opcode == code for code, name in enumerate(operators, FIRST_OPERATOR)}
    # Sine and cosine are the most expensive operators, so they share one call.
    sinusoid = jnp.sin(left + jnp.pi / 2 * is_selected.get("cos", 0))
    value = jnp.zeros(())
    for name in operators:
        if name in ("sin", "cos"):
            result = sinusoid
        elif get_arity(name) == 2:
            result = OPERATORS[name](left, right)
        else:
            result = OPERATORS[name](left)
        value = jnp.where(is_selected[name], result, value)
    return jnp.where(jnp.isinf(value), jnp.nan, value)  # or a later 1 / ∞ would hide the overflow


def _evaluate_program(
    operators: tuple[str, ...], step_count: Array, columns: Array, opcodes: Array, values: Array
) -> Array:
    """Evaluate one formula on ``columns`` ``(p, n)``, one operator per step, last one first."""
    arities = jnp.asarray(build_arity_table(operators), int)[opcodes]
    is_operator = arities > 0
    nodes = jnp.arange(len(opcodes))
    pending_operands = jnp.cumsum(arities - 1)
    # The first operand ends at the next node where one operand fewer is pending.
    ends_first_operand = (pending_operands == pending_operands[:, None] - 1) & (
        nodes > nodes[:, None]
    )
    second_operands = jnp.argmax(ends_first_operand, axis=1) + 1
    step_by_node = jnp.cumsum(is_operator[::-1])[::-1] - 1
    node_by_step = jnp.argmax((step_by_node == nodes[:, None]) & is_operator, axis=1)
    column_indices = jnp.where(opcodes == COLUMN, values, 0).astype(int)

    def read_node(results: Array, node: Array) -> Array:
        leaf = jnp.where(opcodes[node] == CONSTANT, values[node], columns[column_indices[node]])
        return jnp.where(arities[node] > 0, results[step_by_node[node]], leaf)

    def run_step(step: Array, results: Array) -> Array:
        node = node_by_step[step]
        left = read_node(results, node + 1)
        right = read_node(results, second_operands[node])
        return results.at[step].set(_apply_operator(operators, opcodes[node], left, right))

    results = jnp.zeros((len(opcodes) - 1, columns.shape[1]))
    results = jax.lax.fori_loop(0, step_count, run_step, results)
    return read_node(results, jnp.array(0))


@partial(jax.jit, static_argnums=0)
def _evaluate_block(
    operators: tuple[str, ...], columns: Array, opcodes: Array, values: Array
) -> Array:
    step_count = (opcodes >= FIRST_OPERATOR).sum(axis=1).max()
    return jax.vmap(partial(_evaluate_program, operators, step_count, columns))(opcodes, values)


@partial(jax.jit, static_argnums=0)
def _differentiate_block(
    operators: tuple[str, ...], columns: Array, opcodes: Array, values: Array, constant_masks: Array
) -> Array:
    def compute_jvp(constant_mask: Array) -> tuple[Array, Array]:
        evaluate = partial(_evaluate_block, operators, columns, opcodes)
        return jax.jvp(evaluate, (values,), (1.0 * constant_mask,))

    outputs, derivatives = jax.vmap(compute_jvp, in_axes=2, out_axes=(None, 1))(constant_masks)
    return jnp.concatenate([outputs[:, None], derivatives], axis=1)


@dataclass(frozen=True, eq=False)
class Interpreter:
    """Evaluates any number of formulas on the rows of ``X``, in blocks of one compiled shape."""

    operators: tuple[str, ...]
    X: np.ndarray  # (n, p)

    def evaluate(self, programs: Programs) -> np.ndarray:
        """Return the outputs ``(P, n)``, with NaN where any step overflows or is undefined."""
        return self._map_blocks(_evaluate_block, BLOCK_ELEMENTS, programs)

    def evaluate_with_derivatives(self, programs: Programs) -> np.ndarray:
        """Return ``(P, 1 + MAX_TUNED_CONSTANTS, n)``: the outputs, then their derivatives."""
        block_elements = BLOCK_ELEMENTS // MAX_TUNED_CONSTANTS
        constant_masks = programs.build_constant_masks()
        return self._map_blocks(_differentiate_block, block_elements, programs, constant_masks)

    def _map_blocks(
        self,
        function: Callable[..., Array],
        block_elements: int,
        programs: Programs,
        *extra_arrays: np.ndarray,
    ) -> np.ndarray:
        """Call ``function`` on each block of programs and tile of rows, padded by repetition."""
        row_count, column_count = self.X.shape
        next_power_of_two = 1 << (row_count - 1).bit_length()
        tile_rows = min(max(MIN_TILE_ROWS, next_power_of_two), MAX_TILE_ROWS)
        block_size = block_elements // tile_rows
        tiles = [
            np.resize(self.X[start : start + tile_rows], (tile_rows, column_count)).T
            for start in range(0, row_count, tile_rows)
        ]
        # A block takes as many steps as its longest formula, so group formulas of similar length.
        order = np.argsort((programs.opcodes >= FIRST_OPERATOR).sum(axis=1))

        def run_block(offset: int) -> np.ndarray:
            indices = np.resize(order[offset : offset + block_size], block_size)
            arrays = [array[indices] for array in (*programs, *extra_arrays)]
            results = [function(self.operators, tile, *arrays) for tile in tiles]
            return np.concatenate(results, axis=-1)[..., :row_count]

        offsets = range(0, len(order), block_size)
        blocks = parallel_map(run_block, offsets, use_threads=len(offsets) >= MIN_THREADED_BLOCKS)
        return np.concatenate(blocks)[np.argsort(order)]
