"""How much do outliers change a line that is fitted by MSE, and one that is fitted by MAE?"""

import colors
import matplotlib.pyplot as plt
import numpy as np
import record

import jaxreg

PLOTTED_OUTLIER_COUNT = 6  # in the left panel
LINE_STYLES = {"MSE": {"color": colors.ORANGE}, "MAE": {"color": colors.BLUE, "linestyle": "--"}}


def add_outliers(data, outlier_count):
    """Return y with a grade of 0 for `outlier_count` students who studied for over 5 hours."""
    candidate_rows = np.random.default_rng(0).permutation(np.flatnonzero(data.X[:, 0] > 5))
    y = data.y.copy()
    y[candidate_rows[:outlier_count]] = 0
    return y


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    data = jaxreg.datasets.study_time(60)
    test_data = jaxreg.datasets.study_time(5000, seed=1)
    outlier_counts = [0, PLOTTED_OUTLIER_COUNT] if args.quick else list(range(11))
    x_limits = np.array([0.0, 10])
    figure, (fit_ax, error_ax) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    results = {"outliers": outlier_counts}
    for loss_name in ["MSE"] if args.quick else LINE_STYLES:
        style = LINE_STYLES[loss_name]
        models = [
            jaxreg.fit(data.X, add_outliers(data, count), loss=loss_name.lower(), penalty=None)
            for count in outlier_counts
        ]
        errors = [jaxreg.evaluate(model, *test_data)["rmse"] for model in models]
        results[loss_name] = {"slope": [model.coef[0] for model in models], "clean rmse": errors}
        plotted_model = models[outlier_counts.index(PLOTTED_OUTLIER_COUNT)]
        label = f"{loss_name}: slope {plotted_model.coef[0]:.2f}"
        print(f"With {PLOTTED_OUTLIER_COUNT} outliers, {label}; the true slope is {data.coef[0]:g}")
        fit_ax.plot(x_limits, plotted_model.predict(x_limits), label=label, linewidth=2, **style)
        error_ax.plot(outlier_counts, errors, marker="o", label=f"fitted by {loss_name}", **style)

    plotted_y = add_outliers(data, PLOTTED_OUTLIER_COUNT)
    fit_ax.plot(data.X, plotted_y, "o", color="0.4", markersize=4, zorder=1)
    fit_ax.set(xlabel="hours of study", ylabel="grade")
    fit_ax.set_title(f"{PLOTTED_OUTLIER_COUNT} of 60 grades recorded as 0")
    error_ax.set(xlabel="outliers among 60 rows", ylabel="RMSE on clean test rows", ylim=0)
    error_ax.set_title("MAE resists them")
    for ax in (fit_ax, error_ax):
        ax.legend(frameon=False, loc="upper left")
    record.save_results("outliers", args, results, figure)


if __name__ == "__main__":
    main()
