"""Finding an op's library in the form that another runtime needs."""

from __future__ import annotations

from ...builder.built import Built
from ...loading.building import build_recipe
from ...loading.families import FAMILIES
from ...loading.own_recipes import family_recipe
from ...loading.portable_libraries import with_portable_code
from ...runtime import interfaces, registry


def library_to_export(op_name: str) -> Built | None:
    """Returns the library that defines this registered name, for `builder.runtimes`.

    It may compile, so call it only for an op that has to go into another runtime's library.
    """
    libraries = [entry.code for entry in filter(None, [registry.owner_of(op_name)])]
    libraries = libraries or registry.loaded_by_others()
    built = next((library.built for library in libraries if op_name in library.defined), None)
    if built is None or (built.objects and not built.is_own):
        return built
    declared = interfaces.declared_name(op_name)
    family = next((family for family in FAMILIES if family.defines(declared)), None)
    if family and (built.is_own or not built.snapshot):
        # As for another TensorFlow, the installed sources stand for a model's copy of them.
        return build_recipe(family_recipe(family, {})).checked()
    return with_portable_code(built)
