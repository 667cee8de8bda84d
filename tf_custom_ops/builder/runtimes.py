"""Building a library's ops for ONNX Runtime or LiteRT, in place of TensorFlow."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ..base.errors import BuildError, LoadError
from ..base.files import StrPath, safe_stem, stem_without_digest
from ..cache.store import SOURCES
from ..toolchain.compiler import find_compiler
from ..toolchain.package import CORE, KERNELS
from ..toolchain.programs import ask
from . import objects, support
from .built import Built
from .extracting import portable_code
from .library import Step, compile_steps
from .other_compilers import plan_with
from .pipeline import reporting_os_errors
from .plan import Plan, make_plan
from .portable import Portable
from .recipe import Recipe
from .saved_recipes import ldflags_of
from .standalone import link_standalone
from .workspace import Workspace, open_workspace

Runtime = Literal["onnxruntime", "litert"]

_DERIVATIVE_SUFFIX = "TfopsDerivative"  # As in kernels/core/derivative.h.
_LABEL = 'extern "C" __attribute__((visibility("hidden"))) const char tfops_label[] = "{}";\n'
_PRINT_SIGNATURES = """
import ctypes, sys
signatures = ctypes.CDLL(sys.argv[1]).tfops_signatures
signatures.restype = ctypes.c_char_p
print("\\n" + signatures().decode())
"""


def label_of(built: Built) -> str:
    """Names the library's code in an exported model, so that two versions of an op stay apart."""
    return f"tfops.{_name_of(built)}.{built.code[:12]}"


def build_for_runtime(built: Built, runtime: Runtime, compiler: StrPath | None = None) -> Path:
    """Returns a library in the cache that gives the runtime the CPU kernels of `portable_ops`.

    `compiler` is a command as in `CXX`. With it, the sources are compiled again for its machine.
    """
    if reason := why_not_portable(built, compiler):
        raise BuildError(f"Cannot build {built.name} for {runtime}: {reason}")
    return _build(built, KERNELS / "hosts" / runtime / "host.cc", runtime, compiler)


def portable_ops(built: Built) -> frozenset[str]:
    """The declared names of the library's ops that can run without TensorFlow."""
    portable = portable_code(built)
    if portable is None:
        return frozenset()
    devices = built.registers.devices()
    on_cpu = frozenset(name for name in built.registers.signatures if "CPU" in devices[name])
    if not portable.left_out:
        return on_cpu
    # Macros and loops can declare ops, so only the code itself knows which files have which.
    library = _build(built, CORE, "core", None)
    listing = ask([sys.executable, "-I", "-c", _PRINT_SIGNATURES, library])
    if listing.returncode != 0:
        raise BuildError(
            f"{built.name} does not load without {', '.join(portable.left_out)}. Build its "
            f"TFOPS_OPs as a library of their own.\n{listing.stderr[-2000:]}".strip()
        )
    return on_cpu.intersection(json.loads(listing.stdout.splitlines()[-1]))


def why_not_portable(
    built: Built, compiler: StrPath | None = None, op: str | None = None
) -> str | None:
    """Says why the op of this declared name cannot leave TensorFlow, or why none of them can."""
    portable = portable_code(built)
    if not built.registers.signatures:
        return _hand_written(built, op)
    if portable is None and built.snapshot:
        return (
            f"{', '.join(map(os.path.basename, built.snapshot.sources))} must be compiled without "
            "CUDA to run outside TensorFlow. Move each TFOPS_OP and its CPU kernel to a C++ file."
        )
    if portable is None:
        return (
            f"The library {built.name} came with neither its sources nor its portable code. Load "
            "it from its sources with tfops.load."
        )
    if misfit := portable.needs.misfit():
        return f"The portable code of {built.name} {misfit}. Load it from its sources."
    going = portable_ops(built)
    if op not in going if op else not going:
        causes = [f"{name} {reason}" for name, reason in portable.left_out.items()]
        if op and op.endswith(_DERIVATIVE_SUFFIX):
            return (
                f"{op} is a derived gradient, which only TensorFlow can run. Export a function "
                "that takes no gradient."
            )
        if op and op not in built.registers.signatures:
            return _hand_written(built, op)
        if not causes or (op and "CPU" not in built.registers.devices()[op]):
            return f"{op or built.name} has no kernel for the CPU. Add one with .Cpu."
        return (
            f"In the library {built.name}, {'; '.join(causes)}. Move {op or 'each TFOPS_OP'} to a "
            "C++ file that uses nothing of TensorFlow or CUDA."
        )
    if compiler is not None and not (built.snapshot and portable.sources):
        return (
            f"The library {built.name} came without its sources, which compiler= needs. Load it "
            "with tfops.load, or save the model with sources=True."
        )
    return None


def _hand_written(built: Built, op: str | None) -> str:
    files = built.snapshot.files if built.snapshot else {}
    sources = built.snapshot.sources if built.snapshot else [built.path.name]
    naming = [name for name in sources if f'"{op}"'.encode() in files.get(name, b"")]
    return (
        f"{op or 'Each op'} of {', '.join(map(os.path.basename, naming or sources))} is a "
        "hand-written OpKernel, which only TensorFlow can run. Write it as a TFOPS_OP."
    )


def _name_of(built: Built) -> str:
    # The file of load_inline has its digest in its name.
    return safe_stem(stem_without_digest(f"{built.name}.so"))


def _build(built: Built, host: Path, suffix: str, compiler: StrPath | None) -> Path:
    portable, name = portable_code(built), f"{_name_of(built)}_{suffix}"
    assert portable
    recipe = Recipe([host], name=name)
    with reporting_os_errors(), open_workspace(recipe, f"building {name}") as work:
        root = work.folder / "sources"
        if built.snapshot:
            built.snapshot.write_to(root)
        try:
            if compiler is None:
                plan = make_plan(recipe).linking_with(ldflags_of(portable, root))
                shared, own = support.support_plan(plan), [_copied(portable, work)]
            else:
                assert built.snapshot
                chosen = find_compiler(os.fspath(compiler), "compiler")
                plan = plan_with(chosen, name, built.snapshot, portable, root)
                shared = support.support_plan(plan, with_environment=False)
                steps = [Step(objects.make_object, plan, source) for source in plan.sources]
                own = [file for file, _ in compile_steps(steps, work).values()]
        except LoadError as error:
            raise BuildError(f"Cannot build {name}: {error}") from None
        ours = _support_objects(shared, [host, CORE], own, label_of(built), work)
        has_shared = "" in portable.needs.linked.values()
        linking = replace(plan, name=name, cflags=[])
        return link_standalone(linking, [*own, *ours], ours[0], has_shared, work)


def _copied(portable: Portable, work: Workspace) -> Path:
    file = work.folder / "portable.o"
    file.write_bytes(portable.content())
    return file


def _support_objects(
    shared: Plan, first: Sequence[Path], own: Sequence[Path], label: str, work: Workspace
) -> list[Path]:
    """Compiles the `first` sources, the label, and whatever else the `own` objects call."""
    definition = work.cache.put(SOURCES, "label.cc", _LABEL.format(label).encode())
    called = support.sources_called_by([file.read_bytes() for file in own])
    steps = [
        Step(objects.make_support_object, support.plan_for(source, shared), source)
        for source in dict.fromkeys([*first, *called, definition.path])
    ]
    return [file for file, _ in compile_steps(steps, work, len(own)).values()]
