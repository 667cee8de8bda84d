"""What the signature of a `TFOPS_OP` says, read back from the op's definition."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

# kernels/core/help.cc writes both after the author's own text.
_SHAPE = re.compile(r"(?:Its shape is|The shape of each is) `\[([^`]*)\]`\.")
_BATCHED = "It is `.Batched()`: each index of `...` is computed by itself."


@dataclass(frozen=True)
class Signature:
    # By name, each tensor's dimensions as they were written, such as ["...", "n / 2"].
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    is_batched: bool


# By registered name. A reload can change a signature, while TensorFlow keeps the first definition.
_recorded: dict[str, Signature | None] = {}


def record(definition: Any) -> None:
    _recorded[definition.name] = read(definition)


def signature_of(op_name: str) -> Signature | None:
    """None for a hand-written op."""
    return _recorded.get(op_name)


def chosen_outputs(op_name: str) -> list[str]:
    """The outputs with a `?`: a size that the kernel chooses."""
    signature = signature_of(op_name)
    return [name for name, dims in signature.outputs.items() if "?" in dims] if signature else []


def read(definition: Any) -> Signature | None:
    """From an OpDef that still has its descriptions. None for a hand-written op."""
    arguments = [*definition.input_arg, *definition.output_arg]
    shapes = {argument.name: _SHAPE.findall(argument.description) for argument in arguments}
    if not (definition.output_arg and all(shapes.values())):
        return None
    return Signature(
        {argument.name: _split(shapes[argument.name][-1]) for argument in definition.input_arg},
        {argument.name: _split(shapes[argument.name][-1]) for argument in definition.output_arg},
        definition.description.endswith(_BATCHED),
    )


def _split(shape: str) -> list[str]:
    """A comma inside parentheses, as in `min(a, b)`, separates no dimensions."""
    dims, depth = [""], 0
    for character in shape:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            dims.append("")
        else:
            dims[-1] += character
    return [" ".join(dim.split()) for dim in dims if dim.strip()]
