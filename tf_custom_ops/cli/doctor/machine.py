"""The doctor's checks of what a build needs. The last one builds and runs a tiny op."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import Error
from ...builder.plan import make_plan
from ...builder.recipe import Recipe
from ...cache import eviction
from ...cache.store import Cache
from ...loading.building import build_recipe
from ...toolchain.compiler import find_compiler
from ...toolchain.installation import CC_LIBRARY, Installation, find_tensorflow
from ...toolchain.machine import job_count
from ...toolchain.package import TINY_OP
from ...toolchain.programs import ask
from .cuda import examine_cuda
from .findings import Finding

_OLDEST_TENSORFLOW = (2, 15)
_HEADERS = ("tensorflow/core/framework/op_kernel.h", "absl/status/status.h", "Eigen/Core")
_REINSTALL = "Reinstall it: pip install --force-reinstall tensorflow"
_LEAST_FREE_BYTES = 100 << 20
_RUN_SECONDS = 300
_RUN_TINY_OP = """
import sys, tensorflow as tf
print(tf.load_op_library(sys.argv[1]).tf_ops_doctor_twice([1.0, 2.5]).numpy().tolist())
"""


def examine_machine() -> Iterator[Finding]:
    tensorflow, finding = examine_tensorflow()
    findings = [finding, _compiler(tensorflow)]
    findings += [_headers(tensorflow) if tensorflow else _skipped("headers"), _cache()]
    findings += examine_cuda(tensorflow) if tensorflow else [_skipped("CUDA")]
    yield from findings
    is_ok = all(finding.status != "problem" for finding in findings)
    yield _tiny_op() if is_ok else _skipped("tiny op")


def examine_tensorflow() -> tuple[Installation | None, Finding]:
    name = "TensorFlow"
    try:
        found = find_tensorflow()
    except Error as error:
        fix = f"Install a working one for {sys.executable}: pip install --upgrade tensorflow"
        return None, Finding(name, "problem", str(error), fix)
    if tuple(map(int, re.findall(r"\d+", found.version)[:2])) < _OLDEST_TENSORFLOW:
        message = f"{found.version} is older than {'.'.join(map(str, _OLDEST_TENSORFLOW))}."
        return found, Finding(name, "problem", message, "pip install --upgrade tensorflow")
    if not Path(found.library_dir, CC_LIBRARY).is_file():
        return found, Finding(
            name, "problem", f"{found.library_dir} has no {CC_LIBRARY}.", _REINSTALL
        )
    return found, Finding(name, "ok", f"{found.version}, in {found.library_dir}")


def _skipped(name: str) -> Finding:
    return Finding(name, "skipped", "because of a problem above")


def _compiler(tensorflow: Installation | None) -> Finding:
    try:
        compiler = find_compiler()
    except Error as error:
        fix = "Install g++ or clang++, and unset CXX or set it to that compiler."
        return Finding("compiler", "problem", str(error), fix)
    try:
        job_count(None)
        if tensorflow:
            make_plan(Recipe([], name="doctor"))
    except Error as error:
        return Finding("compiler", "problem", str(error), "Correct or unset that variable.")
    return Finding("compiler", "ok", f"{shlex.join(compiler.command)}: {compiler.version}")


def _headers(tensorflow: Installation) -> Finding:
    if missing := [name for name in _HEADERS if not Path(tensorflow.include_dir, name).is_file()]:
        return Finding(
            "headers",
            "problem",
            f"{tensorflow.include_dir} lacks {', '.join(missing)}.",
            _REINSTALL,
        )
    return Finding(
        "headers", "ok", f"{tensorflow.include_dir}, with {' '.join(tensorflow.abi_flags)}"
    )


def _cache() -> Finding:
    cache = Cache.from_environment()
    folder, fix = cache.root.parent, "Set TFOPS_CACHE_DIR to a writable folder with free space."
    try:
        eviction.size_cap()
        with cache.work_folder() as work:
            free = shutil.disk_usage(work).free
            is_noexec = os.statvfs(work).f_flag & os.ST_NOEXEC
    except Error as error:
        return Finding("cache", "problem", str(error), "Correct or unset that variable.")
    except OSError as error:
        return Finding("cache", "problem", f"Cannot write to {folder}: {error.strerror}.", fix)
    if is_noexec:
        message = f"{folder} is mounted with noexec, so no library there can be loaded."
        return Finding(
            "cache", "problem", message, "Set TFOPS_CACHE_DIR to a folder on another disk."
        )
    if free < _LEAST_FREE_BYTES:
        return Finding("cache", "problem", f"{folder} has only {free >> 20} MiB free.", fix)
    return Finding("cache", "ok", f"{folder}, with {free / 2**30:.1f} GiB free")


def _tiny_op() -> Finding:
    name = "tiny op"
    try:
        library = build_recipe(Recipe([TINY_OP])).checked().path
    except Error as error:
        fix = "Use a compiler with C++17, such as g++ 9 or later, and check CXXFLAGS and LDFLAGS."
        return Finding(name, "problem", f"It does not build: {error}", fix)
    command = [sys.executable, "-c", _RUN_TINY_OP, str(library)]
    try:
        child = ask(command, _RUN_SECONDS)
    except TimeoutError:
        return Finding(name, "problem", f"It did not finish in {_RUN_SECONDS} s.", _REINSTALL)
    if child.returncode != 0 or child.stdout.splitlines()[-1:] != ["[2.0, 5.0]"]:
        output = (child.stderr[-1000:] + child.stdout).strip()
        message = f"It builds, but fails in TensorFlow (status {child.returncode}):\n{output}"
        return Finding(name, "problem", message, _REINSTALL)
    return Finding(name, "ok", "builds, loads and gives the right answer")
