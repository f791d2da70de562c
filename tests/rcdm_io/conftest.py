import pytest

from rcdm.inference import engines


@pytest.fixture(autouse=True)
def _disable_gpu_detection(monkeypatch):
    """On a machine with a GPU driver, the command would import torch to select a device."""
    monkeypatch.setattr(engines, "_detect_accelerator", lambda: None)
