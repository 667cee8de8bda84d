"""Which libraries a model runs, and the names that their ops get in its saved graph."""

from __future__ import annotations

from dataclasses import replace

from ...base.errors import Error
from ...loading import own_recipes
from ...runtime import interfaces, registry
from ...runtime.registry import OpLibrary


def select(used: set[str]) -> tuple[list[OpLibrary], dict[str, str]]:
    """Returns the libraries as they are to be saved, and the saved name of each op.

    An op is saved under its declared name. Only where a model uses two versions of one op does the
    second keep a prefix.
    """
    loaded = [*registry.loaded_by_others(), *registry.loaded_by_toolkit()]
    # The built-in GPU kernels are opt-in, so restoring a model must not load them.
    loaded = [library for library in loaded if library.built.name != own_recipes.GPU_NAME]
    needed = {id(library) for name in used for library in registry.serving(name, loaded)}
    running = [library for library in loaded if id(library) in needed]
    for name in sorted(used.difference(*(library.defined for library in running))):
        if interfaces.is_custom(name):
            raise Error(
                f"The model uses {name}, whose library cannot be found. Was its file replaced or "
                "deleted after it was loaded? Restart Python, then save."
            )

    saved: list[OpLibrary] = []
    names: dict[str, str] = {}
    definers = [library for library in reversed(running) if library.defined]
    for library in sorted(definers, key=lambda library: bool(library.prefix)):
        same = next((other for other in saved if other.built.has_same_code(library.built)), None)
        prefix = same.prefix if same else _free_prefix(library, saved)
        for declared in library.built.registers.ops:
            # A later edit comes earlier in this loop, and may have taken some of these names.
            names.setdefault(library.names[declared], prefix + declared)
        if same is None:
            own = {name: prefix + name for name in library.built.registers.ops}
            saved.append(replace(library, prefix=prefix, names={**library.names, **own}))
    place = {library.built: position for position, library in enumerate(running)}
    saved.sort(key=lambda library: place[library.built])
    saved += [library for library in running if not library.defined]
    return [_with_kernels_renamed(library, names) for library in saved], names


def _free_prefix(library: OpLibrary, saved: list[OpLibrary]) -> str:
    taken = {name for other in saved for name in other.defined}
    if taken.isdisjoint(library.built.registers.ops):
        return ""
    return next(interfaces.prefixes_for(library.built.code))


def _with_kernels_renamed(library: OpLibrary, saved_names: dict[str, str]) -> OpLibrary:
    """Gives the library's kernels for other libraries' ops the saved names of those ops."""
    own = library.built.registers.ops
    names = {
        declared: name if declared in own else saved_names.get(name, declared)
        for declared, name in library.names.items()
    }
    prefixes = {interfaces.prefix_of(name) for name in names.values()} - {""}
    if own:
        prefixes.add(library.prefix)
    if len(prefixes) > 1:
        raise Error(
            f"{library.built.path} has kernels for another library's op, of which the model uses "
            "two versions. Build the kernels into the library that defines the op."
        )
    return replace(library, prefix=min(prefixes, default=""), names=names)
