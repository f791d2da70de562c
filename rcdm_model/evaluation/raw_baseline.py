"""The baseline for raw speed: NAFNet-32 on packed Bayer under ONNX Runtime, with random weights."""

import io
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rcdm_arch.backbones.image_to_image import SpandrelNet
from rcdm_core.tiling import apply_tiled
from rcdm_model.evaluation.denoisers import TILE_SIZE

NAFNET_32 = {"width": 32, "enc_blk_nums": [2, 2, 4, 8], "middle_blk_num": 12, "dec_blk_nums": [2, 2, 2, 2]}
_PADDED_MULTIPLE = 32  # in sensor pixels: packing halves the size, and the network halves it four more times


def export_packed_nafnet() -> bytes:
    """Returns an fp32 ONNX graph from `packed`, (1, 4, h, w) with h and w multiples of 16, to the same shape."""
    graph = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # this exporter is deprecated, but takes seconds where the other takes minutes
        torch.onnx.export(
            SpandrelNet("NAFNet", img_channel=4, **NAFNET_32).eval(),
            (torch.zeros(1, 4, 32, 32),),
            graph,  # type: ignore[arg-type]
            input_names=["packed"],
            dynamic_axes={"packed": {2: "height", 3: "width"}},
            dynamo=False,
        )
    return graph.getvalue()


def run_packed_nafnet(session: Any, mosaic: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Returns (1, 4, h / 2, w / 2), padded, for an (h, w) `mosaic`. `session` runs `export_packed_nafnet`'s graph."""
    padded = np.pad(mosaic, [(0, -size % _PADDED_MULTIPLE) for size in mosaic.shape]).astype(np.float32)
    padded /= 255
    packed = np.stack([padded[top::2, left::2] for top, left in np.ndindex(2, 2)])[None]
    return apply_tiled(lambda tile: session.run(None, {"packed": tile})[0], packed, TILE_SIZE)
