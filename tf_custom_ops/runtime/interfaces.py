"""The names and interfaces of ops.

TensorFlow knows an op by its name alone, and keeps the first definition for ever. So when other
code has taken an op's declared name, the op is registered under a prefix: `Version01234567>Scale`.
"""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from ..base.files import digest_values
from ..inspection import tensorflows_ops
from . import tf_private

_PREFIX = re.compile(r"^Version\d{8}>")
# By an attribute's type, the field of TensorFlow's message that holds it, and its Python form.
_ATTRIBUTE_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "int": ("i", int),
    "float": ("f", float),
    "bool": ("b", bool),
    "string": ("s", bytes),
    "type": ("type", tf.as_dtype),
    "shape": ("shape", tf.TensorShape),
    "tensor": ("tensor", tf.make_ndarray),
}


def declared_name(name: str) -> str:
    return _PREFIX.sub("", name)


def prefix_of(name: str) -> str:
    return name.removesuffix(declared_name(name))


def prefixes_for(code: str) -> Iterator[str]:
    """Prefixes are derived from the code, so a graph saved with one never runs other code."""
    for attempt in itertools.count():
        yield f"Version{int(digest_values(code, attempt), 16) % 10**8:08}>"


def are_free(prefix: str, declared_names: Collection[str]) -> bool:
    return not any(tf_private.op_definition(prefix + name) for name in declared_names)


def is_custom(name: str) -> bool:
    """False for TensorFlow's own ops, and for a function that a graph calls by its name."""
    if name.startswith("_") or hasattr(tf.raw_ops, name) or not tf_private.op_definition(name):
        return False
    return ">" in name or name not in tensorflows_ops()


def tensor_count(argument: Any, get_attr: Callable[[str], Any]) -> int:
    """How many tensors an input or output has, in an op with these attributes."""
    if argument.number_attr:
        return int(get_attr(argument.number_attr))
    return len(get_attr(argument.type_list_attr)) if argument.type_list_attr else 1


def for_each_tensor(arguments: Iterable[Any], get_attr: Callable[[str], Any]) -> list[Any]:
    """Repeats each input's or output's ArgDef once for each of its tensors."""
    return [argument for argument in arguments for _ in range(tensor_count(argument, get_attr))]


def is_list(argument: Any) -> bool:
    return bool(argument.number_attr or argument.type_list_attr)


def by_name(
    arguments: Iterable[Any], get_attr: Callable[[str], Any], values: Iterable[Any]
) -> dict[str, Any]:
    """Groups one value for each tensor by its input's or output's name. A list gets a list."""
    rest = iter(values)
    return {
        argument.name: [next(rest) for _ in range(tensor_count(argument, get_attr))]
        if is_list(argument)
        else next(rest)
        for argument in arguments
    }


def dtypes_of(argument: Any, get_attr: Callable[[str], Any]) -> list[tf.DType]:
    """The dtype of each tensor of an input or output."""
    if argument.type_list_attr:
        return [*map(tf.as_dtype, get_attr(argument.type_list_attr))]
    dtype = tf.as_dtype(argument.type or get_attr(argument.type_attr))
    return [dtype] * tensor_count(argument, get_attr)


def own_attributes(definition: Any) -> list[Any]:
    """The attributes that a caller of the op's function passes, since no input implies them."""
    inputs = definition.input_arg
    implied = {name for a in inputs for name in (a.type_attr, a.number_attr, a.type_list_attr)}
    return [attr for attr in definition.attr if attr.name not in implied]


def attribute_values(definition: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Python values for the attributes of a NodeDef, and for the defaults that it leaves out."""
    values = {}
    for attr in definition.attr:
        if attr.name in given or attr.HasField("default_value"):
            message = given.get(attr.name, attr.default_value)
            kind = attr.type.removeprefix("list(").removesuffix(")")
            field, convert = _ATTRIBUTE_FIELDS.get(kind, (kind, lambda value: value))
            values[attr.name] = (
                convert(getattr(message, field))
                if kind == attr.type
                else [*map(convert, getattr(message.list, field))]
            )
    return values


def have_same_interface(first: Any, second: Any) -> bool:
    """Whether two OpDefs have the same inputs, outputs and attributes."""
    return bool(_interface(first) == _interface(second))


def _interface(definition: Any) -> Any:
    bare = copy.deepcopy(definition)
    bare.name = bare.summary = ""
    for part in (bare, *bare.input_arg, *bare.output_arg, *bare.attr):
        part.description = ""
    for attr in bare.attr:
        attr.allowed_values.list.type.sort()
        attr.allowed_values.list.s.sort()
    return bare
