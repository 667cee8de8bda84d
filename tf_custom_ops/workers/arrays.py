"""Tensors as NumPy arrays, which can be kept, compared and sent."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

# A NumPy array, or the tensor itself for dtypes that NumPy lacks, such as resources.
Array = Any

_EPSILONS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_LONGEST_ERROR = 500


def is_plain(dtype: tf.DType) -> bool:
    inexact = dtype.name in _EPSILONS or dtype.is_complex
    return bool(inexact or dtype.is_bool or re.fullmatch(r"u?int(8|16|32|64)|string", dtype.name))


def to_array(tensor: Any) -> Array:
    """Always copies, since a faulty op may write to its inputs later."""
    if isinstance(tensor, tf.IndexedSlices):
        tensor = tf.convert_to_tensor(tensor)
    if not isinstance(tensor, tf.Tensor) or not is_plain(tensor.dtype):
        return tensor
    return np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)


def to_tensor(array: Array) -> tf.Tensor:
    """Always copies, since TensorFlow may otherwise share the array's memory."""
    if not isinstance(array, np.ndarray):
        return array
    return tf.constant(array.copy(), tf.string if array.dtype == object else None)


def to_own_tensor(array: Array) -> tf.Tensor:
    """A copy in memory that TensorFlow allocates, and that the probe can therefore guard."""
    return tf.raw_ops.DeepCopy(x=to_tensor(array)) if is_numeric(array) else to_tensor(array)


def dtype_of(array: Array) -> tf.DType:
    return tf.as_dtype(array.dtype)


def is_numeric(array: Array) -> bool:
    return isinstance(array, np.ndarray) and array.dtype != object


def is_float(array: Array) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.name in _EPSILONS


def is_inexact(array: Array) -> bool:
    return is_float(array) or (isinstance(array, np.ndarray) and array.dtype.kind == "c")


def epsilon(dtype: Any) -> float:
    """The relative rounding error of a dtype, or 0 for an exact one."""
    name = np.dtype(dtype).name
    return _EPSILONS.get({"complex64": "float32", "complex128": "float64"}.get(name, name), 0.0)


def widen(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def cast(array: Array, dtype: Any) -> Array:
    with np.errstate(all="ignore"):
        array = np.asarray(array)
        keeps_parts = array.dtype.kind != "c" or np.dtype(dtype).kind == "c"
        return (array if keeps_parts else array.real).astype(dtype)


def total_bytes(arrays: Iterable[Array]) -> int:
    return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))


def random_weights(shape: Any, dtype: Any, rng: np.random.Generator) -> Array:
    """Random numbers of either sign, none so small that it could hide an error."""
    return cast(rng.uniform(0.5, 1.5, shape) * rng.choice([-1.0, 1.0], shape), dtype)


def element_name(name: str, shape: Any, flat_index: int) -> str:
    index = np.unravel_index(flat_index, shape) if len(shape) else ()
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def describe_error(error: BaseException) -> str:
    text = str(getattr(error, "message", error))
    text = re.sub(r"\{\{function_node [^}]*\}\} *| \[Op:[^\]]*\].*", "", text).strip()
    text = " ".join(text.split())
    if len(text) > _LONGEST_ERROR:  # The middle usually holds a traceback or a list of kernels.
        text = f"{text[: _LONGEST_ERROR // 2]} ... {text[-_LONGEST_ERROR // 2 :]}"
    return f"{type(error).__name__}: {text}"
