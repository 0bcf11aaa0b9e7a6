"""Least-squares inference, holdout evaluation, validation curves and bias-variance analysis."""
