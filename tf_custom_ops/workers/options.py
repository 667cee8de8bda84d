"""Reading the numeric options of a check or a profile."""

from __future__ import annotations

import math
import numbers
from typing import Any

from ..base.errors import Error


def number_option(name: str, value: Any, least: float, default: Any = None) -> Any:
    if value is None:
        return default
    if not (isinstance(value, numbers.Real) and least <= float(value) < math.inf):
        raise Error(f"{name} must be a finite number, at least {least}, not {value!r}")
    return value
