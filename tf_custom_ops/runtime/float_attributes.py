"""Keeps the value of a `float` attribute on its way through a generated function.

TensorFlow casts the argument to 32 bits before any kernel sees it, so only Python can tell that
1e40 was not infinity. The generated code also cuts a default to six digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from . import interfaces

# Rounding takes a larger magnitude to infinity, and a smaller one to a subnormal number, which
# TensorFlow's threads read as zero.
_TOO_LARGE = 2.0**128 - 2.0**103
_SMALLEST = 2.0**-126 - 2.0**-150
# Source code for an argument. The usual numbers pass without the cost of a call.
_CHECKED = "_check_{0}({0})"
_DEFAULT_OR_CHECKED = "{0} if {0} is _default_{0} else " + _CHECKED
_USUAL_OR_CHECKED = (
    "{0} if {0}.__class__ in _NUMBERS and "
    f"({_SMALLEST} <= {{0}} < {_TOO_LARGE} or not {{0}} or {-_TOO_LARGE} < {{0}} <= {-_SMALLEST}) "
    f"else {_CHECKED}"
)


def checked_source(op_name: str, attr: Any, parameter: str, namespace: dict[str, Any]) -> str:
    """Returns an expression that checks the parameter, and adds what it needs to `namespace`."""
    namespace["_NUMBERS"] = (float, int)
    namespace[f"_check_{parameter}"] = _check_for(op_name, attr, exact_default(attr))
    return (_USUAL_OR_CHECKED if attr.type == "float" else _DEFAULT_OR_CHECKED).format(parameter)


def exact_default(attr: Any) -> float | None:
    """The default in the fewest digits that give the same 32 bits. A list's is exact already."""
    has_default = attr.default_value.HasField("f")
    return float(str(np.float32(attr.default_value.f))) if has_default else None


def _check_for(op_name: str, attr: Any, default: float | None) -> Callable[[Any], Any]:
    def check_number(value: Any) -> Any:
        if value is None:
            return default
        try:
            size = abs(value if isinstance(value, int) else float(value))
        except (TypeError, ValueError):  # TensorFlow refuses what is no number.
            return value
        if 0 < size < _SMALLEST or _TOO_LARGE <= size < math.inf:
            _refuse(op_name, attr.name, value, is_tiny=size < 1)
        return value

    def check_list(values: Any) -> Any:
        # Anything else is None, or is for TensorFlow to refuse.
        if isinstance(values, (list, tuple, range)) or getattr(values, "ndim", None) == 1:
            for value in values:
                check_number(value)
        return values

    return check_number if attr.type == "float" else check_list


def _refuse(op_name: str, attr_name: str, value: Any, is_tiny: bool) -> NoReturn:
    result, literal = ("0", "0") if is_tiny else ("infinity", "float('inf')")
    message = (
        f"{interfaces.declared_name(op_name)}: {attr_name} has the value {value}, which would "
        f"become {result}, since a float attribute holds magnitudes from 1.2e-38 to 3.4e38. Pass "
        f"{literal} if that is meant. For a wider range, give the op a float64 scalar input."
    )
    # An attribute that is outside its bounds raises these same two types.
    if tf.executing_eagerly():
        raise tf.errors.InvalidArgumentError(None, None, message)
    raise ValueError(message)
