"""All benchmark suites, by name.

The workers import these modules, some under a peer's interpreter. So at module level they import
only NumPy and the standard library, and each library is imported where it is used.
"""

from benchmarks.suites import (
    assessment,
    cross_validation,
    formula_recovery,
    models,
    nonlinear,
    optimizers,
    searches,
    single_calls,
    streaming,
    tabular,
)

_MODULES = [
    cross_validation,
    single_calls,
    models,
    searches,
    optimizers,
    assessment,
    tabular,
    streaming,
    nonlinear,
    formula_recovery,
]
SUITES = {suite.name: suite for module in _MODULES for suite in module.SUITES}
