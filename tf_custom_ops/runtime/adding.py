"""Loading a library that replaces nothing, under its declared names or under a prefix."""

from __future__ import annotations

import os
from pathlib import Path

from ..base.errors import LoadError
from ..base.files import digest_bytes
from ..inspection import BUILDERS_HOOK, Unusable, try_library_once
from ..toolchain.installation import find_tensorflow
from . import (
    batching,
    clashes,
    compiled_functions,
    gradients,
    naming,
    opening,
    registry,
    reloading,
    renaming,
    signatures,
    tf_private,
)
from .rebinding import prefer_linked_libraries
from .registry import Loaded, OpLibrary
from .reloading import BuildReloader
from .wrappers import generate_module


def load(code: OpLibrary, build_reloader: BuildReloader, is_known_safe: bool = False) -> Loaded:
    """With `is_known_safe`, a renamed copy is not tested in a child process first."""
    built = code.built
    if code.prefix or not opening.is_open_elsewhere(built):
        clashes.check_registrations(code)
    if not code.prefix:
        return add(_open(code, built.path))

    data = built.content()
    if not renaming.can_rename(data):
        if BUILDERS_HOOK not in data:
            raise naming.cannot_rename(built, "would need the hook that `tfops build` links in")
        # A library of manifest format 1 cannot rename its ops, but the reloader can.
        return add(reloading.register(code, [], build_reloader))
    data = renaming.renamed(data, code.prefix, code.names)
    path = renaming.lasting_file(built.name, data)
    try:
        if not is_known_safe:
            try_library_once(path, digest_bytes(data), find_tensorflow(), beside=built.path)
    except Unusable as failure:
        raise naming.cannot_rename(built, failure) from None
    return add(_open(code, path))


def add(entry: Loaded) -> Loaded:
    """Enters a library in the registry, once TensorFlow has its ops and kernels."""
    signatures.record(entry.code.built.registers, entry.code.names)
    batching.add_rules(definition.name for definition in entry.definitions)
    gradients.note_loaded(entry.code.defined)
    compiled_functions.watch()
    registry.put_last(entry)
    if entry.code.prefix:
        gradients.note_second_version(entry.code.built.registers.ops)
    return entry


def _open(code: OpLibrary, path: Path) -> Loaded:
    found = code.built.registers
    module = opening.load_op_library(path)
    if not code.built.is_own:
        prefer_linked_libraries(path)
    definitions = tf_private.definitions_in(os.fsencode(path))
    if not definitions:  # TensorFlow lists none if it has already opened the file by another path.
        definitions = [tf_private.parse_op(bytes.fromhex(op)) for op in found.definitions]
        module = generate_module(definitions, follows_edits=True)
    if missing := code.defined - set(map(tf_private.op_name_of, vars(module).values())):
        raise LoadError(
            f"TensorFlow made no Python function for {', '.join(sorted(missing))} in {path}. "
            "Is the name a Python keyword?"
        )
    kernels = clashes.kernels_by_op(found, code.names)
    return Loaded(code, path, definitions, kernels, modules={True: module})
