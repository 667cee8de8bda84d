"""Pickling the named tuple of an op with several outputs, whose class no process can import."""

from __future__ import annotations

import collections
import copyreg
from collections.abc import Iterable
from typing import Any

_classes: dict[tuple[str, tuple[str, ...]], Any] = {}


def make_picklable(values: Iterable[Any]) -> None:
    """Values other than the classes of named tuples are passed over."""
    for kind in values:
        if isinstance(kind, type) and hasattr(kind, "_fields"):
            _classes.setdefault((kind.__name__, kind._fields), kind)
            copyreg.pickle(kind, _reduce)


def _reduce(result: Any) -> Any:
    return _restore, (type(result).__name__, result._fields, tuple(result))


def _restore(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    if (name, fields) not in _classes:
        make_picklable([collections.namedtuple(name, fields)])
    return _classes[name, fields](*values)
