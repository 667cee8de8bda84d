"""Choosing how each custom op gets into an exported model, and changing the graph to match."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...base.errors import ExportError
from ...builder import runtimes
from ...builder.built import Built
from ...loading.families import FAMILIES
from ...ops.common import allowing_float64, fallback_for
from ...runtime import fallbacks, interfaces, registry, signatures
from .formats import Format
from .libraries import library_to_export
from .saved_graph import SavedGraph
from .substituting import substitute

STANDARD, FALLBACK, LIBRARY = "standard operators", "its fallback", "a library"
_PYTHON_OPS = ("EagerPyFunc", "PyFunc", "PyFuncStateless")


@dataclass
class Wishes:
    format: Format
    library: bool | None
    compiler: str | None
    # The built-in ops for which the format's own operators would give other values, and why.
    without_standard: dict[str, str] = field(default_factory=dict)


@dataclass
class Routed:
    routes: dict[str, str]  # By the op's registered name.
    libraries: dict[str, Built]  # The same, for the ops that go through a library.
    left_out: list[str]  # The model's functions, other than its signatures, that could not go.


def apply(graph: SavedGraph, keys: Sequence[str], wishes: Wishes) -> Routed:
    """Replaces the ops that go through a fallback, in all functions that the export will hold."""
    keeps_all = wishes.format.runtime is None
    functions = [*graph.functions.values()] if keeps_all else graph.needed_by(keys)
    # Each function comes with the ops whose fallbacks have led to it.
    work: list[tuple[Any, tuple[str, ...]]] = [(function, ()) for function in functions]
    routes: dict[str, dict[str, str]] = {}
    problems: dict[str, list[ExportError]] = {}
    while work:
        function, origins = work.pop()
        name = function.signature.name
        for node in [node for node in function.node_def if _cannot_stay(node.op)]:
            try:
                op, route = node.op, _choose(node.op, origins, wishes)
                if route == FALLBACK:
                    with allowing_float64(wishes.format.has_float64):
                        gained = substitute(graph, function, node, _fallback_of(op))
                    work += [(each, (*origins, op)) for each in gained]
                routes.setdefault(name, {})[op] = route
            except ExportError as error:
                problems.setdefault(name, []).append(error)

    needed = [function.signature.name for function in graph.needed_by(keys)]
    if errors := [error for name in needed for error in problems.get(name, [])]:
        raise ExportError("\n".join(sorted(set(map(str, errors))))) from errors[0].__cause__
    if routes or wishes.format.runtime:
        graph.turn_xla_off()
    chosen = {op: route for name in needed for op, route in routes.get(name, {}).items()}
    hosted = [op for op, route in chosen.items() if route == LIBRARY]
    libraries = {op: built for op in hosted if (built := library_to_export(op))}
    return Routed(chosen, libraries, graph.remove(problems))


def _cannot_stay(op: str) -> bool:
    return op in _PYTHON_OPS or interfaces.is_custom(op)


def _choose(op: str, origins: tuple[str, ...], wishes: Wishes) -> str:
    _refuse_what_never_goes(op, origins)
    for route in _preferences(op, wishes):
        if (
            (route == STANDARD and op not in wishes.without_standard)
            or (route == FALLBACK and _fallback_of(op))
            or (route == LIBRARY and not _why_no_library(op, wishes))
        ):
            return route

    declared = interfaces.declared_name(op)
    function = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|>", "_", declared).lower()
    message = (
        f"{declared} cannot go to {wishes.format.title}: it has no fallback. Add a function of "
        f"TensorFlow's own ops, decorated with @tfops.fallback(lib.{function})."
    )
    if (owner := registry.owner_of(op)) and not owner.origins:
        message += " A saved model's lib comes from tfops.restore_ops."
    if wishes.format.runtime and (why := _why_no_library(op, wishes)):
        message += f" A library cannot run it either. {why}"
    elif wishes.format.runtime:
        message += " Or let tfops.export write a library beside the model, as it does by default."
    raise ExportError(message)


def _preferences(op: str, wishes: Wishes) -> list[str]:
    has_standard = wishes.format.has_standard_operators and _is_builtin(op)
    standalone = [STANDARD, FALLBACK] if has_standard else [FALLBACK]
    if not wishes.format.runtime or wishes.library is False:
        return standalone
    # By default, a model with only built-in ops runs wherever ONNX does.
    return [*standalone, LIBRARY] if has_standard and not wishes.library else [LIBRARY, *standalone]


def _refuse_what_never_goes(op: str, origins: tuple[str, ...]) -> None:
    declared = interfaces.declared_name(op)
    if op in _PYTHON_OPS:
        owner = (
            f"The fallback of {interfaces.declared_name(origins[-1])}" if origins else "The model"
        )
        raise ExportError(
            f"{owner} calls Python through tf.py_function or tf.numpy_function, which no exported "
            "model can. Write that step with TensorFlow's ops, or as a TFOPS_OP."
        )
    if op in origins:
        raise ExportError(
            f"The fallback of {declared} calls {declared}. Write it with TensorFlow's own ops."
        )
    if fallbacks.takes_resources(op):
        raise ExportError(
            f"{declared} cannot be exported, since it uses a variable or a state, which only this "
            "package's TensorFlow host can lock. Export a function that does not call it, pass it "
            "the values as plain tensors, or use tfops.save."
        )
    if signatures.is_derivative(op):
        raise ExportError(
            f"The model computes the derived gradient of "
            f"{declared.removesuffix(signatures.DERIVATIVE_SUFFIX)}, which cannot be exported. "
            "Export a function that takes no gradient, or write the gradient with @tfops.gradient."
        )


def _is_builtin(op: str) -> bool:
    return any(family.defines(interfaces.declared_name(op)) for family in FAMILIES)


def _fallback_of(op: str) -> Any:
    return fallbacks.function_of(op) or fallback_for(interfaces.declared_name(op))


def _why_no_library(op: str, wishes: Wishes) -> str | None:
    if not (built := library_to_export(op)):
        return "Its library's file cannot be found. Load its sources with tfops.load."
    return runtimes.why_not_portable(built, wishes.compiler, interfaces.declared_name(op))
