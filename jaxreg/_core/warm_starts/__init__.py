"""Starting points for the optimizer loop.

A warm start only saves steps. The loop checks the convergence of every start and continues from
it if necessary, so a start that fails costs time and never accuracy.
"""
