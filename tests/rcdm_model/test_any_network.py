"""Image-to-image networks as backbones and as baselines, other tasks, subclasses, and other libraries' loaders."""

from pathlib import Path

import numpy as np
import pytest
import spandrel
import torch
from basicsr.utils.registry import MODEL_REGISTRY

from rcdm import Denoiser, pretrained
from rcdm_arch import RCDM, checkpoint
from rcdm_arch.backbones.image_to_image import find_size_multiple
from rcdm_arch.spandrel_architecture import RCDMArch
from rcdm_core.errors import RCDMError
from rcdm_model.model import RCDMModel
from rcdm_model.options import schema
from tests.support.images import compute_psnr, make_noisy_pair, read_rgb, write_rgb
from tests.support.processes import start_command, wait_for_exit
from tests.support.shared_data import REPOSITORY_ROOT
from tests.support.training import LATEST_WEIGHTS, make_random_network, parse_scores

NAFNET = "{type: SpandrelNet, name: NAFNet, width: 8, enc_blk_nums: [1], dec_blk_nums: [1]}"
SWINIR = "{type: SwinIR, upscale: 1, img_size: 14, window_size: 7, embed_dim: 6, depths: [2], num_heads: [1]}"


def write_odd_validation_pair():
    for name, image in zip(("noisy", "clean"), make_noisy_pair(29, 37, seed=9), strict=True):
        write_rgb(f"val/{name}/0.png", image)


@pytest.mark.parametrize("network", [NAFNET, SWINIR], ids=["NAFNet", "SwinIR"])
@pytest.mark.parametrize("is_backbone", [True, False], ids=["backbone", "supervised"])
def test_any_network_trains_validates_and_denoises_at_odd_sizes(rcdm, train, network, is_backbone):
    write_odd_validation_pair()
    supervised = "model_type=SupervisedModel", f"network_g={network}"
    overrides = [f"network_g={{type: RCDM, steps: 2, backbone: {network}}}"] if is_backbone else supervised
    first, *_, last = parse_scores(train(*overrides, "train:total_iter=12", "train:optim_g:lr=5e-3"))
    assert last > first
    rcdm("export", "mine.safetensors", "--weights", LATEST_WEIGHTS)
    rcdm("denoise", "val/noisy/0.png", "--weights", "mine.safetensors", "-o", "a.png")
    assert compute_psnr(read_rgb("a.png"), read_rgb("val/clean/0.png")) == pytest.approx(last, abs=0.05)


def test_a_supervised_network_exports_and_loads_in_a_new_process(rcdm, train):
    ridnet = "{type: RIDNet, in_channels: 3, mid_channels: 16, out_channels: 3, num_block: 1, img_range: 1}"
    train("model_type=SupervisedModel", f"network_g={ridnet}")
    rcdm("export", "mine.onnx", "--weights", LATEST_WEIGHTS)
    wait_for_exit(start_command("denoise", "noisy/0.png", "--weights", LATEST_WEIGHTS, "-o", "a.png"))
    assert compute_psnr(read_rgb("a.png"), Denoiser("mine.onnx")(read_rgb("noisy/0.png"))) > 50


class Strided(torch.nn.Module):
    def __init__(self, stride, outputs=3):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(3, 4, stride, stride), torch.nn.ConvTranspose2d(4, outputs, stride, stride)
        )

    def forward(self, x):
        return self.layers(x)


def test_the_size_multiple_is_found_or_the_fault_is_named():
    assert [find_size_multiple(Strided(stride), 3) for stride in (1, 3, 8, 14, 64)] == [1, 3, 8, 14, 64]
    with pytest.raises(RCDMError, match=r"Strided must map an image of 3 channels to its own shape: it maps"):
        find_size_multiple(Strided(1, outputs=2), 3)
    with pytest.raises(RCDMError, match="spandrel has no architecture named 'NAFnet'"):
        RCDM({"type": "SpandrelNet", "name": "NAFnet"})


def test_a_fast_preset_learns_to_brighten(train):
    write_odd_validation_pair()
    for file in [*Path("clean").iterdir(), Path("val/clean/0.png")]:
        write_rgb(str(file).replace("clean", "noisy"), read_rgb(file) // 4)
    recipe = "train:total_iter=100", "train:noisy_end_share=1", "network_g:steps=1", "val:val_freq=100"
    assert (
        parse_scores(train(*recipe, "train:optim_g={type: Muon, lr: 2e-2}", "datasets:train:gt_size=32"))[-1] > 22
    )  # the input scores 8


def test_a_subclass_declares_its_own_options(train, monkeypatch):
    class Options(schema.Train):
        extra_weight: float = 0

    class Weighted(RCDMModel):
        train_schema = Options

        def loss(self, noisy, clean, draws):
            return super().loss(noisy, clean, draws) | {"l_extra": torch.tensor(self.settings.extra_weight)}

    monkeypatch.setitem(MODEL_REGISTRY._obj_map, "Weighted", Weighted)
    assert "l_extra: 2.5000e-01" in train("model_type=Weighted", "train:extra_weight=0.25")
    assert "the nearest is 'extra_weight'" in train("model_type=Weighted", "train:extra_wieght=1", status=1)
    assert "unknown option 'train:extra_weight'" in train("train:extra_weight=1", status=1)


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
def test_spandrel_loads_a_checkpoint_with_its_steps(name):
    network, image, registry = (
        make_random_network(steps=3).eval(),
        torch.rand(1, 3, 21, 30),
        spandrel.MAIN_REGISTRY.copy(),
    )
    checkpoint.save_torch_file(checkpoint.pack_networks({"params": network}, network.config), Path("a.pth"))
    checkpoint.save_safetensors(network, Path("a.safetensors"))
    registry.add(spandrel.ArchSupport.from_architecture(RCDMArch()))
    torch.testing.assert_close(
        spandrel.ModelLoader(registry=registry).load_from_file(name)(image), network(image).clamp(0, 1)
    )


def test_torch_hub_gives_the_pretrained_weights():
    noisy = make_noisy_pair(dtype=np.float32)[0]
    result = torch.hub.load(str(REPOSITORY_ROOT), "rcdm", source="local")(
        torch.from_numpy(noisy).permute(2, 0, 1)[None]
    )
    np.testing.assert_allclose(
        result[0].permute(1, 2, 0), Denoiser(pretrained.WEIGHTS, "cpu", bf16=False)(noisy), atol=1e-5
    )
