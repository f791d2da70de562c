"""RCDM's BasicSR plugin. Importing it makes `import basicsr` work, and fills BasicSR's registries."""

from rcdm_model.compatibility import make_basicsr_importable

make_basicsr_importable()

from rcdm_model import archs, losses, metrics, model  # noqa: E402
from rcdm_model.data import dnd, gaussian, paired, simulated  # noqa: E402
from rcdm_model.models import baselines, controls  # noqa: E402

__all__ = ["archs", "baselines", "controls", "dnd", "gaussian", "losses", "metrics", "model", "paired", "simulated"]
