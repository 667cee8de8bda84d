"""The object that `load` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .functions import above


class Library:
    """A loaded op library, with TensorFlow's generated wrappers as its attributes.

    The op `BinMean` is `lib.bin_mean`, and `lib.BinMean` is its `tf.raw_ops` form.

    Attributes:
        path: The library's file, which a bare `tf.load_op_library` also accepts.
        op_names: The registered names of its ops.
    """

    def __init__(
        self, path: Path, op_names: Sequence[str], wrappers: Mapping[str, Callable[..., Any]]
    ) -> None:
        vars(self).update(wrappers)
        self.path = path
        self.op_names = tuple(op_names)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        offered = [key for key, value in vars(self).items() if callable(value)]
        raise AttributeError(f"This library has no op {name!r}; it has {', '.join(offered)}")

    def __reduce__(self) -> Any:
        return above("workers.sending").reduce_library(self)

    def __copy__(self) -> Library:
        return self

    def __deepcopy__(self, memo: object) -> Library:
        return self

    def __repr__(self) -> str:
        return f"<tfops.Library {self.path}: {', '.join(self.op_names)}>"


def functions_of(library: Library) -> dict[str, Callable[..., Any]]:
    """The functions such as `bin_mean`, without the `tf.raw_ops` forms such as `BinMean`."""
    return {
        n: value for n, value in vars(library).items() if callable(value) and not n[0].isupper()
    }
