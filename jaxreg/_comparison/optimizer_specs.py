"""Parse the argument ``optimizers`` of `compare`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
import optax

from jaxreg._core.compatibility import check_compatibility
from jaxreg._core.config import SolverConfig
from jaxreg._core.objective_checks import check_custom_penalty
from jaxreg._utils.arguments import check_integer, resolve_choice
from jaxreg._utils.public import set_module
from jaxreg.optim import fista
from jaxreg.optim._primal_dual import primal_dual
from jaxreg.optim._registry import (
    OPTIMIZERS_BY_NAME,
    GradientOptimizer,
    OptimizerLike,
    resolve_optimizer,
)


@set_module("jaxreg")
@dataclass(frozen=True)
class Minibatch:
    """An entry for `compare` that estimates the gradient from ``size`` rows at each step.

    The rows are sampled with replacement, in proportion to their weights.

    Attributes:
        optimizer: A value of the option ``optimizer``, by default ``"gd"``. FISTA, L-BFGS and the
            primal-dual method need exact gradients, and `compare` rejects them.
        size: The number of rows in each minibatch, by default 32.

    Raises:
        ValueError: If ``size`` is not a positive integer.

    Examples:
        >>> import jaxreg
        >>> jaxreg.Minibatch("proximal_adam", size=64)
        Minibatch(optimizer='proximal_adam', size=64)
    """

    optimizer: OptimizerLike = "gd"
    size: int = 32

    def __post_init__(self) -> None:
        check_integer("size", self.size, 1)


type EntryLike = OptimizerLike | Minibatch
type OptimizersLike = EntryLike | Sequence[EntryLike] | Mapping[str, EntryLike]

_ENTRIES_BY_NAME: dict[str, EntryLike] = {
    **{name: optimizer for name, optimizer in OPTIMIZERS_BY_NAME.items() if name != "auto"},
    "sgd": Minibatch(),
}


class OptimizerEntry(NamedTuple):
    """A validated optimizer with a unique name."""

    name: str
    config: SolverConfig
    batch_size: int | None  # rows in a minibatch; None for full gradients
    uses_subgradient: bool  # whether the objective has a nonsmooth term that it has no prox for

    def count_seeds(self, requested_count: int) -> int:
        """Return the number of runs for each rate and λ: 1 if the optimizer is deterministic."""
        return 1 if self.batch_size is None else requested_count


def parse_optimizers(
    optimizers: OptimizersLike, config: SolverConfig, feature_count: int
) -> list[OptimizerEntry]:
    """Validate one entry, a list of entries, or a mapping from names to entries."""
    if isinstance(optimizers, Mapping):
        names = [str(name) for name in optimizers]
        entries = list(optimizers.values())
    else:
        # An Optax transformation is a tuple too.
        is_sequence = isinstance(optimizers, list | tuple) and not hasattr(optimizers, "update")
        entries = list(cast(Sequence[EntryLike], optimizers if is_sequence else [optimizers]))
        names = [_get_default_name(entry) for entry in entries]
    if not entries:
        raise ValueError("optimizers is empty")
    return [
        _parse_entry(name, entry, config, feature_count)
        for name, entry in zip(_deduplicate_names(names), entries, strict=True)
    ]


def _get_default_name(entry: EntryLike) -> str:
    if isinstance(entry, str):
        return entry
    if isinstance(entry, Minibatch):
        return f"{_get_default_name(entry.optimizer)}, batch {entry.size}"
    factory = getattr(entry, "factory", entry)
    function = getattr(factory, "func", factory)  # unwrap a functools.partial
    name = getattr(function, "__name__", "custom")
    return "custom" if name.startswith("<") else name  # such as <lambda>


def _deduplicate_names(names: Sequence[str]) -> list[str]:
    """Append " #2", " #3" and so on to repeated names."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
    return unique_names


def _parse_entry(
    name: str, entry: EntryLike, config: SolverConfig, feature_count: int
) -> OptimizerEntry:
    if isinstance(entry, str):
        alternatives = "an Optax factory, optim.Proximal(factory) or Minibatch(optimizer, size)"
        entry = resolve_choice("optimizer", entry, _ENTRIES_BY_NAME, alternatives)
    batch_size = None
    if isinstance(entry, Minibatch):
        batch_size = entry.size
        entry = entry.optimizer
    optimizer = resolve_optimizer(entry)
    if batch_size is not None and optimizer.factory in (fista, optax.lbfgs, primal_dual):
        raise ValueError(
            f"optimizer {name!r} compares gradients across steps, so it needs exact gradients: "
            "use 'gd', 'momentum', 'adam', 'proximal_gradient' or 'proximal_adam' in a Minibatch"
        )
    config = replace(config, optimizer=optimizer, allow_exact_start=False)
    check_compatibility(config.loss, config.penalty, optimizer, must_converge=False)
    check_custom_penalty(config, feature_count)
    return OptimizerEntry(name, config, batch_size, _uses_subgradient(config, feature_count))


def _uses_subgradient(config: SolverConfig, feature_count: int) -> bool:
    if not config.loss.is_smooth and config.optimizer.factory is not primal_dual:
        return True
    if not isinstance(config.optimizer, GradientOptimizer):
        return False
    # Only the prox of a penalty that is nonsmooth at zero maps a tiny value to exactly zero.
    return not np.all(config.penalty.prox(jnp.full(feature_count, 1e-30), 1.0))
