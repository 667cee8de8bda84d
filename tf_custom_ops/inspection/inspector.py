"""Loading a library in a child process, where a crash or a name clash damages nothing."""

from __future__ import annotations

import functools
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..base.errors import Error
from ..base.fork_server import ServerPool, Setup
from ..toolchain import cuda, instructions
from ..toolchain.installation import CC_LIBRARY, FRAMEWORK_LIBRARY, Installation
from . import child
from .borrowed import borrowed_symbols
from .diagnosis import explain_refusal
from .elf import check_file, open_binary
from .fatbin import codes_in
from .problems import Problem, Unusable, name_taken_problem, with_search_hint
from .registrations import (
    BUILDERS_HOOK,
    DEPENDS_ON_NAMES,
    Registrations,
    gpu_only_symbol,
    require_instructions,
)

_TIMEOUT_SECONDS = 120
_IDLE_SECONDS = 1800

_Reply = TypeVar("_Reply")
_servers = ServerPool(most_idle=1, early_variables=("LD_",))


def search_environment(
    tensorflow: Installation, library_dirs: Sequence[str] = ()
) -> dict[str, str]:
    """An environment in which the dynamic linker finds the libraries that TensorFlow loads."""
    search_path = [*library_dirs, os.environ.get("LD_LIBRARY_PATH"), tensorflow.library_dir]
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search_path))}


def _failure(cause: str, message: str, fix: str = "") -> Unusable:
    return Unusable(Problem(cause, message, fix))


class Inspector:
    """Loads libraries in child processes. Enter it early, since its server starts in a second."""

    def __init__(self, tensorflow: Installation, library_dirs: Sequence[str] = ()) -> None:
        self._tensorflow = tensorflow
        self._environment = search_environment(tensorflow, library_dirs)

    def __enter__(self) -> Inspector:
        folder = self._tensorflow.library_dir
        libraries = tuple(f"{folder}/{name}" for name in (FRAMEWORK_LIBRARY, CC_LIBRARY))
        variables = {
            "LD_LIBRARY_PATH": self._environment["LD_LIBRARY_PATH"],
            # With huge pages, each child has far fewer page faults as it reads the registries.
            "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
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

    def load(self, path: Path, beside: Path | None = None) -> Registrations:
        """Raises Unusable if the library does not load. `beside` is a library to load first."""
        data = path.read_bytes()
        needed = instructions.marked_in(data)
        try:
            reply = self._ask(child.load, str(path), str(beside) if beside else None)
        except Unusable:
            require_instructions(needed)  # A missing instruction set would explain the crash.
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


def try_library(path: Path, tensorflow: Installation, beside: Path | None = None) -> Registrations:
    """Checks the file, then loads it in a child process. Raises Unusable if either step fails."""
    check_file(path, tensorflow)
    with Inspector(tensorflow) as inspector:
        found = inspector.load(path, beside)
    require_instructions(found.instructions)
    if BUILDERS_HOOK in path.read_bytes():  # The builder has examined its imports.
        return found
    with open_binary(path) as library:
        # Without the headers that were read, only a C function is sure to be another library's.
        imports = [name for name in library.imports() if not name.startswith("_Z")]
    environment = search_environment(tensorflow)
    return replace(found, borrowed=borrowed_symbols(path, imports, tensorflow, environment))
