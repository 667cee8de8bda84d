"""Loading the libraries of the built-in ops, each with its gradients and fallbacks."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...base import forks
from ...base.errors import BuildError
from ...loading.builtin import find_own, load_own
from ...loading.families import FAMILIES, Family
from ...loading.own_recipes import combined_recipe, family_recipe, gpu_recipe
from ...runtime import gradients, interfaces, tf_private
from ...runtime.library import Library
from ...toolchain.cuda import NOT_FOUND, find_toolkit

# Given a library, it returns the gradient functions that call that library, by their op's name.
MakeGradients = Callable[[Library], Mapping[str, Callable[..., Any]]]

_by_name: dict[str, FamilyLibrary] = {}


class FamilyLibrary:
    """The library of one row of `FAMILIES`. Each family's Python module creates its own."""

    def __init__(
        self,
        name: str,
        make_gradients: MakeGradients = lambda _: {},
        fallbacks: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        (self.family,) = (family for family in FAMILIES if family.name == name)
        self.make_gradients = make_gradients
        self.fallbacks = fallbacks or {}
        self._lock = threading.Lock()
        self._library: Library | None = None
        _by_name[name] = self

    def load(self) -> Library:
        """Builds and loads the library on the first call."""
        return self._library or self._load_once()

    @forks.postponed()
    def _load_once(self) -> Library:
        with self._lock:
            if self._library is None:
                library = load_own(family_recipe(self.family, {}))
                add_gradients(library)
                self._library = library
            return self._library


class _AllFamilies(Library):
    """The ops of several libraries, behind the interface of one."""

    def __init__(self, parts: Sequence[Library]) -> None:
        for part in parts:
            vars(self).update(vars(part))
        self.op_names = tuple(sorted(name for part in parts for name in part.op_names))
        del self.path

    @functools.cached_property
    def path(self) -> Path:  # type: ignore[override]
        """One file with every family, which is found or linked when this attribute is first read.

        It is for a process without this package. Here it would register every op a second time.
        """
        return find_own(combined_recipe({})).path

    def __reduce__(self) -> Any:
        return load, ()

    def __repr__(self) -> str:
        return f"<tfops.Library of the built-in ops: {', '.join(self.op_names)}>"


def load() -> Library:
    """Registers all the built-in ops and their gradients, compiling any that the cache lacks.

    Calling an op does this for the op's own family. Call `load` yourself before you load a plain
    SavedModel that uses a built-in op.
    """
    return load_together(FAMILIES)


def load_together(families: Sequence[Family]) -> Library:
    return _merge(*(_by_name[family.name].load() for family in families))


@functools.cache
def _merge(*libraries: Library) -> Library:
    return _AllFamilies(libraries)


def load_families_of(op_names: Collection[str]) -> None:
    """Loads only the families that define any of these ops."""
    for owner in _owners_of(op_names):
        owner.load()


def add_gradients(library: Library) -> None:
    """Registers gradients that call `library`, which may be a saved model's renamed copy."""
    registered = {interfaces.declared_name(name): name for name in library.op_names}
    for owner in _owners_of(registered):
        for name, function in owner.make_gradients(library).items():
            if name in registered and not tf_private.has_gradient(registered[name]):
                gradients.register(registered[name], function)


def fallback_for(declared_name: str) -> Callable[..., Any] | None:
    """Returns a function of stock ops with a built-in op's values. It loads no library.

    The function takes the op's arguments by keyword. The ops that compute gradients have none.
    """
    for owner in _owners_of([declared_name]):
        if fallback := owner.fallbacks.get(declared_name):
            unconverted: Callable[..., Any] = tf.autograph.experimental.do_not_convert(fallback)
            return unconverted
    return None


def _owners_of(op_names: Collection[str]) -> list[FamilyLibrary]:
    return [owner for owner in _by_name.values() if any(map(owner.family.defines, op_names))]


@forks.postponed()
def enable_gpu() -> None:
    """Lets `roi_pool`, `roi_align` and their gradients run on a GPU, compiling them with nvcc.

    These kernels have never run on a GPU, so they are off by default. On a GPU a bad box raises no
    error: its bins are NaN. A `tf.function` that has already run stays on its device.

    Raises:
        BuildError: There is no nvcc, or it cannot compile for this GPU.
    """
    if find_toolkit() is None:
        raise BuildError(f"The built-in GPU kernels cannot be built: {NOT_FOUND}.")
    for family in FAMILIES:
        if family.gpu_sources:
            _by_name[family.name].load()
    load_own(gpu_recipe({}))
    tf_private.forget_kernels()
