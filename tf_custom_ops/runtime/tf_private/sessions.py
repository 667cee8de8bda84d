"""Running a concrete function in a `tf.compat.v1.Session`, as `PriorityRunner` has to."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .importing import private_module

_c_api = private_module("python.client.pywrap_tf_session")
_function_types = private_module("python.eager.polymorphic_function.function_type_utils")
_record = private_module("python.eager.record")
_variables = private_module("python.ops.resource_variable_ops")


def with_defaults(function: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Adds a `tf.function`'s default arguments, which its concrete functions do not know."""
    bound = _function_types.canonicalize_function_inputs(
        args, kwargs, function.function_type, function._default_values
    )
    return bound.args, bound.kwargs


def inputs_of_call(concrete: Any, args: Any, kwargs: Any) -> tuple[list[Any], list[Any]]:
    """The tensors that this call would pass, and those that the function has captured."""
    # Each kind of concrete function checks and converts its arguments, and ends in _call_flat.
    # So call a copy of the function whose _call_flat just returns them.
    copy: Any = object.__new__(type(concrete))
    vars(copy).update(vars(concrete), _call_flat=lambda tensors, *_, **__: list(tensors))
    found = copy(*args, **kwargs), concrete.captured_inputs
    # A variable, or a distributed one, may be passed in place of its handle.
    passed, captured = ([getattr(value, "handle", value) for value in each] for each in found)
    return passed, captured


def add_call_to_graph(concrete: Any, inputs: Sequence[Any]) -> Any:
    """Returns the call's operation. `inputs` ends with replacements for the captured tensors."""
    concrete._inference_function.call_flat(*inputs)
    # The function may have no output whose `.op` could be returned.
    listed = reversed(tf.compat.v1.get_default_graph().get_operations())
    return next(op for op in listed if op.type.endswith("PartitionedCall"))


def pack_outputs(concrete: Any, tensors: Sequence[Any]) -> Any:
    return concrete.function_type.pack_output(tensors)


def record_call(concrete: Any, inputs: Any, outputs: Any, gradient: Callable[..., Any]) -> None:
    """Records on gradient tapes a call of the function that ran in a session."""
    if _record.could_possibly_record():
        for variable in concrete.variables:
            _variables.variable_accessed(variable)
        _record.record_operation(concrete.name, list(outputs), list(inputs), gradient)


def prepare_run(session: Any, feeds: Sequence[Any], op: Any) -> Callable[..., list[Any]]:
    """`session.run` of one op and its outputs, without the Python that would be the same each time.

    The result takes an eager tensor for each feed, RunOptions, and RunMetadata or None.
    """
    session._extend_graph()
    inputs, outputs = ([t._as_tf_output() for t in each] for each in (feeds, op.outputs))

    def run(tensors: Sequence[Any], options: Any, metadata: Any) -> list[Any]:
        arrays = {
            feed: np.asarray(tensor._numpy(), tensor.dtype.as_numpy_dtype)  # This seldom copies.
            for feed, tensor in zip(inputs, tensors)
        }
        sent = _c_api.TF_NewBufferFromString(options.SerializeToString())
        received = None if metadata is None else _c_api.TF_NewBuffer()
        try:
            results = _c_api.TF_SessionRun_wrapper(
                session._session, sent, arrays, outputs, [op._c_op], received
            )
            if received is not None:
                metadata.ParseFromString(_c_api.TF_GetBuffer(received))
            return list(results)
        finally:
            for buffer in filter(None, (sent, received)):
                _c_api.TF_DeleteBuffer(buffer)

    return run
