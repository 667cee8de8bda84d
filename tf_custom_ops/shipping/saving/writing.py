"""`tfops.save`, which saves a model with the libraries that it uses."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...base.errors import BuildError, Error
from ...base.files import StrPath
from ...builder import snapshots
from ...loading import own_recipes
from ...loading.bundles.manifest import MANIFEST
from ...loading.enabling_xla import find_bridge
from ...runtime import gradients, registry, renaming, tf_private, xla
from ...runtime.registry import OpLibrary
from ..packing import Packed, saved_name, write_bundle
from . import folders, graphs, publishing
from .models import write_model
from .selecting import select


def save(
    model: Any,
    folder: StrPath,
    signatures: Any = None,
    options: Any = None,
    *,
    input_signature: Any = None,
    sources: bool = True,
) -> None:
    """Writes an ordinary SavedModel that also carries the op libraries it uses, and their sources.

    An earlier model in `folder` is replaced once the new one is complete. Other files there stay.

    Args:
        model: What `tf.saved_model.save` takes, or a Keras model that has been called.
        folder: Any folder that `tf.saved_model.save` takes.
        signatures: As for `tf.saved_model.save`.
        options: A `tf.saved_model.SaveOptions`.
        input_signature: For a Keras model, a `tf.TensorSpec` for each argument of its call.
        sources: With False the libraries are saved without their sources. One that has a
            hand-written `OpKernel` or CUDA code then runs only on this TensorFlow.

    Raises:
        Error: The folder cannot be written, or the inputs of a Keras model are unknown.
    """
    folder = folders.as_folder(folder, Error)
    if not isinstance(sources, bool):
        raise Error(f"sources must be True or False, not {sources!r}")
    try:
        with publishing.replacing(folder) as staged:
            write_model(model, staged, signatures, _allowing_prefixes(options), input_signature)
            _add_libraries(staged, options, sources)
    except (OSError, tf.errors.OpError) as error:
        raise Error(f"Cannot save to {folder}: {error}") from error


def _allowing_prefixes(options: Any) -> Any:
    """TensorFlow would mistake a prefix for a namespace. `_check_namespaces` checks them later."""
    if getattr(options, "namespace_whitelist", None) is None:
        return options
    prefixes = [library.prefix[:-1] for library in registry.loaded_by_toolkit() if library.prefix]
    wider = copy.copy(options)
    wider.namespace_whitelist = [*options.namespace_whitelist, *prefixes]
    return wider


def _add_libraries(folder: str, options: Any, with_sources: bool) -> None:
    saved_model = tf_private.read_saved_model(folder)
    libraries, names = select(graphs.ops_in(saved_model))
    graphs.rename_ops(saved_model, names)
    used = graphs.ops_in(saved_model)
    _check_namespaces(used, getattr(options, "namespace_whitelist", None))

    packed = [*map(functools.partial(_pack, used, with_sources), libraries)]
    xla_ops = []
    if graphs.uses_xla(saved_model):
        # This includes each library's other ops, which gradients may use.
        xla_ops = sorted({saved for name, saved in names.items() if xla.needs_bridge(name)})
    if xla_ops:
        with contextlib.suppress(BuildError):  # `restore` will try to build it again.
            packed.append(Packed.of(own_recipes.BRIDGE_NAME, find_bridge(), with_sources))

    with tempfile.TemporaryDirectory() as temporary:
        overridden = sorted({names[name] for name in names if gradients.is_overridden(name)} & used)
        bundle = write_bundle(Path(temporary, "bundle"), packed, xla_ops, overridden)
        for entry in bundle.entries:
            if entry.is_own and entry.name == own_recipes.BRIDGE_NAME:
                bundle.path(f"{entry.builds[0].file}.ops").write_text("\n".join([*xla_ops, ""]))
        folders.copy_files(str(bundle.folder), os.path.join(folder, folders.BUNDLE))
        manifest = bundle.path(MANIFEST).read_bytes()
    graphs.remember_names(manifest, {saved: name for name, saved in names.items()})
    if packed:
        graphs.mark_as_carrying_libraries(saved_model)
        graph = saved_model.SerializeToString(deterministic=True)
        folders.write(os.path.join(folder, folders.GRAPH), graph)
        tf_private.write_fingerprint(folder)


def _check_namespaces(used: set[str], allowed: list[str] | None) -> None:
    namespaces = {name.partition(">")[0] for name in used if ">" in name}
    if allowed is not None and (refused := sorted(namespaces - set(allowed))):
        raise ValueError(
            f"The model has ops from non-whitelisted namespaces. Add {', '.join(refused)} to the "
            "namespace_whitelist of its SaveOptions."
        )


def _pack(used: set[str], with_sources: bool, library: OpLibrary) -> Packed:
    built, name = library.built, saved_name(library.built)
    if with_sources and not (built.snapshot or built.is_own):
        warnings.warn(
            f"{built.path} is saved without sources, so the model needs this TensorFlow. "
            f"Sources are saved only after tfops.load, and up to {snapshots.MOST_BYTES >> 20} MiB.",
            stacklevel=4,
        )
    packed = Packed.of(name, built, with_sources)
    packed.ops, packed.prefix = sorted(library.defined & used), library.prefix
    if library.prefix:
        ((target, data),) = packed.builds.items()
        if not renaming.can_rename(data) or built.registers.depends_on_names:
            raise Error(
                f"The model uses two versions of {min(built.registers.ops, default=name)}, and "
                f"{built.path} cannot be saved under a second name. Load it with tfops.load."
            )
        packed.builds[target] = renaming.renamed(data, library.prefix, library.names)
    return packed
