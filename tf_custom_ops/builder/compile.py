"""One run of the compiler, and what it read."""

from __future__ import annotations

import codecs
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import BuildError
from ..legacy.copies import posing_as
from .depfile import TARGET, parse_depfile
from .diagnostics import compile_error
from .inputs import Reads
from .plan import Plan, files_named_in
from .tools import Tools

_HAS_INCLUDE = re.compile(rb'__has_include\s*\(\s*[<"]([^>"\n]+)')

logger = logging.getLogger(__name__)


def command_for(plan: Plan, source: Path, spare: Path, first: Sequence[str]) -> list[str]:
    """`spare` is a place for a copy of the source, should it need converting."""
    copy = plan.copy or _utf8_copy(source, spare)
    command = plan.compile_command(copy or source, first)
    if plan.copy:
        command.append("-Wno-unused-result")  # Old code drops a Status on every other line.
    if plan.copy and plan.compiler.is_clang:
        command.append("-ferror-limit=0")  # Each error that it leaves out costs another round.
    return [*command, "-iquote", str(source.parent)] if copy else command


def run_compiler(
    plan: Plan, source: Path, tools: Tools, output: Path, first: Sequence[str] = ()
) -> Reads:
    depfile = output.with_suffix(".d")
    command = command_for(plan, source, output.with_suffix(".cc"), first)
    command += ["-fdiagnostics-color=never", "-pipe", "-MD", "-MT", TARGET, "-MF", str(depfile)]
    status, _, log = tools.run([*command, "-o", output])

    system = plan.system_dirs(source)
    if status != 0:
        raise compile_error(source, status, log, system)
    if not (output.is_file() and depfile.is_file()):
        raise BuildError(f"Compiling {source} wrote no object file; check CXX and the flags", log)
    if log.strip():
        logger.warning("%s", log.rstrip())

    listed = parse_depfile(os.fsdecode(depfile.read_bytes()))
    files = [str(source), *(path for path in listed[1:] if os.path.isfile(path) or _lost(path))]
    if plan.copy:
        files = [path for path in files if not path.startswith(f"{plan.copy.parent}/")]
    own = [path for path in files if not path.startswith(system)]
    return Reads(
        files=files + files_named_in(plan.cflags),
        search_dirs=sorted({*plan.include_dirs(), *(os.path.dirname(path) or "." for path in own)}),
        optional_names=sorted({name for path in own for name in _optional_headers(path)}),
    )


def _lost(path: str) -> bool:
    """Tells a header deleted in mid-build from a device such as /dev/null."""
    return not os.path.exists(path)


def _optional_headers(path: str) -> list[str]:
    try:
        return [os.fsdecode(name) for name in _HAS_INCLUDE.findall(Path(path).read_bytes())]
    except OSError:
        return []


def _utf8_copy(source: Path, copy: Path) -> Path | None:
    """Compilers skip a UTF-8 byte-order mark, but cannot read what Windows calls "Unicode"."""
    data = source.read_bytes()
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    copy.write_bytes(posing_as(source, data.decode("utf-16", "replace").encode()))
    return copy
