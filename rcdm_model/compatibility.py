"""Makes `import basicsr` work, or raises an error that names the cause."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path

from rcdm_core.errors import RCDMError


def make_basicsr_importable() -> None:
    """Checks the installation, and provides the one removed torchvision module that BasicSR imports."""
    spec = find_spec("basicsr")
    if spec is None or spec.origin is None:
        if sys.version_info >= (3, 13):
            raise RCDMError("this needs BasicSR, which installs on Python 3.10 to 3.12 only: use one of those")
        raise RCDMError("this needs BasicSR, from the `train` extra: in the RCDM checkout, run scripts/install.sh")
    if not (Path(spec.origin).parent / "utils" / "registry.py").exists():
        raise RCDMError(
            f"the basicsr in {Path(spec.origin).parent} has no registries, like the copies in Restormer and NAFNet: "
            "use an environment and a working directory that see basicsr 1.4.2"
        )

    try:
        import cv2  # noqa: F401
    except ImportError as error:
        raise RCDMError(
            f"OpenCV does not load ({error}): run pip install --force-reinstall --no-deps opencv-python-headless"
        ) from error

    from torchvision.transforms.functional import rgb_to_grayscale

    shim = module_from_spec(ModuleSpec("torchvision.transforms.functional_tensor", None))
    vars(shim)["rgb_to_grayscale"] = rgb_to_grayscale
    sys.modules.setdefault(shim.__name__, shim)
