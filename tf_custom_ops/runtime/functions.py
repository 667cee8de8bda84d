"""An op's Python function, which also takes Keras's symbolic tensors and can be pickled.

Both features need the packages above this one, so those are imported by name on first use.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import tensorflow as tf

from ..base import forks
from . import tf_private

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Compiling the exact parameters is quicker to call than *args. TensorFlow refuses a symbolic
# tensor, so only a call that has failed has to look for one.
_WRAPPER = """
def wrapper{signature}:
    try:
        return {function}({passed})
    except _Exception:
        if not _has_keras_tensor([{values}]):
            raise
    return _call_symbolically({values})
"""

# Those functions of `tfops.ops` that a `.keras` file may name.
builtin_functions: dict[str, Callable[..., Any]] = {}


class OpFunction(tf_private.GeneratedCallable):
    """Behaves like the function that it wraps. `pickle` offers no hook for a plain function."""

    # As a slot, it can differ between instances, and a call passes through no method.
    __slots__ = ("__call__",)

    def __init__(
        self, function: Callable[..., Any], eager: Callable[..., Any] | None = None
    ) -> None:
        """`eager` is a quicker form of the function, for calls outside a graph."""
        super().__init__(function)
        self.__call__ = _taking_keras_tensors(function, eager, self)

    def __get__(self, instance: object, owner: type | None = None) -> OpFunction:
        """With this method, `help` and `inspect.isroutine` see a function."""
        return self

    def __repr__(self) -> str:
        return f"<op function {self.__name__}>"

    def __reduce__(self) -> Any:
        return self.__name__ if is_builtin(self) else above("workers.sending").reduce_function(self)

    def __copy__(self) -> OpFunction:
        return self

    def __deepcopy__(self, memo: object) -> OpFunction:
        return self

    def get_config(self) -> Any:
        """Keras calls this to save a layer that holds the function, such as `Lambda`."""
        return above("functional.carrying").config_of(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return above("functional.carrying").function_from(config)


def builtin_function(function: _Function) -> _Function:
    """Decorates a function of `tfops.ops`, so that it takes Keras's symbolic tensors too."""
    # Otherwise AutoGraph would convert the builder too. An eager call has no need of that wrapper.
    call = OpFunction(tf.autograph.experimental.do_not_convert(function), eager=function)
    builtin_functions[function.__name__] = call
    return cast(_Function, call)


def is_builtin(function: Callable[..., Any]) -> bool:
    return builtin_functions.get(function.__name__) is function


@forks.postponed()
def above(module: str) -> Any:
    return importlib.import_module(f"...{module}", __name__)


def _taking_keras_tensors(
    function: Callable[..., Any], eager: Callable[..., Any] | None, public: OpFunction
) -> Callable[..., Any]:
    """`public` is the object that users call, which is what a Keras model must hold."""
    parameters = [*inspect.signature(function).parameters.values()]
    if tf_private.is_raw_op(function):
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    positional = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
    keywords = parameters[len(positional) :]
    source = _WRAPPER.format(
        function="(_eager if _is_eager() else _function)" if eager else "_function",
        signature=inspect.Signature([inspect.Parameter(p.name, p.kind) for p in parameters]),
        passed=", ".join([p.name for p in positional] + [f"{p.name}={p.name}" for p in keywords]),
        values="".join(f"{p.name}, " for p in parameters),
    )

    def call_symbolically(*values: Any) -> Any:
        given = {p.name: value for p, value in zip(parameters, values) if value is not p.default}
        return above("functional.layer").call_symbolically(public, given)

    namespace: dict[str, Any] = {"_function": function, "_Exception": Exception}
    namespace |= {"_has_keras_tensor": _has_keras_tensor, "_call_symbolically": call_symbolically}
    namespace |= {"_eager": eager, "_is_eager": tf.executing_eagerly}
    exec(source, namespace)
    wrapper = namespace["wrapper"]
    wrapper.__defaults__ = tuple(p.default for p in positional if p.default is not p.empty)
    wrapper.__kwdefaults__ = {p.name: p.default for p in keywords if p.default is not p.empty}
    return functools.wraps(function)(wrapper)


def _has_keras_tensor(values: Iterable[Any]) -> bool:
    # Keras 2 lacks this name, and handles its symbolic tensors through TensorFlow's dispatch.
    kind = getattr(sys.modules.get("keras"), "KerasTensor", ())
    return any(
        _has_keras_tensor(value) if isinstance(value, (list, tuple)) else isinstance(value, kind)
        for value in values
    )
