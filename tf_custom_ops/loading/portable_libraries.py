"""Finding an op's library in the form that another runtime or another TensorFlow needs."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path

from ..base.errors import BuildError, LoadError
from ..builder.built import Built
from ..builder.extracting import portable_code
from ..builder.saved_recipes import folder_of_linked, recipe_of
from ..builder.sources import is_cuda
from ..cache.store import Cache
from ..runtime import interfaces, registry
from .building import build_recipe
from .families import FAMILIES
from .own_recipes import family_recipe


def library_to_export(op_name: str) -> Built | None:
    """Returns the library that defines this registered name, for `builder.runtimes`.

    It may compile, so call it only for an op that has to go into another runtime's library.
    """
    libraries = [entry.code for entry in filter(None, [registry.owner_of(op_name)])]
    libraries = libraries or registry.loaded_by_others()
    built = next((library.built for library in libraries if op_name in library.defined), None)
    if built is None or built.objects:
        return built
    declared = interfaces.declared_name(op_name)
    family = next((family for family in FAMILIES if family.defines(declared)), None)
    if family and (built.is_own or not built.snapshot):
        # As for another TensorFlow, the installed sources stand for a model's copy of them.
        return build_recipe(family_recipe(family, {})).checked()
    return with_portable_code(built)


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
            options = snapshot.options_under(root, folder_of_linked(snapshot.linked))
        except LoadError as error:
            raise BuildError(f"Cannot compile {built.name} again: {error}") from None
        options["cflags"] = [*options.get("cflags", []), "-fno-lto"]
        recipe = recipe_of(built.name, replace(snapshot, sources=for_cpu), root, options)
        # With the first snapshot, the portable code names its sources as that one does.
        again = replace(build_recipe(recipe).checked(), snapshot=snapshot)
    if not (portable := portable_code(again)):
        return built
    left_out = {**portable.left_out, **{Path(name).name: "is a CUDA file" for name in for_gpu}}
    portable = replace(portable, left_out=left_out, local_ldflags=None)
    if not built.registers.signatures:
        built = replace(built, path=again.path, digest=again.digest)
    return replace(built, portable=portable)
