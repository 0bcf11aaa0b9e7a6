"""Which kernel forecasts ten years of CO₂ at Mauna Loa, and do its intervals cover the data?

The data are Keeling and Whorf's (Scripps Institution of Oceanography), by way of statsmodels.
"""

import colors
import matplotlib.pyplot as plt
import numpy as np
import record
from statsmodels.datasets import co2

import jaxreg
from jaxreg.nonlinear import RBF, Matern, Periodic, gaussian_process

KERNELS = {
    "RBF alone": RBF(),
    "trend + seasons + weather": RBF(length_scale=50)
    + RBF(length_scale=100, amplitude=3) * Periodic(period=1, fixed="period")
    + Matern(1.5, length_scale=1, amplitude=0.5),
}
FIRST_TEST_YEAR = 1992
LEGEND_LABELS = ["training months", "posterior mean", "held-out months", "95% prediction interval"]


def load_monthly_means(month_stride):
    """Return the time in fractional years, and the concentration in ppm."""
    means = co2.load_pandas().data["co2"].resample("MS").mean().dropna()[::month_stride]
    years = means.index.year + (means.index.month - 0.5) / 12
    return years.to_numpy(), means.to_numpy()


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    years, ppm = load_monthly_means(month_stride=20 if args.quick else 1)
    is_training = years < FIRST_TEST_YEAR
    test_years, test_ppm = years[~is_training], ppm[~is_training]
    kernel_names = ["RBF alone"] if args.quick else list(KERNELS)
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained", sharey=True)
    results = {}
    for ax, name in zip(axes, kernel_names, strict=False):
        process = gaussian_process(
            years[is_training], ppm[is_training], KERNELS[name], feature_names=["year"]
        )
        rmse = jaxreg.evaluate(process, test_years, test_ppm)["rmse"]
        low, high = process.interval(test_years).T
        coverage = np.mean((low < test_ppm) & (test_ppm < high))
        results[name] = {
            "kernel": repr(process.kernel),
            "log-likelihood": process.log_likelihood,
            "forecast rmse": rmse,
            "coverage": coverage,
        }
        summary = f"RMSE {rmse:.2f} ppm, {coverage:.0%} in the interval"
        print(f"{process}\n  forecast: {summary}")
        process.plot(ax, until=2002)
        ax.plot(test_years, test_ppm, ".", color=colors.GREEN, markersize=3)
        ax.legend([*ax.lines, *ax.collections], LEGEND_LABELS, frameon=False, loc="upper left")
        ax.set(title=f"{name}\n{summary}", ylabel="CO₂, ppm")
    record.save_results("mauna_loa", args, results, figure)


if __name__ == "__main__":
    main()
