"""Does proximal Adam make a neural network sparse, where Adam on the same penalty does not?

The data are Friedman's first problem: y depends on 5 of 20 inputs.
"""

from functools import partial
from itertools import pairwise

import colors
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import record
from sklearn.datasets import make_friedman1

from jaxreg import losses, optim, penalties

LAYER_SIZES = [20, 32, 32, 1]
LAMBDAS = np.geomspace(1e-5, 1e-2, 7)
PLOTTED_LAMBDA_INDEX = 4
TRAINING_ROWS = 1000
METHODS = {"Adam on the subgradient": False, "proximal Adam": True}  # whether it is proximal
LINE_STYLES = [
    {"color": colors.BLUE, "marker": "o", "linestyle": "--"},
    {"color": colors.ORANGE, "marker": "s", "linestyle": "-"},
]


def split_and_standardize(array):
    """Return the training and the test rows, standardized by the training rows."""
    training = array[:TRAINING_ROWS]
    standardized = (array - training.mean(axis=0)) / training.std(axis=0)
    return jnp.array(standardized[:TRAINING_ROWS]), jnp.array(standardized[TRAINING_ROWS:])


def initialize_params(layer_sizes):
    shapes = list(pairwise(layer_sizes))
    keys = jax.random.split(jax.random.key(0), len(shapes))
    weights = [
        jax.random.normal(key, shape) / shape[0] ** 0.5
        for key, shape in zip(keys, shapes, strict=True)
    ]
    return {"weights": weights, "biases": [jnp.zeros(size) for size in layer_sizes[1:]]}


def predict(params, X):
    activations = X
    for weights, bias in zip(params["weights"][:-1], params["biases"][:-1], strict=True):
        activations = jnp.tanh(activations @ weights + bias)
    return (activations @ params["weights"][-1] + params["biases"][-1])[:, 0]


def train_network(params, X, y, lam, *, is_proximal, steps):
    """Return `params` after training with an L1 penalty on the weights, but not the biases."""
    schedule = optax.cosine_decay_schedule(0.01, steps)
    if is_proximal:
        weight_optimizer = optim.proximal_adam(schedule, penalties.L1(), lam)
    else:
        weight_optimizer = optax.adam(schedule)
    optimizers = {"weights": weight_optimizer, "biases": optax.adam(schedule)}
    optimizer = optax.partition(optimizers, {name: name for name in optimizers})

    def compute_objective(params):
        loss = losses.squared(y, predict(params, X))
        return loss if is_proximal else loss + lam * penalties.L1().value(params["weights"])

    def take_step(carry, _):
        params, state = carry
        updates, state = optimizer.update(jax.grad(compute_objective)(params), state, params)
        return (optax.apply_updates(params, updates), state), None

    (params, _), _ = jax.lax.scan(take_step, (params, optimizer.init(params)), length=steps)
    return params


def draw_first_layer_support(ax, params):
    ax.imshow(np.asarray(params["weights"][0])[PLOTTED_LAMBDA_INDEX] != 0, cmap="Greys")
    ax.set(
        title="Non-zero first-layer weights\n"
        f"proximal Adam, λ = {LAMBDAS[PLOTTED_LAMBDA_INDEX]:.0e}",
        xlabel="hidden unit",
        ylabel="input (0 to 4 matter)",
        yticks=range(0, LAYER_SIZES[0], 5),
    )


def main(argv=None):
    args = record.create_parser(__doc__).parse_args(argv)
    X, y = make_friedman1(3000, LAYER_SIZES[0], noise=1.0, random_state=0)
    X_train, X_test = split_and_standardize(X)
    y_train, y_test = split_and_standardize(y)
    initial_params = initialize_params([LAYER_SIZES[0], 1] if args.quick else LAYER_SIZES)
    steps = 10 if args.quick else 3000
    compute_test_rse = jax.jit(jax.vmap(lambda params: losses.rse(y_test, predict(params, X_test))))

    figure, (count_ax, error_ax, support_ax) = plt.subplots(
        1, 3, figsize=(14, 4.2), layout="constrained"
    )
    results = {}
    for (name, is_proximal), style in zip(METHODS.items(), LINE_STYLES, strict=True):
        train = partial(train_network, initial_params, X_train, y_train)
        params = jax.vmap(partial(train, is_proximal=is_proximal, steps=steps))(LAMBDAS)
        test_rse = compute_test_rse(params)
        nonzero_counts = sum(np.count_nonzero(layer, axis=(1, 2)) for layer in params["weights"])
        results[name] = {
            "lambdas": LAMBDAS,
            "non-zero weights": nonzero_counts,
            "test rse": test_rse,
        }
        print(name)
        for lam, count, rse in zip(LAMBDAS, nonzero_counts, test_rse.tolist(), strict=True):
            print(f"  λ = {lam:.0e}: {count:5} non-zero weights, test RSE {rse:.3f}")
        count_ax.loglog(LAMBDAS, nonzero_counts, label=name, **style)
        error_ax.semilogx(LAMBDAS, test_rse, label=name, **style)
        if is_proximal:
            draw_first_layer_support(support_ax, params)
    count_ax.set(xlabel="λ", ylabel="non-zero weights")
    count_ax.legend(frameon=False)
    error_ax.set(xlabel="λ", ylabel="relative squared error on test rows")
    record.save_results("sparse_network", args, results, figure)


if __name__ == "__main__":
    main()
