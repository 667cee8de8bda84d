"""Finding a library in the cache, or else having it made, and describing it as a `Built`."""

from __future__ import annotations

import contextlib
import errno
import logging
from collections.abc import Callable, Iterator

from ..base.errors import BuildError
from ..base.files import DIGEST_LENGTH, digest_values
from ..cache import eviction
from ..cache.store import LIBRARIES, Cache
from ..toolchain import machine
from .built import Built, Origin
from .keys import library_key
from .outputs import write_compile_commands
from .own_files import snapshot_of
from .plan import Plan
from .results import Result, find_result
from .shared_libraries import Linked

logger = logging.getLogger(__name__)


def find_or_make(plan: Plan, make_library: Callable[[Plan], Result]) -> Built:
    """Calls `make_library` only if the cache has no library that is up to date."""
    if plan.recipe.compile_commands:
        write_compile_commands(plan, plan.recipe.compile_commands)
    if plan.cuda_left_out:
        logger.warning(
            "tfops: %s is built for the CPU alone, without %s: %s.",
            plan.title,
            ", ".join(path.name for path in plan.cuda_left_out),
            plan.why_no_cuda,
        )
    cache, key = Cache.from_environment(), library_key(plan)
    if result := find_result(cache, LIBRARIES, key):
        return _describe(plan, result)

    size_cap = eviction.size_cap()
    with cache.build_lock(key.shared):
        # Another process may have built it while this one waited for the lock.
        if not (result := find_result(cache, LIBRARIES, key)):
            try:
                result = make_library(plan)
                if result.inputs.reads.is_complete and not result.flaw:
                    result.save(cache, key)
            finally:
                eviction.trim(cache, size_cap)
    return _describe(plan, result)


def is_cached(plan: Plan) -> bool:
    return find_result(Cache.from_environment(), LIBRARIES, library_key(plan)) is not None


def _describe(plan: Plan, result: Result) -> Built:
    recipe, reads = plan.recipe, result.inputs.reads
    digest = result.file.path.stem[-DIGEST_LENGTH:]
    snapshot = snapshot_of(plan, result.inputs)
    flags = digest_values(sorted(recipe.options.items()), sorted(plan.portable_options.items()))
    code = snapshot.code() if snapshot and reads.is_complete else digest
    linked = {path: result.inputs.digests[path] for path in reads.shared}
    return Built(
        path=result.file.keep(),
        digest=digest,
        name=plan.name,
        code=digest_values(code, sorted({*linked.values()})) if linked else code,
        snapshot=snapshot_of(plan, result.inputs, recipe.depends) if recipe.depends else snapshot,
        origin=Origin(recipe.identities(), flags),
        recipe=recipe,
        is_own=recipe.is_own,
        processor=machine.processor_digest() if plan.is_native() else "",
        notes=sorted(reads.notes),
        remarks=reads.remarks,
        linked=Linked(linked) if linked else None,
        objects=result.objects.keep() if result.objects else None,
        flaw=result.flaw,
    )


@contextlib.contextmanager
def reporting_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = Cache.from_environment().root.parent
        is_in_cache = str(error.filename).startswith(str(folder))
        if is_in_cache or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise BuildError(
                f"Cannot write to the build cache {folder}: {error.strerror}. "
                "Set TFOPS_CACHE_DIR to a writable folder with free space."
            ) from error
        raise BuildError(f"The build failed: {error}") from error
