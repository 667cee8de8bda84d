"""Keeping g++'s vectoriser from the loops that it compiles wrongly.

No flag turns off only the faulty transformations, and the flags that do avoid them slow many other
loops down. So g++ reports what it did with a source, which is compiled again if need be.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from ..toolchain.package import KERNELS
from .plan import Plan

_NO_BRANCHES = "-fno-tree-loop-if-convert"
_NO_AVX512 = "-DTFOPS_WITHOUT_AVX512"
_NO_VECTORS = "-fno-tree-loop-vectorize"


def compile_safely(
    plan: Plan,
    source: Path,
    output: Path,
    first: Sequence[str],
    run: Callable[[Sequence[str], Sequence[str]], tuple[int, str]],
) -> tuple[int, str]:
    """`run` compiles with more flags before and after the plan's, and returns a status and a log.

    `first` may name a precompiled header, whose templates keep the flags that it was made with.
    """
    if not plan.compiler.is_gcc or source.is_relative_to(KERNELS):
        return run(first, [])
    if any(flag.startswith("-flto") for flag in plan.user_cflags):
        return run(first, [_NO_VECTORS])  # The linker would vectorise, and it reports nothing.

    may_fuse = "-ffp-contract=fast" in plan.user_cflags
    dumps = {step: output.with_suffix(f".{step}") for step in ("ifcvt", "vect")}
    last = [f"-fdump-tree-{step}={path}" for step, path in dumps.items()]
    while True:
        for path in dumps.values():
            path.write_bytes(b"")  # Without loops, g++ writes nothing.
        status, log = run(first, last)
        flattened, vectorised = (path.read_bytes() for path in dumps.values())
        remedies = [_NO_BRANCHES] * _may_mix_up_masks(flattened, vectorised)
        if _has_fused(vectorised) and not may_fuse:
            remedies.append(_NO_VECTORS if _NO_AVX512 in last else _NO_AVX512)
        # Only the source's own `#pragma GCC optimize` can undo a remedy.
        if status != 0 or set(remedies) <= set(last):
            return status, log
        first, last = [], [*last, *remedies]


def _may_mix_up_masks(flattened: bytes, vectorised: bytes) -> bool:
    """g++ 12 can load one vector under another's mask if a loop has several conditional reads.

    An example is `y(i, c) = x(i, c) > 0 ? dy(i, c) : 0` for three channels. A flattened loop's
    body is one paragraph of the dump.
    """
    has_several = any(body.count(b".MASK_LOAD") > 1 for body in flattened.split(b"\n\n"))
    return has_several and b".MASK_LOAD (vectp" in vectorised


def _has_fused(vectorised: bytes) -> bool:
    """g++ 12 fuses complex products in spite of -ffp-contract=off, if the target can."""
    return b".VEC_FMADDSUB" in vectorised or b".VEC_FMSUBADD" in vectorised
