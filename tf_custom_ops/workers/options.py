"""Reading the numeric options of a check or a profile."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

from ..base.errors import Error


def number_option(options: Mapping[str, Any], name: str, least: float, default: Any = None) -> Any:
    value = options[name]
    if value is None:
        return default
    if not (isinstance(value, numbers.Real) and least <= float(value) < math.inf):
        raise Error(f"{name} must be a finite number, at least {least}, not {value!r}")
    return value
