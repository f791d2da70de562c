"""Multi-page TIFFs."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from rcdm import Denoiser, RCDMError
from rcdm_io import read_pixels
from tests.support.checkers import assert_valid
from tests.support.images import make_noisy_pair

STACK = np.stack([make_noisy_pair(seed=seed, dtype=np.uint16)[0][..., 0] // (16 + seed) for seed in range(6)])


@pytest.mark.parametrize(
    "settings",
    [
        {"imagej": True, "metadata": {"axes": "ZCYX", "spacing": 0.5, "Labels": list("abcdef")}, "resolution": (4, 4)},
        {"ome": True, "metadata": {"axes": "ZCYX", "PhysicalSizeX": 0.25, "PhysicalSizeXUnit": "µm"}},
        {"photometric": "minisblack", "compression": "zlib", "bigtiff": True, "byteorder": ">"},
    ],
    ids=["imagej", "ome", "plain"],
)
def test_a_stack_is_denoised_page_by_page_and_keeps_its_description(rcdm, settings):
    tifffile.imwrite("a.tif", STACK.reshape(3, 2, 48, 64), **settings)
    assert "not kept" not in rcdm("denoise", "a.tif")
    with tifffile.TiffFile("a.tif") as source, tifffile.TiffFile("a_denoised.tif") as result:
        assert np.array_equal(result.asarray(), np.reshape(list(map(Denoiser(), STACK)), (3, 2, 48, 64)))
        assert result.pages[0].description == source.pages[0].description
        assert result.imagej_metadata == source.imagej_metadata
        assert result.pages[5].resolution == source.pages[5].resolution
        # ImageJ assumes that the pages of an uncompressed stack are contiguous.
        assert not result.is_imagej or result.pages[0].compression != tifffile.COMPRESSION.NONE
    assert_valid("a_denoised.tif")
    assert "1 skipped" in rcdm("denoise", "a.tif")


def test_pages_keep_their_order_types_and_tags(rcdm):
    pages = [make_noisy_pair(24, 32)[0], make_noisy_pair(dtype=np.uint16)[0][..., 0], make_noisy_pair(40, 30)[0]]
    with tifffile.TiffWriter("a.tif") as writer:
        for index, page in enumerate(pages):
            writer.write(page, description=f"page {index}", metadata=None)
        writer.write(pages[0][::4, ::4], subfiletype=1, metadata=None)
    assert "its reduced-resolution pages" in rcdm("denoise", "a.tif", "--compare")
    with tifffile.TiffFile("a_denoised.tif") as result:
        assert [page.description for page in result.pages] == ["page 0", "page 1", "page 2"]
        for actual, page in zip(result.pages, pages, strict=True):
            assert np.array_equal(actual.asarray(), Denoiser()(page))


def test_pages_are_never_dropped(rcdm):
    tifffile.imwrite("a.tif", STACK, ome=True)
    assert "6 pages" in rcdm("denoise", "a.tif", "--format", "png", status=1)
    assert "OME description declares uint16" in rcdm("denoise", "a.tif", "--depth", 8, status=1)
    with pytest.raises(RCDMError, match="6 pages"):
        read_pixels(Path("a.tif"))
