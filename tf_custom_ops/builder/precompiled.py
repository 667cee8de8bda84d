"""A precompiled op_kernel.h for hand-written ops, made once a source turns out to be edited."""

from __future__ import annotations

import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError
from ..base.files import digest_values
from ..cache import eviction
from ..cache.store import HEADERS, SOURCES, Cache
from .compile import run_compiler
from .inputs import Reads, run_and_record
from .plan import Plan
from .preamble import HEAVY_HEADER, header_text
from .results import Result, find_result
from .sources import is_cuda
from .tools import Tools

# One takes over 400 MB. In a smaller cache it would be evicted, and made again for each edit.
_LEAST_CACHE_SIZE = 1 << 30
_FORCED_INCLUDE = re.compile(r"--?(include|imacros)")
_OP_NAME = re.compile(rb'\b(?:REGISTER_OP|Name)\s*\(\s*"([^"]+)"')
_BLAMES_THE_HEADER = re.compile(r"\b(PCH|precompiled|internal compiler error)\b|PLEASE submit")

logger = logging.getLogger(__name__)


def compile_source(plan: Plan, source: Path, cache: Cache, tools: Tools, output: Path) -> Reads:
    key = _history_key(plan, source, cache)
    headers = cache.read_record(key) if key else None
    reads = _compile_edited(plan, source, cache, tools, output, headers) if headers else None
    reads = reads or run_compiler(plan, source, tools, output)

    library_headers = _library_headers(plan, source, reads.files)
    if key and (library_headers or headers):
        cache.write_record(key, library_headers)
    return reads


def _library_headers(plan: Plan, source: Path, read: list[str]) -> list[str]:
    """What op_kernel.h may have included, or nothing if the source does not use it."""
    roots = [path.removesuffix(HEAVY_HEADER) for path in read if path.endswith(HEAVY_HEADER)]
    folders = (*roots, *plan.system_dirs(source))
    return [path for path in read if path.startswith(folders)] if roots else []


def _history_key(plan: Plan, source: Path, cache: Cache) -> str | None:
    """Names the record of the last compile of this source with these flags."""
    if is_cuda(source):
        return None
    if any(map(_FORCED_INCLUDE.match, plan.user_cflags)) or eviction.size_cap() < _LEAST_CACHE_SIZE:
        return None
    # The file of load_inline is named by its content, so its ops tell which text it was before.
    inline = source.parent == cache.root / SOURCES
    identity = sorted(set(_OP_NAME.findall(source.read_bytes()))) if inline else source
    return digest_values("history", plan.toolchain_key(), identity) if identity else None


def _compile_edited(
    plan: Plan, source: Path, cache: Cache, tools: Tools, output: Path, headers: list[str]
) -> Reads | None:
    """None if the source has to be compiled the ordinary way."""
    folder = output.with_suffix(".headers")
    shutil.rmtree(folder, ignore_errors=True)
    text = header_text(plan, source, tools, folder / "stand-ins", headers)
    if text is None:
        return None
    header = cache.put(SOURCES, "preamble.h", text)
    result = _find_or_make(plan, header.path, cache, tools, folder / "made.pch")
    if result is None:
        return None

    # g++ looks beside an included header for the one suffix, and clang++ for the other.
    (folder / "preamble.h").symlink_to(header.path)
    for suffix in (".gch", ".pch"):
        (folder / f"preamble.h{suffix}").symlink_to(result.file.path)
    try:
        reads = run_compiler(plan, source, tools, output, ["-include", str(folder / "preamble.h")])
    except BuildError as error:
        if "error" in error.log and not _BLAMES_THE_HEADER.search(error.log):
            raise
        return None
    # The depfile leaves out what the precompiled header read.
    passing = (f"{folder}/", str(header.path))
    files = dict.fromkeys([*reads.files, *result.inputs.digests])
    return replace(
        reads,
        files=[path for path in files if not path.startswith(passing)],
        search_dirs=[
            path for path in reads.search_dirs if path not in (str(folder), str(header.path.parent))
        ],
    )


def _find_or_make(
    plan: Plan, header: Path, cache: Cache, tools: Tools, output: Path
) -> Result | None:
    key = digest_values("precompiled", plan.toolchain_key(), header.name)
    failure_key = digest_values("failed", key)
    if result := find_result(cache, HEADERS, key):
        return result
    with cache.build_lock(key, HEADERS):
        if (result := find_result(cache, HEADERS, key)) or cache.read_record(failure_key):
            return result
        tools.say("precompiling TensorFlow's headers, for faster edits")
        flags = [*plan.compiler.precompile_flags, "-w"]
        try:
            plan = replace(plan, copy=None)
            inputs = run_and_record(lambda: run_compiler(plan, header, tools, output, flags))
            result = Result(cache.adopt(HEADERS, output), inputs)
        except (BuildError, OSError) as error:
            output.unlink(missing_ok=True)  # The disk may be full.
            if "error" in getattr(error, "log", ""):  # Rather than an interrupt.
                logger.info("tfops: cannot precompile TensorFlow's headers: %s", error)
                cache.write_record(failure_key, True)
            return None
        result.save(cache, key)
        return result
