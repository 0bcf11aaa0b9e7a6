"""All arguments of `fit`, `path` or `cross_validate` except X and y, validated once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxreg._core.config import Options, SolverConfig
from jaxreg._data.folds import is_row_level_loo
from jaxreg._data.validation import check_nonnegative_vector
from jaxreg._engine.grid_argument import TargetGrids
from jaxreg._engine.score_curve import Scorer
from jaxreg._utils.arguments import resolve_choice
from jaxreg._utils.types import FeatureNames
from jaxreg.losses import LossLike
from jaxreg.penalties import ElasticNet, Penalty, get_structure, get_unpenalized_indices

DEFAULT_BLENDS = (0, 0.25, 0.5, 0.75, 1)
MAX_CANDIDATE_VALUES = 1_000  # of l1_ratios, and of blend


@dataclass(frozen=True)
class ValidationSettings:
    """How `cross_validate` holds rows out, scores them and chooses λ."""

    folds: Any  # as the user gave them; they are checked against the rows
    groups: Any
    seed: int | None
    scorer: Scorer
    use_one_se_rule: bool

    @classmethod
    def from_arguments(
        cls, folds: Any, groups: Any, metric: LossLike, rule: str, seed: int | None
    ) -> ValidationSettings:
        """Validate ``metric`` and ``rule``."""
        scorer = Scorer.from_arguments(metric, folds, groups)
        use_one_se_rule = resolve_choice("rule", rule, {"best": False, "1se": True})
        return cls(folds, groups, seed, scorer, use_one_se_rule)

    @property
    def holds_out_single_rows(self) -> bool:
        """Whether each fold holds out one row, and not one group."""
        return is_row_level_loo(self.folds, self.groups)


@dataclass(frozen=True)
class FitRequest:
    """What to fit. It is created, and so validated, before the data is read.

    A stream may take hours to read, or be readable only once. Arguments with an entry for each row
    or column, such as ``weights`` and ``folds``, are checked against the data later.
    """

    options: Options
    configs: dict[float | None, SolverConfig]  # by l1_ratio; the only key is None if not tuned
    grids: TargetGrids
    blends: np.ndarray | None  # candidates with `validation`, else per target. None if not relaxed
    feature_names: FeatureNames
    validation: ValidationSettings | None  # None for `fit` and `path`

    @classmethod
    def from_arguments(
        cls,
        options: Options,
        grids: TargetGrids,
        *,
        validation: ValidationSettings | None = None,
        l1_ratios: Any = None,
        relax: Any = False,
        blend: Any = None,
        feature_names: FeatureNames = None,
    ) -> FitRequest:
        """Validate the arguments of a public call."""
        configs = _make_configs(options, l1_ratios)
        _check_relax(relax, blend, configs)
        if not relax:
            blends = None
        elif validation is None:
            blends = _check_unit_interval("blend", 0 if blend is None else blend)
        else:
            blends = _check_candidates("blend", DEFAULT_BLENDS if blend is None else blend)
        return cls(options, configs, grids, blends, feature_names, validation)

    @property
    def config(self) -> SolverConfig:
        """The configuration of the first ``l1_ratio``. The others differ only in the penalty."""
        return next(iter(self.configs.values()))

    @property
    def tunes_l1_ratio(self) -> bool:
        """Whether ``l1_ratios`` was given."""
        return None not in self.configs

    def check_column_count(self, column_count: int) -> None:
        """Raise a ValueError unless the penalty's arrays suit ``column_count`` features."""
        self.config.check_column_count(column_count, self.options.get("degree", 1))


def replace_penalty(config: SolverConfig, penalty: Penalty) -> SolverConfig:
    """Return ``config`` with its penalty restricted to a subset of the columns."""
    return replace(config, penalty=penalty, unpenalized_indices=get_unpenalized_indices(penalty))


def _make_configs(options: Options, l1_ratios: Any) -> dict[float | None, SolverConfig]:
    """Return a configuration for each ``l1_ratio``, with the penalty's factors and bounds."""
    config = SolverConfig.from_options(options)
    if l1_ratios is None:
        return {None: config}
    requested = options.get("penalty", "lasso")
    # `config` has already turned ElasticNet(0) into ridge.
    base: Any = requested if get_structure(requested).is_elastic_net else config.penalty
    if not (get_structure(base).is_lasso or get_structure(base).is_elastic_net):
        raise ValueError(
            f"l1_ratios tunes the elastic net, but penalty is {requested!r}: "
            "leave penalty out, or pass an ElasticNet for its factors and bounds"
        )
    configs: dict[float | None, SolverConfig] = {}
    for l1_ratio in _check_candidates("l1_ratios", l1_ratios).tolist():
        penalty = ElasticNet(l1_ratio, base.factors, lower=base.lower, upper=base.upper)
        configs[l1_ratio] = SolverConfig.from_options({**options, "penalty": penalty})
    return configs


def _check_relax(relax: Any, blend: Any, configs: dict[float | None, SolverConfig]) -> None:
    if not isinstance(relax, bool | np.bool_):
        raise ValueError(f"relax must be True or False, not {relax!r}: pass a fraction as blend")
    if blend is not None and not relax:
        raise ValueError("blend mixes a fit with its relaxed refit, so it needs relax=True")
    if relax and any(get_structure(config.penalty).is_ridge for config in configs.values()):
        raise ValueError(
            "relax refits the features that the penalty selects, and ridge, l1_ratio=0 and "
            "penalty=None drop none: use the lasso or an elastic net"
        )


def _check_unit_interval(name: str, values: Any) -> np.ndarray:
    """Return ``values`` as a vector of numbers from 0 to 1."""
    fractions = check_nonnegative_vector(name, values)
    if (fractions > 1).any():
        index = int(np.argmax(fractions > 1))
        subject = f"entry {index}" if np.ndim(values) else "it"
        raise ValueError(f"{name} must be from 0 to 1, but {subject} is {fractions[index]}")
    return fractions


def _check_candidates(name: str, values: Any) -> np.ndarray:
    """Return the distinct ``values`` in descending order, so that the largest wins a tie."""
    fractions = _check_unit_interval(name, values)
    if len(fractions) > MAX_CANDIDATE_VALUES:
        raise ValueError(
            f"{name} has {len(fractions):,} values, and the limit is {MAX_CANDIDATE_VALUES:,}"
        )
    return np.unique(fractions)[::-1]
