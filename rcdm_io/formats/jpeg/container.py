"""A JPEG's metadata segments, its coded data, and any trailer, such as a gain map or a video."""

import itertools
import re
import struct
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import simplejpeg

from rcdm_io.color import icc
from rcdm_io.formats.base import DEFAULT_QUALITY, Container, EncodeOptions
from rcdm_io.formats.jpeg.segments import (
    ADOBE,
    APP0,
    APP1,
    APP2,
    APP11,
    APP13,
    APP15,
    COM,
    DQT,
    EOI,
    EOI_MARKER,
    HEADER_SIZE,
    JFIF,
    SOF_CODES,
    SOI_MARKER,
    Frame,
    Segment,
    SegmentType,
    iter_segments,
)
from rcdm_io.image import Image
from rcdm_io.marker import HEAD_SIZE, SIGNATURE, TAIL_SIZE
from rcdm_io.metadata import Metadata, c2pa, exif, iptc
from rcdm_io.metadata.exif import Exif
from rcdm_io.metadata.tags import FieldType, TagCode

_GUID_SIZE, _EXTENDED_XMP_HEADER_SIZE = 32, 40  # the GUID is followed by a length and an offset
_MP_ENTRY_SIZE = 16
_SUBSAMPLINGS = {(2, 1): "422", (2, 2): "420", (1, 2): "440", (4, 1): "411"}
_STANDARD_TABLE_SUM = 3688  # of the luma quantization table in Annex K, which libjpeg calls quality 50
_MAX_SIZE_RATIO = 1.6  # of the new coded data to the source's

_KNOWN_TYPES = (
    JFIF,
    _EXIF := SegmentType(APP1, exif.HEADER),
    _XMP := SegmentType(APP1, b"http://ns.adobe.com/xap/1.0/\0"),
    _EXTENDED_XMP := SegmentType(APP1, b"http://ns.adobe.com/xmp/extension/\0"),
    _ICC := SegmentType(APP2, b"ICC_PROFILE\0"),
    _MPF := SegmentType(APP2, b"MPF\0"),
    _GAIN_MAP := SegmentType(APP2, b"urn:iso:std:iso:ts:21496"),
    _PHOTOSHOP := SegmentType(APP13, b"Photoshop 3.0\0"),
    ADOBE,
    _COMMENT := SegmentType(COM, b""),
)
_JUMBF = SegmentType(APP11, b"JP")
_JUMBF_PREFIX_SIZE = 4  # the identifier and the instance number, which all segments of one box share


@dataclass
class JpegContainer(Container):
    segments: list[Segment]  # APPn and COM
    coded_data: bytes = b""  # the tables, the scans and EOI
    trailer: bytes = b""
    trailer_offset: int = 0
    subsampling: str = "444"
    quality: int | None = None  # the libjpeg quality nearest to the source's quantization table

    @classmethod
    def parse(cls, content: bytes) -> "JpegContainer":
        container, coded_parts = cls([]), []
        for segment in iter_segments(content):
            if segment.code == EOI:
                container.trailer, container.trailer_offset = content[segment.offset :], segment.offset
            elif not segment.is_metadata:
                container._parse_coding_parameters(segment)
                coded_parts.append(bytes(segment))
            elif not segment.body.startswith(SIGNATURE):
                container.segments.append(segment)
        container.coded_data = b"".join([*coded_parts, EOI_MARKER])
        container._drop_content_credentials()
        return container

    def _drop_content_credentials(self) -> None:
        """Other JUMBF boxes, such as a 360° photo's, stay."""
        manifest_prefixes = tuple(
            segment.body[:_JUMBF_PREFIX_SIZE]
            for segment in self.segments
            if segment.has_type(_JUMBF) and c2pa.JUMBF_TYPE in segment.body[:64]
        )
        if manifest_prefixes:
            self.dropped_metadata.append(c2pa.DESCRIPTION)
        self.segments = [
            segment._replace(body=c2pa.remove_reference(segment.body, self.dropped_metadata))
            if segment.has_type(_XMP)
            else segment
            for segment in self.segments
            if not (segment.code == APP11 and segment.body.startswith(manifest_prefixes))
        ]

    def _parse_coding_parameters(self, segment: Segment) -> None:
        if segment.code in SOF_CODES:
            frame = Frame.parse(segment)
            self.is_lossless = frame.is_lossless
            if frame.component_count == 3:
                luma, chroma, _ = frame.sampling_factors
                self.subsampling = _SUBSAMPLINGS.get((luma[0] // chroma[0], luma[1] // chroma[1]), "444")
        elif segment.code == DQT and self.quality is None:
            table = np.frombuffer(segment.body, ">u2" if segment.body[0] >> 4 else "u1", 64, 1)
            scale = int(table.sum()) / _STANDARD_TABLE_SUM
            self.quality = max(1, round(100 - 50 * scale if scale < 1 else 50 / scale))

    def _get_payloads(self, segment_type: SegmentType) -> list[bytes]:
        start = len(segment_type.identifier)
        return [segment.body[start:] for segment in self.segments if segment.has_type(segment_type)]

    def extract_metadata(self) -> Metadata:
        metadata = Metadata(
            exif=Exif.from_block(b"".join(self._get_payloads(_EXIF))),
            xmp=self._get_payloads(_XMP),
            resources=iptc.parse_resources(b"".join(self._get_payloads(_PHOTOSHOP))),
            icc_profile=b"".join(payload[2:] for payload in sorted(self._get_payloads(_ICC))),
            format_specific=self._describe_trailer(),
        )
        for _, parts in itertools.groupby(sorted(self._get_payloads(_EXTENDED_XMP)), lambda part: part[:_GUID_SIZE]):
            metadata.xmp.append(b"".join(part[_EXTENDED_XMP_HEADER_SIZE:] for part in parts))
        if comments := self._get_payloads(_COMMENT):
            metadata.texts["Comment"] = [iptc.decode_text(comment.rstrip(b"\0")) for comment in comments]
        for payload in self._get_payloads(JFIF):
            unit, x, y = struct.unpack_from(">2xBHH", payload.ljust(7, b"\0"))
            metadata.dpi = {1: (x, y), 2: (2.54 * x, 2.54 * y)}.get(unit) if x and y else None
        if not metadata.icc_profile and metadata.exif.declares_adobe_rgb:
            curve = icc.build_gamma_curve(563 / 256)
            metadata.icc_profile = icc.build_profile("Adobe RGB compatible", icc.ADOBE_RGB, curve)
        for segment in self.segments:
            if not any(map(segment.has_type, _KNOWN_TYPES)):
                metadata.format_specific.append(f"its APP{segment.code - APP0} segment")
        return metadata

    def _describe_trailer(self) -> list[str]:
        descriptions = []
        if b"ftyp" in self.trailer:
            descriptions.append("its video")
        if re.search(rb"hdr-gain-map|iso:ts:21496|hdrgainmap", self.trailer):
            descriptions.append("its gain map")
        elif self.trailer and self._get_payloads(_MPF):
            descriptions.append("its other frames")
        if not descriptions and self.trailer.strip(b"\0\xff"):
            descriptions.append("its trailing data")
        return descriptions

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> "JpegContainer":
        dpi = metadata.dpi or metadata.exif.dpi
        density = (1, *(min(max(round(value), 1), 65535) for value in dpi)) if dpi else (0, 1, 1)
        container = cls([JFIF.create_segment(struct.pack(">BBBHHH", 1, 2, *density, 0))])
        segments = container.segments
        if directory := metadata.exif:
            if not directory.block:
                directory = directory.with_numbers(TagCode.YCBCR_POSITIONING, FieldType.SHORT, 1)
            segments.append(_EXIF.create_segment(container._serialize_exif(directory, _EXIF.max_payload_size)))
        texts, comments = dict(metadata.texts), []
        if all(len(text.encode()) <= _COMMENT.max_payload_size for text in texts.get("Comment", [])):
            comments = [_COMMENT.create_segment(text.encode()) for text in texts.pop("Comment", [])]
        segments += _create_xmp_segments(container._build_xmp(metadata, texts))
        profile_parts = _split_payload(metadata.require_icc_profile("JPEG"), _ICC.max_payload_size - 2).values()
        for number, part in enumerate(profile_parts, 1):
            segments.append(_ICC.create_segment(bytes([number, len(profile_parts)]), part))
        resource_parts = _split_payload(iptc.pack_resources(metadata.resources), _PHOTOSHOP.max_payload_size).values()
        segments += [*map(_PHOTOSHOP.create_segment, resource_parts), *comments]
        return container

    def _encode_image(self, image: Image, quality: int | None) -> bytes:
        """By default, halves the source's quantization steps, so that the second encoding adds little error."""
        pixels = np.ascontiguousarray(image.pixels)
        color_space, subsampling = ("RGB", self.subsampling) if image.color_count == 3 else ("GRAY", "Gray")

        def encode_at(quality: int) -> bytes:
            content = simplejpeg.encode_jpeg(pixels, quality, color_space, subsampling, fastdct=False)
            return content[4 + int.from_bytes(content[4:6], "big") :]  # without SOI and the JFIF segment

        if quality or not self.quality:
            return encode_at(quality or DEFAULT_QUALITY)
        half_step_quality = (self.quality + 101) // 2 if self.quality >= 50 else min(2 * self.quality, 75)
        quality = max(self.quality, min(half_step_quality, DEFAULT_QUALITY))
        while len(coded_data := encode_at(quality)) > _MAX_SIZE_RATIO * len(self.coded_data) and quality > self.quality:
            quality = (quality + self.quality) // 2
        return coded_data

    def write(self, file: BinaryIO, image: Image, options: EncodeOptions, marker: bytes) -> None:
        coded_data, segments = self.coded_data, list(self.segments)
        if not options.reuse_coded_data:
            coded_data = self._encode_image(image, options.quality)
            if image.color_count == 3:
                segments = [_declare_ycbcr(segment) if segment.has_type(ADOBE) else segment for segment in segments]
        if marker:
            ends = itertools.accumulate(segment.size for segment in segments)
            segments.insert(sum(end < HEAD_SIZE - TAIL_SIZE for end in ends), Segment(APP15, marker))
        primary_size = 2 + sum(segment.size for segment in segments) + len(coded_data)
        file.write(SOI_MARKER)
        for segment in segments:
            if segment.has_type(_MPF):
                segment = self._update_mp_index(segment, file.tell() + HEADER_SIZE, primary_size)
            file.write(bytes(segment))
        file.write(coded_data)
        # A preview that no MP index lists is located by an offset in the MakerNote, so it keeps its offset if it can.
        if self.trailer.lstrip(b"\0\xff").startswith(b"\xd8") and not self._get_payloads(_MPF):
            file.write(bytes(max(0, self.trailer_offset - primary_size)))
        file.write(self.trailer)

    def _update_mp_index(self, index: Segment, body_offset: int, primary_size: int) -> Segment:
        """Returns the MP `index` (CIPA DC-007) for its new `body_offset` and a primary image of `primary_size`."""
        body = bytearray(index.body)
        directory = exif.parse_directory(index.body[len(_MPF.identifier) :])
        entries = directory.tags.get(TagCode.MP_ENTRY, exif.Tag(FieldType.UNDEFINED, b""))
        shift = (primary_size - body_offset) - (self.trailer_offset - index.offset)
        first_position, layout = entries.offset + 8, struct.Struct(f"{directory.byte_order}II")
        for position in range(first_position, entries.offset + len(entries.data) - 7, _MP_ENTRY_SIZE):
            size, offset = layout.unpack_from(body, position)
            if offset:
                offset = (offset + shift) % 2**32
            elif position == first_position:
                size = primary_size
            layout.pack_into(body, position, size, offset)
        return index._replace(body=bytes(body))


def _declare_ycbcr(adobe_segment: Segment) -> Segment:
    """Sets the segment's color transform to YCbCr, which the encoder always uses."""
    return adobe_segment._replace(body=adobe_segment.body[:11] + b"\1")


def _split_payload(data: bytes, max_size: int) -> dict[int, bytes]:
    """Returns consecutive parts of `data`, keyed by offset."""
    return {offset: data[offset : offset + max_size] for offset in range(0, len(data), max_size)}


def _create_xmp_segments(packet: bytes) -> list[Segment]:
    if len(packet) <= _XMP.max_payload_size:
        return [_XMP.create_segment(packet)] if packet else []
    from rcdm_io.metadata import xmp

    packet, extension, guid = xmp.split_packet(packet, _XMP.max_payload_size)
    segments = [_XMP.create_segment(packet)]
    for offset, part in _split_payload(extension, _EXTENDED_XMP.max_payload_size - _EXTENDED_XMP_HEADER_SIZE).items():
        segments.append(_EXTENDED_XMP.create_segment(guid, struct.pack(">II", len(extension), offset), part))
    return segments
