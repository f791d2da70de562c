"""ICC profiles (ICC.1:2010) for color spaces that a file declares without one."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# The chromaticities x and y of white, red, green and blue.
_D65 = (0.3127, 0.3290)
SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
ADOBE_RGB = (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_SMPTE_170 = (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_D50 = np.array([0.9642, 1, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_COLORANT_TAGS = (b"rXYZ", b"gXYZ", b"bXYZ")


def _pack_fixed_point(values: Sequence[float] | NDArray) -> bytes:
    return np.rint(np.ravel(values) * 65536).astype(">i4").tobytes()


def build_gamma_curve(gamma: float) -> bytes:
    """Returns the parametric curve tag of the power function with exponent `gamma`."""
    return b"para" + bytes(8) + _pack_fixed_point([gamma])


SRGB_CURVE = (
    b"para" + struct.pack(">IHH", 0, 3, 0) + _pack_fixed_point([2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045])
)

# Keyed by ITU-T H.273 code. Viewers display a still image with a video transfer function as sRGB.
_PRIMARIES = {1: SRGB, 2: SRGB, 5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06), 6: _SMPTE_170, 7: _SMPTE_170}
_PRIMARIES |= {9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046), 11: (0.314, 0.351, *_P3), 12: (*_D65, *_P3)}
_CURVES = dict.fromkeys([1, 2, 6, 13, 14, 15], SRGB_CURVE) | {
    4: build_gamma_curve(2.2),
    5: build_gamma_curve(2.8),
    8: build_gamma_curve(1),
}


def _parse_tags(profile: bytes) -> dict[bytes, bytes]:
    table = profile[132 : 132 + 12 * int.from_bytes(profile[128:132], "big")]
    entries = struct.iter_unpack(">4sII", table[: len(table) // 12 * 12])
    return {name: profile[start : start + size] for name, start, size in entries}


def _pack_profile(name: str, color_tags: dict[bytes, bytes], curve: bytes, gray: bool) -> bytes:
    def pack_text(text: str) -> bytes:
        return b"mluc" + struct.pack(">III4sII", 0, 1, 12, b"enUS", 2 * len(text), 28) + text.encode("utf-16-be")

    tags = {
        b"desc": pack_text(name),
        b"cprt": pack_text("No copyright"),
        b"wtpt": b"XYZ " + bytes(4) + _pack_fixed_point(_D50),
    }
    tags |= {b"kTRC": curve} if gray else color_tags | dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], curve)
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for signature, data in tags.items():
        table += struct.pack(">4sII", signature, start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    header_fields = (b"\4\x30", b"mntr", b"GRAY" if gray else b"RGB ", b"XYZ ")
    header = struct.pack(
        ">I4x4s4s4s4s3H6x4s28x", start + len(body), *header_fields, 2000, 1, 1, b"acsp"
    ) + _pack_fixed_point(_D50)
    return header.ljust(128, b"\0") + table + body


def _compute_colorant_tags(chromaticities: Sequence[float]) -> dict[bytes, bytes]:
    """Returns the tags that map linear RGB to XYZ under D50."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    white_point, primaries = xyz[:, 0] / y[0], xyz[:, 1:]
    adaptation = np.linalg.solve(_BRADFORD, np.diag(_BRADFORD @ _D50 / (_BRADFORD @ white_point)) @ _BRADFORD)
    matrix = adaptation @ primaries * np.linalg.solve(primaries, white_point)
    tags = {
        name: b"XYZ " + bytes(4) + _pack_fixed_point(column)
        for name, column in zip(_COLORANT_TAGS, matrix.T, strict=True)
    }
    return tags | {b"chad": b"sf32" + bytes(4) + _pack_fixed_point(adaptation)}


def build_profile(
    name: str, chromaticities: Sequence[float] = SRGB, curve: bytes = SRGB_CURVE, gray: bool = False
) -> bytes:
    """Builds a matrix/TRC display profile.

    Args:
        name: The profile's description.
        chromaticities: x and y of the white point, red, green and blue.
        curve: The transfer function, as a curve tag.
        gray: Whether the profile is for one channel.

    Returns:
        The serialized profile.
    """
    return _pack_profile(name, _compute_colorant_tags(chromaticities), curve, gray)


def can_represent_cicp(cicp: tuple[int, int]) -> bool:
    """Returns whether a profile can represent the primaries and transfer function `cicp`. False for PQ and HLG."""
    return cicp[0] in _PRIMARIES and cicp[1] in _CURVES


def build_cicp_profile(cicp: tuple[int, int], gray: bool) -> bytes:
    """Returns the `gray` or RGB profile for `cicp`. Empty for sRGB, which needs none, and if none represents it."""
    if not can_represent_cicp(cicp) or (color_space := (_PRIMARIES[cicp[0]], _CURVES[cicp[1]])) == (SRGB, SRGB_CURVE):
        return b""
    return build_profile(f"ITU-T H.273 primaries {cicp[0]}, curve {cicp[1]}", *color_space, gray)


def is_gray(profile: bytes) -> bool:
    """Returns whether `profile` is for one channel."""
    return profile[16:20] == b"GRAY"


def _get_curve(profile: bytes) -> bytes:
    tags = _parse_tags(profile)
    return tags.get(b"gTRC") or tags.get(b"kTRC", b"")


def is_linear(profile: bytes) -> bool:
    """Returns whether the transfer function of `profile` is linear."""
    curve = _get_curve(profile)
    if curve.startswith(b"para"):
        return abs(int.from_bytes(curve[12:16], "big") / 65536 - 1) < 0.05
    table = np.frombuffer(curve[12 : len(curve) // 2 * 2], ">u2")[: int.from_bytes(curve[8:12], "big")]
    if len(table) < 2:  # no entry is the identity, and one is a gamma
        return curve.startswith(b"curv") and all(abs(table / 256 - 1) < 0.05)
    return bool(np.abs(table / 65535 - np.linspace(0, 1, len(table))).max() < 0.02)


def with_srgb_curve(profile: bytes) -> bytes:
    """Returns a profile with the primaries of `profile` and the sRGB transfer function."""
    color_tags = {name: data for name, data in _parse_tags(profile).items() if name in (*_COLORANT_TAGS, b"chad")}
    return _pack_profile("The original's primaries, with the sRGB curve", color_tags, SRGB_CURVE, is_gray(profile))


def fit_profile(profile: bytes, gray: bool) -> bytes:
    """Adapts a profile to the number of an image's color channels.

    Args:
        profile: Any bytes that a file gives as its profile.
        gray: Whether the image has one color channel.

    Returns:
        `profile` if it fits, or else one with its transfer function. Empty if it is malformed or has no such function.
    """
    size, color_space = int.from_bytes(profile[:4], "big"), profile[16:20]
    if profile[36:40] != b"acsp" or size > len(profile) or color_space not in (b"GRAY", b"RGB "):
        return b""
    if is_gray(profile) == gray:
        return profile[:size]
    curve = _get_curve(profile)
    return curve and build_profile("RGB, as grey" if gray else "Grey, as RGB", curve=curve, gray=gray)
