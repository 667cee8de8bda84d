"""Running nvcc on one source.

nvcc passes its arguments through a shell, which would run a `$(...)` in a path or a define. So it
is given an empty file and a script for a host compiler. The script adds the user's flags, and
includes the real source.
"""

from __future__ import annotations

import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..base.errors import BuildError
from ..toolchain.cuda import helper_mismatch
from .depfile import TARGET
from .plan import Plan
from .workspace import Workspace

_PLAIN_PATH = re.compile(r"[\w/.+-]+", re.ASCII)
_HELPERS = ("gpu_kernel_helper.h", "gpu_launch_config.h", "cuda_kernel_helper.h")
_REFUSAL = "tfops_refuses_"
_DIAGNOSTIC = re.compile(
    r"^(\S.*)\((\d+)\): (?:catastrophic )?(error|warning|note)(?: #[\w-]+)?: ", re.MULTILINE
)
_INSTANTIATION = re.compile(
    r"^ +(?:detected during )?instantiation of .* at line (\d+) of (.*)", re.MULTILINE
)
_CHATTER = re.compile(
    r"^(.* detected in the compilation of .*|Remark: .*| +detected during:)\n", re.MULTILINE
)
_FOR_THE_PREPROCESSOR = ("-D", "-U", "-include", "-imacros")
_ALTERNATIVES = (
    "Or launch with plain CUDA, which any nvcc can build, or give cuda=False for the CPU kernels "
    "alone."
)


def run_nvcc(
    plan: Plan, source: Path, read: Path, flags: Sequence[str], work: Workspace, output: Path
) -> tuple[int, str, list[bytes]]:
    """Returns the exit status, the diagnostics as g++ would write them, and each pass's depfile.

    `read` is the source, or a copy of it.
    """
    assert plan.cuda
    mismatch = helper_mismatch(plan.tensorflow, plan.cuda.toolkit)
    places = map(str, [work.folder, tempfile.gettempdir(), "/tmp"])
    with tempfile.TemporaryDirectory(dir=next(filter(_PLAIN_PATH.fullmatch, places))) as name:
        folder = Path(name)
        if mismatch:
            flags = [f"-I{_write_refusals(folder)}", *flags]
        host, unit = (
            folder / "host-compiler",
            folder / f"{re.sub(r'[^a-z0-9]', '_', output.stem)}.cu",
        )
        host.write_text(_host_script(plan, read, flags, folder), errors="surrogateescape")
        host.chmod(0o700)
        unit.touch()
        command = [
            *plan.cuda.command(plan.compile_flags()),
            "-ccbin",
            str(host),
            "-c",
            str(unit),
            "-o",
            f"{unit}.o",
        ]
        status, said, log = work.run(command, temporary_folder=folder)
        log = _as_gcc_writes(said.decode(errors="replace") + log)
        if status == 0 and Path(f"{unit}.o").is_file():
            shutil.move(f"{unit}.o", output)
        rules = [path.read_bytes() for path in sorted(folder.glob("*.d"))]
    if mismatch:
        _refuse_mismatch(mismatch, source, log, output if status == 0 else None)
    return status, log, rules


def _host_script(plan: Plan, source: Path, flags: Sequence[str], folder: Path) -> str:
    compiler = f'exec {shlex.join(plan.compiler.command)} "$@"'
    reading = shlex.join([*flags, "-include", str(source), "-MD", "-MT", TARGET])
    # The code that nvcc generates is already preprocessed, and needs neither warnings nor LTO.
    generating = shlex.join([*_without_macros(flags), "-w", "-fno-lto"])
    return f"""#!/bin/sh
case " $* " in
*" -D__CUDACC__ "*) {compiler} {reading} -MF {folder}/$$.d ;;
*" -c "*) {compiler} {generating} ;;
esac
{compiler}
"""


def _without_macros(flags: Sequence[str]) -> list[str]:
    kept, rest = [], iter(flags)
    for flag in rest:
        if flag in _FOR_THE_PREPROCESSOR:
            next(rest, None)
        elif not flag.startswith(_FOR_THE_PREPROCESSOR):
            kept.append(flag)
    return kept


def _write_refusals(folder: Path) -> Path:
    """Writes failing headers that hide TensorFlow's, so that a refusal is quick and obeys #if."""
    util = folder / "refused/tensorflow/core/util"
    util.mkdir(parents=True)
    for header in _HELPERS:
        (util / header).write_text(f"#include <{_REFUSAL}{header}>\n")
    return folder / "refused"


def _refuse_mismatch(mismatch: tuple[str, str], source: Path, log: str, made: Path | None) -> None:
    reason, fix = mismatch
    if refused := re.search(rf"{_REFUSAL}(\w+\.h)", log):
        raise BuildError(f"{source} includes {refused[1]}, but {reason}. {fix} {_ALTERNATIVES}")
    if made and b"N5Eigen9GpuDeviceE" in (code := made.read_bytes()) and b"TensorEvaluator" in code:
        raise BuildError(f"{source} runs Eigen on the GPU, but {reason}. {fix} {_ALTERNATIVES}")


def _as_gcc_writes(log: str) -> str:
    log = _INSTANTIATION.sub(r"\2:\1: note: required from here", _CHATTER.sub("", log))
    # Each of nvcc's passes repeats the same diagnostics.
    blocks = dict.fromkeys(block.strip("\n") for block in log.split("\n\n"))
    return _DIAGNOSTIC.sub(r"\1:\2: \3: ", "\n".join(filter(None, blocks)))
