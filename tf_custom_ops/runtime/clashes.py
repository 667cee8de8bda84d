"""Whether a library's registrations fit those that this process already has."""

from __future__ import annotations

import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..base.errors import LoadError
from ..inspection import Registrations, gpu_only_problem
from . import registry, tf_private
from .interfaces import declared_name
from .registry import Loaded, OpLibrary


def check_registrations(code: OpLibrary, replaced: Iterable[Loaded] = ()) -> None:
    """Raises LoadError if the library would silently break an op, or change a model's op.

    `replaced` has the earlier versions whose kernels the library is about to override.
    """
    replaced_kernels = {name for entry in replaced for name in entry.kernels}
    pinned_ops = {name for e in registry.entries() if e.is_pinned for name in e.code.defined}
    path, found = code.built.path, code.built.registers
    ops, kernels = found.ops, kernels_by_op(found)
    if not ops and not kernels:
        raise LoadError(f"{path} registers no op and no kernel. Is its definition compiled in?")

    for declared, added in kernels.items():
        name = code.names[declared]
        # A new op has no working kernel to break, and the first look-up takes 20 ms.
        cannot_clash = declared in ops or name in replaced_kernels
        registered = [] if cannot_clash else tf_private.registered_kernels(name)
        for kernel, existing in itertools.product(added, registered):
            if name in pinned_ops and _overlap(kernel, existing):
                raise LoadError(
                    f"{path} has a {describe_kernel(kernel)}, which would change a restored model "
                    "or a wheel that runs that op. Use another process for it."
                )
            if _compete(kernel, existing):
                raise LoadError(
                    f"{path} has a {describe_kernel(kernel)}, and one is already registered, so "
                    "the op would stop working. To take over, give it a higher .Priority()."
                )
        for kernel, other in itertools.combinations(added, 2):
            if _compete(kernel, other):
                described = describe_kernel(kernel)
                _warn(f"{path} has more than one {described}; calls that need it will fail")
    _check_pairing(path, [name for name in ops if name not in found.gpu_only], list(kernels))
    _check_devices(path, found, kernels)
    for problem in found.problems():
        _warn(f"{path} {problem}")


def kernels_by_op(
    found: Registrations, names: Mapping[str, str] | None = None
) -> dict[str, list[Any]]:
    """The KernelDefs of each op. With `names`, registered names replace declared names."""
    kernels = defaultdict(list)
    for serialized in found.kernels:
        kernel = tf_private.parse_kernel(bytes.fromhex(serialized))
        kernel.op = names[kernel.op] if names else kernel.op
        kernels[kernel.op].append(kernel)
    return dict(kernels)


def _check_pairing(path: Path, ops: list[str], ops_with_kernels: list[str]) -> None:
    """An op and its kernels may come in separate libraries, so only a mismatch is an error."""
    bare = [n for n in ops if n not in ops_with_kernels and not tf_private.registered_kernels(n)]
    # Names that start with "_" are internal, and `Registrations.ops` leaves them out.
    undefined = [
        name
        for name in ops_with_kernels
        if name not in ops and not name.startswith("_") and not tf_private.op_definition(name)
    ]
    if bare and undefined:
        raise LoadError(
            f"{path} has no kernel for the op {', '.join(bare)}, but has kernels for "
            f"{', '.join(undefined)}, which no REGISTER_OP defines. Do the names match?"
        )
    if bare:
        _warn(f"{path} has no kernel for {', '.join(bare)}. Is a source missing?")
    if undefined:
        _warn(f"{path} has kernels for {', '.join(undefined)}, which no REGISTER_OP defines")


def _check_devices(path: Path, found: Registrations, kernels: Mapping[str, list[Any]]) -> None:
    def has_only_gpu_kernels(name: str) -> bool:
        return all(kernel.device_type == "GPU" for kernel in tf_private.registered_kernels(name))

    if left_out := [name for name in found.gpu_only if has_only_gpu_kernels(name)]:
        _warn(f"{path} {gpu_only_problem(left_out, is_left_out=True)}")
    devices = {name: {kernel.device_type for kernel in kernels.get(name, [])} for name in found.ops}
    gpu_ops = [
        name for name in found.ops if devices[name] == {"GPU"} and has_only_gpu_kernels(name)
    ]
    if gpu_ops and not tf.config.list_physical_devices("GPU"):
        _warn(f"{path} {gpu_only_problem(gpu_ops, is_left_out=False)}")


def _compete(first: Any, second: Any) -> bool:
    """Whether one call could match both kernels, which TensorFlow treats as an error."""
    return bool(first.priority == second.priority) and _overlap(first, second)


def _overlap(first: Any, second: Any) -> bool:
    if (first.device_type, first.label) != (second.device_type, second.label):
        return False
    ours, theirs = _allowed_values(first), _allowed_values(second)
    return all(ours[name] & theirs[name] for name in ours.keys() & theirs.keys())


def _allowed_values(kernel: Any) -> dict[str, set[str]]:
    allowed = {}
    for constraint in kernel.constraint:
        values = constraint.allowed_values.list
        types = [tf.as_dtype(dtype).name for dtype in values.type]
        allowed[constraint.name] = {*types, *map(str, [*values.s, *values.i, *values.b])}
    return allowed


def describe_kernel(kernel: Any) -> str:
    allowed = [f"{name}={'|'.join(sorted(v))}" for name, v in _allowed_values(kernel).items()]
    allowed += [f"label={kernel.label}"] if kernel.label else []
    suffix = f" with {', '.join(allowed)}" if allowed else ""
    return f"{kernel.device_type} kernel for the op {declared_name(kernel.op)}{suffix}"


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
