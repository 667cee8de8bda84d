"""`tfops.State`: the handle by which ops share a C++ object.

kernels/hosts/tensorflow/resources/live_state.h says what the variable holds.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import Error
from . import tf_private

_KERAS_KEY = "tfops_state"
_ENCODED_TYPE, _FAILURE_MARK = b"tensorflow::data::Optional", b"tfops state error"
_HEADER_BYTES = 80  # Both lie within these.


class State(tf.Module, tf_private.keras_saveable()):  # type: ignore[misc]
    """Holds the object of an op's `state` input. The first call that uses it creates the object.

    Keep it in an attribute of a `tf.Module` or a Keras layer, and checkpoints, saved models and
    `.keras` files keep its content. Pickling and `copy.deepcopy` copy the content.

    Attributes:
        variable: The scalar `tf.Variable` of the dtype variant that holds the object.
    """

    def __init__(self, name: str = "state") -> None:
        super().__init__(name=name)
        tf_private.never_drop_from_keras_files(State)
        with tf.device("CPU"):
            self.variable = tf_private.undistributed_variable(
                tf.raw_ops.OptionalNone, trainable=False, shape=[], name=name
            )

    def reset(self) -> None:
        """Drops the object, so that the next call starts from a new one."""
        with tf.device("CPU"):
            self.variable.assign(tf.raw_ops.OptionalNone(), read_value=False)

    def to_bytes(self) -> bytes:
        """Returns the content, as the object's `Serialize` method gives it."""
        with tf.init_scope(), tf.device("CPU"):
            data: bytes = tf.io.serialize_tensor(self.variable.read_value()).numpy()
        # TensorFlow cannot report either failure while it encodes a variant.
        if _ENCODED_TYPE not in data[:_HEADER_BYTES]:
            raise Error("A state of 2 GiB or more cannot be saved. Spread it over several states.")
        if _FAILURE_MARK in data[:_HEADER_BYTES]:
            raise Error("The state's Serialize method threw an exception, which the log shows.")
        return data

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "state") -> State:
        """Makes a state from the result of `to_bytes`."""
        state = cls(name)
        state._assign(data)
        return state

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(), self.name)

    def _assign(self, data: bytes) -> None:
        try:
            with tf.init_scope(), tf.device("CPU"):
                self.variable.assign(tf.io.parse_tensor(data, tf.variant), read_value=False)
        except tf.errors.InvalidArgumentError:
            raise Error("These bytes are damaged, or do not come from State.to_bytes.") from None

    # Keras calls the remaining methods when it saves or loads a layer that has a state.

    def save_own_variables(self, store: Any) -> None:
        store[_KERAS_KEY] = np.frombuffer(self.to_bytes(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        self._assign(np.asarray(store[_KERAS_KEY]).tobytes())

    def _obj_type(self) -> str:
        return "Layer"
