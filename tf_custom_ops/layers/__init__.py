"""Keras 3 layers over `tfops.ops`."""

import keras

from ..base.errors import Error

if int(keras.__version__.partition(".")[0]) < 3:
    raise Error(
        f"tfops.layers needs Keras 3, which comes with TensorFlow 2.16, and this is Keras "
        f"{keras.__version__}. The functions in tfops.ops work in a layer of your own."
    )
if keras.backend.backend() != "tensorflow":
    raise Error(
        f"tfops.layers needs Keras's tensorflow backend, and this is {keras.backend.backend()}. "
        "Set KERAS_BACKEND=tensorflow."
    )

from .convolution import DeformConv2D
from .pooling import MultilevelRoiAlign, PsRoiAlign, PsRoiPool, RoiAlign, RoiAlignRotated, RoiPool
from .ragged import guard_reshaping_layers

guard_reshaping_layers()

__all__ = [
    "DeformConv2D",
    "MultilevelRoiAlign",
    "PsRoiAlign",
    "PsRoiPool",
    "RoiAlign",
    "RoiAlignRotated",
    "RoiPool",
]
