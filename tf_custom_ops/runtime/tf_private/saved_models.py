"""Reading the graph of a SavedModel, and changing it as TensorFlow reads it."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from .importing import private_module

_fingerprinting = private_module("python.saved_model.fingerprinting_utils")
_loader = private_module("python.saved_model.loader_impl")


def read_saved_model(folder: str) -> Any:
    """The SavedModel message as it is on disk, without the changes of `intercept_saved_models`."""
    return inspect.unwrap(_loader.parse_saved_model)(folder)


def write_fingerprint(folder: str) -> None:
    _fingerprinting.write_fingerprint(folder)


def name_given_to(function_def: Any, position: int) -> str:
    """The name of an argument as its caller knows it. The FunctionDef's own is in lower case."""
    attrs = function_def.arg_attr[position].attr
    return str(attrs["_user_specified_name"].s.decode()) if "_user_specified_name" in attrs else ""


def definition_with_shapes(concrete: Any) -> Any:
    """A concrete function's FunctionDef, whose nodes state their shapes as saved ones do."""
    definition = copy.deepcopy(concrete.function_def)
    for node in definition.node_def:
        outputs = concrete.graph.get_operation_by_name(node.name).outputs
        node.attr["_output_shapes"].list.shape.extend(y.shape.as_proto() for y in outputs)
    return definition


def intercept_saved_models(change: Callable[[Any, Any], None]) -> None:
    """From now on, `change(folder, SavedModel)` edits each model that TensorFlow reads."""
    original = _loader.parse_saved_model

    @functools.wraps(original)
    def parse(folder: Any) -> Any:
        saved_model = original(folder)
        change(folder, saved_model)
        return saved_model

    _loader.parse_saved_model = parse
