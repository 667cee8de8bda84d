"""Calling the user's reference function, and bringing its answers into the op's form."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...workers.arguments import parameters_of
from ...workers.arrays import Array, to_array, to_tensor
from .worker_session import WorkerSession

_SCALARS = (int, float, complex, str, bytes, np.generic)


class Answer(NamedTuple):
    returned: list[Any]  # Flat, like the op's outputs.
    variables: list[Any]  # What the reference has left in its copy of each variable.


class Reference:
    def __init__(self, session: WorkerSession, result: Any) -> None:
        """`result` is what the op returns for the sample."""
        self._session, self._outputs = session, tf.nest.flatten(result)

    def on_arrays(self, inputs: Sequence[Array]) -> Answer:
        """Gives it NumPy arrays, and tensors if it refuses those."""
        values = [
            variable.copy().argument if variable.is_state else variable.value.copy()
            for variable in self._session.subject.variables
        ]
        try:
            return Answer(self._call([array.copy() for array in inputs], values), values)
        except Exception as error:
            try:
                return self.on_tensors([*map(to_tensor, inputs)])
            except Exception:
                raise error from None

    def on_tensors(self, tensors: Sequence[tf.Tensor]) -> Answer:
        copies = self._session.subject.copies()
        returned = self._call(tensors, [copy.argument for copy in copies])
        return Answer(returned, [copy.variable for copy in copies])

    def _call(self, inputs: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
        """Leaves out the keywords that the reference does not take, and adds defaults it needs."""
        session = self._session
        positional, named = session.subject.with_inputs(inputs, variables)
        try:
            inspect.signature(session.reference).bind(*positional, **named)
        except (TypeError, ValueError):
            wanted = parameters_of(session.reference)
            later = [*parameters_of(session.subject.function).values()][len(positional) :]
            required = {name for name, p in wanted.items() if p.default is p.empty}
            defaults = {p.name: p.default for p in later if p.default is not p.empty}
            named = {
                **{name: value for name, value in defaults.items() if name in required},
                **{name: value for name, value in named.items() if name in wanted},
            }
        session.start_afresh()
        session.reset_timer(is_slow=True)
        with session.seeds.for_one_run():
            result = session.reference(*positional, **named)

        if isinstance(result, Mapping):
            result = tuple(result[key] for key in sorted(result))
        has_ragged = isinstance(result, list) and any(map(_is_ragged, result))
        items = list(result) if isinstance(result, tuple) or has_ragged else [result]
        outputs = [*self._outputs, *[None] * len(items)]
        return [part for item, like in zip(items, outputs) for part in _parts_of(item, like)]


def as_array(answer: Any) -> Array:
    if isinstance(answer, tf.Variable) or hasattr(type(answer), "__tf_tensor__"):
        answer = tf.convert_to_tensor(answer)
    if tf.is_tensor(answer):
        return to_array(answer)
    if (array := np.asarray(answer)).dtype.kind not in "OSU":
        return array
    # NumPy's own string types would drop trailing zero bytes.
    encode = np.frompyfunc(lambda text: text.encode() if isinstance(text, str) else text, 1, 1)
    return np.asarray(encode(np.asarray(answer, object)), object)


def _is_ragged(value: Any) -> bool:
    return isinstance(value, tf.RaggedTensor)


def _parts_of(item: Any, like: Any) -> list[Any]:
    """The arrays and tensors in one returned value, whose counterpart from the op is `like`."""
    if _is_ragged(like) and isinstance(item, (list, np.ndarray)):
        rows = tf.nest.map_structure(lambda x: x.numpy() if tf.is_tensor(x) else x, item)
        dtype = tf.float64 if like.dtype.is_floating else like.dtype
        inner_shape = tuple(like.flat_values.shape[1:])
        ragged = tf.ragged.constant(rows, dtype, like.ragged_rank, inner_shape)
        return [*map(to_array, tf.nest.flatten(ragged, expand_composites=True))]
    leaves = tf.nest.flatten(item)
    if isinstance(item, list) and all(isinstance(x, _SCALARS) for x in leaves):
        return [item]
    return [
        part
        for leaf in leaves
        if leaf is not None
        for part in ([leaf] if isinstance(leaf, tf.Variable) else tf.nest.flatten(leaf, True))
    ]
