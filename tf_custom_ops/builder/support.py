"""The package's own objects that go into users' libraries: reload hooks, host and more."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..toolchain.compiler import environment_flags
from ..toolchain.flags import FOR_OWN_CODE
from ..toolchain.package import (
    DERIVATIVES,
    GPU_LAUNCHES,
    MATMUL,
    RELOADER_EXPORTS,
    RESOURCES,
    runtime_sources,
)
from .inputs import Inputs
from .plan import Plan

# What REGISTER_OP and REGISTER_KERNEL_BUILDER call in the end.
_HOOKED = {
    "TFOPS_OP_SYMBOL": "_ZN10tensorflow11register_op19OpDefBuilderWrapperclEv",
    "TFOPS_KERNEL_SYMBOL": (
        "_ZN10tensorflow14kernel_factory17OpKernelRegistrar12InitInternalEPKNS_9KernelDefE"
        "St17basic_string_viewIcSt11char_traitsIcEE"
        "St10unique_ptrINS0_15OpKernelFactoryESt14default_deleteISA_EE"
    ),
}
# Only a compiled `.Gpu` launcher, a TFOPS_DIFFERENTIABLE and a MatMul bring these symbols.
_BY_SYMBOL = {
    b"FinishLaunches": GPU_LAUNCHES,
    b"tfops_derive": DERIVATIVES,
    b"tfops_matmul_": MATMUL,
}
LINK_FLAGS = [*(f"-Wl,--wrap={symbol}" for symbol in _HOOKED.values()), "-ldl"]


def support_plan(plan: Plan, with_environment: bool = True) -> Plan:
    """The plan without the user's options, so that every library can share the objects."""
    compiler = plan.compiler.with_arguments(_without_macros(plan.compiler.arguments))
    # The environment's flags may make its compiler work at all.
    inherited = environment_flags("CXXFLAGS") if with_environment else []
    cflags = [
        *FOR_OWN_CODE,
        *_without_macros(inherited),
        *("-fvisibility=hidden", "-fexceptions", "-fno-fast-math", "-fno-lto", "-w"),
        *(f'-D{macro}="{symbol}"' for macro, symbol in _HOOKED.items()),
    ]
    return replace(plan, compiler=compiler, cflags=cflags, cuda=None)


def plan_for(source: Path, shared: Plan) -> Plan:
    """Every first build waits for the host and the core, and they have no loop worth optimising."""
    return (
        replace(shared, cflags=[*shared.cflags, "-O1"]) if source in runtime_sources() else shared
    )


def _without_macros(flags: list[str]) -> list[str]:
    """Macros that start with an underscore stay, since they configure the standard library."""
    return [flag for flag in flags if not re.match(r"-D[A-Za-z]", flag)]


def declares_ops(sources: Sequence[Path]) -> bool:
    """A guess, before compiling, that these sources need the host and the core."""
    return any(b"TFOPS_OP(" in source.read_bytes() for source in sources)


def sources_behind(objects: Mapping[Path, Inputs]) -> list[Path]:
    """The package's sources that these objects need, judged by their headers and symbols."""
    read = [path for part in objects.values() for path in part.digests]
    code = [path.read_bytes() for path in objects]
    behind = {
        ("/tfops/op.h", "/tfops/abi.h", str(RELOADER_EXPORTS)): runtime_sources(),
        ("/tfops/state.h",): [RESOURCES],
    }
    return [
        source
        for marks, sources in behind.items()
        if any(path.endswith(marks) for path in read)
        for source in sources
    ] + sources_called_by(code)


def sources_called_by(code: Sequence[bytes]) -> list[Path]:
    """The package's optional sources whose functions these object files call."""
    return [source for name, source in _BY_SYMBOL.items() if any(name in data for data in code)]
