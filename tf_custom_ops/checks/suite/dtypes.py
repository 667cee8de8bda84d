"""The dtypes check: every declared type has its kernels, and they agree with one another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from ...runtime import derived_gradients, signatures, tf_private
from ...workers.arrays import Array, cast, describe_error, dtype_of, epsilon, is_numeric, is_plain
from ...workers.compare import rounding_noise, wrong_answer
from ..worker import Advice, Call, Step, WorkerSession

_NO_KERNEL = Advice(
    "REGISTER_KERNEL_BUILDER is missing for that type, or the attribute lists too many.",
    ".Cpu has no function for that type.",
)
# A list this long comes from a family such as `realnumbertype`. Even TensorFlow's own ops have
# kernels for only part of a family.
_SMALLEST_FAMILY = 12
_MIXED_UP = (
    "that type's kernel is instantiated with another type, or a buffer, constant or sizeof in it "
    "has a fixed one."
)
# Rounding can push a few elements over a threshold, and both answers are then acceptable.
_TOLERATED_SHARE = 0.02


@dataclass(frozen=True)
class Variant:
    attr: str
    dtype: tf.DType
    call: Call | None  # None if this dtype has no CPU kernel.

    def __str__(self) -> str:
        return f"{self.attr}={self.dtype.name}"


def run(session: WorkerSession) -> None:
    for part, call in session.each_call():
        listed = list(variants(call))
        if not listed:
            session.skip(f"{call.name} has a single set of dtypes")
        elif call.history:
            session.skip(f"other dtypes of {call.name}, which shares a resource with other ops")
        missing = [v for v in listed if v.call is None and _is_declared(call, v)]
        if missing and session.begin(*part, "kernels"):
            _report_missing(session, call, missing)
        present = [variant for variant in listed if variant.call]
        sound = [
            variant.dtype.name
            for variant in present
            if session.begin(*part, str(variant)) and _works(session, call, variant, present)
        ]
        if sound:
            session.covered(f"{call.name} ({', '.join(dict.fromkeys(sound))})")


def variants(call: Call) -> Iterator[Variant]:
    """The call with each dtype of each type attribute, and other dtypes that a kernel allows."""
    kernels = [
        {c.name: list(c.allowed_values.list.type) for c in kernel.constraint}
        for kernel in tf_private.registered_kernels(call.op)
        if kernel.device_type in ("CPU", "DEFAULT") and not kernel.label
    ]
    attrs = {
        a.name: list(a.allowed_values.list.type) for a in call.definition.attr if a.type == "type"
    }
    for attr, declared in attrs.items():
        for number in declared or sorted({n for kernel in kernels for n in kernel.get(attr, [])}):
            choices = [
                {
                    name: number if name == attr else _nearest(call.attrs[name], kernel.get(name))
                    for name in attrs
                }
                for kernel in kernels
                if number in kernel.get(attr, [number])
            ]
            choices.sort(key=lambda types: sum(call.attrs[n] != t for n, t in types.items()))
            if not choices:
                yield Variant(attr, tf.as_dtype(number), None)
            elif retyped := _retyped(call, choices[0]):
                yield Variant(attr, tf.as_dtype(number), retyped)


def _nearest(current: int, allowed: list[int] | None) -> int:
    return current if not allowed or current in allowed else allowed[0]


def _retyped(call: Call, types: dict[str, int]) -> Call | None:
    """The call with these type attributes, or None if the sample cannot be cast to them."""
    if call.history and any(call.attrs[name] != number for name, number in types.items()):
        return None  # The other calls on its resource would keep the sample's dtypes.
    changed, arguments = {}, call.input_arguments()
    attrs: dict[str, Any] = dict(types)
    if call.is_derivative:
        seeds, results = derived_gradients.partners(call.op, call.attrs.__getitem__)
        arguments[-len(seeds) :] = seeds
        for name, parts in (("tfops_seed_types", seeds), ("tfops_result_types", results)):
            attrs[name] = [types.get(part.type_attr, part.type) for part in parts]
    for index, (argument, array) in enumerate(zip(arguments, call.inputs)):
        attr = (
            _attr_of_variable(call, index, types) if index in call.variables else argument.type_attr
        )
        if attr and types[attr] != call.attrs[attr]:
            dtype = tf.as_dtype(types[attr])
            if not is_numeric(array) or not is_plain(dtype) or dtype == tf.string:
                return None
            changed[index] = cast(array, dtype.as_numpy_dtype)
    return call.with_attrs(attrs).with_inputs(changed)


def _attr_of_variable(call: Call, index: int, attrs: Iterable[str]) -> str | None:
    """The attribute that gives a variable's dtype. A hand-written op does not state it."""
    if signature := signatures.signature_of(call.op):
        return signature.variable_types.get(call.input_arguments()[index].name)
    return next((a for a in attrs if dtype_of(call.inputs[index]) == call.attrs[a]), None)


def _is_declared(call: Call, variant: Variant) -> bool:
    """A dtype that has only a GPU kernel does not count as missing on the CPU."""
    return not any(
        constraint.name == variant.attr
        and variant.dtype.as_datatype_enum in constraint.allowed_values.list.type
        for kernel in tf_private.registered_kernels(call.op)
        for constraint in kernel.constraint
        if kernel.device_type == "GPU"
    )


def _report_missing(session: WorkerSession, call: Call, missing: list[Variant]) -> None:
    listed = ", ".join(map(str, missing))
    if not session.is_custom(call.op):  # TensorFlow's own ops declare more than they serve.
        return session.skip(f"{len(missing)} types that TensorFlow's {call.name} has no kernel for")
    role = "The gradient op " if call.in_gradient else ""
    message = f"{role}{call.name} declares {listed}, but has no CPU kernel for that."
    declared = {a.name: a.allowed_values.list.type for a in call.definition.attr}
    is_family = all(len(declared[variant.attr]) >= _SMALLEST_FAMILY for variant in missing)
    report = session.warn if is_family else session.fail
    report(message, _NO_KERNEL, where=str(missing[0]), kind="absent")


def _works(session: WorkerSession, call: Call, variant: Variant, present: list[Variant]) -> bool:
    assert variant.call
    session.step(Step(f"with {variant}", _MIXED_UP, where=str(variant)))
    try:
        outputs = variant.call.run()
    except tf.errors.OpError as error:
        session.skip(f"{call.name} with {variant}, which refuses the sample: {error.message[:100]}")
        return False
    wide = _wider(variant, present)
    return (not wide or _agrees(session, variant, outputs, wide)) and (
        call.in_gradient or not variant.dtype.is_floating or _has_gradient(session, call, variant)
    )


def _wider(variant: Variant, present: list[Variant]) -> Variant | None:
    """The widest dtype to compare with. Short integers have none, since they overflow."""

    def family(dtype: tf.DType) -> tuple[bool, ...]:
        return (
            dtype.is_floating,
            dtype.is_complex,
            dtype.is_integer and dtype.size >= 4,
            dtype.is_unsigned,
        )

    related = [
        v for v in present if v.attr == variant.attr and family(v.dtype) == family(variant.dtype)
    ]
    widest = max(related, key=lambda other: other.dtype.size)
    is_comparable = any(family(variant.dtype)[:3]) and widest.dtype.size > variant.dtype.size
    return widest if is_comparable else None


def _agrees(session: WorkerSession, narrow: Variant, outputs: list[Array], wide: Variant) -> bool:
    assert narrow.call and wide.call
    call, names = narrow.call, narrow.call.result_names
    if wrong_answer(names, outputs, call.run()):
        session.skip(f"the values of {call.name}, which vary from call to call")
        return True
    # Both kernels get the same numbers: the ones that the narrow type can hold.
    inputs = [
        cast(x, other.dtype) if is_numeric(x) else x
        for x, other in zip(call.inputs, wide.call.inputs)
    ]
    session.step(Step(f"with {wide}", _MIXED_UP, where=str(wide)))
    try:
        exact = wide.call.run(inputs)
    except tf.errors.OpError:
        return True
    expected = [cast(e, y.dtype) if is_numeric(y) else e for e, y in zip(exact, outputs)]
    precision = epsilon(narrow.dtype.as_numpy_dtype)
    noise = rounding_noise(wide.call.run, inputs, session.rng, precision)
    # Even an output of a fixed dtype was computed in the narrow one.
    difference = wrong_answer(names, expected, outputs, noise, least_epsilon=precision)
    if difference:
        message = f"In {call.name} with {narrow}, {difference.against(f'with {wide}')}."
        if difference.share <= _TOLERATED_SHARE or _has_overflowed(narrow.dtype, difference.actual):
            cause = "an overflow or a threshold in the narrow type, or its loop's last elements."
            session.warn(message, cause, **difference.fields())
        else:
            cause = f"{_MIXED_UP} Long sums need a wider accumulator."
            session.fail(message, cause, **difference.fields())
    return not difference


def _has_overflowed(dtype: tf.DType, value: Any) -> bool:
    return dtype == tf.float16 and isinstance(value, float) and bool(np.isinf(value))


def _has_gradient(session: WorkerSession, call: Call, variant: Variant) -> bool:
    assert variant.call
    if session.settings.no_gradient or call.gradient_error():  # The gradient check reports that.
        return True
    session.step(Step(f"in the gradient with {variant}", _MIXED_UP, where=str(variant)))
    error = variant.call.gradient_error()
    if error is None:
        return True
    if not session.is_custom(call.op):
        session.skip(f"the gradient of TensorFlow's {call.name} with {variant}")
        return True
    session.fail(
        f"{call.name} runs with {variant}, but its gradient raised {describe_error(error)}",
        "the gradient op lacks that type, or the gradient function has a constant of a fixed one.",
        where=str(variant),
    )
    return False
