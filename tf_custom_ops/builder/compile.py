"""One source to one object file."""

from __future__ import annotations

import codecs
import logging
import os
import re
from pathlib import Path

from ..cache.store import OBJECTS, Cache
from ..errors import BuildError
from .depfile import TARGET, parse_depfile
from .diagnostics import compile_error
from .inputs import Inputs, Reads, run_and_record
from .plan import Plan, files_named_in
from .results import Result, find_result
from .tools import Tools

_HAS_INCLUDE = re.compile(rb'__has_include\s*\(\s*[<"]([^>"\n]+)')

logger = logging.getLogger(__name__)


def compile_source(plan: Plan, source: Path, cache: Cache, tools: Tools, output: Path) -> Inputs:
    """Leaves the object file at `output`, from the cache if it can."""
    key = plan.object_key(source)
    result = find_result(cache, OBJECTS, key)
    if result:
        # A copy needs no pin, and a thousand pins would use up the file descriptors.
        output.write_bytes(result.file.path.read_bytes())
        return result.inputs
    inputs = run_and_record(lambda: _run_compiler(plan, source, tools, output), [str(source)])
    Result(cache.put(OBJECTS, f"{source.stem}.o", output.read_bytes()), inputs).save(cache, key)
    return inputs


def _run_compiler(plan: Plan, source: Path, tools: Tools, output: Path) -> Reads:
    depfile = output.with_suffix(".d")
    copy = _utf8_copy(source, output.with_suffix(".cc"))
    command = plan.compile_command(copy or source)
    if copy:
        command += ["-iquote", str(source.parent)]
    command += ["-fdiagnostics-color=never", "-pipe", "-MD", "-MT", TARGET, "-MF", str(depfile)]
    status, _, log = tools.run([*command, "-o", output])

    system_dirs = _system_dirs(plan, source)
    if status != 0:
        raise compile_error(source, status, log, system_dirs)
    if not (output.is_file() and depfile.is_file()):
        raise BuildError(f"Compiling {source} wrote no object file; check CXX and the flags", log)
    if log.strip():
        logger.warning("%s", log.rstrip())

    listed = parse_depfile(os.fsdecode(depfile.read_bytes()))
    files = [str(source), *(path for path in listed[1:] if os.path.isfile(path) or _lost(path))]
    own = [path for path in files if not path.startswith(system_dirs)]
    return Reads(
        files=files + files_named_in(plan.cflags),
        search_dirs=sorted({*plan.include_dirs(), *(os.path.dirname(path) or "." for path in own)}),
        optional_names=sorted({name for path in own for name in _optional_headers(path)}),
    )


def _lost(path: str) -> bool:
    """Tells a header deleted in mid-build from a device such as /dev/null."""
    return not os.path.exists(path)


def _system_dirs(plan: Plan, source: Path) -> tuple[str, ...]:
    headers = plan.tensorflow.include_dir
    compiler_prefix = Path(os.path.realpath(plan.compiler.command[0])).parent.parent
    folders = [headers, os.path.realpath(headers), "/usr/include", "/usr/lib", "/usr/bin"]
    folders += ["/bin", "/lib", str(compiler_prefix / "lib"), str(compiler_prefix / "bin")]
    return tuple(f"{folder}/" for folder in folders if not source.is_relative_to(folder))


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
    quoted = re.sub(rb'["\\]', rb"\\\g<0>", os.fsencode(source))
    copy.write_bytes(b'#line 1 "%s"\n%s' % (quoted, data.decode("utf-16", "replace").encode()))
    return copy
