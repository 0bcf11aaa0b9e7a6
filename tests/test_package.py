"""Properties of the package as a whole."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import jaxreg
from jaxreg import losses, penalties

PACKAGE_DIRECTORY = Path(jaxreg.__file__).parent


def test_import_and_fit_change_no_jax_flag_and_load_no_optional_library():
    script = """
import sys, jax
before = dict(jax.config.values)
import jaxreg
jaxreg.cross_validate([1, 2, 4, 3], [1, 2, 3, 4], folds=2)
assert before.items() <= jax.config.values.items()
assert not {"sklearn", "matplotlib", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def find_subclass_names(base):
    return {base.__name__}.union(*map(find_subclass_names, base.__subclasses__()))


def find_type_tests(source, class_names):
    """Return the lines that pass one of ``class_names`` to isinstance, or compare with one."""
    lines = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            operands = node.args[1:]
        elif isinstance(node, ast.Compare):
            operands = node.comparators
        elif isinstance(node, ast.MatchClass):
            operands = [node.cls]
        else:
            continue
        parts = [part for operand in operands for part in ast.walk(operand)]
        names = {getattr(part, "id", getattr(part, "attr", None)) for part in parts}
        if names & class_names:
            lines.append(node.lineno)
    return lines


def test_only_losses_and_penalties_test_their_own_classes():
    class_names = find_subclass_names(losses.Loss) - {"Loss"}
    for penalty_class in (penalties.L1, penalties.MCP, penalties.GroupLasso):
        for base in inspect.getmro(penalty_class)[:-1]:
            class_names |= find_subclass_names(base)
    assert find_type_tests("isinstance(a, L1 | B)\ntype(a) is penalties.SCAD", class_names) == [
        1,
        2,
    ]
    for file in PACKAGE_DIRECTORY.rglob("*.py"):
        if file.relative_to(PACKAGE_DIRECTORY).parts[0] not in ("losses", "penalties"):
            assert not find_type_tests(file.read_text(), class_names), file
