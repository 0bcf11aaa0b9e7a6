"""Convert the command's penalty and loss options to the library's."""

from collections.abc import Callable
from dataclasses import dataclass

from jaxreg import losses, penalties
from jaxreg._core.config import Options
from jaxreg._tabular.encoder import TableEncoder
from jaxreg._utils.arguments import resolve_choice
from jaxreg.losses import Loss
from jaxreg.penalties import PenaltyLike

DEFAULT_L1_RATIO = 0.5


@dataclass(frozen=True)
class Objective:
    """The objective to minimize, as the command line specifies it."""

    penalty: str = "lasso"
    loss: str = "squared"
    degree: int = 1
    l1_ratio: float | None = None
    quantile: float | None = None

    def to_options(self, encoder: TableEncoder | None) -> Options:
        """Validate the objective, and return it as options of `cross_validate`.

        The group lasso has one group per column of `encoder`, or placeholder groups without one.
        """
        if self.l1_ratio is not None and self.penalty != "elastic-net":
            raise ValueError(f"--l1-ratio requires --penalty elastic-net; got {self.penalty!r}")
        if (self.quantile is not None) != (self.loss == "quantile"):
            raise ValueError("--quantile and --loss quantile must be given together")
        if self.penalty == "group-lasso" and self.degree > 1:
            raise ValueError(
                f"--penalty group-lasso groups by column, so it needs --degree 1; got {self.degree}"
            )
        loss = self._make_loss()
        return Options(penalty=self._make_penalty(encoder), loss=loss, degree=self.degree)

    def select_metric(self) -> str | Loss:
        """Return the metric that selects λ. The MSE would bias a quantile toward the mean."""
        if self.loss == "quantile":
            return self._make_loss()
        return "mae" if self.loss in ("mae", "huber") else "mse"

    def _make_loss(self) -> Loss:
        if self.quantile is not None:
            return losses.quantile(self.quantile)
        # "quantile" is listed only for the message about an unknown loss.
        resolve_choice("loss", self.loss, dict.fromkeys([*losses.LOSSES_BY_NAME, "quantile"]))
        return losses.LOSSES_BY_NAME[self.loss]

    def _make_penalty(self, encoder: TableEncoder | None) -> PenaltyLike:
        def make_group_lasso() -> PenaltyLike:
            groups = [feature.column_index for feature in encoder.features] if encoder else [0]
            return penalties.GroupLasso(groups)

        l1_ratio = DEFAULT_L1_RATIO if self.l1_ratio is None else self.l1_ratio
        factories: dict[str, Callable[[], PenaltyLike]] = {
            "lasso": lambda: "lasso",
            "ridge": lambda: "ridge",
            "elastic-net": lambda: penalties.ElasticNet(l1_ratio),
            "group-lasso": make_group_lasso,
            "mcp": penalties.MCP,
            "scad": penalties.SCAD,
            "none": lambda: None,
        }
        return resolve_choice("penalty", self.penalty, factories)()
