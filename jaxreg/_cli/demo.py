"""``jaxreg demo``: analyze the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004)."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from sklearn.datasets import load_diabetes

from jaxreg._api import cross_validate
from jaxreg._cli.charts import render_plot
from jaxreg._results.cross_validation import CrossValidation
from jaxreg._stats.evaluation import evaluate
from jaxreg._stats.holdout import train_test_split
from jaxreg._utils.formatting import format_table

TITLE = "Lasso on the diabetes data"


def run_demo(output_directory: Path) -> None:
    """Split, cross-validate with two optimizers, and test. Print the results, and write plots."""
    output_directory.mkdir(parents=True, exist_ok=True)
    dataset = load_diabetes(scaled=False)
    X, X_test, y, y_test = train_test_split(dataset.data, dataset.target)
    print(f"{TITLE}: {len(y)} rows to train on, {len(y_test)} to test on.\n")

    cv = _time_optimizers(X, y, dataset.feature_names)
    print(f"{cv}\n\n{cv.model}\n")

    lasso_scores = evaluate(cv.model, X_test, y_test)
    baseline_scores = evaluate(cv.path[0], X_test, y_test)  # at λ_max, the model is the mean
    rows = [(name, score, baseline_scores[name]) for name, score in lasso_scores.items()]
    print(f"On the test rows\n{format_table([('metric', 'lasso', 'mean only'), *rows])}\n")

    _write_plot(cv.path.plot, output_directory / "jaxreg_path.png")
    _write_plot(cv.plot, output_directory / "jaxreg_cv.png")


def _time_optimizers(X: np.ndarray, y: np.ndarray, feature_names: list[str]) -> CrossValidation:
    """Print the time of two calls with each optimizer. Return the result of "auto"."""
    rows: list[tuple[object, ...]] = [("optimizer", "steps", "first call", "warm", "best λ")]
    for optimizer in ["fista", "auto"]:
        durations = []
        for _ in range(2):
            start = time.perf_counter()
            cv = cross_validate(X, y, optimizer=optimizer, feature_names=feature_names)
            durations.append(f"{time.perf_counter() - start:.3f} s")
        step_count = cv.steps.sum() + cv.path.steps.sum()
        rows.append((optimizer, step_count, *durations, cv.best_lambda))
    print(format_table(rows))
    print('  Steps are summed over all fits. "auto" starts from the exact path, so it needs few')
    print("  or none. The first call compiles.\n")
    return cv


def _write_plot(plot: Callable[[Axes], Axes], path: Path) -> None:
    path.write_bytes(render_plot(lambda ax: plot(ax).set_title(TITLE), "png"))
    print(f"Wrote {path}")
