"""Helpers for data that does not fit in memory: chunks, memory maps and Dask collections.

`fit`, `path` and `cross_validate` accept such data directly. One pass accumulates the sufficient
statistics of each fold, and the models are then fitted to a few rows with the same statistics.
"""

from jaxreg._streaming.fold_assignment import fold_labels

__all__ = ["fold_labels"]
