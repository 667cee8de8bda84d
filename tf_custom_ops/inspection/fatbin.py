"""Which GPU architectures a library has code for, read from its .nv_fatbin section."""

from __future__ import annotations

import struct
from collections.abc import Iterator

# NVIDIA does not document this format. These layouts are what nvcc 12.9 and 13.0 write.
_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_FILE = struct.Struct("<8xQ")  # The size of its entries.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # Kind, header size, payload size, architecture, flags.
_KINDS = {1: "compute", 2: "sm"}
_FOR_ONE_GPU = 1 << 20  # As in sm_90a.


def codes_in(section: bytes) -> list[str]:
    """The architectures, such as sm_80 and compute_80, that every CUDA file has code for.

    The list is empty if they have none in common, or if the format is unknown.
    """
    files = list(_files_in(section))
    common = set.intersection(*files) if files else set()
    return sorted(common, key=lambda code: (code.startswith("c"), len(code.rstrip("a")), code))


def _files_in(section: bytes) -> Iterator[set[str]]:
    position = 0
    while 0 <= (position := section.find(_MAGIC, position)) <= len(section) - _FILE.size:
        (size,) = _FILE.unpack_from(section, position)
        position += _FILE.size
        codes, end = set(), min(position + size, len(section))
        while position + _ENTRY.size <= end:
            kind, header, payload, architecture, flags = _ENTRY.unpack_from(section, position)
            if kind in _KINDS:
                codes.add(f"{_KINDS[kind]}_{architecture}{'a' * bool(flags & _FOR_ONE_GPU)}")
            position += max(header + payload, _ENTRY.size)
        position = end
        if codes:
            yield codes
