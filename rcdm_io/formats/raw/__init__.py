"""Camera raw files in, and linear DNGs out.

Every vendor's description of a frame is translated to DNG tags on reading. Those tags are then written as they are,
or applied by `RawContainer.develop`.
"""

from rcdm_io.formats.raw.container import RawContainer

__all__ = ["RawContainer"]
