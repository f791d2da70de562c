"""The exception for problems that the user can fix, and the handling of other libraries' exceptions."""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

# torch on a CPU or MPS, ONNX Runtime and libvips have no exception type for it.
_OUT_OF_MEMORY_MESSAGE = re.compile("(out of|insufficient) memory|allocate|bad.alloc", re.IGNORECASE)


class RCDMError(Exception):
    """An error whose message is one line that names the cause and, if there is one, the remedy."""

    def __init__(self, message: str) -> None:
        # A data loader re-raises a worker's error in the main process, with the traceback prepended to the message.
        super().__init__(message.rpartition(f"{__name__}.RCDMError: ")[2].strip())


def summarize_error(error: BaseException) -> str:
    """Returns the first line of the message of `error`, or its type's name, for quoting in an `RCDMError`."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def is_out_of_memory(error: BaseException) -> bool:
    """Returns whether `error`, from any library, reports a failed allocation."""
    is_memory_type = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return is_memory_type or _OUT_OF_MEMORY_MESSAGE.search(str(error)) is not None


@contextmanager
def translate_out_of_memory() -> Iterator[None]:
    """Re-raises any library's out-of-memory error as `MemoryError`."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError(summarize_error(error)) from error
        raise


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Converts an `RCDMError` or an `OSError` to one line on stderr and exit status 1."""
    try:
        yield
    except (RCDMError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Returns the optional dependency `module`, or raises an `RCDMError` that names the `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise RCDMError(f'{error.name} is not installed: in the RCDM checkout, run pip install ".[{extra}]"') from error
