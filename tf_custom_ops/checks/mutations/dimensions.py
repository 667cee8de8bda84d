"""Which sizes of a call can be changed, and the input shapes that follow from new sizes."""

from __future__ import annotations

import ast
import collections
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from ...runtime import signatures
from ...workers.arrays import Array, cast
from ..worker import Call

Shapes = dict[int, list[int]]  # By the input's position.

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "len": len,
    "ceil_div": lambda a, b: -(-a // b),
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Invert: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Dimensions:
    """A signature ties axes to one another. In a hand-written op, each axis is a size of its own.

    Attributes:
        sizes: By name, those that can be chosen freely. An int attribute may be a size too, and
            so may the value of an int input, as in `y: float[shape[0], count]`.
    """

    def __init__(self, call: Call) -> None:
        self._call, self._axes = call, _axes_of(call)
        self._splits = [index + 1 for index in call.ragged]  # Each has one more than the rows.
        self._values = {
            call.input_names[index]: array.tolist()
            for index, array in call.arrays.items()
            if array.dtype.kind == "i" and array.ndim < 2
        }
        self.sizes: dict[str, int] = {}
        for index, axes in self._axes.items():
            for text, size in zip(axes, call.inputs[index].shape):
                if _is_name(text) and text.partition("[")[0] not in call.attrs:
                    self.sizes[text] = size - (index in self._splits)
        counts = call.list_length_attrs
        for attr in call.definition.attr:
            if attr.type == "int" and attr.name in call.attrs and attr.name not in counts:
                self.sizes[attr.name] = int(call.attrs[attr.name])

    def shapes(self, changed: Mapping[str, int]) -> Shapes | None:
        """The inputs' shapes, or None if the signature's arithmetic fails for these sizes."""
        known = {**self._values, **self._call.attrs, **self.sizes, **changed}
        try:
            shapes = {i: [_size(text, known) for text in axes] for i, axes in self._axes.items()}
        except (ArithmeticError, LookupError, SyntaxError):
            return None
        for index in self._splits:
            shapes[index][0] += 1
        return None if any(size < 0 for shape in shapes.values() for size in shape) else shapes

    def size_inputs(self, changed: Mapping[str, int]) -> dict[int, Array]:
        """The int inputs whose values are among these sizes, with the new values, by position."""
        inputs: dict[int, Array] = {}
        for text, size in changed.items():
            name, _, element = text.rstrip("]").partition("[")
            if name in self._values and (element or isinstance(self._values[name], int)):
                index = self._call.input_names.index(name)
                array: Array = inputs.setdefault(index, self._call.inputs[index].copy())
                array[int(element) if element else ...] = cast(size, array.dtype)
        return inputs


def _axes_of(call: Call) -> dict[int, list[str]]:
    """The name or the expression that gives each axis of each input."""
    signature, arguments = signatures.signature_of(call.op), call.input_arguments()
    if signature is None:
        names = call.input_names
        return {i: _group_axes(names[i], array.ndim) for i, array in call.arrays.items()}
    written = {}
    for index in call.arrays:
        name = arguments[index].name
        place = sum(other.name == name for other in arguments[:index])
        written[index] = [dim.replace("[i]", f"[{place}]") for dim in signature.inputs[name]]

    ranks, axes = _group_ranks(call, written), {}
    for index, dims in written.items():
        shape = call.inputs[index].shape
        axes[index] = [
            axis
            for dim in dims
            for axis in (_group_axes(dim, ranks[dim]) if _is_group(dim) else [dim.split(" @ ")[0]])
        ]
        if signature.kinds.get(arguments[index].name) == "broadcast":
            # It may lack the group's first axes, and an axis of 1 need not grow with the others.
            own = zip(axes[index][len(axes[index]) - len(shape) :], shape)
            axes[index] = ["1" if size == 1 and _is_group(axis) else axis for axis, size in own]
    return axes


def _group_ranks(call: Call, written: Mapping[int, list[str]]) -> dict[str, int]:
    """How many axes each group has. A tensor has one group, or an @, or repeats other inputs'."""
    ranks: dict[str, int] = collections.defaultdict(int)
    for index, dims in written.items():
        groups, rank = [dim for dim in dims if _is_group(dim)], call.inputs[index].ndim
        spare = rank - (len(dims) - len(groups))
        if len(groups) == 1:
            ranks[groups[0]] = max(ranks[groups[0]], spare)
        for position, dim in enumerate(dims):
            if attr := dim.partition(" @ ")[2]:
                ranks[groups[0]] = call.attrs[attr] % rank - (position - 1)
                ranks[groups[1]] = spare - ranks[groups[0]]
    return ranks


def _group_axes(group: str, rank: int) -> list[str]:
    return [f"axis {n} of {group}" for n in range(rank)]


def _is_group(text: str) -> bool:
    return text.endswith("...")


def _is_name(text: str) -> bool:
    return bool(re.fullmatch(r"axis \d+ of .*|[A-Za-z]\w*(\[\d+\])?", text))


def _size(text: str, known: Mapping[str, Any]) -> int:
    if text in known:
        return int(known[text])
    # Parse it as Python, whose `~` has the precedence of C++'s `!`. The underscore before each name
    # keeps the name from being a Python keyword.
    source = re.sub(r"\b(?=[A-Za-z])", "_", text).replace("&&", " and ").replace("||", " or ")
    return int(_evaluate(ast.parse(re.sub(r"!(?!=)", "~", source), mode="eval").body, known))


def _evaluate(node: Any, known: Mapping[str, Any]) -> Any:
    def value(child: Any) -> Any:
        return _evaluate(child, known)

    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return known[node.id[1:]]
    if isinstance(node, ast.Subscript):
        name, position = ast.unparse(node.value)[1:], value(node.slice)
        element = f"{name}[{position}]"
        return known[element] if element in known else known[name][position]
    if isinstance(node, ast.Call):
        return _FUNCTIONS[ast.unparse(node.func)[1:]](*map(value, node.args))
    if isinstance(node, ast.BoolOp):
        return (all if isinstance(node.op, ast.And) else any)(map(value, node.values))
    if isinstance(node, ast.Compare):
        return _FUNCTIONS[type(node.ops[0])](value(node.left), value(node.comparators[0]))
    if isinstance(node, ast.UnaryOp):
        return _FUNCTIONS[type(node.op)](value(node.operand))
    return _FUNCTIONS[type(node.op)](value(node.left), value(node.right))
