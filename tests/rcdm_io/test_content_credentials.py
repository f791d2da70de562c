"""A C2PA manifest no longer matches a rewritten file, so it is dropped and named."""

import io
import struct

import pytest
import tifffile
from PIL import PngImagePlugin

from rcdm_io import formats, read_image
from rcdm_io.formats.heif.boxes import pack_box
from tests.support.cameras import encode_with_pillow, make_xmp
from tests.support.conversion import convert_file
from tests.support.images import make_noisy_pair
from tests.support.shared_data import get_shared_case

NOISY = make_noisy_pair(16, 16)[0]
FORMAT_NAMES = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"]
DESCRIPTION_BOX = pack_box(b"jumd", bytes.fromhex("6332706100110010800000aa00389b71"), b"\3c2pa\0")
MANIFEST = pack_box(b"jumb", DESCRIPTION_BOX, pack_box(b"json", b"signature" * 10))


def pack_app11(instance, sequence_number, data):
    return struct.pack(">HH2sHI", 0xFFEB, 10 + len(data), b"JP", instance, sequence_number) + data


def encode_png(chunk_type, body):
    info = PngImagePlugin.PngInfo()
    info.add(chunk_type, body)
    return encode_with_pillow(NOISY, "PNG", pnginfo=info)


def encode_tiff(code, value):
    file = io.BytesIO()
    tifffile.imwrite(file, NOISY, extratags=[(code, 7, 0, value)])
    return file.getvalue()


def embed_manifest(name):
    content = encode_with_pillow(NOISY, name)
    if name == "JPEG":
        segments = pack_app11(1, 1, MANIFEST[:60]) + pack_app11(1, 2, MANIFEST[:8] + MANIFEST[60:])
        return content[:2] + segments + content[2:]
    if name == "WEBP":
        body = content[8:] + b"C2PA" + struct.pack("<I", len(MANIFEST)) + MANIFEST
        return b"RIFF" + struct.pack("<I", len(body)) + body
    if name == "AVIF":
        return content + pack_box(b"uuid", bytes.fromhex("d8fec3d61b0e483c92975828877ec481"), MANIFEST)
    return encode_png(b"caBX", MANIFEST) if name == "PNG" else encode_tiff(52545, MANIFEST)


def embed_reference(name):
    packet = make_xmp('xmlns:dcterms="http://purl.org/dc/terms/" dcterms:provenance="self#jumbf=signature"')
    if name == "PNG":
        return encode_png(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + packet)
    return encode_tiff(700, packet) if name == "TIFF" else encode_with_pillow(NOISY, name, xmp=packet)


@pytest.mark.parametrize("embed", [embed_manifest, embed_reference])
@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_content_credentials_are_dropped_and_named(name, embed):
    content = embed(name)
    for format in (read_image(content).format, formats.PNG, formats.TIFF):
        result, losses = convert_file(content, format)
        assert losses == ["its Content Credentials"] and b"signature" not in result
        assert (b'xmp:Rating="5"' in result) == (embed is embed_reference)


def test_other_jumbf_boxes_are_kept():
    segment, content = pack_app11(2, 1, pack_box(b"jumb", pack_box(b"jumd", bytes(17)))), embed_manifest("JPEG")
    assert segment in convert_file(content[:2] + segment + content[2:], formats.JPEG)[0]


def test_the_shared_file_loses_its_manifest():
    result, losses = convert_file(get_shared_case("files/content_credentials.jpg"), formats.JPEG)
    assert losses == ["its Content Credentials"] and b"c2pa" not in result
