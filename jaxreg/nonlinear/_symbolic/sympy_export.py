"""Convert programs to SymPy expressions, and evaluate, round and print those.

Importing this module imports SymPy, so the public modules import it inside functions.
"""

import builtins
import functools
import keyword
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import sympy
from sympy import Expr
from sympy.printing.str import StrPrinter

from jaxreg.nonlinear._symbolic.programs import (
    COLUMN,
    CONSTANT,
    FIRST_OPERATOR,
    Programs,
    get_arity,
)

type Values = np.ndarray | float
type Bindings = Mapping[Expr, Values]  # of symbols, and of any constants to override

SYMPY_OPERATORS: dict[str, Callable[..., Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "square": lambda operand: operand**2,
    "sqrt": sympy.sqrt,
    "exp": sympy.exp,
    "log": sympy.log,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "tanh": sympy.tanh,
    "abs": functools.partial(sympy.Abs, evaluate=False),  # evaluation introduces re() and im()
}
NUMPY_FUNCTIONS: dict[type, Callable[..., Values]] = {
    sympy.Add: lambda *terms: functools.reduce(np.add, terms),
    sympy.Mul: lambda *factors: functools.reduce(np.multiply, factors),
    sympy.Pow: np.power,
    sympy.Abs: np.abs,
    sympy.exp: np.exp,
    sympy.log: np.log,
    sympy.sin: np.sin,
    sympy.cos: np.cos,
    sympy.tanh: np.tanh,
}
SIGNIFICANT_DIGIT_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12)


def to_sympy_number(value: float) -> Expr:
    """Convert ``value``. Small integers are exact, so a factor of 1 or a term of 0 disappears."""
    if abs(value) < 100 and value % 1 == 0:
        return sympy.Integer(int(value))
    return sympy.Float(value)


def build_expression(program: Programs, operators: Sequence[str], columns: Sequence[Expr]) -> Expr:
    """Convert a single ``program``, with ``columns`` as the expressions for the columns of X."""
    nodes = zip(program.opcodes, program.values, strict=True)

    def build_subtree() -> Expr:
        opcode, value = next(nodes)
        if opcode == CONSTANT:
            return to_sympy_number(value)
        if opcode == COLUMN:
            return columns[int(value)]
        name = operators[opcode - FIRST_OPERATOR]
        operands = [build_subtree() for _ in range(get_arity(name))]
        return SYMPY_OPERATORS[name](*operands)

    return build_subtree()


def bind_columns(names: Sequence[str], X: np.ndarray) -> dict[Expr, np.ndarray]:
    """Map the symbol of each of ``names`` to its column of ``X``."""
    return dict(zip(map(sympy.Symbol, names), X.T, strict=True))


def evaluate_expression(expression: Expr, bindings: Bindings) -> Values:
    """Evaluate ``expression`` in NumPy. A complex constant or an unknown function gives NaN."""
    if expression in bindings:
        return bindings[expression]
    if expression.func in NUMPY_FUNCTIONS:
        arguments = [evaluate_expression(argument, bindings) for argument in expression.args]
        return NUMPY_FUNCTIONS[expression.func](*arguments)
    if expression.is_Atom and expression.is_real:
        return np.float64(expression)
    return np.nan


def count_nodes(expression: Expr) -> int:
    """Count the operators, columns and constants. A minus sign or a reciprocal counts as 0."""
    operands = [operand for operand in expression.args if operand != -1 or expression.is_Add]
    is_infix = expression.is_Add or expression.is_Mul or expression.is_Pow
    node_count = len(operands) - 1 if is_infix else 1
    return node_count + sum(map(count_nodes, operands))


def expand_expression(expression: Expr) -> Expr:
    """Merge nested powers and expand products. This can change the values, so check the result."""
    return sympy.powdenest(expression, force=True).expand(power_exp=False)


def round_constants(
    expression: Expr, bindings: Bindings, is_acceptable: Callable[[Values], bool]
) -> Expr:
    """Set each constant to 0, or else to the fewest digits, such that ``is_acceptable`` holds."""
    rounded: dict[Expr, float] = {}
    for constant in sorted(expression.atoms(sympy.Float), key=lambda value: (abs(value), value)):
        exact_value = float(constant)
        candidates = [float(f"{exact_value:.{digits}g}") for digits in SIGNIFICANT_DIGIT_COUNTS]
        for candidate in [0.0, *candidates]:
            trial_bindings = {**bindings, **rounded, constant: np.float64(candidate)}
            if is_acceptable(evaluate_expression(expression, trial_bindings)):
                rounded[constant] = candidate
                break
    return expression.xreplace(
        {constant: to_sympy_number(value) for constant, value in rounded.items()}
    )


class _RoundTripPrinter(StrPrinter):
    def _print_Float(self, value: Expr) -> str:
        return repr(float(value))

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        name = symbol.name
        is_reserved = keyword.iskeyword(name) or name in sympy.__all__ or hasattr(builtins, name)
        if name.isascii() and name.isidentifier() and not is_reserved:
            return name
        return f"Symbol({name!r})"


def format_expression(expression: Expr) -> str:
    """Return text that `sympy.sympify` parses back, for any column names."""
    return _RoundTripPrinter().doprint(expression)
