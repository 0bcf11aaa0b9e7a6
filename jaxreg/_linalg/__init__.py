"""QR factorization, singular value decomposition and least squares."""
