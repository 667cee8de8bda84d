"""Putting GPU kernels that a CPU-only build cannot make under #if GOOGLE_CUDA."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable

from .code import Code, Compiled, Span
from .declarations import Declaration
from .fixes import Edit, Fix, add_lines, wrap
from .project import Project
from .registrations import EIGEN_GPU, WRAPPER, Outline, Registration, words
from .signs import GPU_FIX

CUDA_HEADER = r"\b(cuda\w*|cublas\w*|cudnn\w*|curand\w*|cufft\w*|vector_types|driver_types)\.h\b"

_CUDA_NAME = re.compile(r"cuda[A-Z]\w*|cu(blas|dnn|rand|fft)[A-Z]\w*|CUstream\w*|eigen_gpu_device")
_GIVEN_THE_GPU = re.compile(r"(\w+)\s*<[^;(){}<>]*\b(?:GPUDevice|GpuDevice)\b")
_CONSTANT = re.compile(r"\A[^=({]*\b(const|constexpr|using)\b")
_WRAPPER_LINES = [
    "#if GOOGLE_CUDA",
    f"#define {WRAPPER}(...) __VA_ARGS__",
    "#else",
    f"#define {WRAPPER}(...)",
    "#endif",
]


class GpuKernels:
    """The GPU half of one source, which is the project's first file."""

    def __init__(self, project: Project, missing: Collection[str] = ()) -> None:
        """`missing` has the names of the functions that the library would lack."""
        self._project, self._missing = project, set(missing)
        self._outline = Outline(project)
        self._declarations = self._outline.declarations
        found = self._outline.gpu_registrations()
        self.unguarded = [item for item in found if not self._runs_on_host(item)]
        self._gpu_calls = self._outline.gpu_only_calls() if self.unguarded else []

    def _runs_on_host(self, item: Registration) -> bool:
        if "HostMemory" not in item.text or not item.kernel:
            return False
        reached: set[str] = set()
        names = words(item.kernel)
        while names - reached:
            reached |= names
            texts = [d.text for d in self._declarations if d.name in reached and d.kind != "macro"]
            names = words(" ".join(texts))
        uses_gpu = any(_CUDA_NAME.fullmatch(name) or EIGEN_GPU.match(name) for name in reached)
        return not (uses_gpu or reached & self._missing)

    def use_eigen(self, up_to: Compiled) -> bool:
        """Such a kernel may well compile and link, to CPU code that is given the GPU's memory."""
        return any(
            self._is_for_eigens_gpu(item) and item.code.compiled(item.span.start) <= up_to
            for item in self.unguarded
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
        spans = [(item.code, item.span) for item in self._to_guard()]
        edits: list[tuple[Code, Span, tuple[Edit, ...]]] = []
        for item in self.unguarded:
            if item.macro is None:
                spans.append((item.code, item.span))
            else:
                definition = add_lines(item.code, item.macro.start, _WRAPPER_LINES)
                edits.append((item.code, item.span, (definition, *wrap(item.span, f"{WRAPPER}("))))
        for code in self._project.files:
            own = [span for holder, span in spans if holder is code] + _cuda_directives(code)
            for span in _merged(code, own):
                opening = add_lines(code, span.start, ["#if GOOGLE_CUDA"], rank=2)
                closing = add_lines(code, span.end, ["#endif  // GOOGLE_CUDA"], rank=-3)
                edits.append((code, span, (opening, closing)))
        return [Fix(GPU_FIX, code, span.start, made, scope=span) for code, span, made in edits]

    def _to_guard(self) -> list[Declaration]:
        """What only the GPU kernels use, where it could fail to compile or link."""
        source, needed = self._project.files[0], self._needed_on_cpu()
        specialised = self._used_for_gpu_on_cpu(needed)
        free = [
            item
            for item in self._declarations
            if item.kind != "macro"
            and (item.name not in needed or (_is_for_gpu(item) and item.name not in specialised))
        ]
        texts = [item.text for item in self.unguarded] + [call.text for call in self._gpu_calls]
        kernels = words(" ".join(texts))

        def is_seed(item: Declaration) -> bool:
            names = words(item.text)
            if any(map(_CUDA_NAME.fullmatch, names)):
                return True
            is_definition = item.has_body or _is_for_gpu(item)
            return (item.code is source and item.kind != "alias" and is_definition) and (
                item.name in kernels or bool(names & self._missing or EIGEN_GPU.search(item.text))
            )

        guarded = list(filter(is_seed, free))
        while True:
            gone = {item.name for item in guarded if item.name and item.name not in needed}
            more = [item for item in free if item not in guarded and words(item.text) & gone]
            if not more:
                return guarded
            guarded += more

    def _needed_on_cpu(self) -> set[str]:
        needed = self._reached_from([""])
        # A variable's initialiser runs when the library loads, and may set what the CPU reads.
        variables = {item.name for item in self._declarations if _is_changeable(item)} & needed
        setters = [
            item.name
            for item in self._declarations
            if item.kind == "variable" and self._reached_from([item.name]) & variables
        ]
        return self._reached_from(["", *setters])

    def _used_for_gpu_on_cpu(self, needed: set[str]) -> set[str]:
        """Without these specialisations, the CPU's code would silently get the general template."""
        text = " ".join(self._uses.get(name, "") for name in needed)
        return self._reached_from(_GIVEN_THE_GPU.findall(text))

    def _reached_from(self, names: Iterable[str]) -> set[str]:
        reached, waiting = set(), list(names)
        for name in waiting:
            if name not in reached:
                reached.add(name)
                waiting += words(self._uses.get(name, ""))
        return reached

    @functools.cached_property
    def _uses(self) -> dict[str, str]:
        """Each name's code, without the GPU kernels. The calls of macros have the empty name."""
        places = [
            ("" if item.kind == "macro" else item.name, item.code, item.span)
            for item in self._declarations
            if not _is_for_gpu(item) and item not in self._gpu_calls
        ]
        places += [(macro.name, macro.code, macro.body) for macro in self._outline.macros]
        uses: dict[str, str] = {}
        for name, code, span in places:
            text = code.masked[slice(*span)]
            for item in self.unguarded:
                if item.code is code and span.holds(item.span.start):
                    text = text.replace(item.text, "")
            uses[name] = f"{uses.get(name, '')} {text}"
        return uses


def _is_changeable(item: Declaration) -> bool:
    return item.kind == "variable" and bool(item.name) and not _CONSTANT.search(item.text)


def _is_for_gpu(item: Declaration) -> bool:
    return bool(EIGEN_GPU.search(item.template_arguments))


def _cuda_directives(code: Code) -> list[Span]:
    return [
        Span(*line.span())
        for line in code.directives
        if code.compiled(line.start()) != Compiled.WITH_CUDA
        and (
            (line["verb"] == "include" and _is_cuda_header(code.text[slice(*line.span("rest"))]))
            or (line["verb"] == "define" and line["rest"].split()[:1] == ["EIGEN_USE_GPU"])
        )
    ]


def _is_cuda_header(text: str) -> bool:
    return (
        bool(re.match(rf'\s*["<](\S*cuda/include/)?{CUDA_HEADER}', text)) and "helper" not in text
    )


def _merged(code: Code, spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(map(code.lines_around, spans)):
        if merged and not code.masked[merged[-1].end : span.start].strip():
            merged[-1] = Span(merged[-1].start, max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged
