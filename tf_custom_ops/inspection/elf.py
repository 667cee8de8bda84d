"""Reading a library's ELF file without loading it."""

from __future__ import annotations

import contextlib
import functools
import mmap
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..toolchain.installation import STAMP_PREFIX, Installation
from .problems import Problem, Unusable
from .releases import built_for, release_by_soname

# Besides its own ELFError, pyelftools raises these for a damaged file.
_PARSE_ERRORS = (ValueError, OverflowError, AssertionError, EOFError, LookupError, TypeError)

_REBUILD = "Rebuild it from its sources, with `tfops build`."
_LINK = "Link it with -shared, or build it with `tfops build`."
_FETCH = "Download the file itself, or build it again."
_OTHER_KIND = "is not a shared library"
# The first bytes of files that are mistaken for a library, with the cause, message and fix.
_OTHER_FILES = {
    rb"(\x7f(EL?)?)?\Z": ("truncated", "is empty, or truncated to nearly nothing", _FETCH),
    rb"version https://git-lfs": (
        "git-lfs-pointer",
        "is a Git LFS pointer, not the library that it stands for",
        "Run `git lfs install` and `git lfs pull` in its repository.",
    ),
    rb"\xcf\xfa\xed\xfe|\xce\xfa\xed\xfe|\xca\xfe\xba\xbe": (
        "architecture",
        "was built for macOS, and this is Linux",
        _REBUILD,
    ),
    rb"MZ": ("architecture", "was built for Windows, and this is Linux", _REBUILD),
    rb"!<(arch|thin)>": ("not-a-library", f"{_OTHER_KIND}, but a static one", _LINK),
    rb"PK\x03\x04|\x1f\x8b": ("not-a-library", f"{_OTHER_KIND}, but an archive", "Unpack it."),
    rb"(?i)\s*<(!doctype|html)": ("not-a-library", f"{_OTHER_KIND}, but a web page", _FETCH),
    rb"(?!\x7fELF)": (
        "not-a-library",
        _OTHER_KIND,
        "Name the .so file. Sources go to `tfops.load` or `tfops build`.",
    ),
}


class Damaged(Exception):
    """The file cannot be parsed as ELF."""


def check_file(path: Path, tensorflow: Installation) -> None:
    """Raises Unusable unless `path` is a whole shared library that may fit `tensorflow`."""
    with open(path, "rb") as file:
        start = file.read(256)
    for pattern, (cause, message, fix) in _OTHER_FILES.items():
        if re.match(pattern, start):
            raise Unusable(Problem(cause, f"{message}.", fix))
    try:
        with open_binary(path) as library, open_binary(Path(sys.executable)) as python:
            _check_kind(library.elf, python.elf)
            _check_size(library.elf, path.stat().st_size)
            names = library.content(".dynstr").decode(errors="replace").split("\0")
    except (Damaged, OSError) as error:
        raise Unusable(Problem("truncated", f"is truncated or damaged: {error}.", _FETCH)) from None

    stamp = next((name for name in names if name.startswith(STAMP_PREFIX)), tensorflow.stamp)
    if stamp != tensorflow.stamp:
        raise Unusable(built_for(_describe(stamp), _describe(tensorflow.stamp)))
    if release := release_by_soname(names):
        raise Unusable(built_for(release, tensorflow.version))


def _check_kind(library: Any, python: Any) -> None:
    built_for, running_on = map(_processor, (library, python))
    if built_for != running_on:
        message = f"was built for {built_for}, and this machine's architecture is {running_on}."
        raise Unusable(Problem("architecture", message, _REBUILD))
    if library["e_type"] != "ET_DYN":
        kind = "an object file" if library["e_type"] == "ET_REL" else "a program"
        raise Unusable(Problem("not-a-library", f"{_OTHER_KIND}, but {kind}.", _LINK))
    dynamic = library.get_section_by_name(".dynamic")
    if dynamic is not None and dynamic["sh_type"] == "SHT_NOBITS":
        fix = "Name the library that they were taken from."
        raise Unusable(Problem("not-a-library", "holds only debug symbols.", fix))


def _check_size(library: Any, size: int) -> None:
    """dlopen would map the missing part of a truncated file, and touching that is a bus error."""
    ends = [part["p_offset"] + part["p_filesz"] for part in library.iter_segments()]
    ends.append(library["e_shoff"] + library["e_shnum"] * library["e_shentsize"])
    if max(ends) > size:
        raise Damaged(f"it has {size:,} bytes, and should have {max(ends):,}")


def _processor(file: Any) -> str:
    name = str(file.get_machine_arch())
    return {"x64": "x86-64", "x86": "32-bit x86"}.get(name, name)


def calls_tensorflow(path: Path) -> bool:
    try:
        with open_binary(path) as library:
            return bool(re.search(rb"N10tensorflow|TF_RegisterOp", library.content(".dynstr")))
    except Damaged:
        return False


def _describe(stamp: str) -> str:
    version, _, build = stamp.removeprefix(STAMP_PREFIX).rpartition("_")
    return f"{version} (build {build})"


class Binary:
    """A library's dynamic symbols. It reads only what is asked, since TensorFlow's are huge."""

    def __init__(self, path: Path, elf: Any, data: mmap.mmap) -> None:
        self.path, self.elf, self._data = path, elf, data

    @functools.cached_property
    def _sections(self) -> dict[str, Any]:
        return {section.name: section for section in self.elf.iter_sections()}

    def has_section(self, name: str) -> bool:
        return name in self._sections

    def content(self, name: str) -> bytes:
        return bytes(self._sections[name].data()) if self.has_section(name) else b""

    def needed(self) -> list[str]:
        tags = self._sections[".dynamic"].iter_tags() if self.has_section(".dynamic") else []
        return [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]

    def imports(self) -> list[str]:
        symbols = self._sections[".dynsym"].iter_symbols() if self.has_section(".dynsym") else []
        return [symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"]

    def exports(self, name: str) -> bool:
        table = self._sections.get(".gnu.hash") or self._sections.get(".hash")
        symbol = table.get_symbol(name) if table else None
        return symbol is not None and symbol["st_shndx"] != "SHN_UNDEF"

    def address_slots(self) -> Iterator[tuple[str, int]]:
        """Yields each symbol whose address the loader writes into the library, with that place."""
        for name in filter(self.has_section, (".rela.dyn", ".rela.plt")):
            for relocation in self._sections[name].iter_relocations():
                if relocation["r_info_sym"] and not relocation["r_addend"]:
                    symbol = self._sections[".dynsym"].get_symbol(relocation["r_info_sym"])
                    yield symbol.name, relocation["r_offset"]

    def names_starting(self, prefix: str) -> Iterator[str]:
        if not (names := self._sections.get(".dynstr")):
            return
        position, end = names["sh_offset"], names["sh_offset"] + names["sh_size"]
        while (start := self._data.find(prefix.encode(), position, end)) >= 0:
            position = self._data.find(b"\0", start)
            yield self._data[start:position].decode(errors="replace")


@contextlib.contextmanager
def open_binary(path: Path) -> Iterator[Binary]:
    """Raises Damaged if the file cannot be parsed, also from inside the `with` block."""
    # pyelftools is slow to import, and a cached load does not need it.
    from elftools.common.exceptions import ELFError  # noqa: PLC0415
    from elftools.elf.elffile import ELFFile  # noqa: PLC0415

    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield Binary(path, ELFFile(file), data)
    except (ELFError, *_PARSE_ERRORS) as error:
        raise Damaged(str(error)) from error
