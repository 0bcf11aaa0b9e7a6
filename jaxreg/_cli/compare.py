"""``jaxreg compare``: compare optimizers on the rows of a file."""

from pathlib import Path

import numpy as np

from jaxreg._api import cross_validate
from jaxreg._cli.column_analysis import ColumnAnalysis
from jaxreg._cli.fit import DEFAULT_FOLD_COUNT
from jaxreg._cli.options import Objective
from jaxreg._comparison.compare import compare
from jaxreg._tabular.encoder import TableEncoder
from jaxreg._utils.arguments import resolve_choice
from jaxreg._utils.atomic_write import write_atomically
from jaxreg.losses import resolve_loss

PLOT_FORMAT_BY_SUFFIX = {".png": "png", ".svg": "svg", ".pdf": "pdf"}
SMOOTH_LOSS_OPTIMIZERS = ["ista", "fista", "proximal_adam"]
NONSMOOTH_LOSS_OPTIMIZERS = ["primal_dual", "gd", "adam"]


def run_comparison(
    analysis: ColumnAnalysis,
    objective: Objective,
    optimizers: str | None,
    lambdas: list[float] | None,
    steps: int,
    plot_path: Path | None,
) -> str:
    """Compare the comma-separated `optimizers`, write a plot to `plot_path`, and return a table."""
    if plot_path is not None:
        suffix = plot_path.suffix.lower()
        plot_format = resolve_choice("suffix for --plot", suffix, PLOT_FORMAT_BY_SUFFIX)
    X = analysis.X
    y = analysis.rows.fitted_y
    weights = analysis.rows.weights
    options = objective.to_options(TableEncoder.from_table(X, weights))
    options["weights"] = weights

    if not lambdas and options["penalty"] is not None:
        fold_count = min(DEFAULT_FOLD_COUNT, int(np.count_nonzero(weights)))
        cv = cross_validate(X, y, folds=fold_count, metric=objective.select_metric(), **options)
        lambdas = [cv.best_lambda]
    if optimizers is not None:
        optimizer_names = [name.strip() for name in optimizers.split(",")]
    elif resolve_loss(options["loss"]).is_smooth:
        optimizer_names = SMOOTH_LOSS_OPTIMIZERS
    else:
        optimizer_names = NONSMOOTH_LOSS_OPTIMIZERS
    comparison = compare(
        X,
        y,
        optimizer_names,
        lambdas or None,
        steps=steps,
        loss=options["loss"],
        penalty=options["penalty"],
        weights=weights,
        degree=objective.degree,
    )

    if plot_path is not None:
        from jaxreg._cli.charts import render_plot  # imports Matplotlib

        write_atomically({plot_path: render_plot(lambda ax: comparison.plot(ax=ax), plot_format)})
    return str(comparison)
