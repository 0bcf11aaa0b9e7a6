"""What does a least-squares line say about study time and grades, and do its residuals agree?"""

import matplotlib.pyplot as plt
import record

import jaxreg


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    data = jaxreg.datasets.study_time()
    inference = jaxreg.ols(data.X, data.y, feature_names=["hours of study"])
    print(inference)
    intercept, slope = inference.params
    titles = {
        "fit": f"grade = {intercept:.1f} + {slope:.2f} × hours",
        "residuals": "Look for a curve or a funnel",
        "qq": "Normal residuals follow the line",
    }
    mosaic = [["fit", "fit"], ["residuals", "qq"]]
    figure, axes = plt.subplot_mosaic(mosaic, figsize=(9, 6.5), layout="constrained")
    for kind, ax in axes.items():
        inference.plot(kind, ax).set_title(titles[kind])
    axes["fit"].set_ylabel(data.target)
    results = {
        "params": inference.params,
        "intervals": inference.conf_int(),
        "r2": inference.r2,
        "true slope": data.coef,
    }
    record.save_results("line_and_residuals", args, results, figure)


if __name__ == "__main__":
    main()
