"""Build, load, differentiate and check C++ ops for TensorFlow.

Importing this package neither imports TensorFlow nor compiles anything.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .api import build, check, check_gradient, gradient, load, load_inline, load_library
from .checks.report import Report
from .errors import BuildError, CheckError, Error, LoadError
from .runtime.library import Library

__version__ = "0.1.0"

__all__ = [
    "BuildError",
    "CheckError",
    "Error",
    "Library",
    "LoadError",
    "Report",
    "build",
    "check",
    "check_gradient",
    "gradient",
    "load",
    "load_inline",
    "load_library",
    "ops",
]


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext tf_custom_ops`, which adds the `%%tfops` cell magic."""
    from .cli.magic import register

    register(shell)


if TYPE_CHECKING:
    from . import ops
else:

    def __getattr__(name: str) -> Any:
        if name == "ops":  # Imports TensorFlow, so it waits until it is asked for.
            return importlib.import_module(".ops", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
