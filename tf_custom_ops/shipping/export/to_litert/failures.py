"""Says in a few lines why a model cannot be converted for LiteRT."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection
from typing import Any

import tensorflow as tf

_NEXT_STEP = (
    "Compute that part of the model with other ops or as a TFOPS_OP, or choose another format."
)
_ABOUT_LISTS = (
    " The TensorList ops come from tf.map_fn, tf.TensorArray or a recurrent layer. They can be "
    "converted if you pass an input_signature that gives every dimension a size, the batch's too."
)
_ABOUT_DTYPES = " LiteRT has the most operators in float32, so build the model in that dtype."


def describe_missing(nodes: Collection[Any]) -> str:
    """`nodes` are the NodeDefs of TensorFlow's own ops that the converter has left as they were."""
    ops = ", ".join(sorted({_op_and_dtype(node) for node in nodes}))
    lists = _ABOUT_LISTS if any(node.op.startswith("TensorList") for node in nodes) else ""
    dtypes = _ABOUT_DTYPES if re.search("float(16|64)", ops) else ""
    return f"LiteRT has no built-in operator that can stand for {ops}. {_NEXT_STEP}{lists}{dtypes}"


def _op_and_dtype(node: Any) -> str:
    dtype = node.attr["T"].type if "T" in node.attr else None
    return f"{node.op} ({tf.as_dtype(dtype).name})" if dtype else str(node.op)


def describe_error(error: Exception) -> str:
    """The converter's own message has stack traces and MLIR around its one useful line."""
    text = str(error).strip() or type(error).__name__
    found = re.search(r"error: (?:loc\(.*\): )?(.+)", text)
    reason = found[1] if found else text.splitlines()[0]
    reason = textwrap.shorten(reason, 400, placeholder=" ...").rstrip(".")
    return f"TensorFlow's converter for LiteRT failed: {reason}. {_NEXT_STEP}"
