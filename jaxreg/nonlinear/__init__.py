"""Non-linear regression: curves, growth laws, Gaussian processes and symbolic regression."""

from jaxreg.nonlinear._cross_validation import HeldOut, cross_validate
from jaxreg.nonlinear._curve_fit.fit import fit_curve
from jaxreg.nonlinear._curve_fit.growth import exponential_growth, logistic_growth
from jaxreg.nonlinear._curve_fit.growth_results import ExponentialGrowth, LogisticGrowth
from jaxreg.nonlinear._curve_fit.result import CurveFit
from jaxreg.nonlinear._gaussian_process.kernel_base import Kernel
from jaxreg.nonlinear._gaussian_process.kernels import RBF, Linear, Matern, Periodic
from jaxreg.nonlinear._gaussian_process.regression import gaussian_process
from jaxreg.nonlinear._gaussian_process.result import GaussianProcess
from jaxreg.nonlinear._symbolic.regression import symbolic_regression
from jaxreg.nonlinear._symbolic.result import Formula, SymbolicFit

__all__ = [
    "RBF",
    "CurveFit",
    "ExponentialGrowth",
    "Formula",
    "GaussianProcess",
    "HeldOut",
    "Kernel",
    "Linear",
    "LogisticGrowth",
    "Matern",
    "Periodic",
    "SymbolicFit",
    "cross_validate",
    "exponential_growth",
    "fit_curve",
    "gaussian_process",
    "logistic_growth",
    "symbolic_regression",
]
