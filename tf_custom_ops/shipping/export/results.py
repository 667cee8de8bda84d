"""What `tfops.export` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

_ONNX = """\
import onnxruntime

options = onnxruntime.SessionOptions()
{libraries}session = onnxruntime.InferenceSession({path!r}, options)
outputs = session.run(None, inputs)"""
_LITERT = """\
from ai_edge_litert.interpreter import Interpreter, load_delegate

delegates = [{libraries}]
interpreter = Interpreter({path!r}, experimental_delegates=delegates)
outputs = interpreter.get_signature_runner({key!r})(**inputs)"""
_TENSORFLOW = """\
import tensorflow as tf

model = tf.saved_model.load({path!r})
outputs = model.signatures[{key!r}](**inputs)"""
# For each format, its program, and the part of it for each library.
_PROGRAMS = {
    "onnx": (_ONNX, "options.register_custom_ops_library({!r})\n"),
    "litert": (_LITERT, "load_delegate({!r}), "),
    "tensorflow": (_TENSORFLOW, ""),
}


@dataclass(frozen=True)
class Exported:
    """An exported model. Printing it shows how to run it.

    Attributes:
        path: The model's file, or its folder for the format "tensorflow".
        libraries: The files that the runtime must load before the model.
        format: "onnx", "litert" or "tensorflow".
        ops: How each custom op went: as "standard operators", "its fallback" or "a library".
        inputs: By signature, the dtype and the shape of each input, as text.
        left_out: The functions of a SavedModel, other than its signatures, that could not go.
    """

    path: Path
    libraries: list[Path]
    format: str
    ops: Mapping[str, str]
    inputs: Mapping[str, Mapping[str, str]] = field(repr=False)
    left_out: list[str] = field(repr=False)

    def __str__(self) -> str:
        key = "serving_default" if "serving_default" in self.inputs else min(self.inputs)
        program, for_library = _PROGRAMS[self.format]
        libraries = "".join(for_library.format(str(path)) for path in self.libraries)
        program = program.format(
            path=str(self.path), libraries=libraries.removesuffix(", "), key=key
        )
        lines = [f"Exported {self.path}, and compared it with the model."]
        lines += [f"  {op} runs as {route}." for op, route in sorted(self.ops.items())]
        if self.left_out:
            lines.append(
                f"  Functions with other custom ops were left out: {', '.join(self.left_out)}."
            )
        lines += ["To run it, put these NumPy arrays in a dict named inputs:"]
        lines += [f"  {name!r}: {spec}" for name, spec in self.inputs[key].items()]
        if self.format == "onnx" and any("string" in spec for spec in self.inputs[key].values()):
            lines.append("  Strings must be str, since ONNX Runtime misreads bytes.")
        return "\n".join([*lines, "", program])
