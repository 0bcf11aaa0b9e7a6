"""Why does the lasso give exact zeros, where ridge does not?

Each solution is the point where a contour of the loss first touches a ball of the penalty's norm.
"""

from typing import NamedTuple

import colors
import matplotlib.pyplot as plt
import numpy as np
import record

import jaxreg


class Panel(NamedTuple):
    penalty: str
    lam: float
    norm_order: int
    ball_name: str


PANELS = [Panel("ridge", 1.3, 2, "circle"), Panel("lasso", 1.1, 1, "diamond")]


def generate_data():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 200)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, X @ [0.6, 2] + rng.normal(0, 0.5, len(X))


def draw_norm_ball(ax, coef, norm_order):
    angles = np.linspace(0, 2 * np.pi, 401)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    direction_norms = np.linalg.norm(directions, norm_order, axis=1, keepdims=True)
    boundary = directions * np.linalg.norm(coef, norm_order) / direction_norms
    ax.fill(*boundary.T, color=colors.BLUE, alpha=0.3, label="no larger penalty")


def draw_loss_contours(ax, gram, ols_coef, coef):
    """Draw contours of the loss around `ols_coef`, with a thick one through `coef`."""

    def compute_excess_loss(points):
        return np.einsum("...i,ij,...j", points - ols_coef, gram, points - ols_coef) / 2

    mesh = np.meshgrid(np.linspace(-1.6, 2.6, 200), np.linspace(-1.4, 3.6, 200))
    ax.contour(
        *mesh,
        compute_excess_loss(np.stack(mesh, axis=-1)),
        levels=compute_excess_loss(coef) * np.array([0.1, 0.45, 1, 1.8]),
        colors=colors.ORANGE,
        linewidths=[0.7, 0.7, 2, 0.7],
    )
    ax.plot([], [], color=colors.ORANGE, label="contours of the loss")  # the legend's entry


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    X, y = generate_data()
    ols_coef = jaxreg.ols(X, y).params[1:]
    figure, axes = plt.subplots(1, 2, figsize=(9, 6), sharey=True, layout="constrained")
    results = {"least squares": ols_coef}
    for ax, panel in zip(axes, PANELS, strict=True):
        coef = jaxreg.fit(X, y, panel.lam, penalty=panel.penalty).coef
        results[panel.penalty] = coef
        draw_norm_ball(ax, coef, panel.norm_order)
        draw_loss_contours(ax, X.T @ X / len(X), ols_coef, coef)
        ax.plot(*ols_coef, "k+", markersize=11, label="least squares")
        ax.plot(*coef, "ko", label="penalised solution")
        ax.axhline(0, color="0.6", linewidth=0.6)
        ax.axvline(0, color="0.6", linewidth=0.6)
        title = f"The {panel.ball_name}: {panel.penalty} gives ({coef[0]:.2g}, {coef[1]:.2f})"
        ax.set(title=title, xlabel="first coefficient", aspect="equal")
        print(title)
    axes[0].set_ylabel("second coefficient")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    record.save_results("circle_and_diamond", args, results, figure)


if __name__ == "__main__":
    main()
