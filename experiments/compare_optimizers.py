"""Which optimizer solves ridge and the lasso on the Ames house prices with the least work?"""

import ames
import matplotlib.pyplot as plt
import record

import jaxreg

SMOOTH_OPTIMIZERS = ["gd", "momentum", "nesterov", "sgd", "adam", "lbfgs"]
PROXIMAL_OPTIMIZERS = ["ista", "fista", "proximal_adam"]
LAMBDA_BY_PENALTY = {"ridge": 0.5, "lasso": 0.004}  # near those that cross-validation selects


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    X, _, y, _ = ames.load_split(quick=args.quick)
    optimizers = ["fista"] if args.quick else SMOOTH_OPTIMIZERS + PROXIMAL_OPTIMIZERS
    penalties = ["lasso"] if args.quick else list(LAMBDA_BY_PENALTY)
    steps = 30 if args.quick else 2000
    figure, axes = plt.subplots(3, 2, figsize=(15, 11), layout="constrained")
    results = {}
    for penalty, column_axes in zip(penalties, axes.T, strict=False):
        lam = LAMBDA_BY_PENALTY[penalty]
        comparison = jaxreg.compare(X, y, optimizers, lam, steps=steps, penalty=penalty)
        print(f"==== {penalty}\n{comparison}")
        results[penalty] = [row._asdict() for row in comparison.table()]
        for x_variable, ax in zip(["evaluations", "seconds", "rate"], column_axes, strict=True):
            comparison.plot(x_variable, ax=ax).set_title(f"{penalty}, λ = {lam}")
    record.save_results("compare_optimizers", args, results, figure)


if __name__ == "__main__":
    main()
