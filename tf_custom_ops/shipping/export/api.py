"""`tfops.export`: save the model, route its custom ops, convert it, verify it, and publish it."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...base.errors import ExportError
from ...base.files import StrPath
from ...builder import runtimes
from ...runtime import interfaces
from ...workers import refuse_nesting
from ..saving.models import KERAS_ENDPOINTS
from . import children, destination, formats, routes, sources, tasks
from .nodes import HostedOp, NoStandardOperator
from .results import Exported
from .routes import Routed, Wishes
from .saved_graph import SavedGraph
from .verifying import Verifier

_DEFAULT_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
_EXPORT_PARTS = "Export parts of the model to find the step at fault."


def export(
    model: Any,
    path: StrPath,
    format: str | None = None,
    input_signature: Any = None,
    *,
    signatures: Any = None,
    options: Any = None,
    library: bool | None = None,
    compiler: str | None = None,
    samples: list[Any] | None = None,
) -> Exported:
    """Writes a model that runs without this package, after comparing it with the original.

    Args:
        model: What `tfops.save` takes, a function, or the folder of a saved model.
        path: The file to write, or a folder for the format "tensorflow". Libraries go beside it.
        format: "onnx", "litert" or "tensorflow". By default "litert" if the path ends in
            `.tflite`, and otherwise "onnx".
        input_signature: A `tf.TensorSpec` for each argument of a Keras model or of a function.
        signatures: As for `tf.saved_model.save`, or the key of one signature of a saved model.
        options: A `tf.saved_model.SaveOptions`.
        library: With True, the built-in ops run in a library too. With False no op does, so each
            of your own needs a `@tfops.fallback`.
        compiler: The C++ compiler for another machine, such as "aarch64-linux-gnu-g++".
        samples: The calls on which the export is compared with the model, each a tuple of
            arguments or a dict by input name. By default they are generated.

    Returns:
        An object with the `path` and the `libraries` to load. Print it to see how to run them.

    Raises:
        ExportError: An op cannot go, or the result differs from the model. Nothing is written.
        BuildError: A library could not be compiled.
    """
    refuse_nesting("tfops.export")
    path = destination.as_path(path)
    wishes = _wishes(formats.choose(format, path), library, compiler)
    destination.check(path, wishes.format, model)
    with tempfile.TemporaryDirectory(prefix="tfops-export-") as temporary:
        saved = Path(temporary, "saved")
        sources.write(model, saved, signatures, options, input_signature)
        original = SavedGraph.read(saved)
        keys = _choose_signatures(original.signature_keys(), wishes.format)
        if composite := [name for key in keys for name in original.composite_outputs(key)]:
            raise ExportError(
                f"The output {composite[0]} is ragged or sparse, and the runtimes return only "
                "plain tensors. Return its parts, such as .values and .row_splits, or a dense form."
            )
        # Routing is the quickest step that can fail, so it comes first.
        graph = original.copy()
        routed = routes.apply(graph, keys, wishes)
        verifier = Verifier(saved, original, keys, samples)

        result = Path(temporary, f"model{wishes.format.suffix}") if wishes.format.runtime else saved
        while declined := _convert(graph, saved, keys, routed, wishes, result):
            wishes.without_standard |= declined
            graph = original.copy()
            routed = routes.apply(graph, keys, wishes)

        # A library for another machine cannot run here, so the same source built for this one does.
        verifier.verify(
            wishes.format, result, [*_build(routed, wishes, None).values()], _advice(routed)
        )
        libraries = destination.publish(result, path, _build(routed, wishes, wishes.compiler))

    inputs = {
        key: {n: f"{s.dtype.name} {s.shape}" for n, s in original.inputs_of(key).items()}
        for key in keys
    }
    ops = {interfaces.declared_name(op): route for op, route in routed.routes.items()}
    return Exported(Path(path), libraries, wishes.format.name, ops, inputs, routed.left_out)


def _wishes(format: formats.Format, library: object, compiler: object) -> Wishes:
    if not (library is None or isinstance(library, bool)):
        raise ExportError(f"library must be True, False or None, not {library!r}")
    if not (compiler is None or isinstance(compiler, (str, os.PathLike))):
        raise ExportError(f"compiler must be the name or the path of a program, not {compiler!r}")
    if (library or compiler) and not format.runtime:
        raise ExportError(
            'The format "tensorflow" has only stock ops, so it takes neither library=True nor a '
            "compiler. tfops.save writes a SavedModel with its libraries."
        )
    return Wishes(format, library, None if compiler is None else os.fsdecode(compiler))


def _choose_signatures(keys: list[str], format: formats.Format) -> list[str]:
    if not keys:
        raise ExportError(
            "The model has no signature to export. Give input_signature, with a tf.TensorSpec for "
            "each argument of the model, or signatures, as for tf.saved_model.save."
        )
    if {_DEFAULT_SIGNATURE, *KERAS_ENDPOINTS} == set(keys):
        return [_DEFAULT_SIGNATURE]
    if not format.has_one_signature or len(keys) == 1:
        return keys
    if _DEFAULT_SIGNATURE in keys:
        return [_DEFAULT_SIGNATURE]
    raise ExportError(
        f"An {format.title} file holds one signature, but the model has {', '.join(keys)}. Choose "
        "one with signatures."
    )


def _convert(
    graph: SavedGraph, saved: Path, keys: Sequence[str], routed: Routed, wishes: Wishes, to: Path
) -> dict[str, str]:
    """Returns the built-in ops that turn out to need another route, each with the reason."""
    graph.write(saved)
    if not wishes.format.runtime:
        return {}
    hosted = {
        op: HostedOp(runtimes.label_of(built), interfaces.declared_name(op))
        for op, built in routed.libraries.items()
    }
    task = functools.partial(tasks.convert, wishes.format, saved, keys, hosted, to)
    try:
        where = f"on the way to {wishes.format.title}"
        children.run(task, graph.custom_ops(), "The converter", where, _EXPORT_PARTS)
    except NoStandardOperator as error:
        if error.ops.keys() <= wishes.without_standard.keys():
            raise
        return error.ops
    return {}


def _build(routed: Routed, wishes: Wishes, compiler: str | None) -> dict[str, Path]:
    """The libraries, by their labels."""
    runtime = wishes.format.runtime
    by_label = {runtimes.label_of(built): built for built in routed.libraries.values()}
    return {
        label: runtimes.build_for_runtime(built, runtime, compiler)
        for label, built in sorted(by_label.items())
        if runtime
    }


def _advice(routed: Routed) -> str:
    replaced = [op for op, route in routed.routes.items() if route == routes.FALLBACK]
    if names := ", ".join(sorted(set(map(interfaces.declared_name, replaced)))):
        return f"It uses the fallback of {names}, which tfops.check can compare with the op."
    return f"Run tfops.check on its custom ops. {_EXPORT_PARTS}"
