"""As λ increases, when does the lasso drop each predictor of shark attacks? Does ridge drop any?"""

import matplotlib.pyplot as plt
import numpy as np
import record

import jaxreg

# The position of each label, in order of λ: a multiple of its λ, and a y coordinate.
LABEL_POSITIONS = [(1.3, 2), (0.1, -1.8), (1.2, -5), (1.2, 5)]


def find_exit_lambda(data, path, feature_index, bisection_steps):
    """Return the λ above which a feature's coefficient is 0, by bisection between grid points."""
    first_nonzero_index = np.flatnonzero(path.coefs[:, feature_index])[0]
    low = path.lambdas[first_nonzero_index]
    high = path.lambdas[first_nonzero_index - 1]
    for _ in range(bisection_steps):
        middle = (low + high) / 2
        if jaxreg.fit(*data, middle).coef[feature_index] != 0:
            low = middle
        else:
            high = middle
    return high


def annotate_exit_lambdas(ax, exit_lambdas):
    line_colors = {line.get_label(): line.get_color() for line in ax.lines}
    names = sorted(exit_lambdas, key=exit_lambdas.get)
    for name, (x_factor, y_position) in zip(names, LABEL_POSITIONS, strict=True):
        lam = exit_lambdas[name]
        ax.plot(lam, 0, "o", color=line_colors[name])
        ax.annotate(
            f"{name}\nλ = {lam:.3g}",
            xy=(lam, 0),
            xytext=(lam * x_factor, y_position),
            size="small",
            va="center",
            arrowprops={"arrowstyle": "-", "color": "0.5", "linewidth": 0.7},
        )


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    data = jaxreg.datasets.sharks()
    names = data.feature_names
    ridge_path = jaxreg.path(*data, penalty="ridge", feature_names=names)
    lasso_path = jaxreg.path(*data, np.geomspace(30, 0.003, 200), feature_names=names)
    bisection_steps = 0 if args.quick else 20
    exit_lambdas = {
        name: find_exit_lambda(data, lasso_path, index, bisection_steps)
        for index, name in enumerate(names)
    }
    summary = ", ".join(f"{name} at λ = {lam:.4g}" for name, lam in exit_lambdas.items())
    print(f"The lasso drops {summary}")

    figure, (ridge_ax, lasso_ax) = plt.subplots(
        2, figsize=(9, 7), sharey=True, layout="constrained"
    )
    ridge_path.plot(ridge_ax).set_title("Ridge shrinks every coefficient, and drops none")
    lasso_path.plot(lasso_ax).set_title("The lasso drops them one by one")
    annotate_exit_lambdas(lasso_ax, exit_lambdas)
    results = {"lasso drops at": exit_lambdas, "ridge zeros": int((ridge_path.coefs == 0).sum())}
    record.save_results("shark_paths", args, results, figure)


if __name__ == "__main__":
    main()
