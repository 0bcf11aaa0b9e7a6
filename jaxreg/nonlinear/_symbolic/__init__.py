"""Symbolic regression by genetic programming."""
