"""What the families of built-in ops, and the Keras layers over them, have in common."""

from .arguments import (
    as_features,
    as_float,
    as_setting,
    box_type,
    float_attr,
    int_attr,
    pair,
    pair_attr,
)
from .boxes import Boxes, check_format, is_list_by_image
from .libraries import FamilyLibrary, add_gradients, enable_gpu, load, load_families_of
from .precision import SHORT_TYPES, widened_error
from .refusals import checked

__all__ = [
    "SHORT_TYPES",
    "Boxes",
    "FamilyLibrary",
    "add_gradients",
    "as_features",
    "as_float",
    "as_setting",
    "box_type",
    "check_format",
    "checked",
    "enable_gpu",
    "float_attr",
    "int_attr",
    "is_list_by_image",
    "load",
    "load_families_of",
    "pair",
    "pair_attr",
    "widened_error",
]
