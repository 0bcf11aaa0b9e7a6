"""Small example data sets. Each function returns a `Dataset`, which unpacks as ``X, y``."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._utils.arguments import check_integer, check_positive, make_rng

__all__ = ["Dataset", "nine_houses", "noisy_sine", "sharks", "sparse_correlated", "study_time"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and targets with their names and, if they are simulated, the true function.

    Attributes:
        X: The features, ``(n, p)``.
        y: The targets, ``(n,)``.
        feature_names: The name of each column of ``X``.
        target: The name of ``y``.
        truth: For simulated data, the function from rows to their mean y.
        noise: For simulated data, the standard deviation of y about ``truth``.
        coef: The ``(p,)`` coefficients of ``truth``, if it is linear.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.sharks()
        >>> X.shape, y.shape
        ((200, 4), (200,))
    """

    X: np.ndarray
    y: np.ndarray
    feature_names: tuple[str, ...]
    target: str
    truth: Callable[[ArrayLike], np.ndarray] | None = None
    noise: float | None = None
    coef: np.ndarray | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.X, self.y))


def nine_houses() -> Dataset:
    """Return the prices of nine row houses.

    Returns:
        A 9 × 7 `Dataset`. Its four indicator columns for the type of house are constant.

    Examples:
        >>> import jaxreg
        >>> jaxreg.datasets.nine_houses().feature_names[:3]
        ('floor_space', 'rooms', 'lot_size')
    """
    columns = {
        "floor_space": [71, 98, 128, 86, 173, 83, 165, 71, 116],
        "rooms": [4, 5, 6, 4, 6, 4, 6, 4, 6],
        "lot_size": [92, 123, 114, 98, 99, 67, 110, 78, 115],
        "apartment": [0] * 9,
        "row_house": [1] * 9,
        "corner_house": [0] * 9,
        "detached": [0] * 9,
    }
    X = np.column_stack(list(columns.values())).astype(float)
    prices = 1000 * np.array([250, 209.5, 349.5, 250, 419, 225, 549.5, 240, 340])
    return Dataset(X, prices, feature_names=tuple(columns), target="price")


def sharks(n: int = 200, seed: int | None = 0) -> Dataset:
    """Simulate shark attacks, which are linear in three columns and independent of a fourth.

    Args:
        n: The number of rows.
        seed: The random seed.

    Returns:
        An ``n`` × 4 `Dataset`. The coefficient of ``stock_price`` is 0.

    Examples:
        >>> import jaxreg
        >>> jaxreg.datasets.sharks().feature_names
        ('swimmers', 'temp', 'watched_jaws', 'stock_price')
    """
    rng = make_rng(seed)
    means = np.array([500, 25, 50, 150])
    stds = np.array([100, 4, 10, 20])
    X = rng.normal(size=(check_integer("n", n, 1), 4)) * stds + means
    coef = np.array([12, 4.5, -8, 0]) / stds
    return _simulate_dataset(
        X,
        partial(_evaluate_linear, coef, 60 - coef @ means),
        rng,
        noise=4.0,
        feature_names=("swimmers", "temp", "watched_jaws", "stock_price"),
        target="attacks",
        coef=coef,
    )


def study_time(n: int = 40, seed: int | None = 0) -> Dataset:
    """Simulate grades: 45, plus 4 for each hour of study, plus noise of standard deviation 5.

    Args:
        n: The number of rows.
        seed: The random seed.

    Returns:
        An ``n`` × 1 `Dataset`.

    Examples:
        >>> import jaxreg
        >>> jaxreg.datasets.study_time().truth([0, 10]).tolist()
        [45.0, 85.0]
    """
    rng = make_rng(seed)
    X = rng.uniform(0, 10, (check_integer("n", n, 1), 1)).round(1)
    coef = np.array([4.0])
    truth = partial(_evaluate_linear, coef, 45)
    return _simulate_dataset(
        X, truth, rng, noise=5.0, feature_names=("hours",), target="grade", coef=coef
    )


def noisy_sine(n: int = 30, noise: float = 0.3, seed: int | None = 0) -> Dataset:
    """Simulate sin(2πx) plus Gaussian noise, at sorted x that are uniform between 0 and 1.

    Args:
        n: The number of rows.
        noise: The standard deviation of the noise.
        seed: The random seed.

    Returns:
        An ``n`` × 1 `Dataset`.

    Examples:
        >>> import jaxreg
        >>> jaxreg.datasets.noisy_sine().truth([0.25]).tolist()
        [1.0]
    """
    rng = make_rng(seed)
    X = np.sort(rng.uniform(size=(check_integer("n", n, 1), 1)), axis=0)
    return _simulate_dataset(X, _evaluate_sine, rng, noise=noise, feature_names=("x",), target="y")


def sparse_correlated(
    n: int = 200,
    p: int = 50,
    support: int = 5,
    correlation: float = 0.5,
    noise: float = 1.0,
    seed: int | None = 0,
) -> Dataset:
    """Simulate a sparse linear model on correlated standard normal columns.

    Args:
        n: The number of rows.
        p: The number of columns.
        support: The number of non-zero coefficients. Their magnitudes are between 1 and 2.
        correlation: Columns i and j have the correlation ``correlation ** abs(i - j)``.
        noise: The standard deviation of the noise.
        seed: The random seed.

    Returns:
        An ``n`` × ``p`` `Dataset`.

    Raises:
        ValueError: If ``support`` exceeds ``p``, or ``correlation`` is outside [-1, 1].

    Examples:
        >>> import jaxreg
        >>> int((jaxreg.datasets.sparse_correlated().coef != 0).sum())
        5
    """
    if check_integer("support", support, 0) > check_integer("p", p, 1):
        raise ValueError(f"support must be at most p={p}, not {support}")
    if not -1 <= correlation <= 1:
        raise ValueError(f"correlation must be from -1 to 1, not {correlation!r}")
    rng = make_rng(seed)
    X = rng.normal(size=(check_integer("n", n, 1), p))
    for column in range(1, p):  # an AR(1) process along the columns
        X[:, column] = correlation * X[:, column - 1] + np.sqrt(1 - correlation**2) * X[:, column]
    nonzero_values = rng.uniform(1, 2, support) * rng.choice([-1, 1], support)
    coef = np.zeros(p)
    coef[rng.choice(p, support, replace=False)] = nonzero_values
    feature_names = tuple(f"x{column}" for column in range(p))
    truth = partial(_evaluate_linear, coef, 0)
    return _simulate_dataset(
        X, truth, rng, noise=noise, feature_names=feature_names, target="y", coef=coef
    )


def _evaluate_linear(coef: np.ndarray, intercept: float, X: ArrayLike) -> np.ndarray:
    return np.reshape(X, (-1, len(coef))) @ coef + intercept


def _evaluate_sine(X: ArrayLike) -> np.ndarray:
    return np.sin(2 * np.pi * np.ravel(X))


def _simulate_dataset(
    X: np.ndarray,
    truth: Callable[[ArrayLike], np.ndarray],
    rng: np.random.Generator,
    *,
    noise: float,
    feature_names: tuple[str, ...],
    target: str,
    coef: np.ndarray | None = None,
) -> Dataset:
    """Return a `Dataset` whose y is ``truth(X)`` plus Gaussian noise."""
    noise = check_positive("noise", noise, zero=True)
    y = truth(X) + noise * rng.normal(size=len(X))
    return Dataset(X, y, feature_names, target, truth=truth, noise=noise, coef=coef)
