"""Sources in an op's folder that were never part of its library."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from .code import Code, Compiled

_SCRIPTS = ("CMakeLists.txt", "[Mm]akefile", "BUILD", "BUILD.bazel", "setup.py", "*.sh")


def is_program(source: Path) -> bool:
    """A test or a demo, which often repeats the op's functions or needs other libraries."""
    code = Code(source)
    marks = code.find(r"\bint\s+main\s*\([^;{]*\{|(?m:^)TEST(_[FP])?\s*\(")
    return not re.search(r"\b(REGISTER_(OP|KERNEL_BUILDER)|TFOPS_OP)\b", code.masked) and (
        any(code.compiled(mark.start()) == Compiled.ALWAYS for mark in marks)
        or "test" in source.stem.lower().split("_")
    )


def build_scripts(folder: Path) -> list[Path]:
    return sorted(path for pattern in _SCRIPTS for path in folder.glob(pattern) if path.is_file())


def set_aside(folder: Path, sources: Sequence[Path]) -> list[Path]:
    """Those in a subfolder that the folder's own build scripts do not mention, unlike the rest."""
    text = "\n".join(path.read_text(errors="replace") for path in build_scripts(folder))
    words = set(re.findall(r"[\w+-]+", text))
    below = [source.relative_to(folder) for source in sources if source.is_relative_to(folder)]
    named = [path for path in below if re.search(rf"(?<![\w-]){re.escape(path.name)}\b", text)]
    used = {path.parts[0] for path in named} | words
    unused = [path for path in below if len(path.parts) > 1 and path.parts[0] not in used]
    return [folder / path for path in unused] if named else []
