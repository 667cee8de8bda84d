"""The instruction sets that a library was compiled for, and whether this processor has them."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable, Sequence

from . import machine

MARK = "tfops_needs_instructions_"

_SAME_NAME = (
    "ssse3 sse4_1 sse4_2 sse4a popcnt movbe avx avx2 fma fma4 xop tbm f16c bmi2 adx aes vaes gfni "
    "vpclmulqdq avx512f avx512cd avx512bw avx512dq avx512vl avx512er avx512ifma avx512vbmi "
    "amx_tile amx_int8 amx_bf16"
)
_AVX512_EXTENSIONS = "vbmi2 vnni bitalg vpopcntdq bf16 fp16 vp2intersect"
# Each macro that a compiler defines for an instruction set, with that set's name in /proc/cpuinfo.
_FEATURES = {
    **{f"__{name.upper()}__": name for name in _SAME_NAME.split()},
    **{f"__AVX512{name.upper()}__": f"avx512_{name}" for name in _AVX512_EXTENSIONS.split()},
    "__SSE3__": "pni",
    "__BMI__": "bmi1",
    "__LZCNT__": "abm",
    "__PCLMUL__": "pclmulqdq",
    "__SHA__": "sha_ni",
    "__AVXVNNI__": "avx_vnni",
    "__ARM_FEATURE_ATOMICS": "atomics",
    "__ARM_FEATURE_BF16": "bf16",
    "__ARM_FEATURE_CRC32": "crc32",
    "__ARM_FEATURE_DOTPROD": "asimddp",
    "__ARM_FEATURE_FP16_VECTOR_ARITHMETIC": "asimdhp",
    "__ARM_FEATURE_MATMUL_INT8": "i8mm",
    "__ARM_FEATURE_SVE": "sve",
    "__ARM_FEATURE_SVE2": "sve2",
}
_CHOOSES_INSTRUCTIONS = re.compile(
    r"-m((arch|cpu|tune)=(?!native$).*|(avx|s?sse|fma|bmi|amx).*|xop|tbm|f16c|adx|v?aes|gfni"
    r"|v?pclmul(qdq)?|sha|lzcnt|popcnt|movbe)"
)
# The sets of <tfops/isa.h> on x86-64, widest first, with their vectors' bytes and their features.
_VECTOR_SETS = {
    "avx512": (64, ["avx2", "f16c", "avx512f", "avx512vl", "avx512bw", "avx512dq"]),
    "avx2": (32, ["avx2", "f16c"]),
    "baseline": (16, []),
}


def widest_isa() -> str | None:
    """The set that this processor runs. None if there is no choice, or TFOPS_ISA makes it."""
    if platform.machine() != "x86_64" or os.environ.get("TFOPS_ISA"):
        return None
    if not machine.processor_features():
        return None
    return next(name for name, (_, features) in _VECTOR_SETS.items() if not lacking(features))


def only(isa: str | None) -> list[str]:
    """The flags with which <tfops/vectors.h> compiles loops for this set alone."""
    return [f"-DTFOPS_ONLY_VECTOR_BYTES={_VECTOR_SETS[isa][0]}"] if isa else []


def features_of(isa: str | None) -> list[str]:
    return _VECTOR_SETS[isa][1] if isa else []


def features_among(macros: Iterable[str]) -> list[str]:
    return sorted({_FEATURES[name] for name in macros if name in _FEATURES})


def marked_in(library: bytes) -> list[str]:
    return sorted({name.decode() for name in re.findall(rb"%s(\w+)\0" % MARK.encode(), library)})


def lacking(features: Iterable[str]) -> list[str]:
    """A machine that does not list its features is taken to have them all."""
    present = machine.processor_features().split()
    return [name for name in features if present and name not in present]


def without_instruction_flags(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if not _CHOOSES_INSTRUCTIONS.fullmatch(flag)]
