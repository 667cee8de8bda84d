"""The `Library` objects of a loaded library, whose functions have the declared names."""

from __future__ import annotations

import copy
from types import ModuleType

from . import interfaces, routing, tf_private
from .library import Library
from .registry import Loaded
from .wrappers import wrappers_in


def library_of(entry: Loaded, follows_edits: bool) -> Library:
    if follows_edits not in entry.libraries:
        if follows_edits not in entry.modules:
            module = tf_private.generate_wrappers(entry.definitions, f"follows_{follows_edits}")
            entry.modules[follows_edits] = module
        module = entry.modules[follows_edits]
        python_names = _python_names(entry, module)
        wrappers = {python_names[key]: value for key, value in wrappers_in(module).items()}
        names = [entry.code.names[name] for name in entry.code.built.registers.ops]
        entry.libraries[follows_edits] = Library(entry.code.built.path, names, wrappers)
        routing.route_family(entry.code.family)
    return entry.libraries[follows_edits]


def _python_names(entry: Loaded, module: ModuleType) -> dict[str, str]:
    """For each name in a generated module, the one that it would have without the prefix."""
    plain = module
    if entry.code.prefix:
        definitions = copy.deepcopy(entry.definitions)
        for definition in definitions:
            definition.name = interfaces.declared_name(definition.name)
        plain = tf_private.generate_wrappers(definitions, "names")
    # Both modules come from one template, and so define their names in the same order.
    return dict(zip(vars(module), vars(plain)))
