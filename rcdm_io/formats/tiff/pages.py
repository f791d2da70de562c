"""Lists the pages of a TIFF, and tells its images from their previews and masks."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from tifffile import TiffFile, TiffPage

from rcdm_io.errors import DamagedFileError, UnsupportedFeatureError

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # errors are also raised


@contextmanager
def open_pages(content: bytes) -> Iterator[list[TiffPage]]:
    """Yields every page and SubIFD of the file `content`, in the file's order."""
    # Closing the stream releases `content` from tifffile's reference cycles.
    with io.BytesIO(content) as stream, TiffFile(stream) as tiff:
        top_pages = _read_page_chain(tiff)
        pages = {page.offset: page for top_page in top_pages for page in (top_page, *_read_sub_ifds(top_page))}.values()
        if not any(map(has_pixels, pages)):
            raise DamagedFileError("it has no page with pixels")
        yield list(pages)


def select_images(pages: list[TiffPage]) -> list[TiffPage]:
    """Returns those of `pages` that are neither previews nor masks: at least one."""
    pages = list(filter(has_pixels, pages))
    largest = min(pages, key=lambda page: (page.is_mask, -page.imagewidth * page.imagelength, page.is_reduced))
    images = [page for page in pages if page is largest or not (page.is_mask or page.is_reduced)]
    tiff = largest.parent
    if (tiff.is_imagej or tiff.is_shaped or tiff.is_stk) and any(series.is_truncated for series in tiff.series):
        raise UnsupportedFeatureError("a stack with one directory for all of its pages", "save it as OME-TIFF")
    if not tiff.is_ome and all(page is largest or _is_thumbnail(page, largest) for page in images):
        return [largest]
    return images


def has_pixels(page: TiffPage) -> bool:
    """Returns False for a `page` that holds only tags, such as Content Credentials."""
    return page.imagewidth > 0 and page.imagelength > 0


def _read_page_chain(tiff: TiffFile) -> list[TiffPage]:
    """Stops where the chain of pages loops, which tifffile would follow forever."""
    pages: dict[int, TiffPage] = {}
    for page in tiff.pages:
        if page.offset in pages:
            break
        pages[page.offset] = page.aspage()
    return list(pages.values())


def _read_sub_ifds(page: TiffPage) -> Iterator[TiffPage]:
    for index, offset in enumerate(page.subifds or ()):
        if 0 < offset < page.parent.filehandle.size:  # editors copy the tag without its directories
            page.parent.filehandle.seek(offset)
            yield TiffPage(page.parent, index=(page.index, index))


def _is_thumbnail(page: TiffPage, primary: TiffPage) -> bool:
    """Not every writer flags previews, so a small page with the primary image's aspect ratio also counts."""
    scale = page.imagewidth / primary.imagewidth
    return scale <= 0.5 and abs(page.imagelength - scale * primary.imagelength) <= 1
