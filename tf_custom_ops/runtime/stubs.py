"""The text of a .pyi file that describes a library as a module."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any

from . import signatures, tf_private
from .library import Library, functions_of

# Every import is private, so that no op or argument can hide it.
_PREAMBLE = """\
# Written by `tfops stubs`.

import builtins as _builtins
import collections.abc as _abc
import pathlib as _pathlib
import typing as _typing

import numpy.typing as _npt
import tensorflow as _tf

_TensorLike = _typing.Union[_tf.Tensor, _tf.Variable, _npt.ArrayLike]

path: _pathlib.Path
op_names: _builtins.tuple[_builtins.str, ...]
"""
_ATTRIBUTE_TYPES = {
    "int": "_builtins.int",
    "float": "_builtins.float",
    "bool": "_builtins.bool",
    "string": "_builtins.str | _builtins.bytes",
    "type": "_tf.DType | _npt.DTypeLike",
    "shape": "_tf.TensorShape | _abc.Sequence[_builtins.int | None] | None",
}
# Keras's variables and seed generators, and a restored model's states, share no class with these.
_TYPES_BY_KIND = {
    "ragged": "_tf.RaggedTensor | _TensorLike",
    "random": "_typing.Any",
    "state": "_typing.Any",
    "variable": "_typing.Any",
}


def stub_text(library: Library) -> str:
    functions = functions_of(library)
    raw_names = {
        tf_private.op_name_of(value): name
        for name, value in vars(library).items()
        if callable(value) and name not in functions
    }
    parts = [_PREAMBLE]
    for name, function in functions.items():
        op = tf_private.op_definition(str(tf_private.op_name_of(function)))
        parts += _describe(op, function, name, raw_names.get(op.name))
    text = "\n".join(parts)
    # Plain names read better, wherever nothing hides them.
    hidden = {
        *functions,
        *(arg.name for op in library.op_names for arg in tf_private.op_definition(op).output_arg),
    }
    if hidden.isdisjoint(re.findall(r"_builtins\.(\w+)", text)):
        text = text.replace("import builtins as _builtins\n", "").replace("_builtins.", "")
    return text


def _describe(op: Any, function: Callable[..., Any], name: str, raw_name: str | None) -> list[str]:
    types = {attr.name: _attribute_type(attr) for attr in op.attr}
    types.update(
        {arg.name: _one_or_many(arg, "_TensorLike", "_abc.Sequence") for arg in op.input_arg}
    )
    types["name"] = "_builtins.str | None"
    raw_parameters = _parameters(inspect.unwrap(function), types)
    types.update(dict.fromkeys(signatures.optional_inputs(op.name), "_TensorLike | None"))
    signature = signatures.signature_of(op.name)
    kinds = signature.kinds if signature else {}
    types.update(
        {key: _TYPES_BY_KIND[kind] for key, kind in kinds.items() if kind in _TYPES_BY_KIND}
    )
    parameters = _parameters(function, types)

    result_name = f"_{op.name.replace('>', '_')}Output"
    names = [arg.name for arg in op.output_arg]
    # TensorFlow renames a field whose name Python reserves.
    fields = inspect.unwrap(function).__globals__[result_name]._fields if len(names) > 1 else names
    raw_outputs = {
        field: _one_or_many(arg, "_tf.Tensor", "_builtins.list")
        for field, arg in zip(fields, op.output_arg)
    }
    ragged = [output for output in names if kinds.get(output) == "ragged"]
    splits = {output + signatures.SPLITS_SUFFIX for output in ragged}
    outputs = {field: kind for field, kind in raw_outputs.items() if field not in splits}
    outputs.update(dict.fromkeys(ragged, "_tf.RaggedTensor"))

    result, parts = _result(result_name, outputs)
    parts.append(f"def {name}(\n{parameters}) -> {result}:\n{_docstring(function)}\n")
    if raw_name:
        result, classes = _result(f"{result_name}Raw", raw_outputs) if ragged else (result, [])
        parts += [*classes, f"def {raw_name}(\n    *,\n{raw_parameters}) -> {result}: ...\n"]
    return parts


def _result(class_name: str, outputs: dict[str, str]) -> tuple[str, list[str]]:
    """A function's return type, and the definition of that type if it needs one."""
    if len(outputs) < 2:
        return next(iter(outputs.values()), "_tf.Operation | None"), []
    # A field may hide one of tuple's own methods, as "count" and "index" do.
    notes = {field: "  # type: ignore[assignment]" * hasattr(tuple, field) for field in outputs}
    fields = "".join(f"    {field}: {kind}{notes[field]}\n" for field, kind in outputs.items())
    return class_name, [f"class {class_name}(_typing.NamedTuple):\n{fields}"]


def _parameters(function: Callable[..., Any], types: dict[str, str]) -> str:
    lines: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in lines:
            lines.append("*")
        # TensorFlow adds an underscore to a name that Python reserves.
        kind = types.get(name) or types.get(name[:-1], "_typing.Any")
        lines.append(f"{name}: {kind}{'' if parameter.default is parameter.empty else ' = ...'}")
    return "".join(f"    {line},\n" for line in lines)


def _one_or_many(argument: Any, one: str, container: str) -> str:
    return f"{container}[{one}]" if argument.number_attr or argument.type_list_attr else one


def _attribute_type(attr: Any) -> str:
    listed = re.fullmatch(r"list\((\w+)\)", attr.type)
    element = _ATTRIBUTE_TYPES.get(listed[1] if listed else attr.type, "_typing.Any")
    if choices := [choice.decode(errors="replace") for choice in attr.allowed_values.list.s]:
        # op.get_attr gives bytes, and a gradient passes them on.
        element = f"_typing.Literal[{', '.join(map(repr, choices))}] | _builtins.bytes"
    return f"_abc.Sequence[{element}]" if listed else element


def _docstring(function: Callable[..., Any]) -> str:
    text = (inspect.getdoc(function) or "").replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return textwrap.indent(f'"""{text}\n"""', "    ")
