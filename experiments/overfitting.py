"""How does a polynomial of high degree overfit, and does a penalty prevent it?"""

import colors
import matplotlib.pyplot as plt
import numpy as np
import record

import jaxreg

MAX_DEGREE = 12


def draw_fit(ax, data, model, title):
    x = np.linspace(0, 1, 400)
    ax.plot(data.X, data.y, "o", color=colors.BLUE, markersize=4, label="training rows")
    ax.plot(x, data.truth(x), "--", color="0.3", label="truth")
    ax.plot(x, model.predict(x), color=colors.ORANGE, label="fit")
    ax.set(title=title, xlabel="x", ylim=(-2, 2))


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    data = jaxreg.datasets.noisy_sine(20)
    test_data = jaxreg.datasets.noisy_sine(5000, seed=1)
    lambdas = np.geomspace(10, 1e-9, 8 if args.quick else 60)
    ridge_options = {"degree": MAX_DEGREE, "penalty": "ridge"}
    degree_curve = jaxreg.complexity_curve(*data, degrees=MAX_DEGREE)
    lambda_curve = jaxreg.complexity_curve(*data, lambdas=lambdas, **ridge_options)
    models = {
        "degree 1": jaxreg.ols(*data),
        f"degree {MAX_DEGREE}": jaxreg.ols(*data, degree=MAX_DEGREE),
        f"degree {MAX_DEGREE} with ridge": jaxreg.fit(*data, lambda_curve.best, **ridge_options),
    }

    figure = plt.figure(figsize=(11, 7), layout="constrained")
    fit_figure, curve_figure = figure.subfigures(2)
    fit_axes = fit_figure.subplots(1, 3, sharey=True)
    results = {"best degree": degree_curve.best, "λ": lambda_curve.best}
    for ax, (name, model) in zip(fit_axes, models.items(), strict=True):
        results[name] = jaxreg.evaluate(model, *test_data)["mse"]
        title = f"{name}: test MSE {results[name]:.3g}"
        print(title)
        draw_fit(ax, data, model, title)
    fit_axes[0].set_ylabel("y")
    fit_axes[0].legend(frameon=False, loc="lower left")
    degree_ax, lambda_ax = curve_figure.subplots(1, 2)
    degree_curve.plot(degree_ax).set_title("No penalty")
    lambda_curve.plot(lambda_ax).set_title(f"Ridge at degree {MAX_DEGREE}")
    record.save_results("overfitting", args, results, figure)


if __name__ == "__main__":
    main()
