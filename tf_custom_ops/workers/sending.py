"""What `pickle` stores for an op's function or a `Library`: their code and their gradients."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..base import forks
from ..runtime import gradients, interfaces, registry, routing, tf_private
from ..runtime.library import Library
from ..runtime.registry import OpLibrary
from . import packing, receiving
from .receiving import Gradient, Group, Op, SentOps


def reduce_function(function: Callable[..., Any]) -> Any:
    sent, (op,) = describe([function])
    return receiving.function_from, (_without_origins(sent), op)


def reduce_library(library: Library) -> Any:
    functions = {name: value for name, value in vars(library).items() if callable(value)}
    sent, ops = describe([*functions.values()])
    return receiving.library_from, (_without_origins(sent), library.path, dict(zip(functions, ops)))


@forks.postponed()
def describe(functions: list[Callable[..., Any]]) -> tuple[SentOps, list[Op]]:
    """The code that these op functions run now, and all that its gradients need."""
    collector = _Collector()
    ops = [
        collector.refer_to(str(tf_private.op_called_by(function)), tf_private.is_raw_op(function))
        for function in functions
    ]
    # A gradient may call another library's ops, which makes the list grow.
    for number, library in enumerate(collector.definers):
        for declared in library.built.registers.ops:
            collector.add_gradient(Op(number, declared), library.names[declared])
    return collector.sent, ops


class _Collector:
    def __init__(self) -> None:
        self.sent = SentOps([], [], sys.implementation.cache_tag, os.getpid())
        self.definers: list[OpLibrary] = []
        self._loaded = [*registry.loaded_by_others(), *registry.loaded_by_toolkit()]

    def refer_to(self, op_name: str, is_raw: bool) -> Op:
        serving = registry.serving(op_name, self._loaded)
        definer = next((code for code in reversed(serving) if op_name in code.defined), None)
        if definer is None:
            raise packing.file_not_found(op_name)
        if definer not in self.definers:
            with_kernels = [
                code
                for name in sorted(definer.defined)
                for code in registry.serving(name, self._loaded)
                if name not in code.defined
            ]
            self.definers.append(definer)
            members = dict.fromkeys(code.built for code in [definer, *with_kernels])
            owner = registry.owner_of(op_name)
            variant = owner.variant if owner else ""
            self.sent.groups.append(Group(tuple(members), bool(definer.prefix), variant))
        return Op(self.definers.index(definer), interfaces.declared_name(op_name), is_raw)

    def add_gradient(self, op: Op, op_name: str) -> None:
        """A gradient that the library itself states needs nothing from here."""
        if holder := gradients.holder_of(op_name):
            self.sent.gradients.append(Gradient(op, self._pickled_gradient(op_name, holder)))
        elif gradients.is_overridden(op_name):
            reason = "its model was saved with a Python gradient, which was never registered again"
            self.sent.gradients.append(Gradient(op, reason))

    def _pickled_gradient(self, op_name: str, holder: str) -> bytes | str | None:
        ours = gradients.registered(holder)
        function = ours.function if ours else tf_private.registered_gradient(holder)
        if function is None:
            return None
        dump = functools.partial(packing.dump, function, self._refer_plainly, self.sent.cells)
        try:
            # In this block, the ops that the gradient calls resolve to the versions that it runs.
            with routing.differentiating(op_name, function, ours.variables if ours else ()):
                return packing.preferring_copies(dump)
        except Exception as error:  # This is an error only if the gradient is used.
            return f"it could not be pickled ({error}). Keep that out of its globals and closure"

    def _refer_plainly(self, op_name: str, is_raw: bool) -> tuple[Any, ...]:
        """A `.keras` file stores these references, so they name no class of ours."""
        return tuple(self.refer_to(op_name, is_raw))


def _without_origins(sent: SentOps) -> SentOps:
    """The receiver has not built these libraries, and must not take them for its own builds."""
    groups = [
        group._replace(
            libraries=tuple(replace(b, origin=None, recipe=None) for b in group.libraries)
        )
        for group in sent.groups
    ]
    return replace(sent, groups=groups)
