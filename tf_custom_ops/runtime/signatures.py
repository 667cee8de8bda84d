"""What the signature of a `TFOPS_OP` says of shapes, read back from the op's definition."""

from __future__ import annotations

import re
from typing import Any

# As kernels/runtime/help.cc writes it, after the author's own text.
_SHAPE = re.compile(r"(?:Its shape is|The shape of each is) `\[([^`]*)\]`\.")

# By registered name. A reload can change shapes, while TensorFlow keeps the first definition.
_chosen_outputs: dict[str, list[str]] = {}


def record(definition: Any) -> None:
    _chosen_outputs[definition.name] = [o.name for o in definition.output_arg if _chooses_size(o)]


def chosen_outputs(op_name: str) -> list[str]:
    """Those with a `?`: a size that the kernel chooses."""
    return _chosen_outputs.get(op_name, [])


def dimensions_of(argument: Any) -> str | None:
    """Such as "..., n", for an ArgDef. None for a hand-written op's."""
    found = _SHAPE.findall(argument.description)
    return found[-1].strip() if found else None


def _chooses_size(argument: Any) -> bool:
    return "?" in (dimensions_of(argument) or "")
