"""The tags of a TIFF that do not describe the layout of its pixels, and the sizes of its previews."""

import io
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION

from rcdm_core.errors import RCDMError
from rcdm_io.formats.base import Container, EncodeOptions
from rcdm_io.formats.tiff import encoder
from rcdm_io.formats.tiff.pages import has_pixels, open_pages, select_images
from rcdm_io.formats.tiff.tags import GeoTiffTag, LayoutTag
from rcdm_io.image import Image
from rcdm_io.metadata import Metadata, c2pa, exif, iptc
from rcdm_io.metadata.exif import Exif, Tag
from rcdm_io.metadata.tags import FieldType, TagCode

_LAYOUT_TAGS, _GEOTIFF_TAGS = frozenset(LayoutTag), frozenset(GeoTiffTag)
_BLOCK_TAGS = (TagCode.XMP, TagCode.IPTC, TagCode.PHOTOSHOP_RESOURCES, TagCode.ICC_PROFILE)
_RESOLUTION_TAGS = (TagCode.X_RESOLUTION, TagCode.Y_RESOLUTION, TagCode.RESOLUTION_UNIT)
_LOSSY_COMPRESSIONS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.WEBP)
_MAX_CLASSIC_PIXEL_BYTES = 3 * 2**30  # leaves room for previews below classic TIFF's 4 GiB


def extract_directory_metadata(directory: Exif) -> Metadata:
    """Returns the metadata in the `directory` of a TIFF, or of a raw file with TIFF's structure."""
    values = {code: tag.data for code, tag in directory.tags.items()}
    resources = iptc.parse_resources(values.get(TagCode.PHOTOSHOP_RESOURCES, b""))
    if TagCode.IPTC in values:
        resources[iptc.IPTC_RESOURCE] = (b"", values[TagCode.IPTC])
    dropped = ["its GeoTIFF tags"] if values.keys() & _GEOTIFF_TAGS else []
    return Metadata(
        exif=directory.without_tags(*_BLOCK_TAGS, *_GEOTIFF_TAGS),
        xmp=[c2pa.remove_reference(values[TagCode.XMP].rstrip(b"\0"), dropped)] if TagCode.XMP in values else [],
        resources=resources,
        icc_profile=values.get(TagCode.ICC_PROFILE, b""),
        format_specific=dropped,
    )


@dataclass
class TiffContainer(Container):
    directory: Exif
    preview_sizes: list[tuple[int, int]] = field(default_factory=list)  # height and width
    is_bigtiff: bool = False
    compressed: bool = True
    planar: bool = False
    next_pages: list["TiffContainer"] = field(default_factory=list)
    declared_dtype: np.dtype | None = None  # by an OME description

    @classmethod
    def parse(cls, content: bytes) -> "TiffContainer":
        with open_pages(content) as pages:
            primary, *next_pages = images = select_images(pages)
            image_offsets = {page.offset for page in images}
            auxiliary_pages = [page for page in pages if has_pixels(page) and page.offset not in image_offsets]
            container = cls._parse_page(content, primary)
            # If a thumbnail comes first, its directory holds the camera's tags.
            first, own = remove_layout_tags(exif.parse_directory(content)), container.directory
            container.directory = Exif(own.byte_order, first.tags | own.tags, first.children | own.children)
            container.next_pages = [cls._parse_page(content, page) for page in next_pages]
            container.is_bigtiff = primary.parent.is_bigtiff
            container.declared_dtype = primary.dtype if primary.parent.is_ome else None
            preview_sizes = [(page.imagelength, page.imagewidth) for page in auxiliary_pages if not page.is_mask]
            if not next_pages:
                container.preview_sizes = sorted(preview_sizes, reverse=True)
            elif preview_sizes:
                container.dropped_metadata.append("its reduced-resolution pages")
            if any(page.is_mask for page in auxiliary_pages):
                container.dropped_metadata.append("its transparency mask")
            if any(c2pa.TIFF_TAG in page.tags for page in pages):
                container.dropped_metadata.append(c2pa.DESCRIPTION)
            # ImageJ reads an uncompressed stack as one block, with no directories between the pages.
            is_imagej_stack = bool(next_pages) and primary.parent.is_imagej
        for page_container in (container, *container.next_pages):
            page_container.compressed |= is_imagej_stack
            page_container.dropped_metadata = container.dropped_metadata
            page_container._drop_content_credentials()
            page_container._drop_photoshop_layers()
        return container

    @classmethod
    def _parse_page(cls, content: bytes, page: tifffile.TiffPage) -> "TiffContainer":
        return cls(
            remove_layout_tags(exif.parse_directory(content, page.offset)),
            compressed=page.compression != COMPRESSION.NONE,
            planar=page.planarconfig == tifffile.PLANARCONFIG.SEPARATE,
            is_lossless=page.compression not in _LOSSY_COMPRESSIONS,
        )

    def _drop_content_credentials(self) -> None:
        tags = self.directory.tags
        tags.pop(c2pa.TIFF_TAG, None)
        if packet := tags.get(TagCode.XMP):
            tags[TagCode.XMP] = packet._replace(data=c2pa.remove_reference(packet.data, self.dropped_metadata))

    def _drop_photoshop_layers(self) -> None:
        """Photoshop would display the layers, which hold the old pixels, instead of the written image."""
        tags = self.directory.tags
        if not tags.pop(TagCode.PHOTOSHOP_LAYERS, None):
            return
        self.dropped_metadata.append("its Photoshop layers")
        if TagCode.PHOTOSHOP_RESOURCES in tags:
            resources = iptc.parse_resources(tags[TagCode.PHOTOSHOP_RESOURCES].data)
            remaining = {code: resource for code, resource in resources.items() if code not in iptc.LAYER_RESOURCES}
            tags[TagCode.PHOTOSHOP_RESOURCES] = Tag(FieldType.BYTE, iptc.pack_resources(remaining))

    def extract_metadata(self) -> Metadata:
        return extract_directory_metadata(self.directory)

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> "TiffContainer":
        directory, resources = (
            remove_layout_tags(metadata.exif.with_default_dpi(metadata.dpi)),
            dict(metadata.resources),
        )
        container = cls(directory)
        if metadata.exif and not (metadata.exif.tags or metadata.exif.children):
            container.dropped_metadata.append("its damaged EXIF")
        if metadata.exif.has_thumbnail:
            container.dropped_metadata.append(exif.THUMBNAIL_DESCRIPTION)
        _, datasets = resources.pop(iptc.IPTC_RESOURCE, (b"", b""))
        blocks: dict[int, Tag] = {
            TagCode.XMP: Tag(FieldType.BYTE, container._build_xmp(metadata, metadata.texts)),
            TagCode.IPTC: Tag(FieldType.LONG, datasets + bytes(-len(datasets) % 4)),
            TagCode.PHOTOSHOP_RESOURCES: Tag(FieldType.BYTE, iptc.pack_resources(resources)),
            TagCode.ICC_PROFILE: Tag(FieldType.UNDEFINED, metadata.require_icc_profile("TIFF")),
        }
        tags = directory.tags | {code: tag for code, tag in blocks.items() if tag.data}
        container.directory = replace(directory, tags=tags)
        return container

    def write(self, file: BinaryIO, image: Image, options: EncodeOptions, marker: bytes) -> None:
        if self.declared_dtype and self.declared_dtype != image.pixels.dtype:
            raise RCDMError(
                f"its OME description declares {self.declared_dtype}, not {image.pixels.dtype}: omit --depth"
            )
        containers = [self, *self.next_pages]
        is_bigtiff = self.is_bigtiff or sum(page.pixels.nbytes for page in image.pages) > _MAX_CLASSIC_PIXEL_BYTES
        child_writer = exif.DirectoryWriter(self.directory, is_bigtiff)
        tags = [page._build_tag_arguments(child_writer.write_children(page.directory)) for page in containers]
        is_big_endian = self.directory.byte_order == ">"
        with tifffile.TiffWriter(file, bigtiff=is_bigtiff, byteorder=">" if is_big_endian else "<") as writer:
            writer.filehandle.write(bytes(child_writer.data[child_writer.header_size :]))
            for page, container, arguments in zip(image.pages, containers, tags, strict=True):
                encoder.write_page(writer, page, container.compressed, container.planar, **arguments)
            for size in self.preview_sizes:
                preview = encoder.create_preview(image, *size)
                encoder.write_page(
                    writer, preview, self.compressed, self.planar, subfiletype=tifffile.FILETYPE.REDUCEDIMAGE
                )
        file.seek(0, io.SEEK_END)
        file.write(marker)

    def _build_tag_arguments(self, pointers: dict[int, Tag]) -> dict[str, Any]:
        """Returns the tags for tifffile: rationals as numbers, and `pointers` by name, since it filters their codes."""
        tags: list[tuple[int | str, int, int, Any]] = []
        for code, tag in self.directory.tags.items():
            if tag.field_type in (FieldType.RATIONAL, FieldType.SRATIONAL):
                tags.append((code, tag.field_type, len(tag.data) // 8, self.directory.get_numbers(code)))
            elif tag.field_type in (FieldType.ASCII, FieldType.UTF8):  # cameras pad text, and libtiff warns about it
                tags.append((code, FieldType.ASCII, 0, tag.data.rstrip(b"\0")))
            else:
                tags.append((code, tag.field_type, 0, tag.data))
        tags += [(tifffile.TIFF.TAGS[code], tag.field_type, 1, tag.data) for code, tag in pointers.items()]
        arguments: dict[str, Any] = {"extratags": [tag for tag in tags if tag[0] not in _RESOLUTION_TAGS]}
        x, y, unit = map(self.directory.get_numbers, _RESOLUTION_TAGS)
        if len(x) == len(y) == 2 and min(x + y) > 0 and unit in ((), (1,), (2,), (3,)):
            arguments |= {"resolution": (x, y), "resolutionunit": unit[0] if unit else tifffile.RESUNIT.INCH}
        return arguments


def remove_layout_tags(directory: Exif) -> Exif:
    """Returns `directory` without the tags that describe how its pixels are stored."""
    tags = {
        code: tag
        for code, tag in directory.tags.items()
        if code not in _LAYOUT_TAGS and tag.field_type not in (FieldType.IFD, FieldType.IFD8)
    }
    return Exif(directory.byte_order, tags, directory.children)
