"""Trying a library in a child process, where a crash or a name clash damages nothing."""

from __future__ import annotations

import functools
import itertools
import os
import signal
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..base.errors import LoadError
from ..base.files import digest_values
from ..cache.store import Cache
from ..toolchain import instructions
from ..toolchain.installation import Installation, find_tensorflow
from .problems import LINK_CUDA, Problem, Unusable
from .symbols import with_search_hint
from .trial_server import Server

# A library that defines this symbol cannot run beside another version of itself.
DEPENDS_ON_NAMES = "tfops_depends_on_names"

_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Registrations:
    ops: list[str]
    kernels: list[str]  # Serialized KernelDefs, in hexadecimal.
    gpu_only: list[str] = field(default_factory=list)  # Ops whose kernels the build left out.
    stubbed_cuda_calls: list[str] = field(default_factory=list)
    gpu_codes: list[str] = field(default_factory=list)  # Such as sm_80 and compute_80.
    cuda_stamp: str = ""
    definitions: list[str] = field(default_factory=list)  # The serialized OpDef of each of `ops`.
    signatures: dict[str, Any] = field(default_factory=dict)  # See runtime/signatures.py.
    instructions: list[str] = field(default_factory=list)  # As /proc/cpuinfo names them.
    has_dependencies: bool = False  # Whether it needs shared libraries that TensorFlow does not.
    depends_on_names: bool = False

    def problems(self) -> list[Problem]:
        """Those that do not stop it from loading."""
        message = (
            "has CUDA code, but is not linked to the CUDA runtime. Its calls go to TensorFlow's "
            "stubs, which work only if it was compiled with TensorFlow's version of CUDA:"
        )
        calls = self.stubbed_cuda_calls
        stubbed = [Problem("cuda-runtime", message, LINK_CUDA, calls)] if calls else []
        return stubbed + list(filter(None, [self.gpu_misfit()]))

    def gpu_misfit(self) -> Problem | None:
        """Why its CUDA code cannot run on this machine's GPUs, if there are any."""
        if not self.gpu_codes:
            return None
        from ..toolchain import architectures, cuda, driver  # Most loads have no use for these.

        found, built_with = driver.find_driver(), cuda.Version.after("_", self.cuda_stamp)
        if not (found and found.gpus):
            return None
        if not (reason := architectures.misfit(self.gpu_codes, built_with, found)):
            return None
        fix = (
            "Rebuild it here, or with cuda_archs for these GPUs, using a toolkit no newer than "
            f"CUDA {found.version}."
        )
        return Problem("gpu-architecture", f"{reason}: launches will fail.", fix)

    def devices(self) -> dict[str, set[str]]:
        """Those that each op has a kernel for here."""
        from .trial_child import leading_strings  # A cached load has no use for it.

        devices: dict[str, set[str]] = {name: set() for name in self.ops}
        for kernel in self.kernels:
            op, device = itertools.islice(leading_strings(bytes.fromhex(kernel), b"\x0a\x12"), 2)
            devices.setdefault(op.decode(), set()).add(device.decode())
        return devices


def gpu_only_symbol(op_name: str) -> str:
    """A library that defines it says that the op's only kernels, for GPUs, were left out."""
    return f"tfops_gpu_only_{op_name.encode().hex()}_"


def gpu_only_problem(op_names: Sequence[str], is_left_out: bool) -> Problem:
    why = "this build for the CPU left it out" if is_left_out else "TensorFlow sees no GPU"
    message = f"has only a GPU kernel for {', '.join(op_names)}, and {why}: calls will fail."
    return Problem("gpu-only", message, "Write a CPU kernel, or use a CUDA build on a GPU.")


def name_taken_problem(op_name: str, owner: str) -> Problem:
    message = f"defines the op {op_name}, which {owner} has already registered."
    fix = f'Rename it, or give it a namespace: "MyProject>{op_name}".'
    return Problem("name-taken", message, fix)


def search_environment(
    tensorflow: Installation, library_dirs: Sequence[str] = ()
) -> dict[str, str]:
    """One in which the dynamic linker finds what it would find once TensorFlow is imported."""
    search_path = [*library_dirs, os.environ.get("LD_LIBRARY_PATH"), tensorflow.library_dir]
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search_path))}


def _failure(cause: str, message: str, fix: str = "") -> Unusable:
    return Unusable(Problem(cause, message, fix))


class Trial:
    """Each library gets a fork of one waiting process. Start it early: that takes a second."""

    def __init__(self, tensorflow: Installation, library_dirs: Sequence[str] = ()) -> None:
        self._tensorflow = tensorflow
        self._environment = {
            **search_environment(tensorflow, library_dirs),
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
        }
        self._server = Server.take(tensorflow, self._environment)

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.give_back()

    def _ask(self, **request: str) -> Any:
        try:
            report, status, log = self._server.ask(request, self._environment, _TIMEOUT_SECONDS)
        except TimeoutError:
            raise _failure("crash", f"did not finish loading in {_TIMEOUT_SECONDS} s") from None
        if report is None:
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise _failure(
                "crash",
                f"ends the process that loads it ({how}); look at its static initializers.\n"
                f"{log[-2000:]}".strip(),
            )
        return report

    def built_in_ops(self) -> list[str]:
        return list(self._ask()["ops"])

    def rehearse_reload(self, path: Path, copy: Path, reloader: Path, found: Registrations) -> None:
        """Loads a library beside its own copy, which clashes as an earlier version would."""
        report = self._ask(path=str(path), copy=str(copy), reloader=str(reloader))
        if "dlerror" in report:
            raise _failure("refused", f"cannot be opened: {with_search_hint(report['dlerror'])}")
        if report["ops"] < len(found.ops) or report["kernels"] < len(found.kernels):
            raise _failure(
                "registration",
                "registers ops or kernels by other means than REGISTER_OP, "
                "REGISTER_KERNEL_BUILDER and TFOPS_OP in its own sources",
            )

    def run(self, path: Path, beside: Path | None = None) -> Registrations:
        """`beside` is a library to load first."""
        data = path.read_bytes()
        needed = instructions.marked_in(data)
        try:
            report = self._ask(path=str(path), **({"beside": str(beside)} if beside else {}))
        except Unusable:
            _require_instructions(needed)  # Their lack would explain the crash.
            raise
        if "dlerror" in report:
            from .diagnosis import explain_refusal  # Slow to import.

            raise explain_refusal(path, report["dlerror"], self._tensorflow, self._environment)
        if "built_in" in report:
            raise Unusable(name_taken_problem(report["built_in"], "TensorFlow"))
        if "repeated" in report:
            message = f"registers the op {report['repeated']} twice."
            raise _failure("name-taken", message, "Is one source a copy of another?")
        if "malformed" in report:
            message = report["malformed"]
            prefix = "" if message.startswith("TFOPS_OP") else "REGISTER_OP: "
            raise _failure("registration", f"has a malformed {prefix}{message}")
        gpu_only = [name for name in report["ops"] if gpu_only_symbol(name).encode() in data]
        has_cuda = b".nv_fatbin" in data or b"__cudaRegisterFatBinary" in data
        return Registrations(
            **report,
            gpu_only=gpu_only,
            instructions=needed,
            depends_on_names=DEPENDS_ON_NAMES.encode() in data,
            **(_cuda_facts(path) if has_cuda else {}),
        )


def _require_instructions(needed: Sequence[str]) -> None:
    if lacking := instructions.lacking(needed):
        message = f"was compiled for instructions that this processor lacks: {', '.join(lacking)}."
        fix = "Build it without the -march or -m flag that chose them."
        raise _failure("architecture", message, fix)


def _cuda_facts(path: Path) -> dict[str, Any]:
    from ..toolchain.cuda import STAMP_PREFIX
    from .elf import open_binary  # Slow to import.
    from .fatbin import codes_in

    with open_binary(path) as library:
        # TensorFlow exports stubs under the runtime's names, so a library loads without it.
        is_linked = any(name.startswith("libcudart") for name in library.needed())
        calls = [name for name in library.imports() if name.startswith(("__cuda", "cuda"))]
        return {
            "stubbed_cuda_calls": [] if is_linked else calls,
            "gpu_codes": codes_in(library.content(".nv_fatbin")),
            "cuda_stamp": next(library.names_starting(STAMP_PREFIX), ""),
        }


def remember(cache: Cache, tensorflow: Installation, digest: str, found: Registrations) -> None:
    cache.write_record(_record_key(tensorflow, digest), asdict(found))


def try_library(path: Path, tensorflow: Installation, beside: Path | None = None) -> Registrations:
    """Raises Unusable if the library is unsound."""
    from .elf import check_file  # Slow to import, and a library seen before has no use for it.

    check_file(path, tensorflow)
    with Trial(tensorflow) as trial:
        found = trial.run(path, beside)
    _require_instructions(found.instructions)
    return found


def inspect_library(path: Path, digest: str, tensorflow: Installation) -> Registrations:
    """What the library with this content registers. Raises LoadError if it is unsound."""
    try:
        return remembered_trial(path, digest, tensorflow)
    except Unusable as failure:
        raise LoadError(f"{path} {failure}") from None


def remembered_trial(
    path: Path, digest: str, tensorflow: Installation, beside: Path | None = None
) -> Registrations:
    """Like `try_library`, but a library that has passed once is not tried again."""
    cache = Cache.from_environment()
    if record := cache.read_record(_record_key(tensorflow, digest)):
        _require_instructions(record["instructions"])  # Several machines may share the cache.
        return Registrations(**record)
    found = try_library(path, tensorflow, beside)
    remember(cache, tensorflow, digest, found)
    return found


@functools.cache
def tensorflows_ops() -> frozenset[str]:
    """The ops that TensorFlow registers by itself. Not all of them are in `tf.raw_ops`."""
    cache, tensorflow = Cache.from_environment(), find_tensorflow()
    key = digest_values("ops", tensorflow.fingerprint)
    if (names := cache.read_record(key)) is None:
        with Trial(tensorflow) as trial:
            names = trial.built_in_ops()
        cache.write_record(key, names)
    return frozenset(names)


def _record_key(tensorflow: Installation, digest: str) -> str:
    return digest_values("trial 5", tensorflow.fingerprint, digest)
