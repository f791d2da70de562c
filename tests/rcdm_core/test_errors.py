"""Out-of-memory detection."""

import pytest

from rcdm_core.errors import is_out_of_memory


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), True),
        (RuntimeError("MPS backend out of memory"), True),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), True),
        (Exception("std::bad_alloc"), True),
        (Exception("Insufficient memory (case 4)"), True),
        (RuntimeError("an illegal memory access was encountered"), False),
    ],
)
def test_each_librarys_message_is_recognized(error, expected):
    assert is_out_of_memory(error) is expected
