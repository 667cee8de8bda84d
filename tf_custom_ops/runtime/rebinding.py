"""Pointing an op's calls at the C libraries that it links to, in place of TensorFlow's copies.

TensorFlow 2.20 and 2.21 put their symbols in the global scope, which the loader searches before a
library's own dependencies. RTLD_DEEPBIND would undo that, but `tf.load_op_library` takes no flags,
and it would also hide the sanitizers and the probe from the library.
"""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

from ..builder.shared_libraries import is_third_party
from ..toolchain.installation import find_tensorflow

_RTLD_DI_LINKMAP = 2


class _LinkMap(ctypes.Structure):
    _fields_ = (("base", ctypes.c_size_t), ("path", ctypes.c_char_p))


def prefer_linked_libraries(path: Path) -> None:
    """Gives an open library the C functions that its link order names."""
    if not hasattr(ctypes.CDLL(None), "TF_NewStatus"):
        return
    from ..inspection.elf import open_binary  # noqa: PLC0415  Other releases do not need it.

    library = _already_open(path)
    with open_binary(path) as binary:
        linked = [_already_open(name) for name in binary.needed() if is_third_party(name)]
    if not linked:
        return
    in_tensorflow = _tensorflows_addresses()
    for caller in (library, *linked):
        where = _link_map(caller)
        with open_binary(Path(os.fsdecode(where.path))) as binary:
            slots = [*binary.address_slots()]
        for name, offset in slots:
            bound = ctypes.c_size_t.from_address(where.base + offset).value
            if not name.startswith("_") and any(bound in part for part in in_tensorflow):
                # A lookup in a library's handle follows its link order.
                wanted = ctypes.cast(getattr(library, name, bound), ctypes.c_void_p).value
                if wanted and wanted != bound:
                    _write_address(where.base + offset, wanted)


def _already_open(name: Path | str) -> ctypes.CDLL:
    return ctypes.CDLL(str(name), mode=os.RTLD_NOLOAD)


def _link_map(library: ctypes.CDLL) -> Any:
    found = ctypes.POINTER(_LinkMap)()
    handle = ctypes.c_void_p(library._handle)
    ctypes.CDLL("libdl.so.2").dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(found))
    return found.contents


def _tensorflows_addresses() -> list[range]:
    folder = os.fsencode(os.path.realpath(find_tensorflow().library_dir))
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    spans = [line.split()[0].split(b"-") for line in lines if b" %s/" % folder in line]
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def _write_address(slot: int, address: int) -> None:
    """The loader may have made the page read-only, which does not stop a write to this file."""
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        memory.seek(slot)
        memory.write(address.to_bytes(ctypes.sizeof(ctypes.c_void_p), sys.byteorder))
