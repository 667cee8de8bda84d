"""Running the compiler on one source, and listing the files that it read."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import BuildError
from ..base.text import read_text
from ..toolchain import flags as toolchain_flags
from ..toolchain.package import KERNELS
from .copies import copy_of, original_of
from .depfile import TARGET, parse_depfile
from .diagnostics import compile_error, refuse_runaway_comments
from .embedded import embedded_files, may_embed
from .inputs import Reads
from .nvcc import run_nvcc
from .plan import Plan, files_named_in
from .sources import is_c, is_cuda
from .vectoriser_faults import compile_safely
from .workspace import Workspace

_HAS_INCLUDE = re.compile(r'__has_include\s*\(\s*[<"]([^>"\n]+)')
# These flags make a tool read files that it does not report.
_READS_UNREPORTED = re.compile(
    r"-f(profile-use|profile-instr-use|auto-profile|branch-probabilities|modules)|--?(specs|config)\b"
    r"|-optf|--options-file"
)
_NO_COLOUR = "-fdiagnostics-color=never"

logger = logging.getLogger(__name__)


def command_for(plan: Plan, source: Path, spare: Path, first: Sequence[str]) -> list[str]:
    """If the source has to be converted to UTF-8, its copy is written to `spare`."""
    read, flags = _file_to_read(plan, source, spare)
    return [*plan.compile_command(read, first), *flags]


def _file_to_read(plan: Plan, source: Path, spare: Path) -> tuple[Path, list[str]]:
    """Returns the source or a copy of it, and the flags that this file needs."""
    copy = plan.copy or _utf8_copy(source, spare)
    flags = [*_hiding_folders(plan, source), *(["-iquote", str(source.parent)] if copy else [])]
    if copy and not (plan.compiler.is_clang or is_c(source)):
        flags.append("-Wno-subobject-linkage")  # After a #line, g++ takes the source for a header.
    return copy or source, [*flags, *plan.copy_flags]


def _spare(source: Path, output: Path) -> Path:
    return output.with_suffix(".c" if is_c(source) else ".cc")


def _hiding_folders(plan: Plan, source: Path) -> list[str]:
    """Keeps this machine's folders out of `__FILE__`, and so out of a library that is shipped."""
    headers = plan.tensorflow.include_dir
    folders = {headers, os.path.realpath(headers), str(KERNELS), str(source.parent)}
    folders.update(filter(os.path.isabs, plan.include_dirs()), map(str, plan.recipe.folders))
    # The last flag that matches wins.
    in_order = sorted(sorted(folders), key=len)
    return [f"-fmacro-prefix-map={os.path.join(folder, '')}=" for folder in in_order]


def _run_cxx(
    plan: Plan, source: Path, work: Workspace, output: Path, first: Sequence[str]
) -> tuple[int, str, list[bytes]]:
    depfile = output.with_suffix(".d")

    def run(first: Sequence[str], last: Sequence[str]) -> tuple[int, str]:
        command = command_for(plan, source, _spare(source, output), first)
        command += [_NO_COLOUR, "-pipe", "-MD", "-MT", TARGET, "-MF", str(depfile)]
        status, _, log = work.run([*command, *last, "-o", output])
        return status, log

    status, log = compile_safely(plan, source, output, first, run)
    return status, log, [depfile.read_bytes()] if depfile.is_file() else []


def _run_cuda(
    plan: Plan, source: Path, work: Workspace, output: Path
) -> tuple[int, str, list[bytes]]:
    read, more = _file_to_read(plan, source, _spare(source, output))
    return run_nvcc(plan, source, read, [*plan.compile_flags(), *more, _NO_COLOUR], work, output)


def run_compiler(
    plan: Plan, source: Path, work: Workspace, output: Path, first: Sequence[str] = ()
) -> Reads:
    if is_cuda(source):
        status, log, rules = _run_cuda(plan, source, work, output)
    else:
        status, log, rules = _run_cxx(plan, source, work, output, first)

    system = plan.system_dirs(source)
    if status != 0:
        refuse_runaway_comments([str(source)], plan.user_cflags)
        raise compile_error(source, status, log, system)
    if not (output.is_file() and rules):
        raise BuildError(f"Compiling {source} wrote no object file; check CXX and the flags", log)
    if log.strip():
        logger.warning("%s", log.rstrip())

    # A rule starts with the main file. For nvcc that is an empty one, and the source follows.
    listed = dict.fromkeys(path for rule in rules for path in parse_depfile(os.fsdecode(rule))[1:])
    for itself in (source, _spare(source, output)):
        listed.pop(str(itself), None)
    files = [str(source), *(path for path in listed if _is_file_or_gone(path))]
    if plan.copy:
        copies = f"{plan.copy.parent}/"
        files = [
            *filter(None, (original_of(Path(p)) if p.startswith(copies) else p for p in files))
        ]
    own = [path for path in files if not path.startswith(system)]
    refuse_runaway_comments(own, plan.user_cflags)
    embedded = _embedded(plan, source, own, work, output)
    search_dirs = {*plan.include_dirs(), *(os.path.dirname(path) or "." for path in own)}
    given = [*plan.user_cflags, *(plan.cuda.flags if plan.cuda and is_cuda(source) else [])]
    return Reads(
        files=[*dict.fromkeys([*files, *(embedded or []), *files_named_in(plan.user_cflags)])],
        search_dirs=sorted({*search_dirs, *(["."] if embedded else [])}),
        optional_names=sorted({name for path in own for name in _optional_headers(path)}),
        embedded=embedded or [],
        is_complete=embedded is not None and not any(map(_READS_UNREPORTED.match, given)),
    )


def _embedded(
    plan: Plan, source: Path, own: list[str], work: Workspace, output: Path
) -> list[str] | None:
    """Returns the files that the assembler read, or None if some of them cannot be named."""
    if source.suffix == ".h" or not may_embed(own, plan.user_cflags):
        return []
    if is_cuda(source):
        return None
    words = [word for flag in plan.user_cflags for word in flag.removeprefix("-Wa,").split(",")]
    folders = [value for _, value in toolchain_flags.option_values(words, "-I")]
    command = command_for(plan, source, _spare(source, output), ())
    return embedded_files(command, plan.compiler.is_clang, folders, work)


def _is_file_or_gone(path: str) -> bool:
    """A header that was deleted during the build counts. A device such as /dev/null does not."""
    return os.path.isfile(path) or not os.path.exists(path)


def _optional_headers(path: str) -> list[str]:
    try:
        return _HAS_INCLUDE.findall(read_text(path).text)
    except OSError:
        return []


def _utf8_copy(source: Path, copy: Path) -> Path | None:
    """Compilers skip a UTF-8 byte-order mark, but cannot read what Windows calls "Unicode"."""
    file = read_text(source)
    if not file.is_utf16:
        return None
    copy.write_bytes(copy_of(source, file.for_compiler()))
    return copy
