"""Names for the numbers in TIFF 6.0, EXIF 3.0 and their extensions."""

from enum import IntEnum


class FieldType(IntEnum):
    BYTE = 1
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    SBYTE = 6
    UNDEFINED = 7
    SSHORT = 8
    SLONG = 9
    SRATIONAL = 10
    FLOAT = 11
    DOUBLE = 12
    IFD = 13
    LONG8 = 16
    SLONG8 = 17
    IFD8 = 18
    UTF8 = 129


class TagCode(IntEnum):
    INTEROPERABILITY_INDEX = 1
    IMAGE_DESCRIPTION = 270
    MAKE = 271
    MODEL = 272
    STRIP_OFFSETS = 273
    ORIENTATION = 274
    X_RESOLUTION = 282
    Y_RESOLUTION = 283
    RESOLUTION_UNIT = 296
    SOFTWARE = 305
    DATE_TIME = 306
    ARTIST = 315
    THUMBNAIL_OFFSET = 513
    YCBCR_POSITIONING = 531
    XMP = 700
    RATING = 18246
    COPYRIGHT = 33432
    IPTC = 33723
    PHOTOSHOP_RESOURCES = 34377
    EXIF_IFD = 34665
    ICC_PROFILE = 34675
    GPS_IFD = 34853
    COMPONENTS_CONFIGURATION = 37121
    COMPRESSED_BITS_PER_PIXEL = 37122
    MAKER_NOTE = 37500
    PHOTOSHOP_LAYERS = 37724
    COLOR_SPACE = 40961
    PIXEL_X_DIMENSION = 40962
    PIXEL_Y_DIMENSION = 40963
    INTEROPERABILITY_IFD = 40965
    MP_ENTRY = 45058
    DNG_PRIVATE_DATA = 50740


# The `struct` format of one value.
STRUCT_FORMATS: dict[int, str] = {
    FieldType.BYTE: "B",
    FieldType.ASCII: "B",
    FieldType.SHORT: "H",
    FieldType.LONG: "I",
    FieldType.RATIONAL: "II",
    FieldType.SBYTE: "b",
    FieldType.UNDEFINED: "B",
    FieldType.SSHORT: "h",
    FieldType.SLONG: "i",
    FieldType.SRATIONAL: "ii",
    FieldType.FLOAT: "f",
    FieldType.DOUBLE: "d",
    FieldType.IFD: "I",
    FieldType.LONG8: "Q",
    FieldType.SLONG8: "q",
    FieldType.IFD8: "Q",
    FieldType.UTF8: "B",
}
