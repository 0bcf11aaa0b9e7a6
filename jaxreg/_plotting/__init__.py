"""Matplotlib figures of the results."""
