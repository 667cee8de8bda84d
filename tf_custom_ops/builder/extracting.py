"""Making a library's portable code from its object files."""

from __future__ import annotations

import functools
import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..base.files import digest_bytes
from ..cache.store import OBJECTS, Cache
from ..inspection import DEPENDS_ON_NAMES, gpu_only_symbol
from ..toolchain.binutils import Symbols, run_tool, symbols_of
from ..toolchain.compiler import Compiler, find_compiler
from ..toolchain.package import abi_version
from ..toolchain.programs import ask
from . import snapshots
from .built import Built
from .diagnostics import tool_error
from .kept_objects import KeptObjects, linking_flags
from .pipeline import reporting_os_errors
from .portable import Needs, Portable

# These are namespaces as they appear in symbols.
_TENSORFLOWS = "10tensorflow|3tsl|4absl|3xla|15stream_executor|6google8protobuf"
_OF_TENSORFLOW = re.compile(rf"TFE?_|_Z[A-Z]*({_TENSORFLOWS})")
_ALSO_IN_HOSTS = re.compile(rf"5tfops|5Eigen|9ml_dtypes|{_TENSORFLOWS}")
_WRAPS = re.compile(r"(^|,)--?wrap\b")
_REGISTERS_BY_HAND = re.compile("OpKernelRegistrar|OpDefBuilder")


def portable_code(built: Built) -> Portable | None:
    """Returns None if the library has no `TFOPS_OP`, or if its object files are unknown."""
    if built.portable or not built.objects:
        return built.portable
    with reporting_os_errors():
        return _extract(built, built.objects)


@functools.cache
def _extract(built: Built, archive: Path) -> Portable:
    kept, compiler, cache = KeptObjects.read(archive), find_compiler(), Cache.from_environment()
    with cache.work_folder() as folder:
        files = [folder / f"{number}.o" for number in range(len(kept.code))]
        for file, data in zip(files, kept.code):
            file.write_bytes(data)
        left_out = _needing_tensorflow(kept.names, [symbols_of(compiler, file) for file in files])
        if any(_WRAPS.search(flag) for flag in kept.ldflags):
            # The linker wraps only the calls between object files, and these become one file.
            left_out = dict.fromkeys(range(len(files)), "is linked with --wrap")
        going = [number for number in range(len(files)) if number not in left_out]
        data = _merged(compiler, [files[number] for number in going], folder)

    snapshot, digests = built.snapshot, {kept.source_digests[number] for number in going}
    sources = snapshot.sources if snapshot else []
    return Portable(
        cache.put(OBJECTS, f"{built.name}.o", data).keep(),
        digest_bytes(data),
        _needs(built, kept),
        [name for name in sources if snapshot and digest_bytes(snapshot.files[name]) in digests],
        {kept.names[number]: reason for number, reason in sorted(left_out.items())},
        kept.ldflags,
    )


def _needing_tensorflow(names: Sequence[str], symbols: Sequence[Symbols]) -> Mapping[int, str]:
    """Returns why each such object file needs it, by the file's position."""
    defined = {name for own in symbols for name in own.strong | own.weak}
    reasons = {}
    for number, own in enumerate(symbols):
        if used := [*filter(_OF_TENSORFLOW.match, own.needed - defined)]:
            by_hand = any(map(_REGISTERS_BY_HAND.search, used))
            reasons[number] = (
                "has a hand-written OpKernel or REGISTER_OP" if by_hand else "calls TensorFlow"
            )
    for number in (queue := [*reasons]):
        staying = [(other, own) for other, own in enumerate(symbols) if other not in reasons]
        lost = symbols[number].strong | symbols[number].weak
        lost = lost.difference(*(own.strong | own.weak for _, own in staying))
        for other, own in staying:
            if own.needed & lost:
                reasons[other] = f"uses code in {names[number]}, which {reasons[number]}"
                queue.append(other)
    return reasons


def _merged(compiler: Compiler, files: Sequence[Path], folder: Path) -> bytes:
    """Returns one object file, without debug information.

    A host from another release, or for another TensorFlow, has other inline functions of the same
    names, so those become local. The user's own stay shared with the libraries that they link.
    """
    merged, names = folder / "merged.o", folder / "inline_functions"
    inputs = [*map(str, files)] or ["-x", "c++", os.devnull]
    result = ask([*compiler.command, "-r", "-nostdlib", *inputs, "-o", merged], seconds=600)
    if result.returncode != 0:
        raise tool_error("Merging the object files", result.returncode, result.stderr)
    local = sorted(filter(_ALSO_IN_HOSTS.search, symbols_of(compiler, merged).weak))
    names.write_text("\n".join(["# objcopy refuses an empty file.", *local, ""]))
    changes = ["--strip-debug", "--remove-section=.group", f"--localize-symbols={names}"]
    run_tool(compiler, "objcopy", [*changes, merged], "prepare an op's portable code")
    return merged.read_bytes()


def _needs(built: Built, kept: KeptObjects) -> Needs:
    registers = built.registers
    snapshot = built.snapshot or snapshots.take({}, [], [], [], {"ldflags": kept.ldflags})
    assert snapshot  # A snapshot of no files cannot fail.

    def saved(kind: str) -> list[str]:
        return [*snapshot.options.get(f"environment_{kind}", []), *snapshot.options.get(kind, [])]

    markers = [*map(gpu_only_symbol, registers.gpu_only)]
    return Needs(
        abi=abi_version(),
        machine=platform.machine(),
        processor=built.processor,
        instructions=registers.instructions,
        has_state=kept.has_state,
        markers=markers + [DEPENDS_ON_NAMES] * registers.depends_on_names,
        ldflags=linking_flags(saved("cflags"), saved("ldflags")),
        linked=snapshot.linked,
    )
