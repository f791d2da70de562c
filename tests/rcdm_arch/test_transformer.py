"""The paper's network."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode

from rcdm_arch import NRTNet
from rcdm_arch.backbones.transformer import Attention, TransformerBlock
from tests.support.training import make_random_network


def test_the_papers_preset_is_a_transformer_at_full_resolution():
    sizes = []
    backbone = NRTNet("paper").backbone
    with FakeTensorMode(allow_non_fake_inputs=True), FlopCounterMode(display=False) as counter:
        blocks = [module for module in backbone.modules() if isinstance(module, TransformerBlock)]
        for block in blocks:
            block.register_forward_hook(
                lambda block, _, out: sizes.append((*out.shape[1:], block.attention.head_count))
            )
        backbone(torch.empty(1, 3, 256, 256), torch.empty(1))
    levels = [(256, 256, 48, 1)] * 4 + [(128, 128, 96, 2)] * 6 + [(64, 64, 192, 4)] * 6
    assert sizes == [*levels, *[(32, 32, 384, 8)] * 8, *levels[:3:-1], *[(256, 256, 96, 1)] * 4]
    assert backbone.stem.weight.shape == (48, 3, 3, 3) and backbone.head.weight.shape == (3, 96, 3, 3)
    assert sum(weight.numel() for weight in backbone.parameters()) == pytest.approx(25e6, rel=0.1)  # C2F-DFT's
    assert counter.get_total_flops() / 2 == pytest.approx(116e9, rel=0.1)


def test_attention_is_softmax_over_the_cosines_of_channels():
    attention, x = Attention(6, head_count=2), torch.randn(1, 4, 10, 6)
    expected = []
    for window in attention.query_key_value(x).split(5, 2):
        query, key, value = window.reshape(20, 3, 2, 3).permute(1, 2, 3, 0)  # (heads, channels, positions)
        normalized = [torch.nn.functional.normalize(x, dim=2) for x in (query, key)]
        attended = torch.nn.functional.scaled_dot_product_attention(*normalized, value, scale=1)
        expected.append(attended.permute(2, 0, 1).reshape(1, 4, 5, 6))
    torch.testing.assert_close(attention(x, (1, 2)), attention.project(torch.cat(expected, 2)))


def test_inference_by_window_equals_the_training_pass():
    block, x, time_embedding = TransformerBlock(16, 2), torch.randn(2, 180, 201, 16), torch.randn(2, 32)
    torch.nn.init.normal_(block.time.weight, std=0.1)
    expected, input_sizes = block(x, time_embedding, (2, 3)), []
    with (
        torch.no_grad(),
        block.attention.register_forward_hook(lambda _, args, __: input_sizes.append(args[0].shape[2])),
    ):
        torch.testing.assert_close(block(x, time_embedding, (2, 3)), expected)
    assert input_sizes == [68, 69, 68] * 2


def test_every_block_of_the_papers_network_depends_on_t():
    network = make_random_network(preset="paper")
    network(torch.rand(2, 3, 9, 21), torch.rand(2)).square().mean().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in network.backbone.parameters())


@pytest.mark.parametrize(("window", "is_local"), [(32, True), (1024, False)])
def test_a_clean_corner_changes_nothing_in_distant_windows(window, is_local):
    backbone = make_random_network(preset="paper", window=window).backbone
    noisy = torch.rand(1, 3, 61, 165)
    masked = noisy.clone()
    masked[..., :32, :32] = 1
    far, far_masked = (backbone(image, torch.ones(1))[..., 140:] for image in (noisy, masked))
    assert torch.equal(far, far_masked) == is_local
