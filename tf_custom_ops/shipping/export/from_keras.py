"""Keras's own `model.export`, which would write an invalid file for a model with custom ops."""

from __future__ import annotations

from typing import Any

from ...base.errors import ExportError
from ...runtime import interfaces, tf_private
from ..saving.models import for_inference
from .api import export


def export_if_custom(
    model: Any,
    filepath: Any,
    format: str,
    verbose: bool | None = None,
    input_signature: Any = None,
    **others: Any,
) -> bool:
    """Takes the arguments of `model.export`. Returns False if Keras can export the model itself."""
    try:
        specs = tf_private.keras_export_signature(model, input_signature)
        nodes = tf_private.nodes_of(for_inference(model, specs).get_concrete_function().graph)
    except Exception:  # Keras reports this in its own words.
        return False
    if not (custom := sorted(filter(interfaces.is_custom, {op for op, _ in nodes}))):
        return False
    if given := [name for name, value in others.items() if value is not None]:
        raise ExportError(
            f"The model has the custom op {interfaces.declared_name(custom[0])}, so tfops.export "
            f"converts it, which does not take {', '.join(given)}. Leave that out."
        )
    # Keras's callers expect one file that runs by itself.
    made = export(model, filepath, format, specs, library=False)
    if verbose is None or verbose:
        print(made)
    return True
