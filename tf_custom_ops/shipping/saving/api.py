"""`tfops.save`, `tfops.restore` and `tfops.restore_ops`."""

from __future__ import annotations

from typing import Any

from ...base import forks
from ...base.files import StrPath
from ...runtime.library import Library
from . import reading, writing


def save(
    model: Any,
    folder: StrPath,
    signatures: Any = None,
    options: Any = None,
    *,
    input_signature: Any = None,
    sources: bool = True,
) -> None:
    """Writes an ordinary SavedModel that also carries the op libraries it uses, and their sources.

    An earlier model in `folder` is replaced when the new one is whole. Other files there stay.

    Args:
        model: What `tf.saved_model.save` takes, or a Keras model that has been called.
        folder: Any folder that `tf.saved_model.save` takes.
        signatures: As for `tf.saved_model.save`, like the next.
        options: A `tf.saved_model.SaveOptions`.
        input_signature: For a Keras model, a `tf.TensorSpec` for each argument of its call.
        sources: With False the libraries go without their sources, and so cannot be rebuilt for
            another TensorFlow.

    Raises:
        Error: The folder cannot be written, or the inputs of a Keras model are unknown.
    """
    writing.save(model, folder, signatures, options, input_signature, sources)


@forks.postponed()
def restore(folder: StrPath, tags: Any = None, options: Any = None) -> Any:
    """Loads the ops of a folder from `save`, and then its model, as `tf.saved_model.load` does.

    This runs native code from the folder. Restore only what you would also run as a program.

    Raises:
        LoadError: The folder is damaged, or a library fits neither as it is nor rebuilt.
    """
    return reading.restore(folder, tags, options)


@forks.postponed()
def restore_ops(folder: StrPath) -> dict[str, Library]:
    """The first half of `restore`. Returns the libraries, each by the stem of its first source."""
    return reading.restore_ops(folder)
