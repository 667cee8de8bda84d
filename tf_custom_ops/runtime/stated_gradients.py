"""The gradient that an op's signature states, which is derived, a named op, or none."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..base.errors import LoadError
from ..builder.built import Built
from . import derived_gradients, named_gradients, signatures, tf_private


def function_of(op_name: str) -> Callable[..., Any] | None:
    signature = signatures.signature_behind(op_name)
    if not (signature and signature.is_derived):
        if signature and signature.gradient:
            return named_gradients.gradient
        return no_gradient if signature and _has_only_constants(op_name, signature) else None
    if signatures.is_derivative(op_name):
        return derived_gradients.gradient_of_derivative
    return derived_gradients.gradient


def _has_only_constants(op_name: str, signature: signatures.Signature) -> bool:
    """Whether it takes a state, which TensorFlow would differentiate, and no real numbers."""
    kinds, definition = signature.kinds.values(), tf_private.op_definition(op_name)
    if "state" not in kinds or "variable" in kinds:
        return False
    return not named_gradients.floating(definition, definition.input_arg)


def no_gradient(op: Any, *_: Any) -> list[None]:
    return [None] * len(op.inputs)


def check(built: Built) -> None:
    """Raises LoadError unless each gradient that the library states can take effect."""
    for name in built.registers.ops:
        signature = signatures.stated_in(built.registers, name)
        if not (signature and (signature.is_derived or signature.gradient)):
            continue
        if signature.gradient:
            named_gradients.check(built.registers, name, signature.gradient)
        # TensorFlow has entries for some names that are no op's, such as Queue.
        is_new = not tf_private.op_definition(name) and tf_private.has_gradient(name)
        if is_new and not tf_private.gradients_from_outside().get(name):
            raise LoadError(
                f"TensorFlow already has an entry for the gradient of an op named {name}, which "
                "would hide this op's own. Give the op another name."
            )
