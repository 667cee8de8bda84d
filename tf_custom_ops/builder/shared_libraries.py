"""The shared libraries that an op library links to, and how it finds them on any machine.

Its search path starts with a folder beside it, which is named after the content of the user's own
libraries. Saved models and wheels have that folder. Without it, the libraries' folders here serve.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import LoadError
from ..base.files import digest_bytes, digest_file
from ..cache.store import folder_name
from ..inspection.symbols import SYSTEM_FOLDERS, dependencies_of

FOLDER_STEM = "linked"

SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
# A process has one copy of each of these, which must be its machine's own.
_RUNTIME = re.compile(
    r"(lib(c|m|mvec|dl|rt|pthread|util|stdc\+\+|gcc_s|g?omp|atomic|[alt]san|ubsan|clang_rt.*)"
    r"|ld-linux.*|libtensorflow_.*|libpython.*|libnv.*"
    r"|libcu(da|dart|blas|blasLt|dnn.*|fft|rand|sparse|solver))\.so.*"
)
_SEARCH_PATH = re.compile(rb"(\$ORIGIN/%s-\w+):([^\0]*):\1\0" % FOLDER_STEM.encode())


@dataclass(frozen=True)
class Linked:
    """The user's own shared libraries that an op library needs.

    Attributes:
        digests: Each file's digest, by its path. The names that the loader asks for come first.
    """

    digests: Mapping[str, str]

    @classmethod
    def of(cls, paths: Iterable[str]) -> Linked:
        return cls({path: digest_file(path) for path in paths})

    def contents(self) -> dict[str, bytes]:
        """The files of the folder. A second name for a library becomes a linker script."""
        files: dict[str, bytes] = {}
        names: dict[str, str] = {}
        for path, digest in self.digests.items():
            data = Path(path).read_bytes() if os.path.isfile(path) else b""
            if digest_bytes(data) != digest:
                raise LoadError(
                    f"{path} has changed since the op that links to it was built. Put the file "
                    "back, or restart Python."
                )
            name = os.path.basename(path)
            first = names.setdefault(digest, name) if data.startswith(b"\x7fELF") else name
            files.setdefault(name, data if first == name else f'INPUT("{first}")\n'.encode())
        return files


def by_name(flags: Sequence[str]) -> list[str]:
    """A library without a soname is recorded as it was spelled, which must not be a path."""
    spelled: list[str] = []
    for previous, flag in zip(["", *flags], flags):
        is_file = SHARED_LIBRARY.search(flag) and flag[0] != "-" and os.path.isfile(flag)
        folder, name = os.path.split(os.path.abspath(flag))
        spelled += [f"-L{folder}", f"-l:{name}"] if is_file and previous != "-Xlinker" else [flag]
    return spelled


def needed_by(library: Path, traced: Iterable[str], folders: Sequence[str]) -> list[str]:
    """The third-party libraries that the loader will open, directly or through one another."""
    shared = [*filter(is_third_party, traced)]
    if not shared:
        return []
    search = [*folders, *map(os.path.dirname, shared), os.environ.get("LD_LIBRARY_PATH")]
    environment = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search))}
    found = dependencies_of(library, environment).values()
    return [os.path.abspath(path) for path in map(str, found) if is_third_party(path)]


def users_own(paths: Iterable[str]) -> list[str]:
    absolute = dict.fromkeys(map(os.path.abspath, filter(is_third_party, paths)))
    return [path for path in absolute if not path.startswith(SYSTEM_FOLDERS)]


def link_flags(needed: Sequence[str], own: Sequence[str]) -> list[str]:
    """Names every library directly, and before TensorFlow.

    The loader searches breadth first, so TensorFlow's copy of zlib would otherwise serve libpng.
    """
    flags = ["-Wl,--push-state,--no-as-needed", *by_name(needed), "-Wl,--pop-state"]
    if own:
        # Unlike DT_RUNPATH, the older DT_RPATH takes precedence over LD_LIBRARY_PATH.
        flags.append("-Wl,--disable-new-dtags")
    return flags


def search_flags(own: Sequence[str]) -> tuple[list[str], list[str]]:
    """The flags that go before and after the user's own -rpath flags."""
    if not own:
        return [], []
    beside = f"$ORIGIN/{folder_name(FOLDER_STEM, Linked.of(own).contents())}"
    # The linker drops a folder that is given twice, so the two ends are spelled as one list.
    folders = [*dict.fromkeys(map(os.path.dirname, own)), beside]
    return _rpath(beside), _rpath(":".join(folders))


def without_local_folders(library: bytes) -> bytes:
    """Removes this machine's folders from the search path, and keeps the library's size.

    The path's last entry stays behind the terminator, since a symbol's name may share its bytes.
    """

    def shortened(match: re.Match[bytes]) -> bytes:
        system = (*map(os.fsencode, SYSTEM_FOLDERS), b"/usr/local/cuda")
        kept = [entry for entry in match[2].split(b":") if (entry + b"/").startswith(system)]
        ending = match[1] + b"\0"
        return b":".join([match[1], *kept]).ljust(len(match[0]) - len(ending), b"\0") + ending

    return _SEARCH_PATH.sub(shortened, library, count=1)


def is_third_party(path: str) -> bool:
    return bool(SHARED_LIBRARY.search(path)) and not _RUNTIME.fullmatch(os.path.basename(path))


def _rpath(folders: str) -> list[str]:
    return ["-Xlinker", "-rpath", "-Xlinker", folders]  # -Wl would split a path at its commas.
