"""Benchmark several optimizers on one problem."""
