"""Symbolic regression, against SymPy. All cases have up to 32 x 2 values, to compile only once."""

import pickle
import subprocess
import sys

import formulas
import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg.nonlinear import symbolic_regression
from jaxreg.nonlinear._symbolic.fitness import FitnessEvaluator
from jaxreg.nonlinear._symbolic.genetic_operators import GeneticOperators
from jaxreg.nonlinear._symbolic.interpreter import Interpreter
from jaxreg.nonlinear._symbolic.programs import (
    COLUMN,
    CONSTANT,
    FIRST_OPERATOR,
    OPERATORS,
    Programs,
)
from jaxreg.nonlinear._symbolic.regression import DEFAULT_OPERATORS
from jaxreg.nonlinear._symbolic.sympy_export import build_expression, format_expression

X = np.random.default_rng(0).uniform(1, 3, (30, 2))
NOISE = 0.05 * np.random.default_rng(1).normal(size=30)
DEFAULT_MAX_SIZE = 30


def evaluate_with_sympy(formula, X, names=("x0", "x1")):
    symbols = [sympy.Symbol(name) for name in names]
    return sympy.lambdify(symbols, sympy.sympify(formula), dummify=True)(*X.T)


def build_programs(*prefix_formulas):
    """Build programs from lists of nodes in prefix order, in which "x" is the first column."""
    shape = (len(prefix_formulas), DEFAULT_MAX_SIZE)
    programs = Programs(np.zeros(shape, np.int8), np.zeros(shape))
    for row, nodes in enumerate(prefix_formulas):
        for index, node in enumerate(nodes):
            if node == "x":
                programs.opcodes[row, index] = COLUMN
            elif node in DEFAULT_OPERATORS:
                programs.opcodes[row, index] = FIRST_OPERATOR + DEFAULT_OPERATORS.index(node)
            else:
                programs.opcodes[row, index] = CONSTANT
                programs.values[row, index] = node
    return programs


def test_offspring_are_well_formed_and_evaluate_as_in_sympy():
    operators = tuple(OPERATORS)
    rng = np.random.default_rng(0)
    genetic_operators = GeneticOperators(operators, column_count=2, max_size=15, rng=rng)
    programs = genetic_operators.initialize_population(100)
    for _ in range(15):
        programs = genetic_operators.generate_offspring(programs.take(rng.permutation(100)))
    operand_counts = genetic_operators.arities[programs.opcodes].sum(axis=1)
    assert_array_equal(operand_counts, programs.sizes - 1)

    outputs = Interpreter(operators, X).evaluate(programs)
    bounded_indices = np.flatnonzero((np.abs(outputs) < 1e3).all(axis=1))
    assert len(bounded_indices) > 30
    assert programs.sizes[bounded_indices].max() > 12
    for index in bounded_indices:
        expression = build_expression(programs.take(index), operators, sympy.symbols("x0 x1"))
        expected = evaluate_with_sympy(format_expression(expression), X)
        assert_allclose(outputs[index], expected, rtol=1e-6, atol=1e-9)


def test_fitness_evaluator_ranks_overflow_last_and_tunes_constants():
    y = 2 * np.exp(-0.7 * X[:, 0]) + 1
    evaluator = FitnessEvaluator(Interpreter(DEFAULT_OPERATORS, X), y, np.ones(30))
    programs = build_programs(
        ["+", "x", "/", 1.0, "exp", "*", 1e3, "x"],  # it overflows, although x + 1 / ∞ is finite
        ["log", "-", "x", 2.0],
        ["sin", "x"],
        ["exp", "*", -0.3, "x"],
    )
    with np.errstate(all="ignore"):
        scored = evaluator.score(programs)
        tuned = evaluator.tune_constants(programs, step_count=6)
    assert np.isinf(scored.errors).tolist() == [True, True, False, False]
    assert np.isinf(scored.select_best(4).errors).tolist() == [False, False, True]
    assert tuned.programs.values[3, 2] == pytest.approx(-0.7, rel=1e-9)


@pytest.mark.parametrize(
    "formula", ["2.5*x0*exp(-0.7*x1) + 1", "x0**3 + x0**2 + x0", "x0*x1/(x0 + x1)"]
)
def test_symbolic_regression_on_exact_data_extrapolates_and_stops_early(formula):
    fit = symbolic_regression(X, evaluate_with_sympy(formula, X))
    assert_allclose(fit.predict(3 * X), evaluate_with_sympy(formula, 3 * X), rtol=1e-9)
    assert fit.generations < 100


def test_symbolic_regression_on_benchmark_formula_recovers_it_symbolically():
    fit = symbolic_regression(*formulas.sample_formula("2*sin(x)*cos(y)", 20, 0))
    assert sympy.simplify(sympy.sympify(f"{fit.formula} - 2*sin(x0)*cos(x1)")) == 0


@pytest.mark.parametrize("names", [("floor space", "lambda"), ("E", "it's $\n"), ("gamma", "t")])
def test_front_with_any_column_names_and_units_parses_and_reproduces_predict(names):
    frame = pd.DataFrame(X * [1e5, 1e-4], columns=names)
    y = 1e6 * (X[:, 0] / X[:, 1] + NOISE)
    fit = symbolic_regression(frame, y, generations=6)
    assert fit.rmse < 1e6 * 0.06
    assert fit.size < 15
    assert fit.formula in repr(fit)
    reordered = frame[list(reversed(names))]
    for formula in fit, *fit.front:
        expected = evaluate_with_sympy(formula.formula, frame.to_numpy(), names)
        assert_allclose(formula.predict(reordered), expected, rtol=1e-10)
        assert jaxreg.evaluate(formula, frame, y)["rmse"] == pytest.approx(formula.rmse)
    sizes = [formula.size for formula in fit.front]
    errors = [formula.rmse for formula in fit.front]
    assert sizes[0] == 1
    assert (np.diff(sizes) > 0).all()
    assert (np.diff(errors) < 0).all()
    assert_array_equal(fit.plot().lines[0].get_xdata(), sizes)


def test_symbolic_regression_with_same_seed_is_reproducible_and_picklable():
    y = np.log(X[:, 0]) + NOISE
    first = symbolic_regression(X, y, seed=3, generations=3)
    second = symbolic_regression(X, y, seed=3, generations=3)
    assert repr(first) == repr(second) == repr(pickle.loads(pickle.dumps(first)))


def test_symbolic_regression_with_tiny_time_budget_runs_one_generation():
    assert symbolic_regression(X, np.log(X[:, 0]) + NOISE, time_budget=1e-9).generations == 1


def test_symbolic_regression_ignores_rows_of_zero_weight():
    is_outlier = np.arange(30) < 5
    y = np.where(is_outlier, 99, X[:, 0] * X[:, 1])
    assert symbolic_regression(X, y, weights=~is_outlier).formula == "x0*x1"


def test_symbolic_regression_on_constant_target_returns_constant():
    assert symbolic_regression(X, np.full(30, 0.1)).formula == "0.1"


def test_symbolic_regression_on_sample_scores_all_rows_and_warns_where_undefined():
    all_rows = np.random.default_rng(2).uniform(1, 3, (32, 2))
    y = 3 * np.log(all_rows[:, 1])
    fit = symbolic_regression(all_rows, y, rows=10)
    assert fit.formula == "3*log(x1)"
    assert fit.front[0].rmse == pytest.approx(y.std(), rel=1e-3)
    with pytest.warns(RuntimeWarning, match="undefined or overflows at 1 of 2 rows"):
        fit.predict([[1, 1], [1, -1]])


@pytest.mark.parametrize(
    ("row_count", "options", "message"),
    [
        (3, {}, "too few points"),
        (30, {"operators": ["+", "tan"]}, "unknown operator 'tan'"),
        (30, {"operators": []}, "operators is empty"),
        (30, {"time_budget": 0}, "time_budget must be"),
        (30, {"max_size": 1000}, "max_size.* 100$"),
        (30, {"feature_names": ["a", "a"]}, "distinct names"),
    ],
)
def test_symbolic_regression_with_invalid_argument_raises(row_count, options, message):
    with pytest.raises(ValueError, match=message):
        symbolic_regression(X[:row_count], X[:row_count, 0], **options)


def test_import_nonlinear_does_not_import_sympy_or_matplotlib():
    script = "import sys, jaxreg.nonlinear; assert not {'sympy', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
