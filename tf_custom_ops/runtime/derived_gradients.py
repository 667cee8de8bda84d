"""The gradient of a `TFOPS_DIFFERENTIABLE` op, and the gradient of that gradient.

The library has a second op, which kernels/core/derivative.h describes. It evaluates one scalar
form: the outputs' derivative along some directions, times the outputs' weights. The form is linear
in the weights and in each direction. A call leaves one of those open, and returns its coefficients.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from . import interfaces, signatures, tf_private
from .raw_calls import arguments_of, call_op

_Seeds = dict[int, Any]  # By the number of an input or an output tensor.


def gradient(op: Any, *output_gradients: Any) -> list[Any]:
    weights = {
        number: given
        for number, given in enumerate(output_gradients)
        if given is not None and given.dtype.is_floating
    }
    return _input_gradients(_Form(op, op.type), weights, [])


def gradient_of_derivative(op: Any, *result_gradients: Any) -> list[Any]:
    form = _Form(op, op.type.removesuffix(signatures.DERIVATIVE_SUFFIX))
    places = list(zip(op.get_attr("tfops_seed_roles"), op.get_attr("tfops_seed_tensors")))
    roles: list[_Seeds] = [{} for _ in range(max(role for role, _ in places) + 1)]
    for (role, number), seed in zip(places, op.inputs[len(form.inputs) :]):
        roles[role][number] = seed
    # The results' gradients fill the place that the call left open.
    results = zip(op.get_attr("tfops_wanted"), result_gradients)
    filling = {number: given for number, given in results if given is not None}
    if not filling:
        return [None] * len(op.inputs)
    weights, *directions = [*roles, filling] if roles[0] else [filling, *roles[1:]]

    found: list[_Seeds] = []
    for role in range(len(roles)):
        wanted = [
            number
            for index, (its_role, number) in enumerate(places, len(form.inputs))
            if its_role == role and tf_private.needs_gradient(op, index)
        ]
        others = [seeds for other, seeds in enumerate(directions, 1) if other != role]
        dtypes = {number: roles[role][number].dtype for number in wanted}
        if role:
            found.append(_for_inputs(form, weights, others, dtypes))
        else:
            found.append(form.coefficients({}, others, dtypes))
    of_seeds = [found[role].get(number) for role, number in places]
    return [*_input_gradients(form, weights, directions), *of_seeds]


def partners(op_name: str, get_attr: Callable[[str], Any]) -> tuple[list[Any], list[Any]]:
    """For a call of the second op: the ArgDef that each seed, and each result, belongs to."""
    definition = tf_private.op_definition(op_name.removesuffix(signatures.DERIVATIVE_SUFFIX))
    inputs = interfaces.for_each_tensor(definition.input_arg, get_attr)
    outputs = interfaces.for_each_tensor(definition.output_arg, get_attr)
    roles, tensors = get_attr("tfops_seed_roles"), get_attr("tfops_seed_tensors")
    seeds = [(inputs if role else outputs)[number] for role, number in zip(roles, tensors)]
    return seeds, [(inputs if 0 in roles else outputs)[n] for n in get_attr("tfops_wanted")]


def _input_gradients(form: _Form, weights: _Seeds, directions: Sequence[_Seeds]) -> list[Any]:
    wanted = {
        number: tensor.dtype
        for number, tensor in enumerate(form.inputs if weights else ())
        if (tensor.dtype.is_floating or tensor.dtype.is_complex)
        and tf_private.needs_gradient(form.op, number)
    }
    found = _for_inputs(form, weights, directions, wanted)
    return [found.get(number) for number in range(len(form.inputs))]


def _for_inputs(
    form: _Form, weights: _Seeds, directions: Sequence[_Seeds], wanted: dict[int, tf.DType]
) -> _Seeds:
    """The kernel refuses plain inputs, so they get a call of their own, which a graph can prune."""
    plain = {number: wanted.pop(number) for number in [*wanted] if form.is_plain[number]}
    if signatures.is_derivative(form.op.type) and not tf.executing_eagerly():
        # Nested tapes compute these whether or not anyone reads them.
        found = {number: form.inputs[number] * float("nan") for number in plain}
    else:
        needed = {n: plain[n] for n in plain if not tf_private.is_constant_input(form.op, n)}
        found = form.coefficients(weights, directions, needed)
    return found | form.coefficients(weights, directions, wanted)


class _Form:
    """The inputs and attributes of `op`, which is the op `name` or its derivative."""

    def __init__(self, op: Any, name: str) -> None:
        signature, definition = signatures.signature_of(name), tf_private.op_definition(name)
        assert signature
        self.op, self.name = op, name
        parts = interfaces.for_each_tensor(definition.input_arg, op.get_attr)
        self.is_plain = [part.name not in signature.derived_inputs for part in parts]
        self.inputs = op.inputs[: len(self.is_plain)]
        self._arguments = arguments_of(op, definition)

    def coefficients(
        self, weights: _Seeds, directions: Sequence[_Seeds], wanted: dict[int, tf.DType]
    ) -> _Seeds:
        """Without weights they belong to outputs, and with weights to inputs."""
        if not wanted:
            return {}
        seeds = [
            (role, number, tf.convert_to_tensor(seed))
            for role, group in enumerate([weights, *directions])
            for number, seed in group.items()
        ]
        request = {
            "tfops_seed_roles": [role for role, _, _ in seeds],
            "tfops_seed_tensors": [number for _, number, _ in seeds],
            "tfops_seeds": [seed for _, _, seed in seeds],
            "tfops_wanted": list(wanted),
            "tfops_result_types": list(wanted.values()),
        }
        results = call_op(self.name + signatures.DERIVATIVE_SUFFIX, self._arguments | request)
        return dict(zip(wanted, results["tfops_results"]))
