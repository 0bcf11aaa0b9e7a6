"""Non-linear least squares and growth curves."""
