"""The Python functions that TensorFlow generates for ops, which it calls wrappers."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Collection
from types import FrameType, ModuleType
from typing import Any

from ...base.files import digest_bytes
from .importing import private_module
from .registries import op_definition

_context = private_module("python.eager.context")
_execute = private_module("python.eager.execute")
_generator = private_module("python.framework._pywrap_python_op_gen")
_op_def = private_module("core.framework.op_def_pb2")
_op_def_library = private_module("python.framework.op_def_library")
_pywrap_tfe = private_module("python.pywrap_tfe")

# `tf.load_op_library` sets this global in its modules, and AutoGraph leaves such modules alone.
_PLUGIN_FLAG = "_IS_TENSORFLOW_PLUGIN"


class GeneratedCallable:
    """The base of an object that TensorFlow and this module treat as the function that it wraps."""

    __name__: str
    __wrapped__: Callable[..., Any]
    autograph_info__ = None  # AutoGraph does not convert what has this attribute.

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        # tf.function does not follow __wrapped__ to find the parameters.
        self.__signature__ = inspect.signature(function)


def generate_wrappers(definitions: list[Any], label: str) -> ModuleType:
    """A module like the one that `tf.load_op_library` returns. Each label gets its own copy."""
    source = _generator.GetPythonWrappers(_op_def.OpList(op=definitions).SerializeToString())
    name = f"tfops_wrappers_{label}_{digest_bytes(source)}"
    if name not in sys.modules:
        module = ModuleType(name)
        exec(source, vars(module))
        vars(module)[_PLUGIN_FLAG] = True
        sys.modules[name] = module
    return sys.modules[name]


def is_from_op_library(value: Any) -> bool:
    """Whether the value is a module of generated functions, or one of those functions."""
    if _is_function(value):
        return _PLUGIN_FLAG in getattr(inspect.unwrap(value), "__globals__", {})
    return isinstance(value, ModuleType) and _PLUGIN_FLAG in vars(value)


def op_name_of(wrapper: Any) -> str | None:
    """The op that a function was generated for. Its name is among the function's constants."""
    if not _is_function(wrapper):
        return None
    code = inspect.unwrap(wrapper).__code__
    texts = [constant for constant in code.co_consts if isinstance(constant, str)]
    alike = [text for text in texts if _letters(text) == _letters(code.co_name)]
    return next(filter(op_definition, alike), None)


def op_called_by(wrapper: Any) -> str | None:
    """The op that a generated function runs now, which `route_ops` may have changed."""
    if name := op_name_of(wrapper):
        return str(inspect.unwrap(wrapper).__globals__.get("_tfops_route", str)(name))
    return None


def is_raw_op(wrapper: Any) -> bool:
    """Whether a generated function is the `tf.raw_ops` form, which takes only keywords."""
    name = str(op_name_of(wrapper)).replace(">", "_")
    raw = inspect.unwrap(wrapper).__globals__.get(name)
    return wrapper is raw or (isinstance(raw, GeneratedCallable) and wrapper is raw.__wrapped__)


def without_fast_path(wrapper: Any) -> Callable[..., Any]:
    """An eager form of a generated function that sets the dtype of an empty list input.

    The fast path leaves it unset, so every call after the first fails.
    """
    function = inspect.unwrap(wrapper)
    fallback = function.__globals__[f"{function.__code__.co_name}_eager_fallback"]
    return functools.partial(fallback, ctx=_context.context())


def eager_calls(op_names: Collection[str]) -> set[tuple[int, FrameType]]:
    """Each thread that is in the generated function of one of these ops, with that frame."""
    wanted = {_letters(name) + ending for name in op_names for ending in ("", "eagerfallback")}
    return {
        (thread, frame)
        for thread, innermost in sys._current_frames().items()
        for frame, _ in itertools.islice(traceback.walk_stack(innermost), 2)
        if _PLUGIN_FLAG in frame.f_globals and _letters(frame.f_code.co_name) in wanted
    }


def route_ops(generated: ModuleType, route: Callable[[str], str]) -> None:
    """From now on, each generated function of the module runs the op `route(its op's name)`."""
    vars(generated).update(
        _tfops_route=route,
        pywrap_tfe=_RoutingProxy(_pywrap_tfe, route, TFE_Py_FastPathExecute=1),
        _execute=_RoutingProxy(_execute, route, execute=0, record_gradient=0),
        _op_def_library=_RoutingProxy(_op_def_library, route, _apply_op_helper=0),
    )


class _RoutingProxy:
    """Wraps a module. `positions` says which argument of which function is an op name to change."""

    def __init__(self, module: Any, route: Callable[[str], str], **positions: int) -> None:
        self._module, self._route = module, route
        for name, position in positions.items():
            setattr(self, name, functools.partial(self._call, name, position))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    def _call(self, function: str, position: int, /, *arguments: Any, **keywords: Any) -> Any:
        given = arguments[position]
        op = self._route(given) if isinstance(given, str) else self._route(given.decode()).encode()
        routed = (*arguments[:position], op, *arguments[position + 1 :])
        return getattr(self._module, function)(*routed, **keywords)


def _is_function(value: object) -> bool:
    return inspect.isfunction(value) or isinstance(value, GeneratedCallable)


def _letters(name: str) -> str:
    """What an op's name and its function's name have in common."""
    return name.replace("_", "").replace(">", "").lower()
