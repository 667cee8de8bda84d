"""The way from a request to a library: through the cache, or else through a build."""

from __future__ import annotations

import contextlib
import errno
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..cache import eviction
from ..cache.pins import Pin
from ..cache.store import LIBRARIES, SOURCES, Cache
from ..errors import BuildError
from ..files import StrPath
from .inputs import Inputs, fixes_of
from .options import Options, Purpose, check_names, switch
from .outputs import checked_output, write_output
from .own_files import own_files
from .plan import Plan, make_plan, write_compile_commands
from .results import find_result
from .sources import Sources, as_paths, find_sources, folders_among

# A path that was handed out stays valid for as long as this process lives.
_handed_out: dict[Path, Pin] = {}
_own_files: dict[Path, dict[str, str | None]] = {}

logger = logging.getLogger(__name__)


def build_files(
    sources: Sources,
    options: Options,
    output: StrPath | None = None,
    name: str | None = None,
    purpose: Purpose = "build",
    folders: Sequence[Path] = (),
) -> Path:
    """`folders` are those that `sources` were found in, if that has been done already."""
    with reporting_os_errors() as cache:
        given = as_paths(sources, "sources")
        files, folders = find_sources(given), [*folders, *folders_among(given)]
        destination = None if output is None else checked_output(output, files)
        library = _library(name or files[0].stem, files, options, cache, purpose, folders)
        if destination is None:
            return _hand_out(library)
        write_output(destination, library.path.read_bytes(), mode=0o777)
        return destination


def build_text(text: str, options: Options, purpose: Purpose = "build") -> Path:
    with reporting_os_errors() as cache:
        name = "inline.cu" if switch(options, "cuda") else "inline.cc"
        source = cache.put(SOURCES, name, text.encode(errors="replace"))
        return _hand_out(_library("inline", [source.path], options, cache, purpose))


def files_behind(library: Path) -> dict[str, str | None] | None:
    """What `own_files` said when this process last asked for the library, if it did."""
    return _own_files.get(library)


def _library(
    name: str,
    files: list[Path],
    options: Options,
    cache: Cache,
    purpose: Purpose,
    folders: Sequence[Path] = (),
) -> Pin:
    check_names(options)
    plan = make_plan(name, files, options, folders)
    if database := options.get("compile_commands"):
        write_compile_commands(plan, as_paths([database], "compile_commands")[0])
    title = folders[0].name if folders else name
    if plan.cuda_left_out:
        logger.warning(
            "tfops: %s is built for the CPU alone, without %s: %s.",
            title,
            ", ".join(path.name for path in plan.cuda_left_out),
            plan.why_no_cuda,
        )
    library, parts = _find_or_build(plan, options, cache, purpose)
    _own_files[library.path] = own_files(plan, parts, cache)
    if fixes := fixes_of(parts):
        logger.warning(
            "tfops: %s is built with fixes for old sources: %s. Your files are unchanged; "
            "`tfops migrate` prints the edits.",
            title,
            ", ".join(fixes),
        )
    return library


def _find_or_build(
    plan: Plan, options: Options, cache: Cache, purpose: Purpose
) -> tuple[Pin, list[Inputs]]:
    key = plan.library_key()
    if result := find_result(cache, LIBRARIES, key):
        return result.file, [result.inputs]

    from .fresh import build_fresh  # Slow to import, and a cached load has no use for it.

    cap = eviction.size_cap()
    with cache.build_lock(key):
        if result := find_result(cache, LIBRARIES, key):
            return result.file, [result.inputs]
        try:
            return build_fresh(plan, key, cache, options, purpose)
        finally:
            eviction.trim(cache, cap)


def _hand_out(library: Pin) -> Path:
    _handed_out[library.path] = library
    return library.path


@contextlib.contextmanager
def reporting_os_errors() -> Iterator[Cache]:
    cache = Cache.from_environment()
    try:
        yield cache
    except OSError as error:
        in_cache = str(error.filename).startswith(str(cache.root.parent))
        if in_cache or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise BuildError(
                f"Cannot write to the build cache {cache.root.parent}: {error.strerror}. "
                "Set TFOPS_CACHE_DIR to a writable folder with free space."
            ) from error
        raise BuildError(f"The build failed: {error}") from error
