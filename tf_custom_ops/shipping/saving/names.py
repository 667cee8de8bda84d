"""Giving a saved graph's ops the names that their code has in this process, as it is read.

This applies to `restore`, and also to a `tf.saved_model.load` after `restore_ops` or `save`.
"""

from __future__ import annotations

import json
import os
from typing import Any

import tensorflow as tf

from ...base.files import StrPath
from ...loading.bundles.manifest import MANIFEST
from ...runtime import tf_private
from . import folders, graphs

_by_manifest: dict[bytes, dict[str, str]] = {}


def remember_names(manifest: bytes, names: dict[str, str]) -> None:
    """`names` maps saved op names to registered ones, for every model with this manifest."""
    if not _by_manifest:
        if all(saved == name for saved, name in names.items()):
            return  # Leave TensorFlow's loader alone until an op needs renaming.
        tf_private.intercept_saved_models(_use_registered_names)
    _by_manifest[manifest] = names


def _use_registered_names(folder: StrPath, saved_model: Any) -> None:
    path = os.path.join(os.fsdecode(folder), folders.BUNDLE, MANIFEST)
    manifest = folders.read(path) if tf.io.gfile.exists(path) else b""
    names = _by_manifest.get(manifest)
    # Format 1 put no mark in the graph.
    if names and (graphs.carries_libraries(saved_model) or json.loads(manifest)["format"] == 1):
        graphs.rename_ops(saved_model, names)
