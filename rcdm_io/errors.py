"""The errors that several formats share."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from rcdm_core.errors import RCDMError, summarize_error

DAMAGED_FILE = "the file is truncated or damaged"
ANIMATED_FILE = "animated files are not supported: save each frame as a separate file"

# The messages of the first group describe the parser's code, and those of the second the file.
_STRUCTURE_ERRORS = (LookupError, TypeError, ArithmeticError, struct.error)
_DECODER_ERRORS = (ValueError, SyntaxError, OSError, EOFError, zlib.error)


class DamagedFileError(RCDMError):
    """The file violates its format, for the reason `detail`."""

    def __init__(self, detail: str) -> None:
        # Unpickling, and a data loader's re-raising, pass the whole message.
        super().__init__(detail if DAMAGED_FILE in detail else f"{DAMAGED_FILE} ({detail})")


class UnsupportedFeatureError(RCDMError):
    """The file may be valid, but it uses `feature`."""

    def __init__(self, feature: str, remedy: str = "convert the file to PNG or TIFF") -> None:
        super().__init__(feature if " is not supported: " in feature else f"{feature} is not supported: {remedy}")


@contextmanager
def translate_parse_errors() -> Iterator[None]:
    """Converts the exceptions that parsers raise on malformed input to `DamagedFileError`."""
    try:
        yield
    except _STRUCTURE_ERRORS as error:
        raise DamagedFileError("a header is incomplete or has an invalid value") from error
    except _DECODER_ERRORS as error:
        raise DamagedFileError(summarize_error(error)) from error
