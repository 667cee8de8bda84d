"""Loading a library in a child process, where a crash or a name clash damages nothing."""

from __future__ import annotations

import functools
import itertools
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from ..base.errors import Error, LoadError
from ..base.files import digest_values
from ..base.fork_server import ServerPool, Setup
from ..cache.store import Cache
from ..toolchain import architectures, cuda, driver, instructions
from ..toolchain.installation import CC_LIBRARY, FRAMEWORK_LIBRARY, Installation, find_tensorflow
from . import child
from .diagnosis import explain_refusal
from .elf import check_file, open_binary
from .fatbin import codes_in
from .problems import LINK_CUDA, Problem, Unusable
from .symbols import with_search_hint

# A library that defines this symbol cannot run beside another version of itself.
DEPENDS_ON_NAMES = "tfops_depends_on_names"

_TIMEOUT_SECONDS = 120
_IDLE_SECONDS = 1800

_Reply = TypeVar("_Reply")
_servers = ServerPool(most_idle=1, early_variables=("LD_",))


@dataclass(frozen=True)
class Registrations:
    """The ops and kernels that a library registers, and what it needs in order to run."""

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
        """The problems that do not stop the library from loading."""
        message = (
            "has CUDA code, but is not linked to the CUDA runtime. Its calls go to TensorFlow's "
            "stubs, which work only if it was compiled with TensorFlow's version of CUDA:"
        )
        calls = self.stubbed_cuda_calls
        stubbed = [Problem("cuda-runtime", message, LINK_CUDA, calls)] if calls else []
        return stubbed + list(filter(None, [self.gpu_misfit()]))

    def gpu_misfit(self) -> Problem | None:
        """Why the library's CUDA code cannot run on this machine's GPUs, if there are any."""
        if not self.gpu_codes:
            return None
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
        """The device types that each op has a kernel for in this library."""
        devices: dict[str, set[str]] = {name: set() for name in self.ops}
        for kernel in self.kernels:
            fields = child.leading_strings(bytes.fromhex(kernel), b"\x0a\x12")
            op, device = itertools.islice(fields, 2)
            devices.setdefault(op.decode(), set()).add(device.decode())
        return devices


def gpu_only_symbol(op_name: str) -> str:
    """The symbol that marks an op whose only kernels, for GPUs, were left out of the build."""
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
    """An environment in which the dynamic linker finds the libraries that TensorFlow loads."""
    search_path = [*library_dirs, os.environ.get("LD_LIBRARY_PATH"), tensorflow.library_dir]
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search_path))}


def _failure(cause: str, message: str, fix: str = "") -> Unusable:
    return Unusable(Problem(cause, message, fix))


class Trial:
    """Loads libraries in child processes. Enter it early, since its server starts in a second."""

    def __init__(self, tensorflow: Installation, library_dirs: Sequence[str] = ()) -> None:
        self._tensorflow = tensorflow
        self._environment = search_environment(tensorflow, library_dirs)

    def __enter__(self) -> Trial:
        folder = self._tensorflow.library_dir
        libraries = tuple(f"{folder}/{name}" for name in (FRAMEWORK_LIBRARY, CC_LIBRARY))
        variables = {
            "LD_LIBRARY_PATH": self._environment["LD_LIBRARY_PATH"],
            "TF_CPP_MIN_LOG_LEVEL": "2",
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
        }
        setup = Setup(child.prepare, libraries, variables, _IDLE_SECONDS, is_isolated=True)
        self._stack = ExitStack()
        self._server = self._stack.enter_context(_servers.borrow(setup))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _ask(self, function: Callable[..., _Reply], *arguments: object) -> _Reply:
        replies: list[_Reply] = []
        task = functools.partial(child.reply, function, *arguments)
        try:
            death = self._server.run(task, replies.append, _TIMEOUT_SECONDS)
        except Error as error:
            raise _failure("crash", f"could not be inspected. {error}") from None
        if death is None:
            return replies[0]
        if death.kind == "time":
            raise _failure("crash", f"did not finish loading in {_TIMEOUT_SECONDS} s")
        how = signal.strsignal(-death.status) if death.signal else f"exit status {death.status}"
        message = f"ends the process that loads it ({how}); look at its static initializers."
        raise _failure("crash", f"{message}\n{death.log[-2000:]}".strip())

    def built_in_ops(self) -> list[str]:
        return self._ask(child.built_in_ops)

    def rehearse_reload(self, path: Path, copy: Path, reloader: Path, found: Registrations) -> None:
        """Loads a library beside its own copy, which clashes as an earlier version would."""
        reply = self._ask(child.reload, str(path), str(copy), str(reloader))
        if isinstance(reply, child.NotOpened):
            raise _failure("refused", f"cannot be opened: {with_search_hint(reply.dlerror)}")
        if reply.ops < len(found.ops) or reply.kernels < len(found.kernels):
            raise _failure(
                "registration",
                "registers ops or kernels by other means than REGISTER_OP, "
                "REGISTER_KERNEL_BUILDER and TFOPS_OP in its own sources",
            )

    def run(self, path: Path, beside: Path | None = None) -> Registrations:
        """Raises Unusable if the library does not load. `beside` is a library to load first."""
        data = path.read_bytes()
        needed = instructions.marked_in(data)
        try:
            reply = self._ask(child.load, str(path), str(beside) if beside else None)
        except Unusable:
            _require_instructions(needed)  # A missing instruction set would explain the crash.
            raise
        if isinstance(reply, child.NotOpened):
            raise explain_refusal(path, reply.dlerror, self._tensorflow, self._environment)
        if isinstance(reply, child.NameTaken):
            if reply.is_built_in:
                raise Unusable(name_taken_problem(reply.op, "TensorFlow"))
            message = f"registers the op {reply.op} twice."
            raise _failure("name-taken", message, "Is one source a copy of another?")
        if isinstance(reply, child.Malformed):
            prefix = "" if reply.message.startswith("TFOPS_OP") else "REGISTER_OP: "
            raise _failure("registration", f"has a malformed {prefix}{reply.message}")
        found = Registrations(
            ops=list(reply.ops),
            kernels=[kernel.hex() for kernel in reply.kernels],
            gpu_only=[name for name in reply.ops if gpu_only_symbol(name).encode() in data],
            definitions=[definition.hex() for definition in reply.ops.values()],
            signatures=reply.signatures,
            instructions=needed,
            has_dependencies=reply.has_dependencies,
            depends_on_names=DEPENDS_ON_NAMES.encode() in data,
        )
        has_cuda = b".nv_fatbin" in data or b"__cudaRegisterFatBinary" in data
        return _with_cuda_facts(found, path) if has_cuda else found


def _require_instructions(needed: Sequence[str]) -> None:
    if lacking := instructions.lacking(needed):
        message = f"was compiled for instructions that this processor lacks: {', '.join(lacking)}."
        fix = "Build it without the -march or -m flag that chose them."
        raise _failure("architecture", message, fix)


def _with_cuda_facts(found: Registrations, path: Path) -> Registrations:
    with open_binary(path) as library:
        # TensorFlow exports stubs under the runtime's names, so a library loads without it.
        is_linked = any(name.startswith("libcudart") for name in library.needed())
        calls = [name for name in library.imports() if name.startswith(("__cuda", "cuda"))]
        return replace(
            found,
            stubbed_cuda_calls=[] if is_linked else calls,
            gpu_codes=codes_in(library.content(".nv_fatbin")),
            cuda_stamp=next(library.names_starting(cuda.STAMP_PREFIX), ""),
        )


def remember(cache: Cache, tensorflow: Installation, digest: str, found: Registrations) -> None:
    cache.write_record(_record_key(tensorflow, digest), asdict(found))


def try_library(path: Path, tensorflow: Installation, beside: Path | None = None) -> Registrations:
    """Checks the file, then loads it in a child process. Raises Unusable if either step fails."""
    check_file(path, tensorflow)
    with Trial(tensorflow) as trial:
        found = trial.run(path, beside)
    _require_instructions(found.instructions)
    return found


def inspect_library(path: Path, digest: str, tensorflow: Installation) -> Registrations:
    """What the library with this digest registers. Raises LoadError if it cannot be loaded."""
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
