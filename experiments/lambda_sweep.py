"""Which of lasso, ridge and elastic net predicts the Ames house prices best, and at which λ?

The target is the log of the price.
"""

import time

import ames
import matplotlib.pyplot as plt
import numpy as np
import record

import jaxreg

PENALTIES = {"lasso": "lasso", "ridge": "ridge", "elastic net": jaxreg.penalties.ElasticNet(0.5)}


def time_cross_validation(X, y, penalty, optimizer):
    """Return the `CrossValidation`, and its total steps and seconds."""
    start = time.perf_counter()
    cv = jaxreg.cross_validate(X, y, penalty=penalty, optimizer=optimizer)
    seconds = time.perf_counter() - start
    steps = cv.steps.sum() + cv.path.steps.sum()
    print(f"{optimizer}: {steps} steps over all fits, {seconds:.2f} s including compilation")
    return cv, {"steps": steps, "seconds": seconds}


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    X, X_test, y, y_test = ames.load_split(quick=args.quick)
    penalty_names = ["lasso"] if args.quick else list(PENALTIES)
    figure, axes = plt.subplots(3, 2, figsize=(15, 11), layout="constrained")
    results = {}
    for name, (path_ax, cv_ax) in zip(penalty_names, axes, strict=False):
        print(f"==== {name}")
        _, fista_cost = time_cross_validation(X, y, PENALTIES[name], "fista")
        cv, auto_cost = time_cross_validation(X, y, PENALTIES[name], "auto")
        test_metrics = jaxreg.evaluate(cv.model, X_test, y_test)
        summary = ", ".join(f"{metric} {value:.4g}" for metric, value in test_metrics.items())
        print(f"{cv}\n{cv.model}\nTest: {summary}\n")
        feature_count = np.count_nonzero(cv.model.coef)
        results[name] = {
            "lambda": cv.best_lambda,
            "features": feature_count,
            "test": test_metrics,
            "runs": {"fista": fista_cost, "auto": auto_cost},
        }
        cv.path.plot(path_ax).set_title(f"{name}: coefficient paths")
        cv_title = f"{name}: test RMSE {test_metrics['rmse']:.4f} with {feature_count} features"
        cv.plot(cv_ax).set_title(cv_title)
    record.save_results("lambda_sweep", args, results, figure)


if __name__ == "__main__":
    main()
