"""How much of the luma noise and of the chroma noise is removed."""

from dataclasses import dataclass

from rcdm_core.arrays import Array
from rcdm_core.errors import RCDMError
from rcdm_core.pixels import LUMA_WEIGHTS


@dataclass(frozen=True)
class Strength:
    """Up to 1, the fraction of the network's residual that is applied. The part above 1 is a noise-level offset."""

    luma: float
    chroma: float

    @classmethod
    def from_options(cls, strength: float, luminance: float | None, colour: float | None) -> "Strength":
        """Returns `strength` for both components, overridden by `luminance` and `colour`. Each is from 0 to 2."""
        for name, value in {"strength": strength, "luminance": luminance, "colour": colour}.items():
            if value is not None and not 0 <= value <= 2:
                raise RCDMError(f"{name} must be from 0 to 2, not {value}")
        return cls(strength if luminance is None else luminance, strength if colour is None else colour)

    @property
    def maximum(self) -> float:
        return max(self.luma, self.chroma)

    @property
    def noise_level_offset(self) -> tuple[float, float]:
        return max(self.luma - 1, 0), max(self.chroma - 1, 0)

    def blend(self, noisy: Array, denoised: Array) -> Array:
        """Returns the result for (b, c, h, w) `noisy` and `denoised`. Unless c is 3, every channel counts as luma."""
        luma, chroma = float(min(self.luma, 1)), float(min(self.chroma, 1))
        if noisy.shape[1] != 3 or luma == chroma:
            return denoised if luma == 1 else noisy + luma * (denoised - noisy)
        residual = denoised - noisy
        luma_residual = sum(weight * residual[:, channel, None] for channel, weight in enumerate(LUMA_WEIGHTS))
        return noisy + chroma * residual + (luma - chroma) * luma_residual
