"""The learning-rate schedulers: BasicSR's, and the one in Restormer's recipes."""

from collections.abc import Sequence
from typing import Any

from basicsr.models.lr_scheduler import CosineAnnealingRestartLR, MultiStepRestartLR, get_position_from_periods
from torch.optim import Optimizer


class CosineAnnealingRestartCyclicLR(CosineAnnealingRestartLR):
    """`CosineAnnealingRestartLR` in which each of `periods` ends at its own entry of `eta_mins`."""

    def __init__(
        self,
        optimizer: Optimizer,
        periods: Sequence[int],
        restart_weights: Sequence[float] = (1,),
        eta_mins: Sequence[float] = (0,),
    ) -> None:
        if len(eta_mins) != len(periods):
            raise ValueError(f"eta_mins={eta_mins} must have one entry for each of periods={periods}")
        self.eta_mins = eta_mins
        super().__init__(optimizer, periods, restart_weights)

    def get_lr(self) -> Any:
        self.eta_min = self.eta_mins[get_position_from_periods(self.last_epoch, self.cumulative_period)]
        return super().get_lr()


SCHEDULERS = {
    "CosineAnnealingRestartLR": CosineAnnealingRestartLR,
    "CosineAnnealingRestartCyclicLR": CosineAnnealingRestartCyclicLR,
    "MultiStepRestartLR": MultiStepRestartLR,
    "MultiStepLR": MultiStepRestartLR,
}
