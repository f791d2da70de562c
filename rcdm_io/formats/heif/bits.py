"""Reads the bit fields of a video codec's headers."""

from rcdm_io.errors import DamagedFileError


class BitReader:
    """Reads `data` from the most significant bit of its first byte."""

    def __init__(self, data: bytes) -> None:
        self._value, self._remaining_count = int.from_bytes(data, "big"), 8 * len(data)

    def read(self, bit_count: int = 1) -> int:
        """Returns the next unsigned integer of `bit_count` bits."""
        self._remaining_count -= bit_count
        if self._remaining_count < 0:
            raise DamagedFileError("a header in its bitstream ends early")
        return self._value >> self._remaining_count & (1 << bit_count) - 1

    def read_golomb(self) -> int:
        """Returns the next unsigned Exp-Golomb code."""
        zero_count = 0
        while not self.read():
            zero_count += 1
        return (1 << zero_count) - 1 + self.read(zero_count)

    def skip_golombs(self, count: int) -> None:
        """Skips `count` Exp-Golomb codes, signed or unsigned."""
        for _ in range(count):
            self.read_golomb()
