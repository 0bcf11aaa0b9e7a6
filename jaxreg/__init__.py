"""Regression by autodiff: certified sweeps over λ and folds, in JAX and Optax.

Each name is imported on first use, so that the command line and `load` start without JAX.
``__init__.pyi`` lists them.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("sklearn")  # or `import *` would load scikit-learn, and hide it
