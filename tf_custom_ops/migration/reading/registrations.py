"""The kernels that a source registers without -DGOOGLE_CUDA, directly or through its macros."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .code import Code, Compiled, Span, reachable, words
from .declarations import Declaration, declarations
from .expressions import Call, function_calls
from .project import Project

EIGEN_GPU = re.compile(r"\b(GPUDevice|GpuDevice)\b")
# A macro's body cannot hold #if GOOGLE_CUDA, so a fix wraps the code in this macro instead.
CUDA_ONLY = "WITH_CUDA_ONLY"

_BUILDER = r"REGISTER_(?:SYSTEM_)?KERNEL_BUILDER"
_GPU = re.compile(r'\bDEVICE_GPU\b|Device\s*\(\s*"GPU"|[(,]\s*GPU\s*[,)]')
_NOT_GPU = re.compile(r"CPU\b|DEVICE_DEFAULT|DEVICE_\s*##")


class Macro(NamedTuple):
    code: Code
    name: str
    start: int
    body: Span


class Registration(NamedTuple):
    code: Code
    span: Span
    is_gpu: bool
    kernel: str  # The class, without spaces. Empty for a call of one of the user's macros.
    macro: Macro | None  # The macro whose body holds the registration.

    @property
    def text(self) -> str:
        return self.code[self.span]


class Outline:
    """The macros and declarations that a build without CUDA sees in a source and its headers."""

    def __init__(self, project: Project) -> None:
        macros = [macro for code in project.files for macro in _macros(code)]
        self.macros = [m for m in macros if m.code.compiled(m.start) != Compiled.WITH_CUDA]
        names = {macro.name for macro in self.macros}
        self.declarations = [
            item._replace(kind="macro") if item.text.partition("(")[0].strip() in names else item
            for code in project.files
            for item in declarations(code)
            if code.compiled(item.span.start) != Compiled.WITH_CUDA
        ]
        self._calls = [item for item in self.declarations if item.kind == "macro"]

    def gpu_registrations(self) -> list[Registration]:
        """Omits a class that is registered for the CPU too, since that one needs no CUDA."""
        found = list(self._registrations())
        on_cpu = {item.kernel for item in found if not item.is_gpu and item.kernel}
        return [item for item in found if item.is_gpu and item.kernel not in on_cpu]

    def gpu_only_calls(self) -> list[Declaration]:
        """The calls of the user's macros that register only GPU kernels."""
        return [call for call in self._calls if _is_gpu_only(self.expansions(words(call.text)))]

    def expansions(self, names: Iterable[str]) -> str:
        """The bodies of these macros, and of the macros that they use."""
        return " ".join(map(self._body, sorted(reachable(names, self._body))))

    def _body(self, name: str) -> str:
        return " ".join(macro.code[macro.body] for macro in self.macros if macro.name == name)

    def _registrations(self) -> Iterator[Registration]:
        used = reachable(words(*(call.text for call in self._calls)), self._body)
        macros = [macro for macro in self.macros if macro.name in used]
        indirect = {m.name for m in macros if re.search(_BUILDER, self.expansions([m.name]))}
        pattern = re.compile(rf"(?<!{CUDA_ONLY}\()()\b({'|'.join([_BUILDER, *indirect])})\s*\(")

        places: list[tuple[Code, Span, Macro | None]] = [
            (c.code, c.span, None) for c in self._calls
        ]
        for code, place, macro in places + [(m.code, m.body, m) for m in macros]:
            for call in (Call(code, match) for match in pattern.finditer(code.masked, *place)):
                rest = [] if call.name in indirect else call.arguments[1:]
                kernel = "".join(code[rest[0].start, call.end - 1].split()) if rest else ""
                text = _with_literals(call)
                is_gpu = bool(_GPU.search(text) or (not kernel and EIGEN_GPU.search(text)))
                span = Span(call.start, call.end) if macro else place
                yield Registration(code, span, is_gpu, kernel, macro)


def ops_with_gpu_kernels(code: Code) -> set[str]:
    """Includes the kernels under #if GOOGLE_CUDA."""
    names = set()
    for text in map(_with_literals, function_calls(code, _BUILDER, "KERNEL_BUILDER")):
        if _GPU.search(text):
            names.update(re.findall(r'\bName\s*\(\s*"([^"]+)"', text))
    for macro in _macros(code):  # The op's name may be an argument of the user's macro.
        if _is_gpu_only(code[macro.body]):
            for text in map(_with_literals, function_calls(code, macro.name)):
                names.update(re.findall(r'"([^"]+)"', text))
    return names


def _is_gpu_only(text: str) -> bool:
    return bool(re.search(_BUILDER, text) and _GPU.search(text) and not _NOT_GPU.search(text))


def _macros(code: Code) -> Iterator[Macro]:
    for line in code.directives:
        head = code.after(line.start("rest"), r"[^\S\n]*(\w+)(\([^)\n]*\))?")
        if line["verb"] == "define" and head:
            yield Macro(code, head[1], line.start(), Span(head.end(), line.end()))


def _with_literals(call: Call) -> str:
    """The call's text with its string literals, but without comments."""
    pairs = zip(call.code.text[call.start : call.end], call.code[call.start, call.end])
    return "".join(" " if masked == " " else character for character, masked in pairs)
