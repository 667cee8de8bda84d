"""The graph of a SavedModel, which an export changes before it converts or publishes it."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...runtime import interfaces, tf_private
from ..saving import folders, graphs

_INITIALIZER = "__saved_model_init_op"  # TensorFlow lists it among the signatures.


class SavedGraph:
    def __init__(self, message: Any) -> None:
        self._message = message
        (self._meta,) = self._message.meta_graphs
        self._library = self._meta.graph_def.library
        self.functions = {function.signature.name: function for function in self._library.function}

    @classmethod
    def read(cls, folder: Path) -> SavedGraph:
        return cls(tf_private.read_saved_model(str(folder)))

    def copy(self) -> SavedGraph:
        return SavedGraph(copy.deepcopy(self._message))

    def signature_keys(self) -> list[str]:
        return sorted(set(self._meta.signature_def) - {_INITIALIZER})

    def custom_ops(self) -> set[str]:
        return set(filter(interfaces.is_custom, graphs.ops_in(self._message)))

    def inputs_of(self, key: str) -> dict[str, tf.TensorSpec]:
        """A signature's inputs, in the order of the arguments of the function behind it."""
        inputs = self._meta.signature_def[key].inputs
        names = [*dict.fromkeys([*filter(inputs.__contains__, self._passed_on(key)), *inputs])]
        return {
            name: tf.TensorSpec(inputs[name].tensor_shape, inputs[name].dtype) for name in names
        }

    def composite_outputs(self, key: str) -> list[str]:
        """The names of a signature's outputs that are ragged or sparse."""
        outputs = self._meta.signature_def[key].outputs
        return sorted(name for name in outputs if outputs[name].WhichOneof("encoding") != "name")

    def needed_by(self, keys: Collection[str]) -> list[Any]:
        """The functions that load the model and run these signatures."""
        others = {self._call_of(key) for key in self.signature_keys() if key not in keys}
        names = _called_by(node for node in self._meta.graph_def.node if node.name not in others)
        found: dict[str, Any] = {}
        while names:
            if (name := names.pop()) in self.functions and name not in found:
                found[name] = self.functions[name]
                names += _called_by(found[name].node_def)
        return [*found.values()]

    def add(self, function: Any) -> Any:
        """Returns the graph's own copy of a FunctionDef."""
        if function.signature.name not in self.functions:
            self.functions[function.signature.name] = self._library.function.add()
            self.functions[function.signature.name].CopyFrom(function)
        return self.functions[function.signature.name]

    def remove(self, names: Collection[str]) -> list[str]:
        """Removes functions and those that call them. Returns the attributes that were affected."""
        removed, count = set(names), 0
        while len(removed) > count:
            count = len(removed)
            calling = self.functions.items()
            removed |= {name for name, f in calling if removed.intersection(_called_by(f.node_def))}
        _keep(self._library.function, lambda f: f.signature.name not in removed)
        _keep(self._library.registered_gradients, lambda g: g.gradient_func not in removed)
        self.functions = {function.signature.name: function for function in self._library.function}
        return _remove_from_objects(self._meta.object_graph_def, removed)

    def turn_xla_off(self) -> None:
        """XLA needs static shapes, which a fallback may not have, and other runtimes lack it."""
        for function in self.functions.values():
            for holder in (function, *function.node_def):
                tf_private.forget_must_compile(holder)
        for node in self._meta.object_graph_def.nodes:
            if node.WhichOneof("kind") == "function":
                node.function.function_spec.ClearField("jit_compile")

    def write(self, folder: Path) -> None:
        listed = self._meta.meta_info_def.stripped_op_list.op
        del listed[:]
        definitions = map(tf_private.op_definition, sorted(graphs.ops_in(self._message)))
        listed.extend(filter(None, definitions))
        (folder / folders.GRAPH).write_bytes(self._message.SerializeToString(deterministic=True))
        tf_private.write_fingerprint(str(folder))

    def _call_of(self, key: str) -> str | None:
        """The name of the node that calls a signature's function."""
        outputs = self._meta.signature_def[key].outputs.values()
        return next((output.name.partition(":")[0] for output in outputs), None)

    def _passed_on(self, key: str) -> list[str]:
        """A signature sorts its inputs by name, and passes them on in their first order.

        A model that was restored and saved again has one such wrapper inside another.
        """
        nodes = [node for node in self._meta.graph_def.node if node.name == self._call_of(key)]
        order: list[str] = []
        while wrappers := [name for name in _called_by(nodes) if "signature_wrapper" in name]:
            wrapper = self.functions[wrappers[0]]
            nodes = wrapper.node_def
            names = {
                argument.name: tf_private.name_given_to(wrapper, position)
                for position, argument in enumerate(wrapper.signature.input_arg)
            }
            order = [names[x] for node in nodes for x in node.input if x in names]
        return order


def _called_by(nodes: Iterable[Any]) -> list[str]:
    """The names of the functions that the nodes call, among other names."""
    names = []
    for node in nodes:
        names.append(node.op)
        for value in node.attr.values():
            names += [value.func.name, *(function.name for function in value.list.func)]
    return names


def _remove_from_objects(objects: Any, removed: set[str]) -> list[str]:
    affected, emptied = set(), set()
    for number, node in enumerate(objects.nodes):
        traces = node.function.concrete_functions
        if removed.intersection([*traces, node.bare_concrete_function.concrete_function_name]):
            affected.add(number)
            _keep(traces, lambda name: name not in removed)
            if not traces:
                emptied.add(number)
                node.user_object.identifier = "_generic_user_object"
    for name in removed.intersection(objects.concrete_functions):
        del objects.concrete_functions[name]
    # The children of a function are its traces, which have no names of the user's.
    owners = [node for number, node in enumerate(objects.nodes) if number not in affected]
    names = {c.local_name for node in owners for c in node.children if c.node_id in affected}
    for node in objects.nodes:
        _keep(node.children, lambda child: child.node_id not in emptied)
    return sorted(names)


def _keep(repeated: Any, is_kept: Any) -> None:
    for position in reversed(range(len(repeated))):
        if not is_kept(repeated[position]):
            del repeated[position]
