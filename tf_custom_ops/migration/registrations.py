"""The kernels that a source registers without -DGOOGLE_CUDA, directly or through its macros."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from .code import Code, Compiled, Span
from .declarations import Declaration, declarations
from .project import Project

EIGEN_GPU = re.compile(r"\b(GPUDevice|GpuDevice)\b")
WRAPPER = "WITH_CUDA_ONLY"  # Stands for #if GOOGLE_CUDA inside a macro.

_BUILDER = r"REGISTER_(?:SYSTEM_)?KERNEL_BUILDER"
_GPU = re.compile(r'\bDEVICE_GPU\b|Device\s*\(\s*"GPU"|[(,]\s*GPU\s*[,)]')
_NOT_GPU = re.compile(r"CPU\b|DEVICE_DEFAULT|DEVICE_\s*##")
_MACRO_HEAD = re.compile(r"\s*(\w+)(\([^)]*\))?")


@dataclass(frozen=True)
class Macro:
    code: Code
    name: str
    start: int
    body: Span


@dataclass(frozen=True)
class Registration:
    code: Code
    span: Span
    is_gpu: bool
    kernel: str  # The class, without spaces. It is empty if a macro of the user's names it.
    macro: Macro | None  # The one that it is a part of.

    @property
    def text(self) -> str:
        return self.code.masked[slice(*self.span)]


class Outline:
    """What a source and its headers declare, but for their CUDA-only parts."""

    def __init__(self, project: Project) -> None:
        self.macros = [macro for code in project.files for macro in _macros(code)]
        names = {macro.name for macro in self.macros}
        self.declarations: list[Declaration] = [
            replace(item, kind="macro") if item.text.partition("(")[0].strip() in names else item
            for code in project.files
            for item in declarations(code)
            if code.compiled(item.span.start) != Compiled.WITH_CUDA
        ]

    def gpu_registrations(self) -> list[Registration]:
        """A class that serves the CPU too needs nothing that a build lacks, and is not listed."""
        found = list(self._registrations())
        on_cpu = {item.kernel for item in found if not item.is_gpu and item.kernel}
        return [item for item in found if item.is_gpu and item.kernel not in on_cpu]

    def gpu_only_calls(self) -> list[Declaration]:
        """Those of the user's macros that register nothing else."""
        calls = [item for item in self.declarations if item.kind == "macro"]
        expanded = {call: self.expansions(words(call.text)) for call in calls}
        return [call for call, text in expanded.items() if _is_gpu_only(text)]

    def expansions(self, names: Iterable[str]) -> str:
        """The bodies of these macros, and of the macros that those use."""
        bodies, wanted, rest = [], set(names), self.macros
        while used := [macro for macro in rest if macro.name in wanted]:
            bodies += [macro.code.masked[slice(*macro.body)] for macro in used]
            rest = [macro for macro in rest if macro.name not in wanted]
            wanted = words(" ".join(bodies))
        return " ".join(bodies)

    def _registrations(self) -> Iterator[Registration]:
        calls = [item for item in self.declarations if item.kind == "macro"]
        used = words(" ".join(call.text for call in calls))
        used |= words(self.expansions(used))
        macros = [macro for macro in self.macros if macro.name in used]
        indirect = {m.name for m in macros if re.search(_BUILDER, self.expansions([m.name]))}
        pattern = re.compile(rf"\b({'|'.join([_BUILDER, *indirect])})\s*\(")

        places: list[tuple[Code, Span, Macro | None]] = [(c.code, c.span, None) for c in calls]
        for code, place, macro in places + [(m.code, m.body, m) for m in macros]:
            for call in pattern.finditer(code.masked, *place):
                if code.masked.endswith(f"{WRAPPER}(", 0, call.start()):
                    continue
                span = Span(call.start(), code.closing(call.end() - 1) + 1)
                arguments = [] if call[1] in indirect else code.arguments(call.end() - 1)
                kernel = code.masked[arguments[1].start : span.end - 1] if arguments[1:] else ""
                text = _without_comments(code, span)
                is_gpu = bool(_GPU.search(text) or (not kernel and EIGEN_GPU.search(text)))
                kernel = re.sub(r"\s", "", kernel)
                yield Registration(code, span if macro else place, is_gpu, kernel, macro)


def ops_with_gpu_kernels(code: Code) -> set[str]:
    """Whether or not they are guarded."""
    names = set()
    for call in code.find(rf"\b{_BUILDER}\s*\(", "KERNEL_BUILDER"):
        text = _without_comments(code, Span(call.start(), code.closing(call.end() - 1)))
        if _GPU.search(text):
            names.update(re.findall(r'\bName\s*\(\s*"([^"]+)"', text))
    for line in code.directives:  # The name may be an argument of the user's macro.
        head = _MACRO_HEAD.match(line["rest"])
        if line["verb"] == "define" and head and _is_gpu_only(line["rest"]):
            for call in code.find(rf"\b{head[1]}\s*\("):
                text = _without_comments(code, Span(call.end(), code.closing(call.end() - 1)))
                names.update(re.findall(r'"([^"]+)"', text))
    return names


def _is_gpu_only(text: str) -> bool:
    return bool(re.search(_BUILDER, text) and _GPU.search(text) and not _NOT_GPU.search(text))


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _macros(code: Code) -> Iterator[Macro]:
    for line in code.directives:
        head = _MACRO_HEAD.match(code.masked, *line.span("rest"))
        if line["verb"] == "define" and head and code.compiled(head.end()) != Compiled.WITH_CUDA:
            yield Macro(code, head[1], line.start(), Span(head.end(), line.end()))


def _without_comments(code: Code, span: Span) -> str:
    pairs = zip(code.text[slice(*span)], code.masked[slice(*span)])
    return "".join(" " if masked == " " else character for character, masked in pairs)
