"""One optimization step for any loss: mixed precision, gradient accumulation, clipping and the EMA."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.distributed as dist
from basicsr.utils import get_root_logger
from torch import Tensor, nn
from torch._dynamo.exc import TorchDynamoException
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from rcdm_arch.devices import disable_tf32, has_fast_bf16
from rcdm_core.errors import RCDMError, summarize_error
from rcdm_model.options import schema

LossTerms = dict[str, Tensor]  # scalars by their name in the log. Their sum is minimized.
LossFunction = Callable[..., Tensor | LossTerms]

MAX_NONFINITE_STEPS = 10  # consecutive ones that abort a run


class TrainingStep:
    """Updates `network` and its optional `ema`. Skips a batch whose loss or gradient is not finite."""

    def __init__(
        self, network: nn.Module, ema: nn.Module | None, optimizers: Sequence[Optimizer], settings: schema.Train
    ) -> None:
        self.network, self.ema, self.optimizers, self.settings = network, ema, optimizers, settings
        self.device = next(network.parameters()).device
        self.use_bf16 = settings.precision == "bf16" or (settings.precision == "auto" and has_fast_bf16(self.device))
        self.nonfinite_count = 0  # consecutive skipped steps
        get_root_logger().info(f"Training on {self.device} in {'bf16' if self.use_bf16 else 'fp32'}.")

    def __call__(self, compute_loss: LossFunction, batch: Sequence[Tensor], iteration: int) -> dict[str, float]:
        """Takes one step on `compute_loss(*batch)`. Returns its terms and `grad_norm`, averaged over the ranks."""
        try:
            with nullcontext() if self.use_bf16 else disable_tf32():
                scalars = self._accumulate_gradients(compute_loss, batch)
        except TorchDynamoException as error:
            raise RCDMError(f"train:compile failed, so set it to false: {summarize_error(error)}") from error
        max_norm = self.settings.grad_clip or torch.inf
        scalars["grad_norm"] = nn.utils.clip_grad_norm_(self.network.parameters(), max_norm, foreach=True)
        values = torch.stack(list(scalars.values()))
        if isinstance(self.network, DistributedDataParallel):
            dist.all_reduce(values.div_(dist.get_world_size()))
        log = dict(zip(scalars, values.tolist(), strict=True))

        if math.isfinite(sum(log.values())):
            self.nonfinite_count = 0
            for optimizer in self.optimizers:
                optimizer.step()
            self._update_ema(min(self.settings.ema_decay, iteration / (iteration + 9)))  # the decay warms up
        else:
            self._record_nonfinite_step(iteration)
        return log

    def _accumulate_gradients(self, compute_loss: LossFunction, batch: Sequence[Tensor]) -> LossTerms:
        """Backpropagates each micro-batch of the (b, ...) tensors in `batch`, and returns the mean loss terms."""
        batch_size = len(batch[0])
        count = min(self.settings.accumulation, batch_size)
        totals: LossTerms = defaultdict(lambda: torch.zeros((), device=self.device))
        self.network.zero_grad()
        for index, micro_batch in enumerate(zip(*(tensor.tensor_split(count) for tensor in batch), strict=True)):
            weight = len(micro_batch[0]) / batch_size
            with nullcontext() if index == count - 1 else self._defer_gradient_sync():
                with torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bf16):
                    loss = compute_loss(*micro_batch)
                terms = {"l_pix": loss} if isinstance(loss, Tensor) else loss
                (torch.stack(list(terms.values())).sum() * weight).backward()
            for name, term in terms.items():
                totals[name] += term.detach() * weight
        return totals

    def _defer_gradient_sync(self) -> AbstractContextManager[None]:
        return self.network.no_sync() if isinstance(self.network, DistributedDataParallel) else nullcontext()

    @torch.no_grad()
    def _update_ema(self, decay: float) -> None:
        if self.ema is not None:
            torch._foreach_lerp_(list(self.ema.parameters()), list(self.network.parameters()), 1 - decay)
            for ema_buffer, buffer in zip(self.ema.buffers(), self.network.buffers(), strict=True):
                ema_buffer.copy_(buffer)

    def _record_nonfinite_step(self, iteration: int) -> None:
        self.nonfinite_count += 1
        get_root_logger().warning(f"Skipped iteration {iteration}: the loss or its gradient is not finite.")
        total_iter = self.settings.total_iter
        # A run that ends in several skipped steps must not report success.
        if self.nonfinite_count >= min(2 if iteration == total_iter else MAX_NONFINITE_STEPS, total_iter):
            raise RCDMError(
                f"the loss has not been finite for {self.nonfinite_count} iterations, up to {iteration}: "
                "check the data, or lower train:optim_g:lr"
            )
