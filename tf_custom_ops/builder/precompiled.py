"""A precompiled op_kernel.h or tfops/op.h, made once a source turns out to be edited."""

from __future__ import annotations

import logging
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError
from ..base.files import digest_values
from ..base.text import read_text
from ..cache import eviction
from ..cache.store import HEADERS, SOURCES
from .compile import run_compiler
from .inputs import Reads, run_and_record
from .keys import Key
from .plan import Plan
from .preamble import KERNEL_HEADER, header_text
from .results import Result, find_result
from .sources import is_c, is_cuda
from .workspace import Workspace

# The header takes over 400 MB. A smaller cache would evict it, and remake it for each edit.
_LEAST_CACHE_SIZE = 1 << 30
_FORCED_INCLUDE = re.compile(r"--?(include|imacros)")
_OP_HEADER = b"#include <tfops/op.h>\n"
# Only comments may come first, since anything else could change what the header declares.
_STARTS_WITH_OP_HEADER = re.compile(
    r"(\s|//[^\n\\]*\n|/\*([^*]|\*(?!/))*\*/)*#[ \t]*include[ \t]*<tfops/op\.h>"
)
_OP_NAME = re.compile(r'\b(?:REGISTER_OP|Name)\s*\(\s*"([^"]+)"')
_BLAMES_THE_HEADER = re.compile(r"\b(PCH|precompiled|internal compiler error)\b|PLEASE submit")

logger = logging.getLogger(__name__)


def compile_source(plan: Plan, source: Path, work: Workspace, output: Path) -> Reads:
    """Uses a precompiled header if one fits. Only an edited source has one made for it."""
    has_forced_include = any(map(_FORCED_INCLUDE.match, plan.user_cflags))
    is_cxx = not (is_cuda(source) or is_c(source))
    if not is_cxx or has_forced_include or eviction.size_cap() < _LEAST_CACHE_SIZE:
        return run_compiler(plan, source, work, output)

    cache, text = work.cache, read_text(source).text
    # The file of load_inline is named by its content, so its ops tell which text it was before.
    is_inline = isinstance(plan.recipe.sources, str)
    identity = sorted(set(_OP_NAME.findall(text))) if is_inline else source
    # These list the headers that were last read with these flags, by this source and by any.
    own_key, any_key = (digest_values("headers", plan.command_key(), x) for x in (identity, None))
    before_edit = cache.read_record(own_key) if identity else None
    headers = before_edit or (KERNEL_HEADER in text and cache.read_record(any_key))

    if headers:
        preamble = header_text(plan, source, work, output.with_suffix(".stubs"), headers)
        is_edited = bool(before_edit)
    else:
        preamble = _OP_HEADER if _STARTS_WITH_OP_HEADER.match(text) else None
        is_edited = plan.recipe.is_reload
    may_make = is_edited and plan.may_precompile
    reads = (
        _compile_with_header(plan, source, work, output, preamble, may_make) if preamble else None
    )
    reads = reads or run_compiler(plan, source, work, output)

    if (library_headers := _library_headers(plan, source, reads.files)) or before_edit:
        cache.write_record(own_key, library_headers)
    if library_headers:
        cache.write_record(any_key, library_headers)
    return reads


def _library_headers(plan: Plan, source: Path, read: Sequence[str]) -> list[str]:
    """Returns what op_kernel.h may have included, or nothing if the source does not use it."""
    roots = [path.removesuffix(KERNEL_HEADER) for path in read if path.endswith(KERNEL_HEADER)]
    folders = (*roots, *plan.system_dirs(source))
    return [path for path in read if path.startswith(folders)] if roots else []


def _compile_with_header(
    plan: Plan, source: Path, work: Workspace, output: Path, text: bytes, may_make: bool
) -> Reads | None:
    """Returns None if the source has to be compiled the ordinary way."""
    folder = output.with_suffix(".headers")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    header = work.cache.put(SOURCES, "preamble.h", text)
    key = Key(digest_values("precompiled", plan.command_key(), header.path.name))
    result = find_result(work.cache, HEADERS, key)
    if result is None and may_make:
        result = _precompile(
            replace(plan, copy=None, copy_flags=()), header.path, key, work, folder / "made.pch"
        )
    if result is None:
        return None

    # g++ looks beside an included header for the one suffix, and clang++ for the other.
    (folder / "preamble.h").symlink_to(header.path)
    for suffix in (".gch", ".pch"):
        (folder / f"preamble.h{suffix}").symlink_to(result.file.path)
    try:
        reads = run_compiler(plan, source, work, output, ["-include", str(folder / "preamble.h")])
    except BuildError as error:
        if "error" in error.log and not _BLAMES_THE_HEADER.search(error.log):
            raise
        return None
    # The depfile leaves out what the precompiled header read.
    temporary = (f"{folder}/", str(header.path))
    files = dict.fromkeys([*reads.files, *result.inputs.digests])
    return replace(
        reads,
        files=[path for path in files if not path.startswith(temporary)],
        search_dirs=[
            path for path in reads.search_dirs if path not in (str(folder), str(header.path.parent))
        ],
    )


def _precompile(plan: Plan, header: Path, key: Key, work: Workspace, output: Path) -> Result | None:
    cache, failure_key = work.cache, digest_values("failed", key.local)
    with cache.build_lock(key.local, HEADERS):
        if (result := find_result(cache, HEADERS, key)) or cache.read_record(failure_key):
            return result
        work.explain_wait("precompiling headers, for faster edits")
        flags = [*plan.compiler.precompile_flags, "-w"]
        try:
            inputs = run_and_record(
                lambda: run_compiler(plan, header, work, output, flags), [str(header)]
            )
            result = Result(cache.adopt(HEADERS, output), inputs)
        except (BuildError, OSError) as error:
            output.unlink(missing_ok=True)  # The disk may be full.
            if "error" in getattr(error, "log", ""):  # An interrupt is no reason to give up.
                logger.info("tfops: cannot precompile the headers: %s", error)
                cache.write_record(failure_key, True)
            return None
        result.save(cache, key)
        return result
