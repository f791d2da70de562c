"""pyvips with a supported libvips, within the CPU quota. Import it from here, before anything else that loads it.

If pip finds a system libvips, it compiles pyvips against that, whatever its version, and not pyvips-binary's.
"""

import os

from rcdm_core.concurrency import count_available_cpus
from rcdm_core.errors import RCDMError

MIN_VERSION = (8, 18)  # the series of pyvips-binary's lower bound in pyproject.toml
_REMEDY = "run pip install --force-reinstall --no-deps pyvips-binary"

# Read once, as the library loads. Not every build of pyvips-binary exposes `vips_concurrency_set`.
os.environ.setdefault("VIPS_CONCURRENCY", str(count_available_cpus()))

try:
    import pyvips
except OSError as error:
    raise RCDMError(f"libvips cannot be loaded: {_REMEDY}") from error

if not pyvips.at_least_libvips(*MIN_VERSION):
    raise RCDMError(
        f"libvips {pyvips.version(0)}.{pyvips.version(1)} is too old, "
        f"and {MIN_VERSION[0]}.{MIN_VERSION[1]} or later is required: {_REMEDY}"
    )

__all__ = ["pyvips"]
