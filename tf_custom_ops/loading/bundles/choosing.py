"""From a bundle's entry to a library that loads: the build that fits, or else a new one."""

from __future__ import annotations

import contextlib
import platform
from pathlib import Path

from ...base.errors import BuildError, LoadError
from ...base.files import digest_bytes
from ...builder.built import Built
from ...builder.snapshots import Snapshot
from ...inspection.trial import inspect_library
from ...runtime import renaming
from ...toolchain import machine
from ...toolchain.installation import find_tensorflow
from .manifest import Bundle, Entry, Target
from .rebuilding import rebuild


def choose(bundle: Bundle, entry: Entry, copy: bool = False) -> tuple[Built | None, list[str]]:
    """The first build that fits, and the reason for each one that was turned down.

    With `copy`, it is a copy in the cache, which stays as it is whatever becomes of the bundle.
    """
    reasons = []
    for build in entry.builds:
        path = bundle.path(build.file)
        if reason := _misfit(build.target):
            reasons.append(f"{path.name} {reason}")
            continue
        try:
            data = bundle.content(path, build.sha256)
            if copy or entry.prefix:
                data = renaming.original(data) if entry.prefix else data
                path = renaming.lasting_file(entry.name, data)
            inspect_library(path, digest := digest_bytes(data), find_tensorflow())
        except LoadError as error:
            reasons.append(str(error))
            continue
        return _described(bundle, entry, path, digest, build.target), reasons
    return None, reasons


def _described(bundle: Bundle, entry: Entry, path: Path, digest: str, target: Target) -> Built:
    return Built(
        path=path,
        digest=digest,
        name=entry.name,
        code=entry.code or digest,
        snapshot=snapshot_if_whole(bundle, entry),
        is_own=entry.is_own,
        processor=target.processor,
    )


def _misfit(target: Target) -> str | None:
    """Completes "The library ..."."""
    tensorflow = find_tensorflow()
    if target.machine != platform.machine():
        return f"was built for {target.machine}, and this machine is {platform.machine()}"
    if target.tensorflow != tensorflow.version:
        return f"was built for TensorFlow {target.tensorflow}, and this is {tensorflow.version}"
    if target.stamp != tensorflow.stamp:
        return f"was built for another build of TensorFlow {tensorflow.version}"
    if target.processor and target.processor != machine.processor_digest():
        return "was built with -march=native, for another kind of processor"
    return None


def choose_or_rebuild(
    bundle: Bundle, entry: Entry, loaded: list[Built], copy: bool = False
) -> Built:
    """One of `loaded` is preferred if it has the same code, in whichever build."""
    if same := next((built for built in loaded if built.code == entry.code), None):
        return same
    built, reasons = choose(bundle, entry, copy)
    if built and not built.registers.gpu_misfit():
        return built
    try:
        return rebuild(bundle, entry)
    except (BuildError, LoadError) as error:
        if built:  # Its CPU kernels work, and loading it warns of the others.
            return built
        # An entry without an identity says no more of its code than its sources do.
        wanted = None if entry.code else snapshot_if_whole(bundle, entry)
        for other in loaded:
            if wanted and other.snapshot and wanted.resembles(other.snapshot, ()):
                return other
        raise nothing_fits(bundle, entry, reasons, error) from error


def nothing_fits(bundle: Bundle, entry: Entry, reasons: list[str], error: Exception) -> LoadError:
    listed = "".join(f"\n- {reason}" for reason in reasons)
    return LoadError(
        f"No library of {entry.name} in {bundle.folder} fits:{listed}\n"
        f"Nor could it be rebuilt: {error}"
    )


def snapshot_if_whole(bundle: Bundle, entry: Entry) -> Snapshot | None:
    with contextlib.suppress(LoadError):
        return bundle.snapshot(entry.sources) if entry.sources else None
    return None
