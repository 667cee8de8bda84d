"""Runs a SavedModel's signatures in a session, as TensorFlow Serving does."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

Arrays = dict[str, Any]


def run(model: str, libraries: list[str], calls: list[tuple[str, Arrays]]) -> list[Arrays]:
    tf.saved_model.load(model)  # The functions that are no signatures must load too.
    results = []
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], model).signature_def
        for key, inputs in calls:
            signature = signatures[key]
            fetches = {name: output.name for name, output in signature.outputs.items()}
            feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
            outputs = session.run(fetches, feeds)
            results.append({name: _as_array(value) for name, value in outputs.items()})
    return results


def _as_array(value: Any) -> Any:
    return np.asarray(value, object if isinstance(value, bytes) else None)
