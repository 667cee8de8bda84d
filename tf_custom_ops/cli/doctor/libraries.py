"""The doctor's checks of library files. Only child processes load them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...inspection import Problem, Unusable, gpu_only_problem, name_taken_problem
from ...inspection.inspector import try_library
from ...toolchain.driver import find_gpus
from ...toolchain.installation import Installation
from .findings import Finding


def examine_libraries(paths: Sequence[Path], tensorflow: Installation) -> Iterator[Finding]:
    """Also reports the clashes that one process would meet if it loaded them in this order."""
    owners: dict[str, Path] = {}
    for path in paths:
        try:
            yield from _examine(path, tensorflow, owners)
        except Unusable as failure:
            yield from (_finding(path, problem) for problem in failure.problems)
        except OSError as error:
            problem = Problem(
                "not-a-library", f"cannot be read: {error.strerror}.", "Check the path."
            )
            yield _finding(path, problem)


def _examine(path: Path, tensorflow: Installation, owners: dict[str, Path]) -> Iterator[Finding]:
    if os.path.exists(path) and not os.path.isfile(path):
        fix = "Name the .so file. A folder of sources goes to `tfops build`."
        raise Unusable(Problem("not-a-library", "is not a regular file.", fix))
    found = try_library(path.absolute(), tensorflow)
    devices = found.devices()
    if not devices:
        fix = "Compile the sources with its REGISTER_OP and REGISTER_KERNEL_BUILDER into it."
        raise Unusable(Problem("registration", "registers no op and no kernel.", fix))

    taken = [name for name in found.ops if not owners.setdefault(name, path).samefile(path)]
    problems = [name_taken_problem(name, str(owners[name])) for name in taken]
    problems += found.problems()
    yield from (_finding(path, problem) for problem in problems)
    if not problems:
        listed = [f"{op} ({', '.join(sorted(on)) or 'no kernel'})" for op, on in devices.items()]
        code = f" Its GPU code is {', '.join(found.gpu_codes)}." if found.gpu_codes else ""
        yield Finding(str(path), "ok", f"loads, and has {', '.join(listed)}.{code}")

    gpu_ops = [name for name in found.ops if devices[name] == {"GPU"}]
    if found.gpu_only:
        yield _finding(path, gpu_only_problem(found.gpu_only, is_left_out=True), is_fatal=False)
    if gpu_ops and not find_gpus():
        yield _finding(path, gpu_only_problem(gpu_ops, is_left_out=False), is_fatal=False)


def _finding(path: Path, problem: Problem, is_fatal: bool = True) -> Finding:
    return Finding(
        str(path),
        "problem" if is_fatal else "warning",
        problem.message,
        problem.fix,
        problem.cause,
        problem.symbols,
    )
