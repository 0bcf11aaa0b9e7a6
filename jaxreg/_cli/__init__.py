"""The ``jaxreg`` command-line interface."""
