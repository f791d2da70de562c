"""Conversion between formats, without the network."""

import io

from rcdm_io import EncodeOptions, create_target, find_conversion_losses, read_image, write_image


def convert_file(source, format, quality=None):
    """Returns the path or content `source` as a file in `format`, and the losses."""
    source, file = read_image(source), io.BytesIO()
    target = create_target(source, format, options=EncodeOptions(quality))
    losses = find_conversion_losses(source, target)
    write_image(file, source.image, target)
    return file.getvalue(), losses
