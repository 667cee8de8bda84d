"""Giving a saved graph's ops the names that their code has in this process, as it is read.

This serves `restore`, and also a `tf.saved_model.load` that follows `restore_ops` or `save`.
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
    """`names` has the registered name for each saved one, in models with this manifest."""
    if _by_manifest or any(saved != name for saved, name in names.items()):
        if not _by_manifest:
            tf_private.intercept_saved_models(_use_registered_names)
        _by_manifest[manifest] = names


def _use_registered_names(folder: StrPath, saved_model: Any) -> None:
    path = os.path.join(os.fsdecode(folder), folders.BUNDLE, MANIFEST)
    manifest = folders.read(path) if tf.io.gfile.exists(path) else b""
    names = _by_manifest.get(manifest)
    if names and (graphs.carries_libraries(saved_model) or json.loads(manifest)["format"] == 1):
        graphs.rename_ops(saved_model, names)
