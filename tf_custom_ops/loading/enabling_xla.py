"""`tfops.enable_xla`, and building the bridge to XLA on first need."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Sequence
from typing import Any

from ..base import forks
from ..base.errors import BuildError, Error
from ..builder.built import Built
from ..runtime import compiled_functions, gradients, interfaces, registry, tf_private, xla
from ..toolchain.installation import find_tensorflow
from .builtin import find_own, is_built, load_own
from .families import DETECTION_FAMILIES, FAMILIES, Family
from .own_recipes import bridge_recipe, family_recipe

_BUILTIN_OPS = "tf_custom_ops.ops."
_MISSING_HEADER = re.compile(r"fatal error: '?([\w./-]+)(?:' file not found|: No such file)")


@forks.postponed()
def enable_xla(op_or_library: Any) -> None:
    """Gives ops to XLA now, which `jit_compile=True` otherwise does on first need.

    Call it after a bare `tf.load_op_library`, for a graph that a v1 `Session` imports, or to
    build the bridge to XLA ahead of time.

    Args:
        op_or_library: An op's function or name, or a library, also one of `tf.load_op_library`.
            An op's function brings the rest of its library along.

    Raises:
        Error: The op has state, no shape function, or a shape that depends on the data. Of a
            library, such ops are refused only when they are compiled, unless they are all it has.
        BuildError: The bridge cannot be built, for instance from this TensorFlow's headers.
    """
    op_names = _ops_of(op_or_library)
    _refuse_unless_one_works(op_names)  # A refusal should not have to wait for the bridge's build.
    xla.start(find_bridge())
    _refuse_unless_one_works(op_names)
    xla.enable([*op_names, *_ops_beside(op_or_library)])
    compiled_functions.watch()


def find_bridge() -> Built:
    """Returns the bridge that this process has started, or else the installed package's."""
    return xla.started_bridge() or _installed_bridge()


def has_bridge() -> bool:
    """Whether `find_bridge` would return without compiling."""
    return bool(xla.started_bridge()) or is_built(bridge_recipe({}))


@functools.cache
def _installed_bridge() -> Built:
    try:
        return find_own(bridge_recipe({}))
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
        reason = xla.why_unsupported(name) or xla.data_dependence(name)
        if reason is None or xla.has_own_kernel(name):
            return
        refusals.append(f"{interfaces.declared_name(name)} cannot run under XLA: {reason}")
    raise Error("\n".join(refusals))


def _ops_of(given: Any) -> list[str]:
    if isinstance(given, str) or tf_private.op_name_of(given):
        versions = registry.versions_of(given) if isinstance(given, str) else []
        return versions or [gradients.resolve_op_name(given)]
    module = f"{getattr(inspect.getmodule(given), '__name__', '')}."
    if module.startswith(_BUILTIN_OPS):
        libraries = [load_own(family_recipe(family, {})) for family in _families_of(module)]
        return [name for library in libraries for name in library.op_names]
    if names := _ops_among(getattr(given, "__dict__", {})):
        return names
    raise Error(
        f"{given!r} is neither an op nor a library. Write tfops.enable_xla(lib.my_op) or "
        "tfops.enable_xla(lib)."
    )


def _families_of(module: str) -> Sequence[Family]:
    """A function brings its family, the detection ops come together, and the rest brings all."""
    for family in FAMILIES:
        if module.startswith(f"{_BUILTIN_OPS}{family.name}."):
            checks = [other for other in FAMILIES if other.name == "require"]
            return DETECTION_FAMILIES if family in DETECTION_FAMILIES else [family, *checks]
    return FAMILIES


def _ops_beside(given: Any) -> list[str]:
    """Functions that were traced before this call may use the rest of the op's library."""
    is_op = tf_private.op_name_of(given) and tf_private.is_from_op_library(given)
    return _ops_among(inspect.unwrap(given).__globals__) if is_op else []


def _ops_among(namespace: dict[str, Any]) -> list[str]:
    return sorted(set(filter(None, map(tf_private.op_called_by, namespace.values()))))
