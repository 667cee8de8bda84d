"""The fallbacks of ops: Python functions that compute the same with TensorFlow's own ops."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..base.errors import Error
from . import interfaces, registry, signatures, tf_private
from .signatures import SPLITS_SUFFIX

Fallback = Callable[..., Any]

_registered: dict[str, Fallback] = {}


def register(op_name: str, function: Fallback) -> None:
    declared = interfaces.declared_name(op_name)
    if not callable(function):
        raise Error(f"The fallback of {declared} must be a function, not {function!r}")
    if not interfaces.is_custom(op_name):
        raise Error(f"{op_name} is one of TensorFlow's own ops, so it needs no fallback")
    if takes_resources(op_name):
        raise Error(f"{declared} cannot have a fallback, since it uses a variable or a state")
    _registered[op_name] = function


def function_of(op_name: str) -> Fallback | None:
    """An op shares its fallback with the other builds of its sources, and with their edits."""
    if op_name in _registered or not (_registered and (owner := registry.owner_of(op_name))):
        return _registered.get(op_name)
    declared = interfaces.declared_name(op_name)
    versions = [entry.code for entry in registry.entries() if declared in entry.code.names]
    families = {v.family for v in versions if registry.have_same_sources(v.built, owner.code.built)}
    names = [
        version.names[declared] for version in reversed(versions) if version.family in families
    ]
    return next((_registered[name] for name in names if name in _registered), None)


def of_every_op() -> dict[str, Fallback]:
    loaded = [name for entry in registry.entries() for name in entry.code.defined]
    found = {name: function_of(name) for name in {*_registered, *loaded}} if _registered else {}
    return {name: function for name, function in found.items() if function}


def takes_resources(op_name: str) -> bool:
    definition = tf_private.op_definition(op_name)
    parts = (*definition.input_arg, *definition.output_arg)
    return any(part.is_ref or part.type == tf.resource.as_datatype_enum for part in parts)


def trace(
    op_name: str,
    function: Fallback,
    specs: Sequence[tf.TensorSpec],
    attrs: Mapping[str, Any],
    finish: Callable[[list[Any]], list[Any]] = list,
) -> Any:
    """Traces a fallback for one node, with the node's input tensors as its arguments.

    The concrete function returns what `finish` makes of a list with each of the node's output
    tensors. An output that the fallback leaves out is None.
    """

    @tf.autograph.experimental.do_not_convert
    def arguments(inputs: Sequence[tf.Tensor]) -> Any:
        return _bound(function, *_arguments_of(op_name, inputs, attrs))

    @tf.autograph.experimental.do_not_convert
    def outputs(result: Any) -> Any:
        return finish(_output_tensors(op_name, result, attrs))

    # AutoGraph converts only the author's function, which may use `if` and `for` on tensors.
    def fallback(*inputs: tf.Tensor) -> Any:
        positional, keywords = arguments(inputs)
        return outputs(function(*positional, **keywords))

    return tf.function(fallback, specs).get_concrete_function()


def _arguments_of(
    op_name: str, inputs: Sequence[tf.Tensor], attrs: Mapping[str, Any]
) -> tuple[dict[str, Any], set[str]]:
    """The op function's arguments in their order, and the names of those that may be left out."""
    definition = tf_private.op_definition(op_name)
    arguments = interfaces.by_name(definition.input_arg, attrs.__getitem__, inputs)
    for name in signatures.optional_inputs(op_name):
        arguments[name] = arguments[name][0] if arguments[name] else None
    for name in filter(arguments.__contains__, signatures.tensors_of_kind(op_name, "ragged")):
        splits = arguments.pop(name + SPLITS_SUFFIX)
        arguments[name] = tf.RaggedTensor.from_row_splits(arguments[name], splits, validate=False)
    needless = {name for name, value in arguments.items() if value is None}

    defaults = interfaces.attribute_values(definition, {})
    for attr in sorted(interfaces.own_attributes(definition), key=lambda a: a.name in defaults):
        arguments[attr.name] = _as_written(attr.type, attrs[attr.name])
        if attr.name in defaults and attr.type != "tensor":
            is_default = arguments[attr.name] == _as_written(attr.type, defaults[attr.name])
            needless |= {attr.name} if is_default else set()
    for name in signatures.tensors_of_kind(op_name, "random"):  # A seed comes last.
        arguments[name] = arguments.pop(name)
        needless.add(name)
    return arguments, needless


def _as_written(kind: str, value: Any) -> Any:
    """An attribute's value in the form that a caller would give it."""
    if kind.startswith("list("):
        return [_as_written(kind[len("list(") : -1], element) for element in value]
    if isinstance(value, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    if kind == "float":  # The kernel gets only 32 bits of it.
        return float(tf.float32.as_numpy_dtype(value))
    return tf.as_dtype(value) if kind == "type" else value


def _bound(
    function: Fallback, arguments: Mapping[str, Any], needless: set[str]
) -> tuple[list[Any], dict[str, Any]]:
    """A parameter gets the argument of its name, or else the one in its place."""
    parameters = [*inspect.signature(function).parameters.values()]
    # TensorFlow adds an underscore to a name that Python reserves.
    named = {p.name: n for p in parameters for n in arguments if p.name in (n, f"{n}_")}
    left = {name: value for name, value in arguments.items() if name not in named.values()}
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for parameter, in_its_place in zip(parameters, [*arguments, *[None] * len(parameters)]):
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += [left.pop(name) for name in list(left)]
        elif parameter.kind is parameter.VAR_KEYWORD:
            keywords |= {name: left.pop(name) for name in list(left)}
        elif parameter.name in named and parameter.kind is parameter.KEYWORD_ONLY:
            keywords[parameter.name] = arguments[named[parameter.name]]
        elif parameter.name in named:
            positional.append(arguments[named[parameter.name]])
        elif in_its_place in left and parameter.kind is not parameter.KEYWORD_ONLY:
            positional.append(left.pop(in_its_place))
        elif parameter.default is parameter.empty:
            raise TypeError(f"it takes {parameter.name}, but the op has {', '.join(arguments)}")
        elif parameter.kind is not parameter.KEYWORD_ONLY:
            positional.append(parameter.default)
    if ignored := [name for name in left if name not in needless]:
        raise TypeError(f"it does not take {', '.join(ignored)}, which this call of the op has")
    return positional, keywords


def _output_tensors(op_name: str, result: Any, attrs: Mapping[str, Any]) -> list[tf.Tensor | None]:
    outputs = tf_private.op_definition(op_name).output_arg
    ragged = signatures.tensors_of_kind(op_name, "ragged")
    returned = [o for o in outputs if o.name not in [name + SPLITS_SUFFIX for name in ragged]]
    values = [result] if len(returned) == 1 else result
    if not isinstance(values, (list, tuple)) or len(values) != len(returned):
        raise TypeError(f"it must return a tuple of {', '.join(o.name for o in returned)}")

    tensors: list[tf.Tensor | None] = []
    for output, value in zip(returned, values):
        dtypes = interfaces.dtypes_of(output, attrs.__getitem__)
        if output.name in ragged:
            if getattr(value, "ragged_rank", None) != 1:
                raise TypeError(f"{output.name} must be a tf.RaggedTensor with ragged_rank 1")
            parts, dtypes = [value.values, tf.cast(value.row_splits, tf.int64)], [*dtypes, tf.int64]
        else:
            parts = value if interfaces.is_list(output) else [value]
        if not isinstance(parts, (list, tuple)) or len(parts) != len(dtypes):
            raise TypeError(f"{output.name} must be a list of {len(dtypes)} tensors")
        for part, dtype in zip(parts, dtypes):
            tensor = None if part is None else tf.convert_to_tensor(part, dtype_hint=dtype)
            if tensor is not None and tensor.dtype != dtype:
                raise TypeError(f"its {output.name} is {tensor.dtype.name}, not {dtype.name}")
            tensors.append(tensor)
    return tensors
