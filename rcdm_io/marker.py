"""The slot in which a written file carries the caller's opaque bytes. docs/formats.md gives its position.

A marker is `SIGNATURE` followed by those bytes. Readers discard it, so a rewritten file never has two.
"""

SIGNATURE = b"RCDM stamp 2\0\0"
PNG_CHUNK_TYPE = b"rcDM"
WEBP_CHUNK_TYPE = b"RCDM"

# A marker lies within the first HEAD_SIZE or the last TAIL_SIZE bytes of its file.
HEAD_SIZE = 2**17
TAIL_SIZE = 2**7
