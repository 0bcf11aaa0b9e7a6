"""Split, cross-validate, refit and test: does the cross-validated error predict the test error?"""

import colors
import matplotlib.pyplot as plt
import numpy as np
import record
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

import jaxreg

FOLD_COUNT = 5
FITTED, SCORED, UNUSED = range(3)  # the role of a row in one fit
ROLE_COLORS = {"fitted on": colors.LIGHT_BLUE, "scored on": colors.ORANGE, "not touched": "0.9"}
LEGEND_STYLE = {
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
    "frameon": False,
    "fontsize": "small",
}


def draw_split(ax, fold_labels, test_count):
    """Draw one line for each fit, colored by the role of each row in it."""
    training_count = len(fold_labels)
    roles = np.full((FOLD_COUNT + 1, training_count + test_count), FITTED)
    roles[np.sort(fold_labels), np.arange(training_count)] = SCORED
    roles[:FOLD_COUNT, training_count:] = UNUSED
    roles[FOLD_COUNT, training_count:] = SCORED
    ax.pcolormesh(roles, cmap=ListedColormap(list(ROLE_COLORS.values())))
    ax.hlines(range(FOLD_COUNT + 2), 0, roles.shape[1], color="white", linewidth=4)
    fit_names = [*(f"fold {index}" for index in range(FOLD_COUNT)), "refit"]
    ax.set_yticks(np.arange(FOLD_COUNT + 1) + 0.5, fit_names)
    ax.invert_yaxis()
    ax.set(xlabel="rows, sorted by fold, with the test rows last", title="1. Split")
    patches = [Patch(color=color, label=role) for role, color in ROLE_COLORS.items()]
    ax.legend(handles=patches, **LEGEND_STYLE)


def draw_coefficients(ax, true_coef, coef):
    support = np.flatnonzero(true_coef)
    style = {"color": colors.ORANGE, "markerfacecolor": "none", "markersize": 9}
    ax.plot(support, true_coef[support], "o", label="true, if not 0", **style)
    ax.plot(coef, ".", color=colors.BLUE, label="lasso")
    ax.set(xlabel="column", ylabel="coefficient", title="3. Refit on all training rows")
    ax.legend(**LEGEND_STYLE)


def draw_test_predictions(ax, y_test, y_pred):
    squared_errors = (y_pred - y_test) ** 2
    standard_error = squared_errors.std(ddof=1) / np.sqrt(len(y_test))
    ax.plot(y_pred, y_test, "o", color=colors.BLUE, markersize=4)
    ax.axline((0, 0), slope=1, color="0.4", linewidth=1)
    title = f"4. Test once: MSE {squared_errors.mean():.2f} ± {standard_error:.2f}"
    ax.set(xlabel="predicted y", ylabel="observed y", title=title)


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    shape = (80, 8) if args.quick else (600, 150)
    data = jaxreg.datasets.sparse_correlated(*shape, noise=2)
    X, X_test, y, y_test = jaxreg.train_test_split(*data, test_size=0.25)
    fold_labels = np.arange(len(y)) % FOLD_COUNT
    cv = jaxreg.cross_validate(X, y, folds=fold_labels)
    lasso_metrics = jaxreg.evaluate(cv, X_test, y_test)
    ols_metrics = jaxreg.evaluate(jaxreg.ols(X, y), X_test, y_test)
    print(f"{cv}\nOn the test rows: {lasso_metrics}\nLeast squares there: {ols_metrics}")

    figure, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
    split_ax, cv_ax, refit_ax, test_ax = axes.flat
    draw_split(split_ax, fold_labels, len(y_test))
    best_index = cv.mean.argmin()
    cv_title = f"2. Cross-validate: MSE {cv.mean[best_index]:.2f} ± {cv.se[best_index]:.2f}"
    cv.plot(cv_ax).set_title(cv_title)
    draw_coefficients(refit_ax, data.coef, cv.model.coef)
    draw_test_predictions(test_ax, y_test, cv.model.predict(X_test))
    results = {
        "λ": cv.best_lambda,
        "cv mse": cv.mean[best_index],
        "test": lasso_metrics,
        "least squares": ols_metrics,
    }
    record.save_results("workflow", args, results, figure)


if __name__ == "__main__":
    main()
