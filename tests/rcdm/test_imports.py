"""Each entry point imports only what it needs."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from rcdm_arch import NRTNet", "basicsr cv2 safetensors pyvips"),
        ("import rcdm, numpy; rcdm.Denoiser()(numpy.zeros((4, 4, 3), 'uint8'))", "basicsr cv2 rcdm_model"),
        ("import rcdm.cli; rcdm.cli.app(['--help'], standalone_mode=False)", "torch numpy pyvips"),
        ("import rcdm.batch.pipeline", "torch"),
    ],
)
def test_unneeded_packages_are_not_imported(code, absent):
    check = f"{code}; import sys; print('loaded:', set(sys.modules) & set({absent.split()}))"
    assert "loaded: set()" in subprocess.check_output([sys.executable, "-c", check], text=True)
