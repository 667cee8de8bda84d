"""The formats that a model can be exported to."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from typing import Any, Literal

from ...base.errors import ExportError


@dataclass(frozen=True)
class Format:
    """Its package, `to_<name>`, has `runner.py`, and `converting.py` unless it is a SavedModel."""

    name: str
    title: str
    suffix: str = ""
    runtime: Literal["onnxruntime", "litert"] | None = None  # The host of its libraries.
    modules: tuple[str, ...] = ()  # What the extra of the same name installs.
    has_standard_operators: bool = False
    has_one_signature: bool = False
    has_float64: bool = True

    def module(self, name: str) -> Any:
        return importlib.import_module(f"..to_{self.name}.{name}", __name__)


FORMATS = {
    format.name: format
    for format in (
        Format("onnx", "ONNX", ".onnx", "onnxruntime", ("tf2onnx", "onnxruntime"), True, True),
        Format("litert", "LiteRT", ".tflite", "litert", ("ai_edge_litert",), has_float64=False),
        Format("tensorflow", "stock TensorFlow"),
    )
}


def choose(name: object, path: str) -> Format:
    """Without a name, the path's suffix decides."""
    suggested = next((f for f in FORMATS.values() if f.suffix and path.endswith(f.suffix)), None)
    if name is not None and not (isinstance(name, str) and name in FORMATS):
        raise ExportError(f"format must be one of {', '.join(map(repr, FORMATS))}, not {name!r}")
    chosen = FORMATS[name] if name else suggested or FORMATS["onnx"]
    if suggested and suggested is not chosen:
        raise ExportError(
            f"{path} ends in {suggested.suffix}, but the format is {chosen.name!r}. Give "
            f"format={suggested.name!r}, or another path."
        )
    if missing := [module for module in chosen.modules if not importlib.util.find_spec(module)]:
        raise ExportError(
            f"Exporting to {chosen.title} needs {' and '.join(missing)}. Install this package's "
            f'extra, as in: pip install "tf_custom_ops[{chosen.name}]"'
        )
    return chosen
