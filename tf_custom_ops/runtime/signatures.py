"""The signatures of the loaded `TFOPS_OP`s, as each library states them.

A library exports them as JSON (kernels/core/library.cc), which is read when the library is first
tried. A library from an earlier release states none, so its ops count as hand-written ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..inspection import Registrations

# A TFOPS_DIFFERENTIABLE op has a second op, whose name is its own with this ending.
DERIVATIVE_SUFFIX = "TfopsDerivative"
# The tensor after a ragged one holds its row splits, and has its name with this ending.
SPLITS_SUFFIX = "_splits"


class Signature(NamedTuple):
    # For each tensor, its dimensions as they were written, such as ["...", "n / 2"].
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    optional: list[str]  # The inputs that may be None.
    is_batched: bool
    is_derived: bool = False  # Whether TFOPS_DIFFERENTIABLE gives it a gradient.
    derived_inputs: Sequence[str] = ()  # Those that its function takes as recording numbers.
    gradient: str = ""  # The declared name of the op that its `.Gradient` clause names.
    # For each tensor that is not plain: "ragged", "broadcast", "random", "variable" or "state".
    kinds: Mapping[str, str] = {}
    variable_types: Mapping[str, str] = {}  # The type variable of each variable that has one.


# By registered name. A reload can change a signature, while TensorFlow keeps the first OpDef.
_recorded: dict[str, Signature | None] = {}


def stated_in(library: Registrations, declared_name: str) -> Signature | None:
    stated = library.signatures.get(declared_name)
    return Signature(**{f: stated[f] for f in Signature._fields if f in stated}) if stated else None


def record(library: Registrations, registered_names: Mapping[str, str]) -> None:
    _recorded.update({registered_names[name]: stated_in(library, name) for name in library.ops})


def signature_of(op_name: str) -> Signature | None:
    """Returns None for a hand-written op."""
    return _recorded.get(op_name)


def signature_behind(op_name: str) -> Signature | None:
    """Like `signature_of`, but an op's second op has that op's signature."""
    return signature_of(op_name.removesuffix(DERIVATIVE_SUFFIX))


def is_derivative(op_name: str) -> bool:
    return op_name.endswith(DERIVATIVE_SUFFIX)


def optional_inputs(op_name: str) -> list[str]:
    signature = signature_of(op_name)
    return signature.optional if signature else []


def chosen_outputs(op_name: str) -> list[str]:
    """The outputs with a `?`: a size that the kernel chooses."""
    signature = signature_of(op_name)
    outputs = signature.outputs.items() if signature else ()
    return [name for name, dims in outputs if any(dim.startswith("?") for dim in dims)]


def tensors_of_kind(op_name: str, kind: str) -> list[str]:
    signature = signature_of(op_name)
    return [name for name, its in signature.kinds.items() if its == kind] if signature else []
