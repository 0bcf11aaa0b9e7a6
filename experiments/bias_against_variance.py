"""How do bias and variance trade off as the degree or λ increases? What do more rows change?"""

import matplotlib.pyplot as plt
import numpy as np
import record

import jaxreg

RECORDED_FIELDS = ["values", "bias2_plus_noise", "variance", "error", "error_se"]


def compute_decompositions(*, quick):
    """Return the `BiasVariance` of each panel, by title."""
    data = jaxreg.datasets.noisy_sine()
    x = np.linspace(0, 1, 25)
    repeats = 20 if quick else 2000
    simulation = {"noise": data.noise, "X_test": np.linspace(0, 1, 200), "repeats": repeats}
    ridge = {"lambdas": np.geomspace(10, 1e-8, 40), "degree": 14, "penalty": "ridge"}
    return {
        "Least squares on 25 rows": jaxreg.bias_variance(
            x, data.truth, degrees=2 if quick else 14, **simulation
        ),
        "Ridge at degree 14": jaxreg.bias_variance(x, data.truth, **ridge, **simulation),
        "From one data set, by the bootstrap": jaxreg.bias_variance(
            *jaxreg.datasets.noisy_sine(100), degrees=2 if quick else 12, repeats=repeats
        ),
    }


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    decompositions = compute_decompositions(quick=args.quick)
    figure, axes = plt.subplots(2, 2, figsize=(12, 7.5), layout="constrained")
    results = {}
    for ax, (title, decomposition) in zip(axes.flat, decompositions.items(), strict=False):
        print(f"{title}\n{decomposition}\n")
        decomposition.plot(ax).set_title(title)
        results[title] = {field: getattr(decomposition, field) for field in RECORDED_FIELDS}
    sizes = np.geomspace(15, 270, 12).astype(int)
    learning_curve = jaxreg.learning_curve(*jaxreg.datasets.noisy_sine(300), sizes=sizes, degree=6)
    learning_curve.plot(axes[1, 1]).set_title("More rows cure variance, at degree 6")
    record.save_results("bias_against_variance", args, results, figure)


if __name__ == "__main__":
    main()
