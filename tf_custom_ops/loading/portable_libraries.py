"""Giving a library the code that another processor, runtime or TensorFlow needs."""

from __future__ import annotations

import functools
import logging
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError, LoadError
from ..builder.built import Built
from ..builder.extracting import portable_code
from ..builder.saved_recipes import folder_of_linked, recipe_of
from ..builder.shared_libraries import FOLDER_STEM
from ..builder.sources import is_cuda
from ..cache.store import Cache
from ..runtime import renaming
from .building import build_recipe

logger = logging.getLogger(__name__)


def for_any_processor(built: Built) -> Built:
    """Returns a library with the same code that may leave this machine."""
    if not (built.recipe and built.recipe.only_isa):
        return built
    try:
        whole = build_recipe(replace(built.recipe, only_isa=None)).checked()
        if whole.code != built.code:
            raise BuildError("its sources or CXXFLAGS have changed since it was loaded")
    except (BuildError, LoadError) as error:
        # The library records its instructions, so another processor uses the installed package's.
        logger.warning("tfops: %s goes as it was built for this processor: %s", built.name, error)
        return built
    return whole


def with_portable_code(built: Built) -> Built:
    """Compiles the sources again if that is the only way to portable code.

    So it is after a build with CUDA or -flto, and for a manifest of format 1 or 2.
    """
    snapshot = built.snapshot
    if not snapshot or built.objects or (built.portable and not built.portable.needs.misfit()):
        return built
    # A library from release 0.1.0 lists no signatures, even if it has a TFOPS_OP.
    if built.registers.signatures or any(b"TFOPS_OP" in data for data in snapshot.files.values()):
        return _compiled_for_cpu(built)
    return built


@functools.cache
def _compiled_for_cpu(built: Built) -> Built:
    snapshot = built.snapshot
    assert snapshot
    for_gpu = [name for name in snapshot.sources if is_cuda(Path(name))]
    for_cpu = [name for name in snapshot.sources if name not in for_gpu]
    if not for_cpu:
        return built
    with Cache.from_environment().work_folder() as root:
        snapshot.write_to(root)
        try:
            files = built.linked.contents() if built.linked else {}
            shared = renaming.lasting_folder(FOLDER_STEM, files) if files else None
            linked = folder_of_linked(snapshot.linked, shared)
            options = snapshot.options_under(root, linked)
        except LoadError as error:
            raise BuildError(f"Cannot compile {built.name} again: {error}") from None
        options["cflags"] = [*options.get("cflags", []), "-fno-lto"]
        recipe = recipe_of(built.name, replace(snapshot, sources=for_cpu), root, options)
        # With the first snapshot, the portable code names its sources as that one does.
        again = replace(build_recipe(recipe).checked(), snapshot=snapshot)
    if not (portable := portable_code(again)):
        return built
    left_out = {**portable.left_out, **{Path(name).name: "is a CUDA file" for name in for_gpu}}
    portable = replace(portable, left_out=left_out, local_ldflags=None, linked_folder=linked)
    if not built.registers.signatures:
        built = replace(built, path=again.path, digest=again.digest)
    return replace(built, portable=portable)
