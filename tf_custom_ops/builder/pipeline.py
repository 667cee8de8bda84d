"""The way from a request to a library: through the cache, or else through a build."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError
from ..base.files import DIGEST_LENGTH, StrPath, digest_values
from ..cache import eviction
from ..cache.pins import Pin
from ..cache.store import LIBRARIES, SOURCES, Cache
from ..toolchain import machine
from .built import Built, Origin
from .inputs import Inputs, fixes_of
from .options import Options, Purpose, deciding_options, switch
from .outputs import checked_output, write_output
from .own_files import snapshot_of
from .plan import Plan, make_plan, write_compile_commands
from .results import find_result
from .sources import Sources, as_paths, find_sources, folders_among

logger = logging.getLogger(__name__)


def build_files(
    sources: Sources,
    options: Options,
    output: StrPath | None = None,
    name: str | None = None,
    purpose: Purpose = "build",
    folders: Sequence[Path] = (),
    depends: Sequence[Path] = (),
    saved_environment: Mapping[str, list[str]] | None = None,
) -> Built:
    """`folders` are those that `sources` were found in, if that has been done already."""
    with reporting_os_errors() as cache:
        given = as_paths(sources, "sources")
        files, folders = find_sources(given), [*folders, *folders_among(given)]
        destination = None if output is None else checked_output(output, files)
        plan = make_plan(name or files[0].stem, files, options, folders, saved_environment)
        built = _build(plan, options, cache, purpose, identities_of(files, folders), depends)
        if destination is None:
            return built
        write_output(destination, built.path.read_bytes(), mode=0o777)
        return replace(built, path=destination)


def build_text(text: str, options: Options, purpose: Purpose = "build") -> Built:
    with reporting_os_errors() as cache:
        name = "inline.cu" if switch(options, "cuda") else "inline.cc"
        source = cache.put(SOURCES, name, text.encode(errors="replace"))
        plan = make_plan("inline", [source.path], options)
        return _build(plan, options, cache, purpose, identities_of(text, []))


def identities_of(sources: Sequence[Path] | str, folders: Sequence[Path]) -> frozenset[str]:
    """What stays the same when the sources are edited. A folder stands for the files in it."""
    if isinstance(sources, str):
        return frozenset(["load_inline"])
    named = [file for file in sources if not any(map(file.is_relative_to, folders))]
    return frozenset(map(os.path.realpath, [*folders, *named]))


def _build(
    plan: Plan,
    options: Options,
    cache: Cache,
    purpose: Purpose,
    identities: frozenset[str],
    depends: Sequence[Path] = (),
) -> Built:
    if database := options.get("compile_commands"):
        write_compile_commands(plan, as_paths([database], "compile_commands")[0])
    title = plan.folders[0].name if plan.folders else plan.name
    if plan.cuda_left_out:
        logger.warning(
            "tfops: %s is built for the CPU alone, without %s: %s.",
            title,
            ", ".join(path.name for path in plan.cuda_left_out),
            plan.why_no_cuda,
        )
    library, parts = _find_or_build(plan, options, cache, purpose)
    if fixes := fixes_of(parts):
        logger.warning(
            "tfops: %s is built with fixes for old sources: %s. Your files are unchanged; "
            "`tfops migrate` prints the edits.",
            title,
            ", ".join(fixes),
        )
    digest, snapshot = library.path.stem[-DIGEST_LENGTH:], snapshot_of(plan, parts, cache)
    is_complete = all(part.is_complete for part in parts)
    flags = [sorted(deciding_options(options).items()), sorted(plan.portable_options.items())]
    return Built(
        path=library.keep(),
        digest=digest,
        name=plan.name,
        code=snapshot.code() if snapshot and is_complete else digest,
        snapshot=snapshot_of(plan, parts, cache, depends) if depends else snapshot,
        origin=Origin(identities, digest_values(flags)),
        processor=machine.processor_digest() if plan.is_native() else "",
    )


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
