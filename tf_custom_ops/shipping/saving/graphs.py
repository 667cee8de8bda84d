"""The ops in a SavedModel's graphs, and renaming them as the model is written or read."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from ...base.files import StrPath
from ...loading.bundles.manifest import MANIFEST
from ...runtime import tf_private
from . import folders, format_1

# This goes in a MetaGraph's meta_graph_version, which TensorFlow leaves for users to fill.
_CARRIES_LIBRARIES = "with tfops libraries"

_by_manifest: dict[bytes, dict[str, str]] = {}


def ops_in(saved_model: Any) -> set[str]:
    return {node.op for node in _nodes(saved_model)}


def rename_ops(saved_model: Any, names: Mapping[str, str]) -> None:
    for node in _nodes(saved_model):
        node.op = names.get(node.op, node.op)
    for meta in saved_model.meta_graphs:
        listed = meta.meta_info_def.stripped_op_list.op
        by_name = {names.get(op.name, op.name): op.SerializeToString() for op in listed}
        del listed[:]
        for name, definition in sorted(by_name.items()):
            listed.add().ParseFromString(definition)
            listed[-1].name = name


def remember_names(manifest: bytes, names: dict[str, str]) -> None:
    """`names` maps saved op names to registered ones, for every model with this manifest.

    It applies whenever TensorFlow reads such a model, so also to a plain `tf.saved_model.load`.
    """
    if not _by_manifest:
        if all(saved == name for saved, name in names.items()) and not _has_format_1(manifest):
            return  # Leave TensorFlow's loader alone until a graph needs a change.
        tf_private.intercept_saved_models(_adapt_to_loaded_ops)
    _by_manifest[manifest] = names


def _adapt_to_loaded_ops(folder: StrPath, saved_model: Any) -> None:
    path = os.path.join(os.fsdecode(folder), folders.BUNDLE, MANIFEST)
    manifest = folders.read(path) if tf.io.gfile.exists(path) else b""
    names = _by_manifest.get(manifest)
    if names and _has_format_1(manifest):  # That format put no mark in the graph.
        for meta in saved_model.meta_graphs:
            format_1.stop_box_gradients(meta)
        rename_ops(saved_model, names)
    elif names and carries_libraries(saved_model):
        rename_ops(saved_model, names)


def _has_format_1(manifest: bytes) -> bool:
    return bool(json.loads(manifest)["format"] == 1)


def uses_xla(saved_model: Any) -> bool:
    return any(map(tf_private.must_compile, _functions(saved_model)))


def mark_as_carrying_libraries(saved_model: Any) -> None:
    """The mark distinguishes a model that has lost its libraries from one that never had any."""
    for meta in saved_model.meta_graphs:
        meta.meta_info_def.meta_graph_version = _CARRIES_LIBRARIES


def carries_libraries(saved_model: Any) -> bool:
    versions = (meta.meta_info_def.meta_graph_version for meta in saved_model.meta_graphs)
    return _CARRIES_LIBRARIES in versions


def _functions(saved_model: Any) -> Iterator[Any]:
    return (f for meta in saved_model.meta_graphs for f in meta.graph_def.library.function)


def _nodes(saved_model: Any) -> Iterator[Any]:
    yield from (node for meta in saved_model.meta_graphs for node in meta.graph_def.node)
    yield from (node for function in _functions(saved_model) for node in function.node_def)
