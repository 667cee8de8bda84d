"""Choosing how each custom op gets into an exported model, and changing the graph to match."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...base.errors import ExportError
from ...builder import runtimes
from ...builder.built import Built
from ...ops.common import fallback_for
from ...runtime import fallbacks, interfaces, registry, signatures
from .formats import Format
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
                    gained = substitute(graph, function, node, _fallback_of(op))
                    work += [(each, (*origins, op)) for each in gained]
                routes.setdefault(name, {})[op] = route
            except ExportError as error:
                problems.setdefault(name, []).append(error)

    needed = [function.signature.name for function in graph.needed_by(keys)]
    if errors := [error for name in needed for error in problems.get(name, [])]:
        raise ExportError("\n".join(sorted(set(map(str, errors))))) from errors[0].__cause__
    if routes:
        graph.turn_xla_off()
    chosen = {op: route for name in needed for op, route in routes.get(name, {}).items()}
    libraries = {op: _library_of(op) for op, route in chosen.items() if route == LIBRARY}
    return Routed(chosen, libraries, graph.remove(problems))


def _cannot_stay(op: str) -> bool:
    return op in _PYTHON_OPS or interfaces.is_custom(op)


def _choose(op: str, origins: tuple[str, ...], wishes: Wishes) -> str:
    _refuse_what_never_goes(op, origins)
    runtime, is_builtin = wishes.format.runtime, _is_builtin(op)
    has_fallback = _fallback_of(op) is not None
    why_no_library = _why_no_library(op, wishes) if runtime else None
    can_use_library = runtime and not why_no_library
    if can_use_library and wishes.library:
        return LIBRARY
    if is_builtin and wishes.format.has_standard_operators:
        if op not in wishes.without_standard:
            return STANDARD
        if has_fallback:  # The file then still runs anywhere.
            return FALLBACK
    if can_use_library and wishes.library is None:
        return LIBRARY
    if has_fallback:
        return FALLBACK

    declared = interfaces.declared_name(op)
    function = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|>", "_", declared).lower()
    advice = f"a function of TensorFlow's own ops, decorated with @tfops.fallback(lib.{function})"
    if can_use_library:
        reason = "it has no fallback, and no library is wanted"
        advice += ", or let tfops.export write a library beside the model, as it does by default"
    elif why_no_library:
        reason = "it has no fallback, and no library can run it"
        advice += f", or make it fit a library. {why_no_library.rstrip('.')}"
    else:
        reason = "it has no fallback"
    raise ExportError(f"{declared} cannot go to {wishes.format.title}: {reason}. Add {advice}.")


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
    owner = registry.owner_of(op)
    return bool(owner and owner.code.built.is_own)


def _fallback_of(op: str) -> Any:
    builtin = fallback_for(interfaces.declared_name(op)) if _is_builtin(op) else None
    return fallbacks.function_of(op) or builtin


def _library_of(op: str) -> Built:
    owner = registry.owner_of(op)
    assert owner is not None
    return owner.code.built


def _why_no_library(op: str, wishes: Wishes) -> str | None:
    if not registry.owner_of(op):
        return "Its library was not loaded by this package. Load its sources with tfops.load"
    return runtimes.why_not_portable(_library_of(op), wishes.compiler, interfaces.declared_name(op))
