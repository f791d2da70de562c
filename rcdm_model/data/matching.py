"""Matches noisy images with their ground truth, by name, size and channels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rcdm_core.errors import RCDMError
from rcdm_core.pixels import to_float32
from rcdm_model.data.sources import Source


def format_size(image: NDArray) -> str:
    """Returns `WIDTH×HEIGHT` of the (h, w, c) `image`."""
    return f"{image.shape[1]}×{image.shape[0]}"


def match_names(
    noisy: Source, clean: Source, template: str = "{}", listed_names: Sequence[str] | None = None
) -> list[tuple[str, str]]:
    """Pairs the images of two sources, and raises if one is unmatched.

    Args:
        noisy: The inputs.
        clean: The ground truth.
        template: Formats an input's name from that of its ground truth.
        listed_names: The ground-truth names to use. By default all, sorted.

    Returns:
        The name in `noisy` and the name in `clean` of each pair.
    """
    pairs = [(template.format(name), name) for name in (sorted(clean.names) if listed_names is None else listed_names)]
    for noisy_name, clean_name in pairs:
        if clean_name not in clean.names:
            raise RCDMError(f"{clean_name} is listed, but is not in {clean.path}")
        if noisy_name not in noisy.names:
            raise RCDMError(
                f"{clean.get_location(clean_name)} has no input in {noisy.path}: add it, or remove this one"
            )
    if listed_names is None and (unmatched := set(noisy.names) - {name for name, _ in pairs}):
        location = noisy.get_location(min(unmatched))
        raise RCDMError(f"{location} has no ground truth in {clean.path}: add it, or remove this one")
    return pairs


def read_pair(noisy: Source, noisy_name: str, clean: Source, clean_name: str) -> tuple[NDArray, NDArray]:
    """Returns the named (h, w, c) image of `noisy` and of `clean`, and raises unless their sizes are equal."""
    noisy_image, clean_image = noisy.read_image(noisy_name), clean.read_image(clean_name)
    if noisy_image.shape[:2] != clean_image.shape[:2]:
        raise RCDMError(
            f"{noisy.get_location(noisy_name)} is {format_size(noisy_image)}, but its ground truth "
            f"{clean.get_location(clean_name)} is {format_size(clean_image)}: their sizes must be equal"
        )
    return noisy_image, clean_image


def convert_channels(images: Sequence[NDArray], channels: int, location: str) -> list[NDArray]:
    """Returns one or two (h, w, c) `images` with `channels` channels: drops alpha, and expands grayscale to RGB.

    A last channel that differs between the two images is data, not alpha. `location` names the pair in an error.
    """
    counts_with_alpha = {2, 4} - {channels}
    last_channels = [to_float32(image[..., -1]) for image in images if image.shape[2] in counts_with_alpha]
    is_alpha = len(last_channels) < 2 or np.array_equal(last_channels[0], last_channels[1])

    def convert_image(image: NDArray) -> NDArray:
        actual = image.shape[2]
        if actual in counts_with_alpha and is_alpha:
            image = image[..., :-1]
        if (image.shape[2], channels) == (1, 3):
            return image.repeat(3, 2)
        if image.shape[2] != channels:
            raise RCDMError(
                f"{location} has {actual} channels, not {channels}: set network_g:channels, or the dataset's"
            )
        return image

    return list(map(convert_image, images))
