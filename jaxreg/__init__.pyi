from . import datasets, losses, metrics, nonlinear, optim, penalties, sklearn, stream
from .core.options import Options
from .core.solve import Solution, solve
from .lab.compare import compare
from .lab.comparison import Comparison
from .lab.entrants import Minibatch
from .stats.bias_variance import bias_variance
from .stats.curves import complexity_curve, learning_curve
from .stats.evaluation import evaluate
from .stats.inference import Inference
from .stats.ols import ols
from .stats.results import BiasVariance, ErrorCurve
from .stats.splitting import train_test_split
from .stream.api import cross_validate, fit, path
from .sweep.model import Model
from .sweep.results import ConvergenceWarning, CrossValidation, Path
from .sweep.saving import load

__version__: str
