"""What a library that is built here fits, and whether one from elsewhere fits here."""

from __future__ import annotations

import platform

from ..files import digest_values
from ..snapshots import Snapshot
from ..toolchain import machine
from ..toolchain.compiler import environment_flags
from ..toolchain.installation import find_tensorflow
from .manifest import Target


def this_target(snapshot: Snapshot | None) -> Target:
    tensorflow = find_tensorflow()
    flags = [
        *environment_flags("CXXFLAGS"),
        *(snapshot.options.get("cflags", []) if snapshot else []),
    ]
    is_native = any(flag.endswith("=native") for flag in flags)
    processor = _processor() if is_native else ""
    return Target(tensorflow.version, tensorflow.stamp, platform.machine(), processor)


def misfit(target: Target) -> str | None:
    """Completes "The library ..."."""
    tensorflow = find_tensorflow()
    if target.machine != platform.machine():
        return f"was built for {target.machine}, and this machine is {platform.machine()}"
    if target.tensorflow != tensorflow.version:
        return f"was built for TensorFlow {target.tensorflow}, and this is {tensorflow.version}"
    if target.stamp != tensorflow.stamp:
        return f"was built for another build of TensorFlow {tensorflow.version}"
    if target.processor and target.processor != _processor():
        return "was built with -march=native, for another kind of processor"
    return None


def _processor() -> str:
    return digest_values(machine.processor_features())
