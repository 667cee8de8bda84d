"""An op's function as a `.keras` file stores it, with its libraries. docs/keras.md has the format.

The libraries are in the config and not among the file's assets, because Keras reads those only
after it has rebuilt the model, which needs the op's shape function.
"""

from __future__ import annotations

import base64
import contextlib
import copy
import functools
import io
import itertools
import lzma
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..base import forks
from ..base.errors import LoadError
from ..builder.built import Built
from ..layers.base import serializable
from ..loading.bundles.manifest import Bundle
from ..loading.bundles.rebuilding import choose_or_rebuild
from ..ops.common import load_families_of
from ..runtime import tf_private
from ..runtime.functions import OpFunction, builtin_functions, is_builtin
from ..shipping.packing import Packed, saved_name, write_bundle
from ..workers.receiving import Gradient, Group, Op, Received, SentOps, find_loaded
from ..workers.sending import describe

FORMAT = 1
# Keras prints the config if it does not know our class, and this is the end of what it prints.
ADVICE = {"to_load": "Run `import tf_custom_ops` before you load this model."}
_UNSAFE = "pass safe_mode=False to keras.saving.load_model, if you trust the file"

_WITHHELD = f"safe mode forbids running the model's copy. For that one, {_UNSAFE}"

serializable(OpFunction)
# Where each loaded function came from. Saving it again keeps a gradient that could not be restored.
_origins: dict[Callable[..., Any], tuple[Received, dict[str, Any]]] = {}


class _Bundle(str):
    """Keras prints a layer's config when anything in it fails to load."""

    def __repr__(self) -> str:
        return f"<a library of {len(self)} characters>"


def config_of(function: Callable[..., Any]) -> dict[str, Any]:
    if is_builtin(function):
        return {"format": FORMAT, "builtin": function.__name__, **ADVICE}
    if function in _origins and _origins[function][0].keeps_its_gradients():
        return copy.deepcopy(_origins[function][1])
    sent, (op,) = describe([function])
    return {
        "format": FORMAT,
        "op": [*op],
        "libraries": [[*map(_library_config, group.libraries)] for group in sent.groups],
        "python": sent.python,
        "gradients": [*map(_gradient_config, sent.gradients)],
        **ADVICE,
    }


@forks.postponed()
def function_from(config: dict[str, Any]) -> Callable[..., Any]:
    """In Keras's safe mode, no code from the file is run, test-loaded, compiled or unpickled."""
    with reading():
        if config["format"] != FORMAT:
            raise LoadError(
                f"The model stores an op in format {config['format']!r}, and this tf_custom_ops "
                f"reads format {FORMAT}. Upgrade tf_custom_ops."
            )
        if "builtin" in config:
            return _builtin(config["builtin"])
        op, is_trusted = Op(*config["op"]), tf_private.keras_allows_code()
        for library in itertools.chain(*config["libraries"]):
            library["bundle"] = _Bundle(library["bundle"])
        load_families_of([op.name])
        groups = [
            Group(tuple(_library_from(library, op.name, is_trusted) for library in group))
            for group in config["libraries"]
        ]
        gradients = [*map(_gradient_from, config["gradients"])]
        received = Received(SentOps(groups, gradients, config["python"]))
        received.register_gradients(withheld="" if is_trusted else _WITHHELD)
        function = received.function(*op)
        _origins[function] = received, copy.deepcopy(config)
        return function


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Keras would answer a TypeError by printing the whole config, with every library in it."""
    try:
        yield
    except (LookupError, TypeError, ValueError, zipfile.BadZipFile, lzma.LZMAError) as error:
        raise LoadError(f"An op in the model's config is damaged: {error!r:.200}") from error


def _builtin(name: str) -> Callable[..., Any]:
    if name not in builtin_functions:
        raise LoadError(
            f"The model uses tfops.ops.{name}, which is from a later tf_custom_ops. Upgrade it."
        )
    return builtin_functions[name]


def _library_config(built: Built) -> dict[str, str]:
    name = saved_name(built)
    bundle = _zipped_bundle(name, built, built.snapshot is not None)
    return {"name": name, "code": built.code, "digest": built.digest, "bundle": bundle}


@functools.cache
def _zipped_bundle(name: str, built: Built, with_sources: bool) -> str:
    data = io.BytesIO()
    with tempfile.TemporaryDirectory() as temporary, zipfile.ZipFile(data, "w") as archive:
        folder = Path(temporary, "bundle")
        write_bundle(folder, [Packed.of(name, built, with_sources)])
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            member = zipfile.ZipInfo(str(path.relative_to(folder)))
            archive.writestr(member, path.read_bytes(), zipfile.ZIP_LZMA)
    return base64.b64encode(data.getvalue()).decode()


def _library_from(config: dict[str, str], op_name: str, is_trusted: bool) -> Built:
    if loaded := find_loaded(config["code"], config["digest"]):
        return loaded
    if not is_trusted:
        raise LoadError(
            f"The model's op {op_name} needs the library {config['name']}, which this process has "
            "not loaded with the same sources and options. The file carries it, but Keras's safe "
            f"mode forbids running code from a file. Call tfops.load for it first, or {_UNSAFE}."
        )
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(config["bundle"]))) as archive:
            archive.extractall(folder)
        bundle = Bundle.read(Path(folder))
        return choose_or_rebuild(bundle, bundle.entries[0], copy=True)


def _gradient_config(gradient: Gradient) -> dict[str, Any]:
    op, function = gradient
    if isinstance(function, bytes):
        return {"op": [*op], "pickle": base64.b64encode(function).decode()}
    return {"op": [*op], "problem": function}


def _gradient_from(config: dict[str, Any]) -> Gradient:
    op = Op(*config["op"])
    if "pickle" not in config:
        return Gradient(op, config["problem"] and str(config["problem"]))
    return Gradient(op, base64.b64decode(config["pickle"]))
