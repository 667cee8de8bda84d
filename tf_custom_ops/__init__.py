"""Build, load, differentiate, check and profile C++ ops for TensorFlow.

Importing this package neither imports TensorFlow nor compiles anything.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .api import (
    build,
    check,
    check_gradient,
    enable_xla,
    gradient,
    load,
    load_extension,
    load_inline,
    load_library,
    profile,
    restore,
    restore_ops,
    save,
)
from .base import forks
from .base.errors import BuildError, CheckError, Error, LoadError
from .runtime.library import Library

__version__ = "0.1.0"

__all__ = [
    "BuildError",
    "BuildOps",
    "CheckError",
    "Device",
    "Error",
    "Library",
    "LoadError",
    "OpExtension",
    "PriorityRunner",
    "Profile",
    "Report",
    "build",
    "check",
    "check_gradient",
    "devices",
    "enable_xla",
    "gradient",
    "layers",
    "load",
    "load_extension",
    "load_inline",
    "load_library",
    "ops",
    "probe_device",
    "profile",
    "restore",
    "restore_ops",
    "save",
]


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext tf_custom_ops`, which adds the `%%tfops` cell magic."""
    from .cli.magic import register

    register(shell)


if TYPE_CHECKING:
    from . import layers, ops
    from .checks.report import Report
    from .profiling.results import Profile
    from .scheduling.devices import Device, devices, probe_device
    from .scheduling.priority import PriorityRunner
    from .shipping.wheels.command import BuildOps
    from .shipping.wheels.extension import OpExtension
else:
    # These import TensorFlow, or much else, so they wait until they are asked for.
    _HOMES = {
        "Report": ".checks.report",
        "BuildOps": ".shipping.wheels.command",
        "OpExtension": ".shipping.wheels.extension",
        "Device": ".scheduling.devices",
        "PriorityRunner": ".scheduling.priority",
        "Profile": ".profiling.results",
        "devices": ".scheduling.devices",
        "probe_device": ".scheduling.devices",
    }

    @forks.postponed()
    def __getattr__(name: str) -> Any:
        if name in ("layers", "ops"):
            return importlib.import_module(f".{name}", __name__)
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name], __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
