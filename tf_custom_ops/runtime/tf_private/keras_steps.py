"""The steps of Keras 3's `fit`, `evaluate` and `predict`, and who chose XLA for them.

`compile` turns `jit_compile="auto"` into True or False at once, and keeps only the result. Keras 2
has no "auto", and nothing here finds its models.
"""

from __future__ import annotations

import functools
import inspect
import sys
import traceback
import weakref
from typing import Any

_TRAINER_MODULE = "keras.src.trainers.trainer"
_STEPS_MODULE = "keras.src.backend.tensorflow.trainer"
_STEP_NAME = "one_step_on_data"

_asked_for_xla: weakref.WeakSet[Any] = weakref.WeakSet()


def record_keras_choices() -> None:
    """From now on, `compile` remembers its `jit_compile`. TensorFlow has imported Keras already."""
    trainer = sys.modules.get(_TRAINER_MODULE)
    owner = getattr(trainer, "BaseTrainer", None) or getattr(trainer, "Trainer", None)
    if owner is None:
        return
    original = owner.compile
    signature = inspect.signature(original)

    @functools.wraps(original)
    def compile_and_record(self: Any, *arguments: Any, **keywords: Any) -> None:
        original(self, *arguments, **keywords)
        choice = signature.bind(self, *arguments, **keywords).arguments.get("jit_compile", "auto")
        _asked_for_xla.discard(self)
        if self.jit_compile and choice == "auto":
            _save_as_auto(self)
        elif self.jit_compile:
            _asked_for_xla.add(self)

    owner.compile = compile_and_record


def keras_model_of_step(graph: Any) -> Any:
    """The model whose step this thread has just traced into the graph, or None.

    The stack tells, because a step's own trace may be what first loads a library.
    """
    if graph.name != _STEP_NAME:
        return None
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    owners = (
        f.f_locals.get("self") for f in frames if f.f_globals.get("__name__") == _STEPS_MODULE
    )
    return next((owner for owner in owners if hasattr(owner, "jit_compile")), None)


def has_asked_for_xla(model: Any) -> bool:
    """False if "auto" chose XLA, or if `compile` ran before `record_keras_choices`."""
    return model in _asked_for_xla


def turn_xla_off(model: Any) -> None:
    model.jit_compile = False
    _save_as_auto(model)


def _save_as_auto(model: Any) -> None:
    """Keras would save True, which would count as the user's choice when the file is loaded."""
    if settings := getattr(model, "_compile_config", None):
        settings.config["jit_compile"] = "auto"
