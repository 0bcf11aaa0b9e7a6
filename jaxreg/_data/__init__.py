"""Validated training data, folds and their sufficient statistics."""
