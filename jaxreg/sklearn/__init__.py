"""Drop-in replacements for scikit-learn's linear models, fitted by jaxreg.

Each class extends the scikit-learn class of the same name and overrides only ``fit``, so the
parameters, their defaults and their validation are those of the installed version.
"""

# Pickle and joblib files written by release 0.1.0 refer to the estimators by these two module
# names, so the modules must not be renamed. New files refer to `jaxreg.sklearn`.
from jaxreg.sklearn._searching import ElasticNetCV, LassoCV, RidgeCV
from jaxreg.sklearn._single import ElasticNet, Lasso, LinearRegression, Ridge

__all__ = ["ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "Ridge", "RidgeCV"]
