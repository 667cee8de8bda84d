"""`tfops.enable_xla`: from what the user names to ops, and the bridge on first need."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .builtin import bridge_recipe
from .errors import BuildError, Error
from .runtime import gradients, interfaces, loader, tf_private, xla
from .toolchain.installation import find_tensorflow

_MISSING_HEADER = re.compile(r"fatal error: '?([\w./-]+)(?:' file not found|: No such file)")


def enable(op_or_library: Any) -> None:
    asked, beside = _ops_of(op_or_library)
    _refuse_unless_one_works(asked)  # Before the wait for the bridge, where that is possible.
    xla.start(find_bridge())
    _refuse_unless_one_works(asked)
    xla.enable([*asked, *beside])


def enable_ops(op_names: Collection[str]) -> None:
    if not xla.are_enabled(op_names):
        if not xla.has_started():
            xla.start(find_bridge())
        xla.enable(op_names)


@functools.cache
def find_bridge() -> Path:
    try:
        return bridge_recipe({}).find("load")
    except BuildError as error:
        tensorflow = find_tensorflow()
        if missing := _MISSING_HEADER.search(error.log):
            reason = (
                f"the headers of TensorFlow {tensorflow.version} include {missing[1]}, which its "
                "wheel lacks. Use another version, or jit_compile=False."
            )
        else:
            reason = f"the bridge could not be built for TensorFlow {tensorflow.version}.\n{error}"
        raise BuildError(f"Custom ops cannot run under XLA here: {reason}", error.log) from None


def _refuse_unless_one_works(op_names: list[str]) -> None:
    refusals = []
    for name in op_names:
        reason = xla.objection(name) or xla.data_dependence(name)
        if reason is None or xla.has_own_kernel(name):
            return
        refusals.append(f"{interfaces.declared_name(name)} cannot run under XLA: {reason}")
    raise Error("\n".join(refusals))


def _ops_of(given: Any) -> tuple[list[str], list[str]]:
    """Those asked for, and the others of their library."""
    if isinstance(given, str) or tf_private.op_name_of(given):
        name = gradients.resolve_op_name(given)
        libraries = [entry.library.op_names for entry in loader.loaded()]
        beside = [other for names in libraries if name in names for other in names]
        if not beside and tf_private.is_from_op_library(given):
            beside = _ops_among(inspect.unwrap(given).__globals__)
        return [name], beside
    if getattr(inspect.getmodule(given), "__package__", None) == f"{__package__}.ops":
        from .ops import load

        given = load()
    if names := _ops_among(getattr(given, "__dict__", {})):
        # The library may be from before a reload.
        current = [interfaces.current_name(interfaces.declared_name(name)) for name in names]
        return names, current
    raise Error(
        f"{given!r} is neither an op nor a library. Write tfops.enable_xla(lib.my_op) or "
        "tfops.enable_xla(lib)."
    )


def _ops_among(namespace: dict[str, Any]) -> list[str]:
    return sorted(set(filter(None, map(tf_private.op_name_of, namespace.values()))))
