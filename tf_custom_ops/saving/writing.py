"""Saving a model with the libraries that it uses."""

from __future__ import annotations

import contextlib
import itertools
import re
import warnings
from pathlib import Path
from typing import Any

from .. import builtin, snapshots
from ..bundles.packing import Cargo, write_bundle
from ..bundles.targets import this_target
from ..compiling import find_bridge
from ..errors import BuildError, Error
from ..files import DIGEST_LENGTH, StrPath, digest_bytes
from ..isolation import libraries
from ..runtime import interfaces, tf_private, xla
from . import folders
from .models import write_model


def save(model: Any, given: StrPath, signatures: Any, options: Any, input_signature: Any) -> None:
    folder = folders.local_folder(given, Error)
    try:
        with folders.replacing(folder) as partial:
            write_model(model, partial, signatures, options, input_signature)
            _write_libraries(partial)
    except OSError as error:
        raise Error(f"Cannot save to {folder}: {error}") from error


def _write_libraries(folder: Path) -> None:
    graphs = tf_private.parse_graphs((folder / folders.GRAPH).read_bytes())
    functions = [function for graph in graphs for function in graph.library.function]
    nodes = [*(n for g in graphs for n in g.node), *(n for f in functions for n in f.node_def)]
    used = {node.op for node in nodes}
    _refuse_temporary_names(used)

    carried = _libraries_for(used)
    cargo = [_cargo_of(library, used) for library in carried]
    xla_ops = []
    if any("_XlaMustCompile" in f.attr and f.attr["_XlaMustCompile"].b for f in functions):
        # With the rest of each library, which gradients may use.
        defined = sorted(name for library in carried for name in library.defined)
        xla_ops = [name for name in defined if xla.needs_bridge(name)]
    if xla_ops:
        with contextlib.suppress(BuildError):  # Whoever restores it can try again.
            cargo.append(_own_cargo(builtin.BRIDGE_NAME, find_bridge()))

    bundle = write_bundle(folder / folders.BUNDLE, cargo, xla_ops)
    for entry in bundle.entries:
        if entry.is_own and entry.name == builtin.BRIDGE_NAME:
            bundle.path(f"{entry.builds[0].file}.ops").write_text("\n".join([*xla_ops, ""]))


def _refuse_temporary_names(used: set[str]) -> None:
    for name in sorted(used):
        declared = interfaces.declared_name(name)
        if name != declared:
            raise Error(
                f"The model uses {declared} under the temporary name {name}, which a reload gave "
                "it and no other process would know. Restart Python, then save."
            )
        if interfaces.current_name(name) != name:
            raise Error(
                f"The model uses a version of {name} from before a reload changed its interface. "
                "Restart Python, then save."
            )


def _libraries_for(used: set[str]) -> list[libraries.OpLibrary]:
    loaded = [*libraries.loaded_by_others(), *libraries.loaded_by_toolkit()]
    # Those would switch whoever restores the model to kernels that they did not ask for.
    loaded = [lib for lib in loaded if not (lib.recipe and lib.recipe.name == builtin.GPU_NAME)]
    needed = {library for name in used for library in libraries.serving(name, loaded)}
    # A library whose edit was undone is listed twice.
    last_place = {library: place for place, library in enumerate(loaded)}
    carried = sorted(needed, key=lambda lib: (not lib.defined, last_place[lib]))
    for first, second in itertools.combinations(carried, 2):
        if first.defined & second.defined:
            raise Error(
                f"The model uses ops of {first.path.name} from before and after a reload, which "
                "cannot be loaded together. Restart Python, then save."
            )
    known = {name for library in carried for name in library.defined}
    for name in sorted(filter(interfaces.is_custom, used - known)):
        raise Error(
            f"The model uses {name}, whose library cannot be found. Was its file replaced or "
            "deleted after it was loaded? Restart Python, then save."
        )
    return carried


def _cargo_of(library: libraries.OpLibrary, used: set[str]) -> Cargo:
    data = library.path.read_bytes() if library.path.is_file() else b""
    if digest_bytes(data) != library.digest:
        raise Error(
            f"{library.path} has changed since this process loaded it, so the model would carry "
            "other code than it runs. Put the file back, or restart Python."
        )
    if library.recipe and library.recipe.name in builtin.RECIPES:
        cargo = _own_cargo(library.recipe.name, library.path)
    else:
        snapshot = snapshots.recorded(library.path)
        stem = Path(snapshot.sources[0]).stem if snapshot else library.path.stem
        name = re.sub(rf"-[0-9a-f]{{{DIGEST_LENGTH}}}$", "", stem)  # As the cache names files.
        cargo = Cargo(name, {this_target(snapshot): data}, snapshot)
        if snapshot is None:
            warnings.warn(
                f"{library.path} is saved without sources, so the model needs this TensorFlow. "
                f"Those of tfops.load go along, up to {snapshots.MOST_BYTES >> 20} MiB.",
                stacklevel=6,
            )
    cargo.ops = sorted(library.defined & used)
    return cargo


def _own_cargo(name: str, library: Path) -> Cargo:
    snapshot = snapshots.recorded(library)
    return Cargo(name, {this_target(snapshot): library.read_bytes()}, snapshot, is_own=True)
