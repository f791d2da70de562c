"""Runs the `rcdm` command in a process forked from a server that has already imported torch and BasicSR.

Such a process has its own process group, signals and limits, and starts in milliseconds instead of seconds.
"""

import multiprocessing
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from rcdm.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "rcdm.cli", "rcdm_model.runner.launch", "torch._dynamo"])


def _run_command(args, directory, environment, max_file_size, output):
    os.setsid()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    if max_file_size:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
    multiprocessing.set_start_method(None, force=True)  # the platform's default, for the loader's workers
    main(args)


class ForkedCommand:
    """The part of `subprocess.Popen` that tests.support.processes uses. `env` extends the current environment."""

    def __init__(self, *args, env=None, max_file_size=None):
        reader, writer = _CONTEXT.Pipe(duplex=False)
        arguments = list(map(str, args)), Path.cwd(), os.environ | (env or {}), max_file_size, writer
        self._process = _CONTEXT.Process(target=_run_command, args=arguments)
        with reader, writer:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()))
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def communicate(self, timeout):
        with ThreadPoolExecutor(1) as executor:
            output = executor.submit(self.stdout.read)
            self._process.join(timeout)
            if self._process.is_alive():
                self.signal_group(signal.SIGKILL)
                raise TimeoutError(output.result())
            return output.result(), None

    def signal_group(self, number):
        """Signals the command and its workers, as a terminal or a job scheduler does."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def close(self):
        if self._process.is_alive():
            self.signal_group(signal.SIGKILL)
        self.stdout.close()
