"""Standard test problems: NIST's nonlinear models, and Nguyen's symbolic regression formulas."""

import jax.numpy as jnp
import numpy as np


def _compute_saturation(b, x):
    return b[0] * (1 - jnp.exp(-b[1] * x))


NIST = {  # the model of each data set, with NIST's names for the parameters
    "Misra1a": _compute_saturation,
    "Chwirut2": lambda b, x: jnp.exp(-b[0] * x) / (b[1] + b[2] * x),
    "BoxBOD": _compute_saturation,
    "Eckerle4": lambda b, x: b[0] / b[1] * jnp.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "MGH10": lambda b, x: b[0] * jnp.exp(b[1] / (x + b[2])),
    "Rat42": lambda b, x: b[0] / (1 + jnp.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + jnp.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Thurber": lambda b, x: jnp.polyval(b[3::-1], x) / (1 + x * jnp.polyval(b[:3:-1], x)),
}

NGUYEN = {  # each formula, and the range of its inputs
    "x**3 + x**2 + x": (-1, 1),
    "x**4 + x**3 + x**2 + x": (-1, 1),
    "x**5 + x**4 + x**3 + x**2 + x": (-1, 1),
    "x**6 + x**5 + x**4 + x**3 + x**2 + x": (-1, 1),
    "sin(x**2)*cos(x) - 1": (-1, 1),
    "sin(x) + sin(x + x**2)": (-1, 1),
    "log(x + 1) + log(x**2 + 1)": (0, 2),
    "sqrt(x)": (0, 4),
    "sin(x) + sin(y**2)": (0, 1),
    "2*sin(x)*cos(y)": (0, 1),
    "x**y": (0, 1),
    "x**4 - x**3 + y**2/2 - y": (0, 1),
}


def sample_formula(formula, row_count, seed, range_scale=1):
    """Return noiseless X and y of a formula in `NGUYEN`, over `range_scale` times its range."""
    import sympy

    expression = sympy.sympify(formula)
    symbols = sorted(expression.free_symbols, key=str)
    low, high = NGUYEN[formula]
    X = range_scale * np.random.default_rng(seed).uniform(low, high, (row_count, len(symbols)))
    return X, sympy.lambdify(symbols, expression, "numpy")(*X.T)
