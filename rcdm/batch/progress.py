"""The output of `rcdm denoise`: one line for each file, and a progress bar on a terminal."""

import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def _escape_unprintable(text: str) -> str:
    """A file name may contain control characters, or bytes that are not UTF-8."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


class ProgressReporter:
    """Prints and counts the outcome of each input. Its methods are thread-safe."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.has_errors = False
        self._bar: Progress | None = None
        self._lock = threading.Lock()

    @contextmanager
    def show_bar(self, total_bytes: int) -> Iterator[None]:
        """Shows a bar for `total_bytes` of input if stdout is a terminal. Printed lines appear above it."""
        if not sys.stdout.isatty():
            yield
            return
        from rich import console, progress

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
        )
        terminal = console.Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = progress.Progress(*columns, console=terminal, transient=True, redirect_stderr=sys.stderr.isatty())
        self._bar.add_task("", total=total_bytes)
        with self._bar:
            yield

    def update_bar(self, input_path: Path, completed_bytes: float) -> None:
        """Labels the bar with `input_path`, and advances it to `completed_bytes`."""
        if self._bar:
            description = _escape_unprintable(input_path.name)
            self._bar.update(self._bar.task_ids[0], description=description, completed=completed_bytes)

    def report_success(self, input_path: Path, output_path: Path, outcome: str, notes: Sequence[str]) -> None:
        """Prints both paths with any `notes`, and counts the input under `outcome`."""
        self._print_line(outcome, f"{input_path} -> {output_path}" + (f" ({'; '.join(notes)})" if notes else ""))

    def report_skipped(self, input_path: Path, output_path: Path) -> None:
        """Reports that `output_path` already holds the result for `input_path`."""
        self._print_line("skipped", f"skipped {input_path}: {output_path} is already done (--overwrite redoes it)")

    def report_ignored(self, input_path: Path, reason: str) -> None:
        """Reports that `input_path` is not an input, for `reason`. This is not a failure."""
        self._print_line("ignored", f"ignored {input_path}: {reason}", use_stderr=True)

    def report_failure(self, input_path: Path, reason: str, outcome: str = "failed") -> None:
        """Reports an error for `input_path` with its `reason`, and counts it under `outcome`."""
        self.has_errors = True
        self._print_line(outcome, f"error: {input_path}: {reason}", use_stderr=True)

    def print_summary(self) -> None:
        """Prints the count of each outcome that occurred."""
        print(", ".join(f"{count} {outcome}" for outcome, count in self.counts.items() if count))

    def _print_line(self, outcome: str, line: str, use_stderr: bool = False) -> None:
        stream = sys.stderr if use_stderr else sys.stdout
        encoding = stream.encoding or "utf-8"
        encodable_line = _escape_unprintable(line).encode(encoding, "backslashreplace").decode(encoding)
        with self._lock:
            self.counts[outcome] += 1
            print(encodable_line, file=stream, flush=True)
