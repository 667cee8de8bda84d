"""TensorFlow's generated Python functions."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import arguments, tf_private
from .library import Library

BAD_DOC_ADVICE = (
    "TensorFlow pastes names and docs into Python. Remove triple quotes, backslashes and text that "
    "is not UTF-8 from .Doc(), and rename any attribute that is a Python keyword"
)


def wrappers_in(module: ModuleType) -> dict[str, Callable[..., Any]]:
    wrappers = {
        name: arguments.with_conversions(value)
        for name, value in vars(module).items()
        if tf_private.op_name_of(value)
    }
    vars(module).update(wrappers)  # A `tf.raw_ops` form is recognised by its place in the module.
    return wrappers


def functions_of(library: Library) -> dict[str, Callable[..., Any]]:
    """`bin_mean` and its like, without the `tf.raw_ops` forms, which are in CamelCase."""
    return {
        n: value for n, value in vars(library).items() if callable(value) and not n[0].isupper()
    }
