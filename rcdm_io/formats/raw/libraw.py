"""Opens a raw file in LibRaw, and names the cause where that fails."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import rawpy

from rcdm_core.errors import RCDMError
from rcdm_io.errors import DAMAGED_FILE
from rcdm_io.image import validate_size

_PROBE_BYTES = bytes(range(1, 255)) * 128


@contextmanager
def open_raw(content: bytes) -> Iterator[Any]:
    """Yields the unpacked `rawpy.RawPy` of the file `content`. Its arrays are valid only within the context."""
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(content))
            validate_size(raw.sizes.raw_width, raw.sizes.raw_height)
            raw.unpack()
            yield raw
    except rawpy.LibRawUnsufficientMemoryError as error:
        raise MemoryError from error
    except rawpy.LibRawFileUnsupportedError as error:
        version = ".".join(map(str, rawpy.libraw_version))
        raise RCDMError(
            f"LibRaw {version} does not support this camera or compression, or it is not a raw file"
        ) from error
    except rawpy.LibRawError as error:
        detail = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise RCDMError(f"{DAMAGED_FILE} (LibRaw: {detail})") from error


def verify_complete(raw: Any, content: bytes) -> None:
    """Raises `RCDMError` if `raw`, which was opened from `content`, depends on bytes past the end of the file.

    Several of LibRaw's decoders ignore a short read. Their result then changes when bytes are appended.
    """
    with open_raw(content + _PROBE_BYTES) as extended:
        if not np.array_equal(raw.raw_image, extended.raw_image):
            raise RCDMError(f"{DAMAGED_FILE} (the raw data extends past the end of the file)")
