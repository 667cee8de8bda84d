"""What the families of built-in ops share. The names here are for the packages above this one."""

from .arguments import as_float, box_type, pair
from .boxes import check_format, is_list_by_image
from .libraries import add_gradients, fallback_for, load, load_families_of, load_together
from .refusals import FURTHER_CHECK, SHORT_TYPES, checked, widened_error
from .stock.precision import allowing_float64

__all__ = [
    "FURTHER_CHECK",
    "SHORT_TYPES",
    "add_gradients",
    "allowing_float64",
    "as_float",
    "box_type",
    "check_format",
    "checked",
    "fallback_for",
    "is_list_by_image",
    "load",
    "load_families_of",
    "load_together",
    "pair",
    "widened_error",
]
