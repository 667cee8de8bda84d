"""The instruction sets that a library was compiled for, and whether this processor has them."""

from __future__ import annotations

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
