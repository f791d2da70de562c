"""ONNX Runtime with its telemetry off. Import it from here, and before anything else that loads it."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads

import onnxruntime  # noqa: E402

onnxruntime.disable_telemetry_events()  # Windows builds may ignore the variable

__all__ = ["onnxruntime"]
