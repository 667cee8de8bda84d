"""Checks the ROI ops' CUDA kernels under compute-sanitizer, and times them beside torchvision's.

It needs nvcc and a GPU, but neither TensorFlow nor this package. The timing needs torchvision.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

HERE = Path(__file__).resolve().parent
KERNELS = HERE.parent / "kernels"
COMMON = ["-std=c++17", f"-I{KERNELS / 'include'}"]
HOST = ["-fPIC", "-ffp-contract=off"]
EXACT = ["--fmad=false", "--ftz=true"]
NVCC = ["--expt-relaxed-constexpr", *EXACT, "-lineinfo", f"-Xcompiler={','.join(HOST)}"]
SANITIZER_TOOLS = ("memcheck", "initcheck")
DEADLINE_SECONDS = 1200


def find_tool(name: str) -> str | None:
    folders = [f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin", os.environ.get("PATH", "")]
    return shutil.which(name, path=os.pathsep.join(folders))


def build(folder: Path, compiler: Sequence[str], has_gpu_code: bool) -> tuple[Path, Path]:
    """Returns the checking program, and the library for the race."""
    program, library = folder / "check", folder / "kernels.so"
    language = ["-x", "cu" if has_gpu_code else "c++"]
    commands = [
        [*compiler, *language, str(HERE / "gpu/check.cc"), "-o", str(program)],
        [*compiler, *language, str(HERE / "gpu/exports.cc"), "-shared", "-o", str(library)],
    ]
    with futures.ThreadPoolExecutor() as pool:
        list(pool.map(subprocess.check_call, commands))
    return program, library


def passes(title: str, command: Sequence[str | Path]) -> bool:
    print(f"\n{title}", flush=True)
    return subprocess.run(command, timeout=DEADLINE_SECONDS).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="native", help="for nvcc, such as sm_90")
    parser.add_argument(
        "--host",
        action="store_true",
        help="try it with no GPU and no nvcc: the same threads run on the CPU, one by one",
    )
    arguments = parser.parse_args()
    if arguments.host:
        compiler = ["c++", *COMMON, "-O2", *HOST]
    elif nvcc := find_tool("nvcc"):
        runtime = Path(nvcc).resolve().parent.parent / "lib"  # Where pip's toolkit has it.
        compiler = [nvcc, *COMMON, "-O2", *NVCC, f"-arch={arguments.arch}", f"-L{runtime}"]
    else:
        sys.exit("nvcc is neither in CUDA_HOME nor on PATH")

    not_run = []
    with tempfile.TemporaryDirectory() as folder:
        program, library = build(Path(folder), compiler, has_gpu_code=not arguments.host)
        if not passes("Against the CPU's arithmetic", [program]):
            sys.exit("The check failed")
        if not arguments.host and (sanitizer := find_tool("compute-sanitizer")):
            for tool in SANITIZER_TOOLS:
                if not passes(tool, [sanitizer, "--tool", tool, "--error-exitcode", "1", program]):
                    sys.exit(f"compute-sanitizer's {tool} found a fault")
        elif not arguments.host:
            not_run.append("compute-sanitizer, which is neither in CUDA_HOME nor on PATH")
        if importlib.util.find_spec("torchvision"):
            from gpu_race import race

            race(library, "cpu" if arguments.host else "cuda")
        else:
            not_run.append("the timing, which needs torchvision")
    if not_run:
        sys.exit(f"Not run: {'; '.join(not_run)}")


if __name__ == "__main__":
    main()
