"""Runs an exported LiteRT model. A child process loads this file without the package."""

from __future__ import annotations

from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate


def run(
    model: str, libraries: list[str], calls: list[tuple[str, dict[str, Any]]]
) -> list[dict[str, Any]]:
    """Each call is a signature's key and its inputs. One interpreter answers them all."""
    delegates = [load_delegate(library) for library in libraries]
    interpreter = Interpreter(model_path=model, experimental_delegates=delegates)
    results = []
    for key, inputs in calls:
        arrays = {name: _as_input(value) for name, value in inputs.items()}
        outputs = interpreter.get_signature_runner(key)(**arrays)
        results.append({name: np.asarray(value) for name, value in outputs.items()})
    return results


def _as_input(value: Any) -> Any:
    """LiteRT takes the memory of a scalar array for its string, even if that holds a pointer."""
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "OSU":
        return array
    text = array.item()
    encoded = text.encode() if isinstance(text, str) else text
    return np.ndarray((), f"S{len(encoded)}", encoded)
