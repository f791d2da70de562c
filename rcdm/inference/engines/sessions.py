"""ONNX Runtime sessions that can be pickled, and used on both sides of a fork."""

import ctypes
import os
import sys
from pathlib import Path
from weakref import WeakKeyDictionary

from rcdm.inference.engines.runtime import onnxruntime
from rcdm_core.concurrency import count_available_cpus


class OnnxModel:
    """The content of the model file `path`, from which each process creates its own session."""

    def __init__(self, path: Path) -> None:
        self._content = path.read_bytes()  # training may replace the file before a worker starts
        self._external_data_directory = path.absolute().parent

    def get_session(self) -> onnxruntime.InferenceSession:
        """Returns this process's session, which the first call creates."""
        return _SESSIONS.get(self) or _SESSIONS.setdefault(self, self._create_session())

    def _create_session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = count_available_cpus()
        options.log_severity_level = 4  # errors are also raised
        options.enable_mem_pattern = False  # it would retain one buffer for every tile shape
        # Spinning threads would take the cores from other tiles and files.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.fsencode(self._external_data_directory)
        )
        return onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])


_SESSIONS: WeakKeyDictionary[OnnxModel, onnxruntime.InferenceSession] = WeakKeyDictionary()


def _leak_inherited_sessions() -> None:
    """A session's destructor joins its threads, and would wait forever in a forked child, which has none of them."""
    for session in _SESSIONS.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
    _SESSIONS.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leak_inherited_sessions)
