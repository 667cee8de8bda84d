"""One recorded call of one op, which a check can change and run again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ...runtime import interfaces, signatures, tf_private
from ...workers.arrays import Array, dtype_of, is_numeric, to_array, to_tensor, total_bytes
from ..messages import SavedCall

_LARGEST_CONSTANT = 64


@dataclass(frozen=True)
class Call:
    op: str
    inputs: list[Array]
    # Includes the attributes that the inputs imply. A dtype is stored as its enum value.
    attrs: dict[str, Any]
    output_count: int
    in_gradient: bool = False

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

    def tensors(self) -> list[tf.Tensor]:
        """The inputs, copied into memory that TensorFlow allocates and the probe guards."""
        return [
            tf.raw_ops.DeepCopy(x=to_tensor(array)) if is_numeric(array) else to_tensor(array)
            for array in self.inputs
        ]

    def apply(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return tf_private.run_op(self.op, tensors, self.attrs, self.output_count)

    def run(self, inputs: Sequence[Array] | None = None) -> list[Array]:
        call = self if inputs is None else replace(self, inputs=list(inputs))
        return [to_array(output) for output in call.apply(call.tensors())]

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
        if "func" in kinds or "tensor" in kinds or not self.has_only_arrays:
            return SavedCall(self.op, None, {})
        return SavedCall(self.op, self.grouped(self.inputs), self.own_attrs())

    def infer_shapes(self, shapes: Sequence[Any] | None = None) -> list[tf.TensorShape]:
        """Runs the shape function. Without `shapes`, small inputs are constants that it reads."""
        with tf.Graph().as_default():
            inputs = [
                tf.constant(array, dtype_of(array))
                if shapes is None and is_numeric(array) and array.size <= _LARGEST_CONSTANT
                else tf.raw_ops.Placeholder(
                    dtype=dtype_of(array), shape=array.shape if shapes is None else shapes[i]
                )
                for i, array in enumerate(self.inputs)
            ]
            arguments = {**self.grouped(inputs), **self.own_attrs()}
            return [output.shape for output in tf_private.add_op_to_graph(self.op, arguments)]

    def grouped(self, values: Sequence[Any]) -> dict[str, Any]:
        """Groups one value for each input tensor by the name of the op's argument."""
        return interfaces.by_name(self.definition.input_arg, self.attrs.__getitem__, values)

    def own_attrs(self) -> dict[str, Any]:
        """The attributes that a caller of the op's Python function passes, in that form."""
        arguments = self.definition.input_arg
        implied = {n for a in arguments for n in (a.type_attr, a.number_attr, a.type_list_attr)}
        return {
            attr.name: tf.nest.map_structure(tf.as_dtype, self.attrs[attr.name])
            if attr.type in ("type", "list(type)")
            else self.attrs[attr.name]
            for attr in self.definition.attr
            if attr.name in self.attrs and attr.name not in implied
        }

    def _count(self, argument: Any) -> int:
        return interfaces.tensor_count(argument, self.attrs.__getitem__)

    def _names(self, arguments: Sequence[Any]) -> list[str]:
        return [
            f"{argument.name}[{i}]" if interfaces.is_list(argument) else argument.name
            for argument in arguments
            for i in range(self._count(argument))
        ]
