"""Linking a shared library that needs no TensorFlow, no Python and nothing of this machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..base.files import digest_file, digest_values
from ..cache import eviction
from ..cache.store import LIBRARIES
from ..toolchain.binutils import symbols_of
from ..toolchain.programs import ask
from .keys import Key
from .link import link
from .plan import Plan
from .results import Result, find_result
from .workspace import Workspace

_LINKS_TENSORFLOW = re.compile(r"-l(:lib)?tensorflow.*")
_SEARCH_PATH = re.compile(r"--?rpath|-R")
_FLAGS = [
    "-Wl,--no-undefined",
    "-Wl,--gc-sections",
    "-Wl,--strip-debug",  # Debug information would reveal the path of every source.
    # A runtime's threads may keep the library's thread-local data after it closes the library.
    "-Wl,-z,nodelete",
    *("-pthread", "-ldl"),
]


def link_standalone(
    plan: Plan, objects: Sequence[Path], entry_points: Path, has_shared: bool, work: Workspace
) -> Path:
    """Returns the library's file in the cache.

    Args:
        plan: Has the name, the compiler and the linker's flags.
        objects: All the object files.
        entry_points: The one among them whose visible C functions the library exports.
        has_shared: Whether the flags link shared libraries of the user's own.
        work: The workspace that holds the object files.
    """
    given = [flag for flag in plan.ldflags if not _LINKS_TENSORFLOW.fullmatch(flag)]
    given = given if has_shared else [*_without_search_paths(given)]
    parts = [plan.name, plan.compiler.command, given, _FLAGS, [*map(digest_file, objects)]]
    key = Key(digest_values("standalone", plan.tools_key(), os.environ.get("LIBRARY_PATH"), parts))
    if result := find_result(work.cache, LIBRARIES, key):
        return result.file.keep()

    names = symbols_of(plan.compiler, entry_points).strong
    exported = "".join(f"{name}; " for name in sorted(names) if re.fullmatch(r"[^\W_]\w*", name))
    script, library = work.folder / "exports.map", work.folder / "library.so"
    script.write_text(f"{{ {'global: ' * bool(exported)}{exported}local: *; }};\n")
    # With a hidden copy of the C++ library, neither the system's nor the runtime's version matters.
    # The user's shared libraries may pass C++ objects, and so must share one copy with this one.
    static = ["-static-libstdc++"] if not has_shared and _has_static_libstdcxx(plan) else []
    flags = [*given, *_FLAGS, *static, "-Xlinker", f"--version-script={script}"]
    work.unset("LD_RUN_PATH")
    inputs = link(plan.linking_with(flags), [*objects], work, library, with_tensorflow=False)
    result = Result(work.cache.put(LIBRARIES, f"{plan.name}.so", library.read_bytes()), inputs)
    result.save(work.cache, key)
    eviction.trim(work.cache, eviction.size_cap())
    return result.file.keep()


def _has_static_libstdcxx(plan: Plan) -> bool:
    """Some distributions put it in a package of its own."""
    found = ask([*plan.compiler.command, "-print-file-name=libstdc++.a"]).stdout.strip()
    return os.path.isabs(found)


def _without_search_paths(flags: Sequence[str]) -> Iterator[str]:
    """Drops each -rpath and its folder, however the two are split among -Wl and -Xlinker."""
    remaining, is_folder = iter(flags), False
    for flag in remaining:
        if flag != "-Xlinker" and not flag.startswith("-Wl,"):
            yield flag
            continue
        for word in [next(remaining, "")] if flag == "-Xlinker" else flag.split(",")[1:]:
            option, equals, _ = word.partition("=")
            is_option = bool(_SEARCH_PATH.fullmatch(option))
            if not (is_option or is_folder):
                yield from ("-Xlinker", word)
            is_folder = is_option and not equals
