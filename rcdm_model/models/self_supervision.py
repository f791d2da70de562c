"""Training pairs from noisy images alone, as in Neighbor2Neighbor (Huang et al., 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def sample_neighbor_pairs(noisy: Tensor) -> tuple[Tensor, Tensor]:
    """Takes two adjacent pixels at random from each 2×2 cell of (b, c, h, w) `noisy`.

    Returns:
        Two (b, c, h / 2, w / 2) images of nearly the same scene. If the noise of adjacent pixels is independent, the
        second is an unbiased target for the first under a squared error.
    """
    batch_size, channel_count, height, width = noisy.shape
    cells = F.pixel_unshuffle(noisy[:, :, None, : height // 2 * 2, : width // 2 * 2], 2)
    choice = torch.randint(8, (batch_size, 1, 1, *cells.shape[3:]), device=noisy.device)
    first = choice % 4
    second = first ^ (1 + choice // 4)  # toggles the column or the row
    indices = torch.cat([first, second], 2).expand(-1, channel_count, -1, -1, -1)
    source, target = cells.gather(2, indices).unbind(2)
    return source, target
