"""Explaining why the dynamic linker refused a library."""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ..toolchain.installation import Installation

_MOST_SYMBOLS_SHOWN = 20
_LDD_TIMEOUT_SECONDS = 60


def demangle(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    text = function(os.fsencode(symbol), None, None, None)
    if not text:
        return symbol
    try:
        return ctypes.string_at(text).decode(errors="replace")
    finally:
        ctypes.CDLL(None).free(ctypes.c_void_p(text))


def with_search_hint(dlerror: str) -> str:
    if "cannot open shared object file" not in dlerror:
        return dlerror
    return f"{dlerror}\nLink with -Wl,-rpath,FOLDER, or add that folder to LD_LIBRARY_PATH."


def explain_refusal(
    path: Path, dlerror: str, tensorflow: Installation, environment: Mapping[str, str]
) -> str:
    """Completes the sentence "The library ..."."""
    first = re.search(r"undefined symbol: ([^\s,]+)", dlerror)
    if not first:
        return f"cannot be opened: {with_search_hint(dlerror)}"

    symbols = list(dict.fromkeys([first[1], *_all_unresolved(path, environment)]))
    lines = [f"  {demangle(symbol)}" for symbol in symbols[:_MOST_SYMBOLS_SHOWN]]
    if len(symbols) > _MOST_SYMBOLS_SHOWN:
        lines.append(f"  and {len(symbols) - _MOST_SYMBOLS_SHOWN} more")
    return "\n".join(["has unresolved symbols:", *lines, _likely_cause(symbols, tensorflow)])


def _all_unresolved(path: Path, environment: Mapping[str, str]) -> list[str]:
    """dlopen stops at the first unresolved symbol; `ldd -r` lists them all."""
    try:
        ldd = subprocess.run(
            ["ldd", "-r", path], env=environment, capture_output=True, timeout=_LDD_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    output = os.fsdecode(ldd.stdout + ldd.stderr)
    return re.findall(r"undefined symbol: ([^\s,]+)", output)


def _likely_cause(symbols: list[str], tensorflow: Installation) -> str:
    # Abseil's release is part of its symbol names, so it betrays a library with no stamp.
    wanted = re.search(r"lts_\d{8}", " ".join(symbols))
    installed = _abseil_release(tensorflow)
    if wanted and installed and wanted[0] != installed:
        return (
            f"It was built for another TensorFlow, one with Abseil {wanted[0]}. This is "
            f"TensorFlow {tensorflow.version}, with Abseil {installed}: rebuild the library."
        )
    return (
        "Add the source or library that defines them. If they are TensorFlow's, then "
        f"TensorFlow {tensorflow.version} does not export them, or the library was not built "
        "with the flags that `tfops flags` prints."
    )


def _abseil_release(tensorflow: Installation) -> str | None:
    options = Path(tensorflow.include_dir, "absl/base/options.h")
    text = options.read_text(errors="replace") if options.is_file() else ""
    match = re.search(r"^#define ABSL_OPTION_INLINE_NAMESPACE_NAME (\w+)", text, re.MULTILINE)
    return match[1] if match else None
