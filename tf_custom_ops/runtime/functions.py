"""An op's Python function, which also takes Keras's symbolic tensors and can be pickled.

Both features need the packages above this one, so those are imported by name on first use.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import tensorflow as tf

from ..base import forks
from . import tf_private

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Those functions of `tfops.ops` that a `.keras` file may name.
builtin_functions: dict[str, Callable[..., Any]] = {}


class OpFunction(tf_private.GeneratedCallable):
    """Behaves like the function that it wraps. `pickle` offers no hook for a plain function."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # TensorFlow refuses a symbolic tensor, so other calls need not pay for a search.
        try:
            return self.__wrapped__(*args, **kwargs)
        except Exception:
            if not _has_keras_tensor([*args, *kwargs.values()]):
                raise
        return above("functional.layer").call_symbolically(self, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> OpFunction:
        """With this method, `help` and `inspect.isroutine` see a function."""
        return self

    def __repr__(self) -> str:
        return f"<op function {self.__name__}>"

    def __reduce__(self) -> Any:
        return above("workers.sending").reduce_function(self)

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

    @tf.autograph.experimental.do_not_convert  # Otherwise AutoGraph would convert the builder too.
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception:
            if not _has_keras_tensor([*args, *kwargs.values()]):
                raise
        return above("functional.layer").call_symbolically(call, args, kwargs)

    builtin_functions[function.__name__] = call
    return cast(_Function, call)


@forks.postponed()
def above(module: str) -> Any:
    return importlib.import_module(f"...{module}", __name__)


def _has_keras_tensor(values: Iterable[Any]) -> bool:
    # Keras 2 lacks this name, and handles its symbolic tensors through TensorFlow's dispatch.
    kind = getattr(sys.modules.get("keras"), "KerasTensor", ())
    return any(
        _has_keras_tensor(value) if isinstance(value, (list, tuple)) else isinstance(value, kind)
        for value in values
    )
