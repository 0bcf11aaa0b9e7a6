"""The traceable core: problems, warm starts, the solver loop and its convergence measures.

The core computes in the dtype of its inputs, changes no JAX configuration, and reports failure as
a status instead of raising. `solver_plan` selects the algorithms, and `solve` shows how the parts
fit together.
"""
