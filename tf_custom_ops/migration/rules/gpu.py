"""Putting the GPU kernels that a build without CUDA cannot make under #if GOOGLE_CUDA."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Iterator

from ..fixes import Fix, add_lines, wrap
from ..prescan import GPU_FIX
from ..reading.code import Code, Compiled, Span, reachable, words
from ..reading.declarations import Declaration, text_of
from ..reading.project import Project
from ..reading.registrations import CUDA_ONLY, EIGEN_GPU, Outline, Registration

CUDA_HEADER = r"\b(cuda\w*|cublas\w*|cudnn\w*|curand\w*|cufft\w*|vector_types|driver_types)\.h\b"

_CUDA_NAME = re.compile(r"cuda[A-Z]\w*|cu(blas|dnn|rand|fft)[A-Z]\w*|CUstream\w*|eigen_gpu_device")
_TEMPLATE_FOR_GPU = re.compile(r"(\w+)\s*<[^;(){}<>]*\b(?:GPUDevice|GpuDevice)\b")
_CONSTANT = re.compile(r"\A[^=({]*\b(const|constexpr|using)\b")
_CUDA_ONLY_LINES = [
    "#if GOOGLE_CUDA",
    f"#define {CUDA_ONLY}(...) __VA_ARGS__",
    "#else",
    f"#define {CUDA_ONLY}(...)",
    "#endif",
]


class GpuKernels:
    """The GPU kernels of the project's first file, and the code that only those kernels use."""

    def __init__(self, project: Project, missing: Collection[str] = ()) -> None:
        """`missing` has the names of the functions that the library would lack."""
        self._project, self._missing = project, set(missing)
        self._outline = Outline(project)
        self._declarations = self._outline.declarations
        found = self._outline.gpu_registrations()
        self._unguarded = [item for item in found if not self._runs_on_host(item)]
        self._gpu_calls = self._outline.gpu_only_calls() if self._unguarded else []

    def _runs_on_host(self, item: Registration) -> bool:
        if "HostMemory" not in item.text or not item.kernel:
            return False
        own = [d for d in self._declarations if d.kind != "macro"]
        reached = reachable(words(item.kernel), lambda name: text_of(name, own))
        uses_gpu = any(_CUDA_NAME.fullmatch(name) or EIGEN_GPU.match(name) for name in reached)
        return not (uses_gpu or reached & self._missing)

    def use_eigen(self, up_to: Compiled) -> bool:
        """A kernel for Eigen's GpuDevice may compile to CPU code, and crash on GPU memory."""
        return any(
            self._is_for_eigens_gpu(item) and item.code.compiled(item.span.start) <= up_to
            for item in self._unguarded
        )

    def _is_for_eigens_gpu(self, item: Registration) -> bool:
        names = words(item.text)
        texts = [d.text for d in self._declarations if d.name in names and d.kind == "alias"]
        texts += [d.text for d in self._declarations if d.name == item.kernel]
        texts += [
            c.text for c in self._gpu_calls if item.macro and item.macro.name in words(c.text)
        ]
        called = "" if item.kernel else self._outline.expansions(names)
        return bool(EIGEN_GPU.search(" ".join([item.text, *texts])) or "##Device" in called)

    def fixes(self) -> list[Fix]:
        fixes, spans = [], [(item.code, item.span) for item in self._to_guard()]
        for code, span, _, _, macro in self._unguarded:
            if macro:
                definition = add_lines(code, macro.start, _CUDA_ONLY_LINES)
                edits = [definition, *wrap(span, f"{CUDA_ONLY}(")]
                fixes.append(Fix(GPU_FIX, code, span.start, edits, scope=span))
            else:
                spans.append((code, span))
        for code in self._project.files:
            own = [span for holder, span in spans if holder is code]
            for span in _as_blocks(code, [*own, *_cuda_directives(code)]):
                edits = [add_lines(code, span.start, ["#if GOOGLE_CUDA"], rank=2)]
                edits.append(add_lines(code, span.end, ["#endif  // GOOGLE_CUDA"], rank=-3))
                fixes.append(Fix(GPU_FIX, code, span.start, edits, scope=span))
        return fixes

    def _to_guard(self) -> list[Declaration]:
        """The declarations that only GPU kernels use, and that might not compile or link."""
        source, needed = self._project.files[0], self._needed_on_cpu()
        # Without a specialisation for the GPU, CPU code would silently use the general template.
        text = " ".join(self._uses.get(name, "") for name in needed)
        specialised = self._reached_from(_TEMPLATE_FOR_GPU.findall(text))
        optional = [
            item
            for item in self._declarations
            if item.kind != "macro"
            and (item.name not in needed or (_is_for_gpu(item) and item.name not in specialised))
        ]
        kernels = words(*(item.text for item in self._unguarded))
        kernels |= words(*(call.text for call in self._gpu_calls))

        def needs_cuda(item: Declaration) -> bool:
            names = words(item.text)
            if any(map(_CUDA_NAME.fullmatch, names)):
                return True
            is_definition = item.has_body or _is_for_gpu(item)
            return (item.code is source and item.kind != "alias" and is_definition) and (
                item.name in kernels or bool(names & self._missing or EIGEN_GPU.search(item.text))
            )

        guarded = list(filter(needs_cuda, optional))
        while True:
            gone = {item.name for item in guarded if item.name and item.name not in needed}
            more = [item for item in optional if item not in guarded and words(item.text) & gone]
            if not more:
                return guarded
            guarded += more

    def _needed_on_cpu(self) -> set[str]:
        needed = self._reached_from([""])
        # A variable's initialiser runs when the library loads, and may set what CPU code reads.
        variables = {item.name for item in self._declarations if _is_mutable(item)} & needed
        setters = [
            item.name
            for item in self._declarations
            if item.kind == "variable" and self._reached_from([item.name]) & variables
        ]
        return self._reached_from(["", *setters])

    def _reached_from(self, names: Iterable[str]) -> set[str]:
        return reachable(names, lambda name: self._uses.get(name, ""))

    @functools.cached_property
    def _uses(self) -> dict[str, str]:
        """The code behind each name, without the GPU kernels. Macro calls go by the name ""."""
        places = [
            ("" if item.kind == "macro" else item.name, item.code, item.span)
            for item in self._declarations
            if not _is_for_gpu(item) and item not in self._gpu_calls
        ]
        places += [(macro.name, macro.code, macro.body) for macro in self._outline.macros]
        uses: dict[str, str] = {}
        for name, code, span in places:
            text = code[span]
            for item in self._unguarded:
                if item.code is code and span.holds(item.span.start):
                    text = text.replace(item.text, "")
            uses[name] = f"{uses.get(name, '')} {text}"
        return uses


def _is_mutable(item: Declaration) -> bool:
    return item.kind == "variable" and bool(item.name) and not _CONSTANT.search(item.text)


def _is_for_gpu(item: Declaration) -> bool:
    return bool(EIGEN_GPU.search(item.template_arguments))


def _cuda_directives(code: Code) -> Iterator[Span]:
    for line in code.directives:
        text = code.text[line.start("verb") : line.end()]
        is_cuda = re.match(rf'include(?!.*helper)\s*["<](\S*cuda/include/)?{CUDA_HEADER}', text)
        is_eigen = re.match(r"define\s+EIGEN_USE_GPU\b", code[line.start("verb"), line.end()])
        if (is_cuda or is_eigen) and code.compiled(line.start()) != Compiled.WITH_CUDA:
            yield Span(*line.span())


def _as_blocks(code: Code, spans: list[Span]) -> list[Span]:
    """Widens each span to whole lines where no code is beside it, and joins the neighbours."""
    blocks: list[Span] = []
    for start, end in sorted(spans):
        line_start = code.masked.rfind("\n", 0, start) + 1
        line_end = code.masked.find("\n", end) + 1 or len(code.masked)
        start = start if code[line_start, start].strip() else line_start
        end = end if code[end, line_end].strip() else line_end
        if blocks and not code[blocks[-1].end, start].strip():
            start, end = blocks[-1].start, max(end, blocks.pop().end)
        blocks.append(Span(start, end))
    return blocks
