"""PhotoNet's padding and receptive field."""

import torch
import torch.nn.functional as F

from rcdm import pretrained
from rcdm_arch import checkpoint
from rcdm_arch.backbones import photonet_bands


def test_subpixels_are_the_pixel_unshuffle_of_the_reflected_image():
    image = torch.rand(2, 3, 13, 18)
    padded, subpixels = F.pad(image, (0, 6, 0, 3), mode="reflect"), photonet_bands.pad_and_unshuffle(image, "reflect")
    assert torch.equal(subpixels.flatten(1, 2), F.pixel_unshuffle(padded, 2))
    assert torch.equal(photonet_bands.shuffle_subpixels(subpixels), padded)


def test_the_receptive_field_radius_is_at_most_192_pixels():
    image = torch.rand(1, 3, 16, 600, requires_grad=True)
    checkpoint.load_network(pretrained.WEIGHTS)(image)[..., 296:304].sum().backward()
    support = image.grad.abs().sum((0, 1, 2)).nonzero()
    assert 303 - 192 <= support.min() < 296 - 64 and 303 + 64 < support.max() <= 296 + 192
