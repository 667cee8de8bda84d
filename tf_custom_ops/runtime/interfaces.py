"""The name that each version of a reloaded op is registered under.

TensorFlow's definition of an op cannot change, since graphs rely on it. So a version with another
interface gets a temporary name, and one with an interface seen before gets that one's name.
"""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from . import tf_private

_current_names: dict[str, str] = {}

# As it appears in Python names: reloaded1_bin_mean and Reloaded1_BinMean.
TEMPORARY_PREFIX = re.compile(r"^[Rr]eloaded\d+_")


def current_name(declared_name: str) -> str:
    return _current_names.get(declared_name, declared_name)


def declared_name(name: str) -> str:
    return re.sub(r"^Reloaded\d+>", "", name)


def is_custom(name: str) -> bool:
    """False for TensorFlow's own ops, and for a function that a graph calls by its name."""
    is_tensorflows = name.startswith("_") or hasattr(tf.raw_ops, name)
    return not is_tensorflows and tf_private.op_definition(name) is not None


def set_current_name(declared_name: str, name: str) -> None:
    _current_names[declared_name] = name


def tensor_count(argument: Any, get_attr: Callable[[str], Any]) -> int:
    """How many tensors an ArgDef stands for, in an op with these attributes."""
    if argument.number_attr:
        return int(get_attr(argument.number_attr))
    return len(get_attr(argument.type_list_attr)) if argument.type_list_attr else 1


def name_for(definition: Any) -> str:
    temporary = (f"Reloaded{number}>{definition.name}" for number in itertools.count(1))
    return next(
        name
        for name in itertools.chain([definition.name], temporary)
        if (registered := tf_private.op_definition(name)) is None
        or _interface(registered) == _interface(definition)
    )


def _interface(definition: Any) -> Any:
    bare = copy.deepcopy(definition)
    bare.name = bare.summary = ""
    for part in (bare, *bare.input_arg, *bare.output_arg, *bare.attr):
        part.description = ""
    for attr in bare.attr:
        attr.allowed_values.list.type.sort()
        attr.allowed_values.list.s.sort()
    return bare
