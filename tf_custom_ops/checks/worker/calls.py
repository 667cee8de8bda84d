"""One recorded call of one op, which a check can change and run again."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ...runtime import interfaces, signatures, tf_private
from ...workers import resources
from ...workers.arrays import Array, dtype_of, is_numeric, to_array, to_own_tensor, total_bytes
from ...workers.resources import SavedState
from ..messages import SavedCall, SavedVariable
from .histories import Handle, History

_LARGEST_CONSTANT = 64


@dataclass(frozen=True)
class Call:
    op: str
    # A variable is held as its value, a state as a `SavedState`, another resource as a `Handle`.
    inputs: list[Array]
    # Includes the attributes that the inputs imply. A dtype is stored as its enum value.
    attrs: dict[str, Any]
    output_count: int
    in_gradient: bool = False
    history: History | None = None  # If the call takes or makes a `Handle`.
    position: int = 0  # In the history.
    # For an input that is the same variable as another, that one's position.
    aliases: Mapping[int, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        declared = interfaces.declared_name(self.op).removesuffix(signatures.DERIVATIVE_SUFFIX)
        return f"the derivative of {declared}" if self.is_derivative else declared

    @property
    def is_derivative(self) -> bool:
        """Whether this is the second op of a `TFOPS_DIFFERENTIABLE`, which its author never saw."""
        return signatures.is_derivative(self.op)

    @property
    def definition(self) -> Any:
        return tf_private.op_definition(self.op)

    @property
    def input_names(self) -> list[str]:
        return self._names(self.definition.input_arg)

    @property
    def output_names(self) -> list[str]:
        return self._names(self.definition.output_arg)

    @property
    def result_names(self) -> list[str]:
        names = self.input_names
        left = [resources.name_after_call(names[i], self.inputs[i].dtype) for i in self.variables]
        later = self.history.names_after(self.position) if self.history else []
        return [*self.output_names, *left, *later]

    @functools.cached_property
    def variables(self) -> list[int]:
        """The positions of the inputs that are passed as fresh variables, states included."""
        return [
            index
            for index, (argument, value) in enumerate(zip(self.input_arguments(), self.inputs))
            if _dtype_of(argument, self.attrs) == tf.resource.as_datatype_enum
            and isinstance(value, (np.ndarray, SavedState))
        ]

    @property
    def states(self) -> list[int]:
        return [index for index, value in enumerate(self.inputs) if isinstance(value, SavedState)]

    @property
    def ragged(self) -> list[int]:
        """The positions of the values of ragged inputs. The row splits follow each."""
        signature = signatures.signature_behind(self.op)
        kinds = signature.kinds if signature else {}
        return [i for i, name in enumerate(self.input_names) if kinds.get(name) == "ragged"]

    @property
    def takes_handles(self) -> bool:
        return any(isinstance(value, Handle) for value in self.inputs)

    @property
    def is_seeded(self) -> bool:
        return resources.has_seed_attributes(self.op)

    @property
    def is_repeatable(self) -> bool:
        """Whether `tensors` can make a fresh copy of every input."""
        return not any(isinstance(value, tf.Tensor) for value in self.inputs)

    @property
    def arrays(self) -> dict[int, Array]:
        """The inputs that a check can vary, by position."""
        return {i: value for i, value in enumerate(self.inputs) if isinstance(value, np.ndarray)}

    @property
    def input_bytes(self) -> int:
        return total_bytes(self.inputs)

    @property
    def has_only_arrays(self) -> bool:
        return all(isinstance(array, np.ndarray) for array in self.inputs)

    @property
    def list_length_attrs(self) -> set[str]:
        return {a.number_attr for a in (*self.definition.input_arg, *self.definition.output_arg)}

    def input_arguments(self) -> list[Any]:
        """The ArgDef of each input."""
        return interfaces.for_each_tensor(self.definition.input_arg, self.attrs.__getitem__)

    def with_inputs(self, changed: Mapping[int, Array]) -> Call:
        return replace(self, inputs=[changed.get(i, old) for i, old in enumerate(self.inputs)])

    def with_attrs(self, changed: Mapping[str, Any]) -> Call:
        return replace(self, attrs={**self.attrs, **changed})

    def with_length(self, attr: str, length: int) -> Call:
        """The call with the input lists that `attr` counts shortened, or padded by repetition."""
        lists = self.grouped(self.inputs)
        inputs: list[Array] = []
        for arg in self.definition.input_arg:
            arrays = lists[arg.name] if interfaces.is_list(arg) else [lists[arg.name]]
            inputs += (
                (arrays + arrays[-1:] * length)[:length] if arg.number_attr == attr else arrays
            )
        call = replace(self.with_attrs({attr: length}), inputs=inputs)
        return replace(call, output_count=len(call.output_names))

    def placed_in(self, history: History, outputs: Sequence[tf.Tensor]) -> Call:
        """Adds the call to the history, if it takes or has made a resource of its own type."""
        made = {
            index: Handle(resources.identity_of(output))
            for index, output in enumerate(outputs)
            if output.dtype == tf.resource and resources.variable_dtype(output) is None
        }
        if not (made or self.takes_handles):
            return self
        history.add(self, made, outputs)
        return replace(self, history=history, position=len(history.events) - 1)

    def tensors(self) -> list[tf.Tensor]:
        """Fresh inputs: copies of tensors, variables and states, and resources that are made anew.

        The kernel's own random numbers start again too.
        """
        if self.history:
            self.history.run_until(self.position)
        elif self.is_seeded:
            tf_private.restart_kernels()
        return self.input_tensors(self.history.tensors if self.history else {})

    def input_tensors(self, handles: Mapping[Handle, tf.Tensor]) -> list[tf.Tensor]:
        tensors = [
            resources.new_handle(value)
            if index in self.variables
            else handles[value]
            if isinstance(value, Handle)
            else to_own_tensor(value)
            for index, value in enumerate(self.inputs)
        ]
        return [tensors[self.aliases.get(index, index)] for index in range(len(tensors))]

    def contents(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """The inputs, with a tensor that shares a variable's memory in place of its handle."""
        return [
            resources.read(tensor, dtype_of(value)) if index in self.variables else tensor
            for index, (tensor, value) in enumerate(zip(tensors, self.inputs))
        ]

    def apply(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        attrs = self.attrs
        if self.is_seeded and not (attrs.get("seed") or attrs.get("seed2")):
            attrs = {**attrs, "seed": 1}  # With two zeros, the kernel would choose its own seeds.
        return tf_private.run_op(self.op, tensors, attrs, self.output_count)

    def results(self, tensors: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]) -> list[Array]:
        """The outputs, and then what the call has left in its variables and other resources."""
        contents = self.contents(tensors)
        left = [
            resources.checksum(contents[i], minds_order=True) if i in self.states else contents[i]
            for i in self.variables
        ]
        later = self.history.run_after(self.position, outputs) if self.history else []
        return [*map(to_array, [*outputs, *left]), *later]

    def run(self, inputs: Sequence[Array] | None = None) -> list[Array]:
        """Returns the results that `result_names` names."""
        call = self if inputs is None else replace(self, inputs=list(inputs))
        tensors = call.tensors()
        return call.results(tensors, call.apply(tensors))

    def gradient_error(self) -> Exception | None:
        """Runs the call and its gradient, and returns what went wrong, if anything did."""
        tensors = self.tensors()
        sources = [tensor for tensor in tensors if tensor.dtype.is_floating]
        try:
            with tf.GradientTape() as tape:
                tape.watch(sources)
                targets = [y for y in self.apply(tensors) if y.dtype.is_floating]
            gradients = tape.gradient(targets, sources) if targets and sources else []
        except Exception as error:
            return error
        for x, gradient in zip(sources, gradients):
            if gradient is not None and gradient.dtype != x.dtype:
                return TypeError(f"it is {gradient.dtype.name}, for an input in {x.dtype.name}")
        return None

    def saved(self) -> SavedCall:
        kinds = " ".join(attr.type for attr in self.definition.attr)
        if "func" in kinds or "tensor" in kinds or self.takes_handles or not self.is_repeatable:
            return SavedCall(self.op, None, {})
        inputs = [SavedVariable(x) if i in self.variables else x for i, x in enumerate(self.inputs)]
        inputs = [inputs[self.aliases.get(index, index)] for index in range(len(inputs))]
        return SavedCall(self.op, self.grouped(inputs), self.own_attrs())

    def infer_shapes(self, shapes: Sequence[Any] | None = None) -> list[tf.TensorShape]:
        """Runs the shape function. Without `shapes`, small inputs are constants that it reads."""

        def symbolic(index: int, value: Array) -> tf.Tensor:
            dtype, shape = dtype_of(value), value.shape if shapes is None else shapes[index]
            if index in self.variables:
                return tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape)
            if shapes is None and is_numeric(value) and value.size <= _LARGEST_CONSTANT:
                return tf.constant(value, dtype)
            return tf.raw_ops.Placeholder(dtype=dtype, shape=shape)

        with tf.Graph().as_default():
            inputs = [symbolic(index, value) for index, value in enumerate(self.inputs)]
            arguments = {**self.grouped(inputs), **self.own_attrs()}
            return [output.shape for output in tf_private.add_op_to_graph(self.op, arguments)]

    def grouped(self, values: Sequence[Any]) -> dict[str, Any]:
        """Groups one value for each input tensor by the name of the op's argument."""
        return interfaces.by_name(self.definition.input_arg, self.attrs.__getitem__, values)

    def own_attrs(self) -> dict[str, Any]:
        """The attributes that a caller of the op's Python function passes, in that form."""
        return {
            attr.name: tf.nest.map_structure(tf.as_dtype, self.attrs[attr.name])
            if attr.type in ("type", "list(type)")
            else self.attrs[attr.name]
            for attr in interfaces.own_attributes(self.definition)
            if attr.name in self.attrs
        }

    def _count(self, argument: Any) -> int:
        return interfaces.tensor_count(argument, self.attrs.__getitem__)

    def _names(self, arguments: Sequence[Any]) -> list[str]:
        return [
            f"{argument.name}[{i}]" if interfaces.is_list(argument) else argument.name
            for argument in arguments
            for i in range(self._count(argument))
        ]


def _dtype_of(argument: Any, attrs: Mapping[str, Any]) -> int:
    """The enum value of an input's dtype, or 0 for a list of mixed dtypes."""
    return int(attrs.get(argument.type_attr, argument.type))
