"""From TensorFlow's generated Python functions to a `Library` that has the declared names."""

from __future__ import annotations

import copy
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import arguments, interfaces, results, routing, signatures, tf_private
from .functions import OpFunction
from .library import Library
from .registry import Loaded

BAD_DOC_ADVICE = (
    "TensorFlow pastes names and docs into Python. Remove triple quotes, backslashes and text that "
    "is not UTF-8 from .Doc(), and rename any attribute that is a Python keyword"
)


def library_of(entry: Loaded, follows_edits: bool) -> Library:
    """With `follows_edits`, its functions go on to call each later edit, even under new names."""
    if follows_edits not in entry.libraries:
        if follows_edits not in entry.modules:
            entry.modules[follows_edits] = generate_module(entry.definitions, follows_edits)
        module = entry.modules[follows_edits]
        python_names = _names_without_prefix(entry, module)
        declared = entry.code.built.registers.ops
        names = [entry.code.names[name] for name in declared if not signatures.is_derivative(name)]
        wrappers = {
            python_names[key]: value
            for key, value in wrappers_in(module).items()
            if not signatures.is_derivative(str(tf_private.op_name_of(value)))
        }
        entry.libraries[follows_edits] = Library(entry.code.built.path, names, wrappers)
        routing.route_family(entry.code.family)
        tf_private.show_functions_to_keras_2()
    return entry.libraries[follows_edits]


def generate_module(definitions: list[Any], follows_edits: bool) -> ModuleType:
    return tf_private.generate_wrappers(definitions, "latest" if follows_edits else "pinned")


def wrappers_in(module: ModuleType) -> dict[str, Callable[..., Any]]:
    wrappers = {
        name: _op_function(value)
        for name, value in vars(module).items()
        if tf_private.op_name_of(value)
    }
    results.make_picklable(vars(module).values())
    vars(module).update(wrappers)  # A `tf.raw_ops` form is recognised by its place in the module.
    return wrappers


def _op_function(value: Callable[..., Any]) -> Callable[..., Any]:
    """Edits with the same interface share a module, whose functions are then wrapped already."""
    plain = value.__wrapped__ if isinstance(value, OpFunction) else value
    converting = arguments.with_conversions(plain)
    is_unchanged = isinstance(value, OpFunction) and converting is plain
    return value if is_unchanged else OpFunction(converting)


def _names_without_prefix(entry: Loaded, module: ModuleType) -> dict[str, str]:
    """Maps each name in a generated module to the name that it would have without the prefix."""
    plain = module
    if entry.code.prefix:
        definitions = copy.deepcopy(entry.definitions)
        for definition in definitions:
            definition.name = interfaces.declared_name(definition.name)
        plain = tf_private.generate_wrappers(definitions, "names")
    # Both modules come from one template, so they define their names in the same order.
    return dict(zip(vars(module), vars(plain)))
