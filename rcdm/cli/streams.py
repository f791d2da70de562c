"""Standard streams whose failure does not interrupt a command, since its results are files."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from rcdm_core.errors import RCDMError

_CLOSED_PIPE_ERRORS = (errno.EPIPE, errno.EINVAL)  # the second on Windows


class _GuardedStream:
    """A proxy for `stream` that discards all output from the first error on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._record_error():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._record_error():
            self._stream.flush()

    @contextmanager
    def _record_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error
            # The interpreter flushes the stream again at exit, and would then set exit status 120.
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), self._stream.fileno())


@contextmanager
def guard_standard_streams() -> Iterator[None]:
    """Discards output to a closed stdout or stderr. Any other failure of stdout raises `RCDMError` after the block."""
    # A stream is None if its descriptor was closed at startup.
    stdout, stderr = (_GuardedStream(stream or Path(os.devnull).open("w")) for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield
    finally:
        stdout.flush()
        if stdout.error and stdout.error.errno not in _CLOSED_PIPE_ERRORS:
            raise RCDMError(f"cannot write to stdout: {stdout.error.strerror}")
