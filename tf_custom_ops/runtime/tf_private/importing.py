"""Importing TensorFlow's private modules, any of which a new release may have moved."""

import importlib
from typing import Any

import tensorflow as tf

from ...base.errors import Error


class MissingModule:
    """Replaces a module that this TensorFlow lacks, so that only the features that use it fail."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        raise Error(
            f"This feature needs {self._name}, which TensorFlow {tf.__version__} does not have. "
            "Upgrade tf_custom_ops, or use an earlier TensorFlow."
        )


def private_module(name: str) -> Any:
    try:
        return importlib.import_module(f"tensorflow.{name}")
    except ImportError:
        return MissingModule(f"tensorflow.{name}")
