"""Data larger than memory: chunks, memory maps and Dask collections."""
