"""Benchmarks of jaxreg against other libraries (peers). `run_benchmarks.py` is the entry point."""
