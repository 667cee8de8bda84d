"""`tfops export` converts the folder of a saved model."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

import numpy as np

from ..base.errors import ExportError
from ..shipping.export.api import export
from ..shipping.export.formats import FORMATS
from ..shipping.saving.reading import restore_ops

# An error gives its advice in Python's terms. These say the same in the command's.
_HINTS = {
    "@tfops.fallback": "Give the Python file that registers the fallback with --fallbacks FILE.",
    "samples=": "Give a sample with --sample FILE, as numpy.savez writes it, by input name.",
    "one with signatures": "Give its key with --signature KEY.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="FOLDER", help="a model from tfops.save")
    add("path", metavar="PATH", help="the file to write, or a folder for the format tensorflow")
    add("--format", choices=FORMATS, help="by default litert for a .tflite path, or else onnx")
    add(
        "--fallbacks",
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file that registers each @tfops.fallback",
    )
    add(
        "--library",
        action=argparse.BooleanOptionalAction,
        help="run the built-in ops in a library too, or no op at all",
    )
    add("--compiler", help="the C++ compiler for another machine")
    add("--signature", metavar="KEY", help="export only this signature")
    add(
        "--sample",
        action="append",
        metavar="FILE",
        help="an .npz file of inputs by name, on which to compare the export with the model",
    )


def run(arguments: argparse.Namespace) -> None:
    samples = arguments.sample and [*map(_read_sample, arguments.sample)]
    restore_ops(arguments.model)  # A fallback may be registered by the name of one of these ops.
    for file in arguments.fallbacks:
        if not os.path.isfile(file):
            raise ExportError(f"--fallbacks takes a Python file, but there is no file {file}")
        sys.path.insert(0, os.path.dirname(os.path.abspath(file)))
        runpy.run_path(file)
    try:
        made = export(
            arguments.model,
            arguments.path,
            arguments.format,
            signatures=arguments.signature,
            library=arguments.library,
            compiler=arguments.compiler,
            samples=samples,
        )
    except ExportError as error:
        hints = [hint for words, hint in _HINTS.items() if words in str(error)]
        raise ExportError("\n".join([str(error), *hints])) from error
    print(made)


def _read_sample(file: str) -> dict[str, object]:
    try:
        with np.load(file) as arrays:
            return dict(arrays)
    except Exception as error:
        raise ExportError(
            f"Cannot read the sample {file}. Write it with numpy.savez. ({error})"
        ) from error
