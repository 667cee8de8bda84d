"""Writing the SavedModel itself, which Keras 3 has its own way to do."""

from __future__ import annotations

import contextlib
import inspect
import io
import sys
import warnings
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..errors import Error

_GIVE_SPECS = "Give tfops.save an input_signature, with a tf.TensorSpec for each argument."


def write_model(
    model: Any, folder: Path, signatures: Any, options: Any, input_signature: Any
) -> None:
    keras: Any = sys.modules.get("keras")
    is_keras_3 = keras and int(keras.__version__.partition(".")[0]) >= 3
    if not (is_keras_3 and isinstance(model, keras.Model) and signatures is None):
        if input_signature is not None:
            raise Error("input_signature is for a Keras 3 model, and cannot go with signatures")
        tf.saved_model.save(model, str(folder), signatures, options)
        return

    if input_signature is None and not getattr(model, "inputs", None):
        _warn_of_guessed_inputs(model)
    # By itself, such a model would be saved with nothing to call.
    with contextlib.redirect_stdout(io.StringIO()):
        if input_signature is None and options is None:
            model.export(str(folder))
        elif input_signature is None:
            model.export(str(folder), options=options)
        else:
            archive = keras.export.ExportArchive()
            archive.track(model)
            archive.add_endpoint("serve", lambda *inputs: model(*inputs), input_signature)
            archive.write_out(str(folder), options)


def _warn_of_guessed_inputs(model: Any) -> None:
    parameters = inspect.signature(model.call).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]
    if len(needed) > 1:
        raise Error(f"Keras cannot tell the inputs of {type(model).__name__}. {_GIVE_SPECS}")
    warnings.warn(
        f"Keras does not remember the dtypes that {type(model).__name__} was called with. It is "
        f"saved for floats, with the sizes of its first call. {_GIVE_SPECS}",
        stacklevel=5,
    )
