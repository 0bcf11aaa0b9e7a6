"""Ridge and least squares from one singular value decomposition per training set."""
