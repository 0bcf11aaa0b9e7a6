"""On the Ames house prices, what does a small inference table give, and what does a large lasso?

The target is the log of the price.
"""

import ames
import colors
import matplotlib.pyplot as plt
import numpy as np
import record

import jaxreg

# Each column's label and unit. The columns are selected in advance, or the p-values are invalid.
OLS_COLUMNS = {
    "area": ("living area, per 100 ft²", 100),
    "Overall.Qual": ("quality, per point", 1),
    "Year.Built": ("built a decade later", 10),
    "Garage.Cars": ("garage, per car", 1),
    "Bedroom.AbvGr": ("bedrooms, per room", 1),
    "Yr.Sold": ("sold a year later", 1),
}
PLOTTED_EFFECT_COUNT = 12


def select_ols_features(frame):
    units = [unit for _, unit in OLS_COLUMNS.values()]
    return frame[list(OLS_COLUMNS)].to_numpy() / units


def draw_inference_table(ax, inference):
    columns = inference.names, inference.params, inference.conf_int(), inference.p
    rows = [
        [name, f"{estimate:.4f}", f"{low:.4f} to {high:.4f}", f"{p_value:.1g}"]
        for name, estimate, (low, high), p_value in zip(*columns, strict=True)
    ]
    table = ax.table(
        rows[1:],  # without the intercept
        colLabels=["", "log price", "95% interval", "p"],
        colWidths=[0.38, 0.16, 0.32, 0.14],
        bbox=(0, 0.1, 1, 0.8),
        edges="horizontal",
    )
    table.auto_set_font_size(False)
    ax.axis("off")


def draw_largest_effects(ax, X, coef):
    effects = coef * X.std(ddof=0).to_numpy()
    indices = np.argsort(np.abs(effects))[-PLOTTED_EFFECT_COUNT:]
    ax.barh(X.columns[indices], effects[indices], color=colors.BLUE)
    ax.set_xlabel(f"log price per standard deviation: the {len(indices)} largest")


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    X, X_test, y, y_test = ames.load_split(quick=args.quick)
    labels = [label for label, _ in OLS_COLUMNS.values()]
    inference = jaxreg.ols(select_ols_features(X), y, robust=True, feature_names=labels)
    cv = jaxreg.cross_validate(X, y)
    ols_metrics = jaxreg.evaluate(inference, select_ols_features(X_test), y_test)
    lasso_metrics = jaxreg.evaluate(cv, X_test, y_test)
    selected_count = np.count_nonzero(cv.model.coef)
    print(f"{inference}\nTest: {ols_metrics}\n\n{cv.model}\nTest: {lasso_metrics}")

    figure, (ols_ax, lasso_ax) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    draw_inference_table(ols_ax, inference)
    ols_ax.set_title(
        f"Explain: {len(labels)} columns, with robust intervals\n"
        f"test RMSE {ols_metrics['rmse']:.3f}"
    )
    draw_largest_effects(lasso_ax, X, cv.model.coef)
    lasso_ax.set_title(
        f"Predict: a lasso on {selected_count} of {X.shape[1]} columns\n"
        f"test RMSE {lasso_metrics['rmse']:.3f}"
    )
    results = {
        "names": inference.names,
        "params": inference.params,
        "p": inference.p,
        "lasso features": selected_count,
        "ols": ols_metrics,
        "lasso": lasso_metrics,
    }
    record.save_results("explain_or_predict", args, results, figure)


if __name__ == "__main__":
    main()
