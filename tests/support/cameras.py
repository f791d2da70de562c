"""Files laid out as cameras and phones write them."""

import io
import struct

import numpy as np
import pillow_heif
import pyvips
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

P3_PROFILE = pyvips.Image.black(1, 1, bands=3).copy(interpretation="srgb").icc_transform("p3").get("icc-profile-data")
VIDEO = b"\0\0\0\x18ftypmp42\0\0\0\0isommp42" + struct.pack(">I4s", 2008, b"mdat") + b"V" * 2000


def encode_with_pillow(pixels, format="JPEG", **settings):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **settings)
    return file.getvalue()


def encode_heic(pixels, **settings):
    """Returns a HEIC of (h, w) or (h, w, 3 or 4) `pixels`, with 10 bits if they are uint16."""
    mode = {1: "L", 3: "RGB", 4: "RGBA"}[np.atleast_3d(pixels).shape[2]] + (";16" if pixels.itemsize == 2 else "")
    file = io.BytesIO()
    pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes()).save(file, **{"quality": 90} | settings)
    return file.getvalue()


def make_xmp(attributes="", body=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="5" {attributes}>{body}'
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def make_camera_exif(order=">", orientation=6):
    """Returns an EXIF block with a Canon MakerNote, whose offsets are relative to the start of the block."""
    owner, lens = b"Studio Nord".ljust(32, b"\0"), b"EF50mm f/1.8 II".ljust(32, b"\0")

    def build_block(note_offset):
        entries = struct.pack(f"{order}HHHIIHHIII", 2, 9, 2, 32, note_offset + 30, 0x95, 2, 32, note_offset + 62, 0)
        exif = Image.Exif()
        exif.endian = order
        exif.update({Base.Make: "Canon", Base.Model: "Canon EOS 80D", Base.Orientation: orientation})
        exif[IFD.Exif] = {
            Base.ISOSpeedRatings: 6400,
            Base.DateTimeOriginal: "2020:01:02 03:04:05",
            Base.FNumber: IFDRational(28, 10),
            Base.MakerNote: entries + owner + lens,
        }
        exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (1.0, 2.0, 3.0)}
        as_bytes, as_undefined = (struct.pack(f"{order}HH", Base.MakerNote, field_type) for field_type in (1, 7))
        return exif.tobytes().replace(as_bytes, as_undefined)

    return build_block(build_block(0).index(owner) - 30 - len(b"Exif\0\0"))


def add_thumbnail(block, thumbnail):
    """Returns the big-endian EXIF `block` with a second directory, which holds the JPEG `thumbnail`."""
    tiff = block[6:] + bytes(len(block) % 2)
    link_offset = 10 + 12 * int.from_bytes(tiff[8:10], "big")
    directory = struct.pack(">HHHIIHHIII", 2, 513, 4, 1, len(tiff) + 30, 514, 4, 1, len(thumbnail), 0)
    return (
        block[:6] + tiff[:link_offset] + struct.pack(">I", len(tiff)) + tiff[link_offset + 4 :] + directory + thumbnail
    )


def make_motion_photo(pixels):
    camera = 'xmlns:GCamera="http://ns.google.com/photos/1.0/camera/"'
    packet = make_xmp(f'{camera} GCamera:MicroVideo="1" GCamera:MicroVideoOffset="{len(VIDEO)}"')
    return encode_with_pillow(pixels, xmp=packet) + VIDEO


def make_ultra_hdr(pixels):
    """Returns a JPEG with a gain map, encoded by libultrahdr."""
    linear_rgb = pyvips.Image.new_from_array(4 * (pixels / np.float32(255)) ** 2.2, interpretation="scrgb")
    return linear_rgb.uhdrsave_buffer(Q=95)
