"""Is training on RMSE the same as training on MSE?

Their gradients are parallel: ∇RMSE = ∇MSE / (2·RMSE). Each panel shows one consequence, on
scikit-learn's diabetes data.
"""

from functools import partial
from typing import NamedTuple

import colors
import matplotlib.pyplot as plt
import numpy as np
import optax
import record
from sklearn.datasets import load_diabetes

import jaxreg
from jaxreg import metrics, optim

LEARNING_RATE = 0.1
TARGET_SCALE = 100
MIN_DISTANCE = 1e-17  # keeps a distance of 0 on the log axis
MSE_DISTANCE_LABEL = "distance from the run on MSE"


class Panel(NamedTuple):
    title: str
    y_label: str
    distances: dict  # one line for each label
    lambdas: np.ndarray | None = None  # the x axis; the step number if None


def compute_iterates(X, y, steps, loss, factory, learning_rates):
    """Return the coefficients of an unpenalized fit, (learning rates, steps + 1, p)."""
    comparison = jaxreg.compare(
        X,
        y,
        {"optimizer": factory},
        learning_rates=learning_rates,
        steps=steps,
        loss=loss,
        penalty=None,
        iterates=True,
    )
    return comparison["optimizer"].coefs[:, 0, 0]


def compute_trajectory(X, y, steps, loss, factory, learning_rate=LEARNING_RATE):
    """Return the coefficients at one learning rate, (steps + 1, p)."""
    return compute_iterates(X, y, steps, loss, factory, [learning_rate])[0]


def compute_distances(coefs, reference_coefs):
    return np.maximum(np.abs(coefs - reference_coefs).max(axis=-1), MIN_DISTANCE)


def scale_learning_rate(factory):
    """Return a factory that multiplies the learning rate by 2·RMSE at each step."""
    return lambda rate: optax.chain(factory(rate), optim.scale_by_value(2))


def scale_gradient(factory):
    """Return a factory that multiplies the gradient by 2·RMSE at each step."""
    return lambda rate: optax.chain(optim.scale_by_value(2), factory(rate))


def compare_with_mse(X, y, steps, mse_factory, rmse_factories):
    """Return the distance of each run on RMSE from the run on MSE, by label."""
    mse_coefs = compute_trajectory(X, y, steps, "mse", mse_factory)
    return {
        label: compute_distances(compute_trajectory(X, y, steps, "rmse", factory), mse_coefs)
        for label, factory in rmse_factories.items()
    }


def build_rescaled_factories(factory):
    return {
        "rate × 2·RMSE": scale_learning_rate(factory),
        "gradient × 2·RMSE": scale_gradient(factory),
    }


def build_gradient_descent_panel(X, y, steps):
    factories = {"rate × 2·RMSE": scale_learning_rate(optax.sgd)}
    distances = compare_with_mse(X, y, steps, optax.sgd, factories)
    rmse_coefs = compute_iterates(X, y, steps, "rmse", optax.sgd, np.geomspace(0.01, 1, 200))
    by_rate = compute_distances(rmse_coefs, compute_trajectory(X, y, steps, "mse", optax.sgd))
    distances["best constant rate"] = by_rate[by_rate.max(axis=1).argmin()]
    return Panel("a. Descent: a changing rate retraces MSE", MSE_DISTANCE_LABEL, distances)


def build_momentum_panel(X, y, steps):
    momentum = partial(optax.sgd, momentum=0.9)
    distances = compare_with_mse(X, y, steps, momentum, build_rescaled_factories(momentum))
    return Panel("b. Momentum: only the gradient will do", MSE_DISTANCE_LABEL, distances)


def build_adam_panel(X, y, steps):
    factories = build_rescaled_factories(optax.adam) | {"same rate": optax.adam}
    distances = compare_with_mse(X, y, steps, optax.adam, factories)
    return Panel("c. Adam: one step alike, then apart", MSE_DISTANCE_LABEL, distances)


def build_convergence_panel(X, y, steps):
    """Scale the noise in y so that the minimum RMSE is on either side of ηL/2."""
    optimum = jaxreg.fit(X, y, penalty=None)
    residuals = y - optimum.predict(X)
    stability_limit = LEARNING_RATE * np.linalg.eigvalsh(X.T @ X / len(y))[-1] / 2
    distances = {}
    for loss, fraction in [("mse", 0.8), ("rmse", 0.8), ("rmse", 1.2)]:
        low_noise_y = y - residuals + residuals / residuals.std() * fraction * stability_limit
        coefs = compute_trajectory(X, low_noise_y, 50 * steps, loss, optax.sgd)
        label = f"{loss.upper()}, best RMSE {fraction}·ηL/2"
        distances[label] = compute_distances(coefs, optimum.coef)
    return Panel("d. RMSE cannot settle on a close fit", "distance from the optimum", distances)


def build_target_scale_panel(X, y, steps):
    runs = [("mse", 1, "η"), ("rmse", 1, "η"), ("rmse", TARGET_SCALE, f"{TARGET_SCALE}·η")]
    distances = {}
    for loss, rate_factor, rate_label in runs:
        coefs = compute_trajectory(X, y, steps, loss, optax.sgd)
        learning_rate = LEARNING_RATE * rate_factor
        scaled_coefs = compute_trajectory(
            X, TARGET_SCALE * y, steps, loss, optax.sgd, learning_rate
        )
        label = f"{loss.upper()} at {rate_label}"
        distances[label] = compute_distances(scaled_coefs / TARGET_SCALE, coefs)
    title = f"e. y × {TARGET_SCALE} needs a new rate on RMSE"
    return Panel(title, "distance from the run on y", distances)


def build_square_root_lasso_panel(X, y):
    rmse_path = jaxreg.path(X, y, 60, loss="rmse")
    lambdas = rmse_path.lambdas
    rmse = np.array([metrics.rmse(y, model.predict(X)) for model in rmse_path])
    scaled_coefs = jaxreg.path(X, TARGET_SCALE * y, lambdas, loss="rmse").coefs
    coefs_by_label = {
        "lasso at λ": jaxreg.path(X, y, lambdas).coefs,
        "lasso at λ·RMSE(ŵ)": jaxreg.path(X, y, lambdas * rmse).coefs,
        f"itself on {TARGET_SCALE}·y, over {TARGET_SCALE}": scaled_coefs / TARGET_SCALE,
    }
    distances = {
        label: compute_distances(coefs, rmse_path.coefs) for label, coefs in coefs_by_label.items()
    }
    title = "f. With a penalty: the square-root lasso"
    return Panel(title, "distance from RMSE + λ‖w‖₁", distances, lambdas)


def draw_panel(ax, panel):
    styles = zip(colors.PALETTE, ["-", "--", ":"], strict=False)
    for (label, line), (color, linestyle) in zip(panel.distances.items(), styles, strict=False):
        x = np.arange(len(line)) if panel.lambdas is None else panel.lambdas
        ax.loglog(x[1:], line[1:], linestyle, color=color, label=label)
    x_label = "step" if panel.lambdas is None else "λ"
    ax.set(title=panel.title, xlabel=x_label, ylabel=panel.y_label)
    ax.legend(loc="center left", bbox_to_anchor=(0.17, 0.45), frameon=False)


def summarize_panel(panel):
    """Print and return the first, the largest and the last distance of each line."""
    print(f"{panel.title} ({panel.y_label})")
    summaries = {}
    for label, line in panel.distances.items():
        summaries[label] = {"first": line[1], "largest": line.max(), "last": line[-1]}
        print(f"    {label:40}", *(f"{value:9.1e}" for value in summaries[label].values()))
    return summaries


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    X, y = load_diabetes(return_X_y=True)
    X = X / X.std(axis=0)
    y = y / y.std()
    if args.quick:  # each optimizer compiles separately, so keep the panel with the fewest
        panels = [build_target_scale_panel(X, y, steps=30)]
    else:
        panels = [
            build_gradient_descent_panel(X, y, steps=200),
            build_momentum_panel(X, y, steps=200),
            build_adam_panel(X, y, steps=200),
            build_convergence_panel(X, y, steps=200),
            build_target_scale_panel(X, y, steps=200),
            build_square_root_lasso_panel(X, y),
        ]
    figure, axes = plt.subplots(2, 3, figsize=(14, 8), layout="constrained", sharey=True)
    results = {}
    print(f"{'distance':44}{'first':>10}{'largest':>10}{'last':>10}")
    for ax, panel in zip(axes.flat, panels, strict=False):
        draw_panel(ax, panel)
        results[panel.title] = summarize_panel(panel)
    record.save_results("mse_vs_rmse", args, results, figure)


if __name__ == "__main__":
    main()
