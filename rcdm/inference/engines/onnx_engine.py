"""Runs a graph that `rcdm export` wrote, on the CPU and without torch. docs/formats.md lists its inputs."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rcdm.inference.engines.sessions import OnnxModel
from rcdm_core.arrays import to_numpy
from rcdm_core.concurrency import count_available_cpus
from rcdm_core.errors import RCDMError, summarize_error, translate_out_of_memory
from rcdm_core.range_mapping import UNIT_RANGE, validate_value_range
from rcdm_core.steps import validate_steps

# Concurrent tiles fill the cores that a tile's serial parts leave idle. Each takes 75 MB, or 110 MB if it is raw.
_MAX_WORKER_COUNTS = {"srgb": 8, "raw": 4}


class OnnxEngine:
    """An `Engine` for the graph `path`. A one-step graph with a uniform schedule runs any number of `steps`."""

    device, tile_size = "cpu", 896
    import_array = staticmethod(to_numpy)

    def __init__(self, path: Path, steps: int | None) -> None:
        if not path.is_file():
            raise RCDMError(f"there is no file {path}: write it with `rcdm export`")
        self._model = OnnxModel(path)
        try:
            session = self._model.get_session()
        except Exception as error:  # its errors share no base class
            raise RCDMError(f"{path} is truncated or not an ONNX model: {summarize_error(error)[-120:]}") from error

        optional_inputs = {entry.name for entry in session.get_overridable_initializers()}
        if "span" not in optional_inputs:
            raise RCDMError(f"{path} has no input named span: write it again with `rcdm export`")
        self.channel_count = session.get_inputs()[0].shape[1]
        self.supports_noise_level_offset = "excess" in optional_inputs
        metadata = session.get_modelmeta().custom_metadata_map
        self.domain = metadata.get("domain", "srgb")  # format 2 has no such entry
        # Before format 4, as in `upgrade_config`. Only a `PhotoNet` had a noise-level offset.
        stored = json.loads(metadata.get("value_range", "null" if self.supports_noise_level_offset else "[0, 1]"))
        self.value_range = stored and validate_value_range(stored)
        self._constant_inputs = {
            name: np.array(value, np.float32)
            for name, value in {"slack": np.inf, "range": UNIT_RANGE}.items()  # the caller clamps and scales
            if name in optional_inputs
        }
        self.call_count = 1
        if steps is not None and validate_steps(steps) != int(metadata["steps"]):
            if metadata["steps"] != "1" or metadata["times"] != "even":
                raise RCDMError(
                    f"{path} was exported with --steps {metadata['steps']}: export it again with --steps {steps}"
                )
            self.call_count = steps

    @property
    def worker_count(self) -> int:
        cpu_count = count_available_cpus()
        return min(cpu_count, max(2, cpu_count // 2), _MAX_WORKER_COUNTS[self.domain])

    def __call__(self, noisy: NDArray[np.float32], noise_level_offset: tuple[float, float]) -> NDArray[np.float32]:
        session = self._model.get_session()
        inputs = dict(self._constant_inputs)
        if self.supports_noise_level_offset:
            inputs["excess"] = np.array(noise_level_offset, np.float32)
        x, timesteps = noisy, np.linspace(1, 0, self.call_count + 1, dtype=np.float32)
        for index in range(self.call_count):
            with translate_out_of_memory():
                (x,) = session.run(None, {"noisy": x, "span": timesteps[index : index + 2], **inputs})
        return x
