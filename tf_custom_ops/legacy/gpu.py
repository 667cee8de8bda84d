"""Putting GPU kernels that a CPU-only build cannot make under #if GOOGLE_CUDA."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from .code import Code, Compiled, Span
from .declarations import Declaration, declarations
from .fixes import Edit, Fix, add_lines, wrap
from .project import Project

LABEL = "GPU kernels left out"
CUDA_HEADER = r"\b(cuda\w*|cublas\w*|cudnn\w*|curand\w*|cufft\w*|vector_types|driver_types)\.h\b"

_REGISTRATION = r"REGISTER_(?:SYSTEM_)?KERNEL_BUILDER"
_GPU = re.compile(r'\bDEVICE_GPU\b|Device\s*\(\s*"GPU"|[(,]\s*GPU\s*[,)]')
_EIGEN_GPU = re.compile(r"\b(GPUDevice|GpuDevice)\b")
_CUDA_NAME = re.compile(r"cuda[A-Z]\w*|cu(blas|dnn|rand|fft)[A-Z]\w*|CUstream\w*|eigen_gpu_device")
_WRAPPER = "WITH_CUDA_ONLY"
_WRAPPER_LINES = [
    "#if GOOGLE_CUDA",
    f"#define {_WRAPPER}(...) __VA_ARGS__",
    "#else",
    f"#define {_WRAPPER}(...)",
    "#endif",
]


@dataclass(frozen=True)
class _Registration:
    code: Code
    span: Span
    is_gpu: bool
    kernel: str  # The class, without spaces. It is empty if a macro of the user's names it.
    macro_start: int | None  # Of the #define that it is in.

    @property
    def text(self) -> str:
        return self.code.masked[slice(*self.span)]


class GpuKernels:
    """The GPU half of one source, which is the project's first file."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._declarations = [
            item
            for code in project.files
            for item in declarations(code)
            if code.compiled(item.span.start) != Compiled.WITH_CUDA
        ]
        self._macros = {
            name[1]: (code, Span(line.start(), line.end()), line.start("rest") + name.end())
            for code in project.files
            for line in code.directives
            if line["verb"] == "define"
            and (name := re.match(r"\s*(\w+)(\([^)]*\))?", line["rest"]))
        }
        found = list(self._find_registrations())
        on_cpu = {item.kernel for item in found if not item.is_gpu and item.kernel}
        # A class that serves the CPU too needs nothing that this build lacks.
        self.unguarded = [item for item in found if item.is_gpu and item.kernel not in on_cpu]

    def use_eigen(self) -> bool:
        """Such a kernel may well compile and link, to CPU code that is given the GPU's memory."""
        return any(
            self._is_for_eigens_gpu(item) and item.code.compiled(item.span.start) == Compiled.ALWAYS
            for item in self.unguarded
        )

    def _is_for_eigens_gpu(self, item: _Registration) -> bool:
        names = _words(item.text)
        texts = [d.text for d in self._declarations if d.name in names and d.kind == "alias"]
        texts += [d.text for d in self._declarations if d.name == item.kernel]
        called = "" if item.kernel else self._expansions(names)
        return bool(_EIGEN_GPU.search(" ".join([item.text, *texts])) or "##Device" in called)

    def fixes(self, missing: Collection[str] = ()) -> list[Fix]:
        """`missing` has the names of the functions that the library would lack."""
        spans = [(item.code, item.span) for item in self._to_guard(set(missing))]
        edits: list[tuple[Code, Span, tuple[Edit, ...]]] = []
        for item in self.unguarded:
            if item.macro_start is None:
                spans.append((item.code, item.span))
            else:
                definition = add_lines(item.code, item.macro_start, _WRAPPER_LINES)
                edits.append((item.code, item.span, (definition, *wrap(item.span, f"{_WRAPPER}("))))
        for code in self._project.files:
            own = [span for holder, span in spans if holder is code] + _cuda_directives(code)
            for span in _merged(code, own):
                opening = add_lines(code, span.start, ["#if GOOGLE_CUDA"], rank=2)
                closing = add_lines(code, span.end, ["#endif  // GOOGLE_CUDA"], rank=-3)
                edits.append((code, span, (opening, closing)))
        return [Fix(LABEL, code, span.start, made, scope=span) for code, span, made in edits]

    def _find_registrations(self) -> Iterator[_Registration]:
        calls = [item for item in self._declarations if item.kind == "macro"]
        registering = [
            name for name in self._macros if re.search(_REGISTRATION, self._expansions([name]))
        ]
        names = "|".join([_REGISTRATION, *registering])
        places: list[tuple[Code, Span, int | None]] = [(c.code, c.span, None) for c in calls]
        used = set().union(*(_words(call.text) for call in calls))
        used |= _words(self._expansions(used))
        # A macro may be defined several times, with an #undef between.
        for code in self._project.files:
            for line in code.directives:
                name = re.match(r"\s*(\w+)(\([^)]*\))?", line["rest"])
                active = code.compiled(line.start()) != Compiled.WITH_CUDA
                if line["verb"] == "define" and name and name[1] in used and active:
                    places.append(
                        (code, Span(line.start("rest") + name.end(), line.end()), line.start())
                    )
        for code, place, macro_start in places:
            for call in re.compile(rf"\b({names})\s*\(").finditer(code.masked, *place):
                end = code.closing(call.end() - 1) + 1
                arguments = code.arguments(call.end() - 1)
                is_direct = call[1] not in registering and len(arguments) > 1
                kernel = code.masked[arguments[1].start : end - 1] if is_direct else ""
                span = place if macro_start is None else Span(call.start(), end)
                text = _without_comments(code, Span(call.start(), end))
                is_gpu = bool(_GPU.search(text) or (not is_direct and _EIGEN_GPU.search(text)))
                yield _Registration(code, span, is_gpu, re.sub(r"\s", "", kernel), macro_start)

    def _expansions(self, names: Iterable[str]) -> str:
        """The bodies of these macros, and of the macros that those use."""
        bodies: dict[str, str] = {}
        waiting = list(names)
        for name in waiting:
            if name in self._macros and name not in bodies:
                code, span, body = self._macros[name]
                bodies[name] = code.masked[body : span.end]
                waiting += _words(bodies[name])
        return " ".join(bodies.values())

    def _to_guard(self, missing: set[str]) -> list[Declaration]:
        """What only the GPU kernels use, where it could fail to compile or link."""
        source, needed = self._project.files[0], self._needed_on_cpu()
        free = [
            item
            for item in self._declarations
            if item.kind != "macro" and (item.name not in needed or _is_for_gpu(item))
        ]
        kernels = set().union(*(_words(item.text) for item in self.unguarded))

        def is_seed(item: Declaration) -> bool:
            names = _words(item.text)
            if any(map(_CUDA_NAME.fullmatch, names)):
                return True
            is_definition = item.has_body or _is_for_gpu(item)
            return (item.code is source and item.kind != "alias" and is_definition) and (
                item.name in kernels or bool(names & missing) or _is_for_gpu(item)
            )

        guarded = list(filter(is_seed, free))
        while True:
            gone = {item.name for item in guarded if item.name and item.name not in needed}
            more = [item for item in free if item not in guarded and _words(item.text) & gone]
            if not more:
                return guarded
            guarded += more

    def _needed_on_cpu(self) -> set[str]:
        def kept_words(code: Code, span: Span) -> set[str]:
            text = code.masked[slice(*span)]
            for item in self.unguarded:
                if item.code is code and span.holds(item.span.start):
                    text = text.replace(item.text, "")
            return _words(text)

        uses: dict[str, set[str]] = {}
        for item in self._declarations:
            if not _is_for_gpu(item):
                name = "" if item.kind == "macro" else item.name
                uses.setdefault(name, set()).update(kept_words(item.code, item.span))
        for code in self._project.files:
            for line in code.directives:
                if line["verb"] == "define" and code.compiled(line.start()) != Compiled.WITH_CUDA:
                    name = "".join(re.findall(r"\w+", line["rest"])[:1])
                    uses.setdefault(name, set()).update(kept_words(code, Span(*line.span())))
        needed, waiting = set(), [""]
        for name in waiting:
            if name not in needed:
                needed.add(name)
                waiting += uses.get(name, ())
        return needed


def ops_with_gpu_kernels(code: Code) -> set[str]:
    """Whether or not they are guarded."""
    names = set()
    for call in code.find(rf"\b{_REGISTRATION}\s*\(", "KERNEL_BUILDER"):
        text = _without_comments(code, Span(call.start(), code.closing(call.end() - 1)))
        if _GPU.search(text):
            names.update(re.findall(r'\bName\s*\(\s*"([^"]+)"', text))
    return names


def _without_comments(code: Code, span: Span) -> str:
    pairs = zip(code.text[slice(*span)], code.masked[slice(*span)])
    return "".join(" " if masked == " " else character for character, masked in pairs)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _is_for_gpu(item: Declaration) -> bool:
    return bool(_EIGEN_GPU.search(item.template_arguments))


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
